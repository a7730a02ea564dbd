"""A column's piece ids as the ids of a dictionary that numbers them anew."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists, to_numpy, to_ragged
from corpusmill.stages.shards import read_file_notes, read_files, read_table, write_blocks
from corpusmill.stages.tasks import Binarize
from loaders.rows import Ragged
from loaders.tokenizer import PIECE_IDS


def run(task: Binarize, output: Path, threads: int) -> None:
    piece_ids = np.load(io.BytesIO(read_files(task.dictionary, PIECE_IDS)[PIECE_IDS]))

    def numbered(pieces: pa.Array) -> pa.Array:
        rows, absent = to_ragged(pieces), to_numpy(pieces.is_null()) if pieces.null_count else None
        return to_lists(Ragged(piece_ids[rows.values], rows.offsets), absent)

    schema = pa.schema([("ids", pa.large_list(pa.from_numpy_dtype(piece_ids.dtype)))])
    blocks = ([numbered(chunk)] for chunk in read_table(task.tokens)["ids"].chunks)
    write_blocks(output, schema, blocks, read_file_notes(task.dictionary)["unknown"])
