"""Judge a shard's rows by their token counts, and class the rows that stay by length."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy, to_ragged
from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.config.datasets import Filter
from corpusmill.config.reasons import LEFT_OUT
from corpusmill.keys import Output
from corpusmill.shards.filtered import FilteredShard, KeptByLength
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.places import Matches
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles
from loaders.format.columns import MISSING, Array
from loaders.format.manifest import Account
from loaders.format.rows import classify


class FilterTask(Task):
    ids: dict[str, Output]  # by side: of binarize, or of tokenize where that renumbers nothing
    held_out_ids: dict[str, Output]  # the same of the rows that leave train, if there is a hook
    pair_ids: dict[str, Output]  # the same before a template, if there is one: rules judge these
    loss: Output | None = None  # of tokenize_chats, where a row of train needs an answer
    left_out: tuple[Output, ...] = ()  # the same by destination, where a row must be whole
    tags: dict[str, tuple[str, ...]]  # by side
    verdicts: VerdictFiles
    rules: Filter | None  # None outside train
    overlaps: tuple[Output, ...] = ()  # of find_overlap: its rows are counted, dropped or not
    destinations: int  # the shard's own split, then those that holdout fills, by name
    # Where the hook's targets are stored in place of those that were read: the latter, and then
    # the former by destination.
    targets: tuple[TextShard, ...] = ()

    is_reusable = True


@dataclass(frozen=True)
class _Counts:
    """One side. int64 [rows] each."""

    length: Array  # with its tags; MISSING where it is null
    unknown: Array
    is_empty: Array  # bool: it has no token but its tags


def run(task: FilterTask, output: Path, threads: int) -> None:
    shard = task.verdicts.read()
    verdicts, destination = shard.verdicts.copy(), shard.destination
    sides = held_out = {side: _counts(file, task.tags[side]) for side, file in task.ids.items()}
    judged = [_counts(file, task.tags[side]) for side, file in task.pair_ids.items()]
    for reason, fails in _failures(task.rules, judged or [*sides.values()]) if task.rules else ():
        verdicts.drop(reason, fails & (destination == 0))
    for number, file in enumerate(task.left_out):
        is_incomplete = to_numpy(IdsFile.read_left_out(file).is_valid())
        verdicts.drop(LEFT_OUT, is_incomplete & (destination == number))
    if task.rules and task.loss:
        spans = to_numpy(pc.list_value_length(IdsFile.read_loss(task.loss)))
        verdicts.drop("no_answer", (spans == 0) & (destination == 0))
    if task.held_out_ids:
        held_out = {side: _counts(f, task.tags[side]) for side, f in task.held_out_ids.items()}
        by_hook = np.all([side.length == MISSING for side in held_out.values()], 0)
        verdicts.drop("hook", by_hook & (destination > 0) & (destination < task.destinations))
    overlaps = np.zeros(len(verdicts), bool)
    for file in task.overlaps:
        overlaps[Matches.read(file).rows] = True
    kept = [_by_length(verdicts, destination == 0, sides, overlaps)]
    kept += [_by_length(verdicts, destination == n, held_out) for n in range(1, task.destinations)]
    for number, prepared in enumerate(task.targets[1:]):
        changed = _differ(task.targets[0], prepared) & verdicts.kept & (destination == number)
        account = replace(kept[number].account, changed_targets=int(changed.sum()))
        kept[number] = replace(kept[number], account=account)
    FilteredShard(verdicts, destination, tuple(kept), matches=shard.matches).write(output)


def _differ(one: TextShard, other: TextShard) -> Array:
    """Return bool [rows], for two shards of one column each."""
    first, second = (text.read()[text.columns[0]] for text in (one, other))
    return to_numpy(pc.not_equal(first, second).fill_null(True))


def _by_length(
    verdicts: Verdicts, read: Array, sides: Mapping[str, _Counts], overlaps: Array | None = None
) -> KeptByLength:
    """`read` are the rows of one destination. Those that were held out have no `overlaps`."""
    kept = read & verdicts.kept
    rows = int(kept.sum())
    classes, _ = classify(np.zeros(rows, np.int64), [s.length[kept] for s in sides.values()])
    account = Account(
        group=0,
        read=int(read.sum()),
        kept=rows,
        dropped=verdicts.dropped(read),
        held_out=int(read.sum()) if overlaps is None else 0,
        eval_overlap=0 if overlaps is None else int(overlaps[read].sum()),
        tokens={name: int(side.length[kept].clip(0).sum()) for name, side in sides.items()},
        unknown={name: int(side.unknown[kept].sum()) for name, side in sides.items()},
    )
    return KeptByLength(account, classes)


def _counts(file: str, tags: tuple[str, ...]) -> _Counts:
    ids, lengths, unknown = IdsFile.read(file), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for chunk in ids.rows.chunks:
        rows, unk = to_ragged(chunk), ids.unknown.id
        lengths.append(np.where(to_numpy(chunk.is_null()), MISSING, np.diff(rows.offsets)))
        at = np.empty(0) if unk is None else np.flatnonzero(rows.values == unk)
        unknown.append(np.diff(at.searchsorted(rows.offsets)))
    bare = np.concatenate(lengths)
    tagged = bare != MISSING
    return _Counts(
        length=bare + tagged * len(tags),
        unknown=np.concatenate(unknown) + tagged * tags.count(ids.unknown.tag),
        is_empty=bare == 0,
    )


def _failures(rules: Filter, sides: list[_Counts]) -> Iterator[tuple[str, Any]]:
    """Each rule's reason and the rows that fail it. A null side fails none."""
    lengths = np.array([side.length for side in sides])  # [sides, rows]
    present = lengths != MISSING
    # Text can be more than white space and still have no token, if a normalizer removes it.
    yield "empty", np.any([side.is_empty for side in sides], 0)
    if rules.min_len is not None:
        yield "min_len", (present & (lengths < rules.min_len)).any(0)
    if rules.max_len is not None:
        yield "max_len", (lengths > rules.max_len).any(0)
    if rules.max_ratio is not None:
        ratio = lengths.max(0) / lengths.min(0).clip(1)
        yield "max_ratio", present.all(0) & (ratio > rules.max_ratio)
    if rules.max_unknown_share is not None:
        share = np.array([side.unknown for side in sides]) / lengths.clip(1)
        yield "max_unknown_share", (share > rules.max_unknown_share).any(0)
