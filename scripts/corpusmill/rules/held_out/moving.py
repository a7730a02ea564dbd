"""The rows that leave train, however they were chosen, and what becomes of their copies."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from corpusmill.arrays import joined_fields, positions_in, text_hashes, to_numpy
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.rules.base import Annotation, Decision, JudgingPlan, RowTexts
from corpusmill.shards.arrow import ArrayFile, NamedColumn
from corpusmill.shards.links import ROW_BITS, Matches, row_ids
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.text import TextShard, field_column
from corpusmill.shards.verdicts import OpenShard
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.context import document_names

HOLDOUT_DUPLICATE = "holdout_duplicate"

READ, PREPARED, PLACE = range(3)  # the columns of `ContentHashes`


class ContentHashes(Annotation):
    # uint64 [rows, 3]: a hash of the row as read, one of it as prepared, and its place.
    column = NamedColumn[Array]("content_hashes", Array)

    def annotate(self, read: RowTexts, prepared: RowTexts, places: Array) -> Array:
        hashes = read.content_hashes, prepared.content_hashes
        return np.column_stack([*hashes, places.view(np.uint64)])


@dataclass(frozen=True)
class HeldOutRows(ArrayFile):
    """The rows that leave train, or the candidates of some shards."""

    contents: Array  # their rows of `ContentHashes`
    ids: Array
    group: Array
    destination: Array  # uint8; 0 for a candidate

    @classmethod
    def joined(cls, parts: Iterable["HeldOutRows"]) -> "HeldOutRows":
        return cls(*joined_fields(parts))

    def __getitem__(self, rows: Array) -> "HeldOutRows":
        return HeldOutRows(*(column[rows] for column in vars(self).values()))

    def in_shard(self, shard: int) -> tuple[Array, Array]:
        """Return that shard's rows, and their destinations."""
        is_own = self.ids >> ROW_BITS == shard
        return self.ids[is_own] - (shard << ROW_BITS), self.destination[is_own]


class TrainRows(Model):
    """One shard of train, after the rules that come before `holdout`."""

    number: int
    group: int
    clean: Output
    verdicts: Output

    @classmethod
    def of(cls, plan: JudgingPlan, shard: DatasetShard) -> "TrainRows":
        clean, verdicts = plan.clean(shard), plan.verdicts(shard)
        return cls(number=shard.number, group=shard.group, clean=clean, verdicts=verdicts)

    def held_out(self, rows: Array, destinations: Array | int = 0) -> HeldOutRows:
        return HeldOutRows(
            ContentHashes.column.read(self.clean)[rows],
            row_ids(self.number, rows),
            np.full(len(rows), self.group),
            np.full(len(rows), destinations, np.uint8),
        )


class DocumentField(Model):
    """Which document each row of a shard of train is in."""

    read: TextShard
    by: str

    def hashes(self, contents: Array) -> Array:
        """Return uint64 [rows]. A row without a value is a document together with its copies."""
        table, hashes = self.read.read(), contents[:, READ].copy()
        if field_column(self.by) in table.column_names:
            names = document_names(table[field_column(self.by)].combine_chunks())
            names = names.dictionary_encode()
            named = text_hashes(names.dictionary)[to_numpy(names.indices.drop_null()), 0]
            hashes[to_numpy(names.is_valid())] = named
        return hashes


class HoldoutQuota(Model):
    """The rows that one split wants of one pair, from some groups."""

    split: str
    destination: int
    rows: int
    langs: tuple[str, ...]
    corpora: tuple[str, ...]  # if not all
    groups: tuple[int, ...]

    def refusal(self, what_is_left: str) -> InputError:
        where = f" in {', '.join(self.corpora)}" if self.corpora else ""
        languages = "-".join(dict.fromkeys(self.langs))
        return InputError(
            f"holdout.{self.split} asks for {self.rows:,} rows of {languages}{where}, "
            f"but train has only {what_is_left}. Lower it."
        )


class MoveHeldOut(Decision):
    held_out: Output
    shard: int

    def decide(self, shard: OpenShard) -> None:
        held, contents = HeldOutRows.read(self.held_out), shard.get(ContentHashes.column)
        rows, destinations = held.in_shard(self.shard)
        shard.judged.destination[rows] = destinations
        # Only `from` chooses rows that were dropped. No rule judges an evaluation split.
        shard.judged.verdicts.codes[rows] = 0
        shard.matches = shard.matches[~np.isin(shard.matches.rows, rows)]
        for text in (READ, PREPARED):
            ordered = held[np.lexsort((held.ids, held.contents[:, text]))]
            at = positions_in(ordered.contents[:, text].copy(), contents[:, text])
            copied = ordered[at[at >= 0]]
            copies = Matches(
                np.flatnonzero(at >= 0), copied.ids, copied.contents[:, PLACE].astype(np.int64)
            )
            shard.drop_matches(HOLDOUT_DUPLICATE, copies)
