"""Judge each row of a shard on its own, and hash it for the rules that look across shards."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, normalized, text_hashes, to_numpy
from corpusmill.cleaning.characters import folded
from corpusmill.cleaning.duplicates import RowKeys, row_keys
from corpusmill.cleaning.rules import judge
from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.config.clean import Clean, Dedup
from corpusmill.config.reasons import MALFORMED
from corpusmill.shards.compared import spoken_text
from corpusmill.shards.cuts import CutCandidates, row_sizes
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from corpusmill.shards.text import LINE, TextShard
from corpusmill.shards.verdicts import NO_ROW, CleanedShard, JudgedShard, MaskedShard
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.text.engines import NormalForm

_Texts = dict[str, pa.Array]  # by side


class CleanTask(Task):
    sides: tuple[str, ...]
    is_chat: bool = False
    text: TextShard  # as read
    prepared: TextShard  # after the hook
    rules: Clean | None = None  # None outside train
    normalize: NormalForm | None = None
    dedup: Dedup | None = None
    leaves_repeats: bool = False  # to `keep`, with the keys of all rows
    hash_contents: bool = False
    segment_bytes: int | None = None  # None for rows that are only compared, and never stored


@dataclass(frozen=True)
class _CleanedBlock:
    verdicts: Verdicts
    text_bytes: list[Array]
    contents: list[Array]  # as in HashedRows
    keys: Array | None  # uint64 [rows, 2]
    cut_candidates: CutCandidates


def run(task: CleanTask, output: Path, threads: int) -> None:
    malformed = task.text.malformed()
    blocks = [
        _cleaned(task, malformed[rows], raw, read, prepared)
        for rows, raw, read, prepared in _blocks(task)
    ]
    verdicts, keys = Verdicts.joined([block.verdicts for block in blocks]), None
    if task.dedup:
        rows = np.flatnonzero(verdicts.kept)
        every = np.concatenate([block.keys for block in blocks if block.keys is not None])
        high, low = np.ascontiguousarray(every[rows].T)
        found = RowKeys(high, low, rows)
        if not task.leaves_repeats:
            found, repeats = found.originals_and_repeats()
            verdicts.drop("duplicate", repeats)
        keys = SortedTable.of(found.high, found.low, found.rows)
    sizes = tuple(map(np.concatenate, zip(*(block.text_bytes for block in blocks), strict=True)))
    masked = MaskedShard.of(JudgedShard(verdicts, task.text.padding() * np.uint8(NO_ROW)), sizes)
    contents = tuple(map(np.concatenate, zip(*(block.contents for block in blocks), strict=True)))
    lines = task.text.read()[LINE]
    CleanedShard(
        **vars(masked),
        contents=contents,
        text_bytes=sizes,
        keys=keys,
        cut_candidates=CutCandidates.joined([block.cut_candidates for block in blocks]),
        last_line=lines[-1].as_py() if len(lines) else 0,
    ).write(output)


def _blocks(task: CleanTask) -> Iterator[tuple[slice, list[pa.Array], _Texts, _Texts]]:
    """Each block as read, normalized and prepared. An empty one comes first, so arrays exist."""

    def by_side(columns: list[pa.Array]) -> _Texts:
        return {x: normalized(c, task.normalize) for x, c in zip(task.sides, columns, strict=True)}

    empty = {side: pa.array([], pa.large_string()) for side in task.sides}
    yield slice(0), list(empty.values()), empty, empty
    for (rows, columns), (_, prepared) in zip(
        task.text.blocks(), task.prepared.blocks(), strict=True
    ):
        read = by_side(columns)
        yield rows, columns, read, read if task.prepared == task.text else by_side(prepared)


def _judged(task: CleanTask, texts: _Texts) -> _Texts:
    """Rules judge what a conversation says, and not its JSON."""
    if not (task.is_chat and task.rules and task.rules.judges_rows):
        return texts
    return {TEXT: spoken_text(texts[TEXT])}


def _cleaned(
    task: CleanTask, malformed: Array, raw: list[pa.Array], read: _Texts, prepared: _Texts
) -> _CleanedBlock:
    known: dict[int, Array] = {}

    def hashed(column: pa.Array) -> Array:
        if id(column) not in known:
            known[id(column)] = text_hashes(column)
        return known[id(column)]

    by_hook = np.all([to_numpy(column.is_null()) for column in prepared.values()], 0)
    verdicts = Verdicts.keeping(len(by_hook))
    verdicts.drop(MALFORMED, malformed)
    verdicts.drop("hook", by_hook)
    if task.rules:
        judge(task.rules, _judged(task, prepared), task.text.columns, verdicts)
    contents, keys = list[Any](), None
    if task.hash_contents:
        # A sum does not depend on the direction of a pair.
        both = read.values(), prepared.values()
        contents = [np.sum([hashed(c)[:, 1] for c in columns], 0, np.uint64) for columns in both]
    if task.dedup:
        exact = task.dedup.match == "exact"
        sides = {x: hashed(c) if exact else text_hashes(folded(c)) for x, c in prepared.items()}
        keys = row_keys(task.dedup, prepared, sides, " ".join(task.text.columns))
    sizes = [lengths(column).astype(np.uint32) for column in prepared.values()]
    candidates = CutCandidates([], [], 0)
    if task.segment_bytes:
        # Not the bits that choose the held-out rows or the tokenizer's sample.
        own: Any = np.sum([hashed(column)[:, 1] for column in read.values()], 0, np.uint64)
        candidates = CutCandidates.of(row_sizes(raw), own.byteswap(), task.segment_bytes)
    return _CleanedBlock(verdicts, sizes, contents, keys, candidates)
