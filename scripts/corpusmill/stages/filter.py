"""Judge a shard's rows by their token counts, and class the rows that stay by length."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpusmill.arrays import to_numpy, to_ragged
from corpusmill.cleaning.reasons import REASONS
from corpusmill.config.datasets import Filter as FilterConfig
from corpusmill.stages.overlap import overlapping
from corpusmill.stages.shards import read_notes, read_table, verdicts, write_arrays
from corpusmill.stages.tasks import Filter
from loaders.manifest import Account
from loaders.rows import NO_SOURCE, Array, classify, narrowest


@dataclass(frozen=True)
class _Counts:
    """int64 [rows] each."""

    length: Array  # with its tags; NO_SOURCE where there is none
    unknown: Array
    is_empty: Array  # bool: it has no token but its tags


def run(task: Filter, output: Path, threads: int) -> None:
    names = ["text"] if len(task.ids) == 1 else ["source", "target"]
    sides = dict(zip(names, map(_counts, task.ids, task.tags), strict=True))
    reason, destination = verdicts(task.kept)
    reason = reason.copy()
    for why, fails in _failures(task.rules, list(sides.values())) if task.rules else ():
        reason[fails & (reason == 0) & (destination == 0)] = REASONS.index(why)
    arrays, accounts = {"reason": reason, "destination": destination}, []
    overlap = int(overlapping(task.kept.clean, task.evaluation)[destination == 0].sum())
    for number in range(task.destinations):
        if number == 1 and task.held_out_ids:
            sides = dict(zip(names, map(_counts, task.held_out_ids, task.tags), strict=True))
            is_held_out = (destination > 0) & (destination < task.destinations)
            reason[is_held_out & (sides[names[-1]].length == NO_SOURCE)] = REASONS.index("hook")
        read = destination == number
        kept = read & (reason == 0)
        lengths = [side.length[kept] for side in sides.values()]
        classes, order = classify(np.zeros(len(lengths[0]), np.int64), lengths)
        arrays[f"classes.{number}"] = classes.ravel()
        arrays[f"order.{number}"] = order.astype(narrowest(len(order)))
        tally = np.bincount(reason[read], minlength=1).tolist()
        account = Account(
            group=0,
            read=sum(tally),
            kept=tally[0],
            dropped={REASONS[why]: rows for why, rows in enumerate(tally) if why and rows},
            held_out=sum(tally) if number else 0,
            eval_overlap=0 if number else overlap,
            tokens={name: int(s.length[kept].clip(0).sum()) for name, s in sides.items()},
            unknown={name: int(s.unknown[kept].sum()) for name, s in sides.items()},
        )
        accounts.append(asdict(account))
    write_arrays(output, arrays, accounts)


def _counts(file: str, tags: tuple[str, ...]) -> _Counts:
    unk, lengths, unknown = read_notes(file), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for chunk in read_table(file)["ids"].chunks:
        rows = to_ragged(chunk)
        lengths.append(np.where(to_numpy(chunk.is_null()), NO_SOURCE, np.diff(rows.offsets)))
        at = np.empty(0) if unk["id"] is None else np.flatnonzero(rows.values == unk["id"])
        unknown.append(np.diff(at.searchsorted(rows.offsets)))
    bare = np.concatenate(lengths)
    tagged = bare != NO_SOURCE
    return _Counts(
        length=bare + tagged * len(tags),
        unknown=np.concatenate(unknown) + tagged * tags.count(unk["tag"]),
        is_empty=bare == 0,
    )


def _failures(rules: FilterConfig, sides: list[_Counts]) -> Iterator[tuple[str, Any]]:
    """Each rule's name and the rows that fail it. A None source fails none."""
    lengths = np.array([side.length for side in sides])  # [columns, rows]
    present = lengths != NO_SOURCE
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
