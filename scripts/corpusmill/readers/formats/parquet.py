"""`format: parquet`: a row for each row of a table, or for each item at `records`."""

from typing import Literal

from corpusmill.readers.parquet_rows import ParquetRows


class Parquet(ParquetRows):
    format: Literal["parquet"]
    takes_folders = True
