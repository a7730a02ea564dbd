"""`format: huggingface`: jobs read the Parquet file that `hub` made of the split."""

from corpusmill.readers.parquet import read

__all__ = ["read"]
