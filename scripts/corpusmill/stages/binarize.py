"""A column's piece ids as the ids of a dictionary that numbers them anew."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists, to_ragged
from corpusmill.keys import Output
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.task import Task
from corpusmill.shards.tokenizer import TokenizerFile
from loaders.format.columns import Ragged
from loaders.tokenizer import PIECE_IDS


class BinarizeTask(Task):
    pieces: Output
    dictionary: Output

    rule = "binarize"

    def run(self, output: Path, threads: int) -> None:
        piece_ids = np.load(io.BytesIO(TokenizerFile.files(self.dictionary, PIECE_IDS)[PIECE_IDS]))

        def numbered(pieces: pa.Array) -> pa.Array:
            rows = to_ragged(pieces)
            return to_lists(Ragged(piece_ids[rows.values], rows.offsets), nulls_of=pieces)

        blocks = map(numbered, IdsFile.read(self.pieces).rows.chunks)
        IdsFile.write(output, piece_ids.dtype, blocks, TokenizerFile.read(self.dictionary).unknown)
