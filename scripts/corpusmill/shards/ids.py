"""One column of a shard as ids: what `tokenize` and `binarize` write."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.shards.arrow import read_footer, read_table, write_blocks
from corpusmill.shards.tokenizer import Unknown
from loaders.format.schema import LOSS

_LEFT_OUT = "left_out"


@dataclass(frozen=True)
class IdsFile:
    rows: pa.ChunkedArray  # of large_list, without tags. A null text stays null
    unknown: Unknown

    @classmethod
    def read(cls, path: str) -> "IdsFile":
        return cls(read_table(path).column(0), Unknown(**read_footer(path)))

    @staticmethod
    def write(
        path: Path, dtype: np.dtype[Any], blocks: Iterable[pa.Array], unknown: Unknown
    ) -> None:
        schema = pa.schema([("ids", pa.large_list(pa.from_numpy_dtype(dtype)))])
        write_blocks(path, schema, ([block] for block in blocks), lambda: unknown)

    @staticmethod
    def write_with_loss(
        path: Path, dtype: np.dtype[Any], blocks: Iterable[Iterable[pa.Array]], unknown: Unknown
    ) -> None:
        """A block has conversations' ids, their spans, and what the template left out of each."""
        types = {"ids": pa.from_numpy_dtype(dtype), LOSS: pa.uint32()}
        lists = [(name, pa.large_list(kind)) for name, kind in types.items()]
        write_blocks(path, pa.schema([*lists, (_LEFT_OUT, pa.string())]), blocks, lambda: unknown)

    @staticmethod
    def read_loss(path: str) -> pa.ChunkedArray:
        return read_table(path)[LOSS]

    @staticmethod
    def read_left_out(path: str) -> pa.ChunkedArray:
        """Return, by row, what the chat template left out of it in words, or null."""
        return read_table(path)[_LEFT_OUT]
