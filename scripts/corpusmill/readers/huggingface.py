"""`format: huggingface`: jobs read the Parquet file that `hub` made of the split."""

from corpusmill.readers.parquet import lines_before, read

__all__ = ["lines_before", "read"]
