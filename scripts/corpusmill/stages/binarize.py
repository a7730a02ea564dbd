"""A shard's piece ids as the dictionary's ids, each row after its tags."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists, to_numpy, to_ragged
from corpusmill.stages.shards import read_file_notes, read_files, read_table, write_blocks
from corpusmill.stages.tasks import Binarize
from loaders.rows import PROMPT, Array, Ragged
from loaders.tokenizer import NUMBERING, PIECE_IDS, Numbering


@dataclass(frozen=True)
class _Side:
    piece_ids: Array
    prefix: Array
    unk: int | None

    @classmethod
    def open(cls, file: str, tags: tuple[str, ...]) -> "_Side":
        files, ids = read_files(file, PIECE_IDS, NUMBERING), read_file_notes(file)["tags"]
        piece_ids = np.load(io.BytesIO(files[PIECE_IDS]))
        prefix = np.array([ids[tag] for tag in tags], piece_ids.dtype)
        return cls(piece_ids, prefix, Numbering.from_bytes(files[NUMBERING]).special_ids.unk)

    def numbered(self, pieces: pa.Array, *, keep_nulls: bool) -> pa.Array:
        rows = to_ragged(pieces)
        if np.array_equal(self.piece_ids, np.arange(len(self.piece_ids))):
            values = rows.values.astype(self.piece_ids.dtype, copy=False)
        else:
            values = self.piece_ids[rows.values]
        absent = to_numpy(pieces.is_null()) & keep_nulls
        if len(self.prefix):
            starts = rows.offsets[:-1][~absent]
            at = np.repeat(starts, len(self.prefix))
            values = np.insert(values, at, np.tile(self.prefix, len(starts)))
        tagged = Ragged.from_lengths(values, np.diff(rows.offsets) + len(self.prefix) * ~absent)
        return to_lists(tagged, absent if absent.any() else None)


def run(task: Binarize, output: Path, threads: int) -> None:
    sides = list(map(_Side.open, task.dictionaries, task.prefixes))
    names = ["text"] if len(sides) == 1 else ["source", "target", PROMPT]
    types = [pa.large_list(pa.from_numpy_dtype(side.piece_ids.dtype)) for side in sides]

    def blocks() -> Iterator[list[pa.Array]]:
        for block in read_table(task.tokens).to_batches():
            columns = [side.numbered(block[n], keep_nulls=True) for n, side in enumerate(sides)]
            if PROMPT in names:  # the target's tags are its prompt even without a hook
                prompts = block[2] if block.num_columns > 2 else pa.nulls(len(block), types[1])
                columns.append(sides[1].numbered(prompts, keep_nulls=False))
            yield columns

    schema = pa.schema(zip(names, [*types, types[-1]], strict=False))
    write_blocks(output, schema, blocks(), {"unk": [side.unk for side in sides]})
