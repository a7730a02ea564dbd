"""Judge a shard's rows by their token counts, and class the rows that stay by length."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy, to_ragged
from corpusmill.cleaning.verdicts import LEFT_OUT, NO_ANSWER
from corpusmill.keys import AnyOf, Output, PartlyRead
from corpusmill.rules.base import TokenCounts, TokenRule
from corpusmill.shards.arrow import write_columns
from corpusmill.shards.filtered import KEPT_BY_LENGTH, KeptByLength
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.links import THIS_SHARD, read_matches
from corpusmill.shards.numbering import NAMED_MATCHES, NamedMatches
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import EditCounts, TextShard
from corpusmill.shards.verdicts import VERDICTS, JudgedShard
from loaders.format.columns import MISSING, Array
from loaders.format.manifest import Account
from loaders.format.rows import classify


class FilterTask(Task):
    ids: dict[str, Output]  # by side: of binarize, or of tokenize where that renumbers nothing
    held_out_ids: dict[str, Output]  # the same of the rows that leave train, if there is a hook
    held_out_text: TextShard | None  # what the hook made of those
    pair_ids: dict[str, Output]  # the same before a template, if there is one: rules judge these
    losses: tuple[Output, ...]  # of conversations in train, each of which needs an answer
    left_out: tuple[tuple[Output, ...], ...]  # by destination: conversations that must be whole
    tags: dict[str, tuple[str, ...]]  # by side
    verdicts: Output
    has_matches: bool  # `verdicts` has NAMED_MATCHES
    rules: tuple[AnyOf[TokenRule], ...]  # none outside train
    overlaps: tuple[Output, ...]  # links whose rows are counted, dropped or not
    edited: PartlyRead | None  # the file with the shard's `EditCounts`
    destinations: int  # the shard's own split, then those that holdout fills, by name
    # Where prepared targets are stored in place of those that were read: the latter, and then the
    # former by destination.
    targets: tuple[TextShard, ...]

    rule = "filter"
    cost = Cost(1000, 3, held_mb=math.inf, shards=32)
    is_reusable = True

    def run(self, output: Path, threads: int) -> None:
        earlier = VERDICTS.read(self.verdicts)
        shard = JudgedShard(earlier.verdicts.copy(), earlier.destination)
        sides = held_out = self._counts(self.ids)
        self._judge(shard, self._counts(self.pair_ids) or sides)
        if self.held_out_text:
            held_out = self._counts(self.held_out_ids)
            is_held_out = (shard.destination > 0) & (shard.destination < self.destinations)
            reasons = self.held_out_text.reasons()
            for reason in sorted(reasons.filter(is_held_out).drop_null().unique().to_pylist()):
                has_it = to_numpy(pc.equal(reasons, reason).fill_null(False))
                shard.verdicts.drop(reason, has_it & is_held_out)
        kept = (self._kept(shard, n, held_out if n else sides) for n in range(self.destinations))
        named = NAMED_MATCHES.read(self.verdicts) if self.has_matches else NamedMatches.none()
        columns = {
            VERDICTS.name: shard,
            NAMED_MATCHES.name: named,
            KEPT_BY_LENGTH.name: tuple(kept),
        }
        write_columns(output, columns)

    def _counts(self, ids: Mapping[str, str]) -> dict[str, "_Counts"]:
        return {side: _counts(file, self.tags[side]) for side, file in ids.items()}

    def _judge(self, shard: JudgedShard, sides: Mapping[str, "_Counts"]) -> None:
        by_side = ((side.length, side.unknown, side.is_empty) for side in sides.values())
        counts = TokenCounts(*map(np.array, zip(*by_side, strict=True)))
        is_own = shard.destination == 0
        for rule in self.rules:
            for reason, fails in rule.judge(counts).items():
                shard.verdicts.drop(reason, fails & is_own)
        for destination, files in enumerate(self.left_out):
            for file in files:
                is_incomplete = to_numpy(IdsFile.read_left_out(file).is_valid())
                shard.verdicts.drop(LEFT_OUT, is_incomplete & (shard.destination == destination))
        for file in self.losses:
            spans = to_numpy(pc.list_value_length(IdsFile.read_loss(file)))
            shard.verdicts.drop(NO_ANSWER, (spans == 0) & is_own)

    def _kept(
        self, shard: JudgedShard, destination: int, sides: Mapping[str, "_Counts"]
    ) -> KeptByLength:
        read = shard.destination == destination
        kept = read & shard.verdicts.kept
        rows = int(kept.sum())
        classes, _ = classify(np.zeros(rows, np.int64), [x.length[kept] for x in sides.values()])
        account = Account(
            group=0,
            read=int(read.sum()),
            kept=rows,
            dropped=shard.verdicts.dropped(read),
            held_out=int(read.sum()) if destination else 0,
            eval_overlap=0,
            tokens={name: int(side.length[kept].clip(0).sum()) for name, side in sides.items()},
            unknown={name: int(side.unknown[kept].sum()) for name, side in sides.items()},
        )
        if self.targets:
            is_changed = _differ(self.targets[0], self.targets[1 + destination])
            account = replace(account, changed_targets=int((is_changed & kept).sum()))
        if not destination:
            overlaps = np.unique(read_matches(self.overlaps, THIS_SHARD).rows)
            edits = EditCounts.read(self.edited) if self.edited else EditCounts()
            account = replace(
                account,
                eval_overlap=int(read[overlaps].sum()),
                edited_rows=edits.rows,
                edited_bytes=edits.bytes,
            )
        return KeptByLength(account, classes)


@dataclass(frozen=True)
class _Counts:
    """One side of `TokenCounts`."""

    length: Array
    unknown: Array
    is_empty: Array


def _differ(one: TextShard, other: TextShard) -> Array:
    """Return bool [rows], for two shards of one column each."""
    first, second = (text.read()[text.columns[0]] for text in (one, other))
    return to_numpy(pc.not_equal(first, second).fill_null(True))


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
