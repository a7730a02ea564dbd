"""`holdout.from`: the rows that another artifact has in a split leave train here too.

A row is known by two marks: its place, which is its file's digest and its line, and its text. The
place holds under other edits, hooks and context, and the text holds in a file that has changed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from corpusmill.arrays import text_hashes, to_numpy, to_strings
from corpusmill.cleaning.verdicts import BLOCKED
from corpusmill.input_names import recorded_content_name
from corpusmill.keys import AnyOf, Output
from corpusmill.models import Model
from corpusmill.rules.base import CheckedFile, Decision, JudgingPlan, SettingError
from corpusmill.rules.held_out.moving import ContentHashes, DocumentField, HeldOutRows, TrainRows
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.numbering import ShardStarts
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import FILE, LINE, TextShard
from corpusmill.shards.verdicts import VERDICTS, OpenShard
from loaders.errors import InputError
from loaders.format.columns import Array, Ragged
from loaders.format.manifest import Manifest, read_recipe
from loaders.format.metadata import input_path
from loaders.format.segments import each_segment, open_rows

HOLDOUT_DOCUMENT = "holdout_document"


def plan_reference(
    plan: JudgingPlan, shards: Sequence[DatasetShard], reference: "SplitOfArtifact", by: str | None
) -> str:
    """Return the output that has the `HeldOutRows`.

    `shards` are those of train and of the split itself, whose own files may have the rows already.
    """
    wanted, starts = plan.add(ListWantedTask(reference=reference), 0), plan.shard_starts()

    def find(branches: Branches[DatasetShard]) -> str:
        searched = (
            SearchedShard(
                rows=TrainRows.of(plan, shard),
                read=shard.read,
                edited=shard.edited,
                prepared=shard.prepared,
                langs=shard.langs,
                files=plan.file_names(shard),
                is_train=shard.is_train,
                by=by,
            )
            for shard in branches.items
        )
        task = FindWantedTask(
            shards=tuple(searched), found=branches.outputs, wanted=wanted, starts=starts
        )
        return plan.add(task, sum(shard.size for shard in branches.items))

    found = reduced(shards, lambda shard: shard.name, find)
    return plan.add(ChooseFoundTask(reference=reference, wanted=wanted, found=found), 0)


class SplitOfArtifact(Model):
    manifest: AnyOf[CheckedFile]
    split: str
    destination: int  # of that split in the dataset that is built
    langs: tuple[tuple[str, ...], ...]  # that dataset's. Rows in others are not wanted

    @property
    def folder(self) -> Path:
        """A rebuild links a manifest that has moved under its recorded path."""
        return self.manifest.checked().resolve().parent

    def check(self, written_as: str) -> None:
        manifest, key = Manifest.read(self.folder), f"holdout.{self.split}.from"
        if self.split not in manifest.splits:
            raise SettingError(
                f"{key}: {written_as} has no split {self.split!r}. Name the split as it does: "
                f"{', '.join(manifest.splits)}."
            )
        has = {manifest.groups[x.group].langs for x in manifest.splits[self.split] if x.kept}
        if has.isdisjoint(self.langs):
            raise SettingError(
                f"{key}: the rows of {written_as} are {', '.join(sorted(map('-'.join, has)))}, "
                "which this dataset has none of. Name an artifact of the same languages."
            )

    def documents_field(self) -> str | None:
        """Return the field by which that artifact held out whole documents, if it did."""
        dataset = read_recipe(self.folder)["dataset"]
        holdout = dataset.get("holdout", {}).get(self.split)
        by = holdout.get("by") if isinstance(holdout, dict) else None
        return by or (dataset.get("context") or {}).get("by")


@dataclass(frozen=True)
class WantedRows(ArrayFile):
    places: Array  # uint64 [rows]
    texts: Array  # uint64 [rows]
    origins: Array  # int64 [rows, 3]: each row's group, file and line, for a message


class ListWantedTask(Task):
    reference: SplitOfArtifact

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        folder = self.reference.folder
        manifest, recipe, parts = Manifest.read(folder), read_recipe(folder), []
        for rows in each_segment(open_rows(folder, manifest, self.reference.split)):
            group = manifest.groups[number := int(rows.classes[0, 0])]
            if group.langs in self.reference.langs:
                inputs = recipe["inputs"][group.corpus]
                files = [recorded_content_name(source, group.langs[0]) for source in inputs]
                sides = [_strings(rows.text[side]) for side in manifest.columns]
                marks = (
                    _places(group.langs, files, rows.file, rows.line),
                    _texts(group.langs, sides),
                )
                origins = np.column_stack([np.full(len(rows), number), rows.file, rows.line])
                parts.append((*marks, origins.astype(np.int64)))
        WantedRows(*map(np.concatenate, zip(*parts, strict=True))).write(output)


@dataclass(frozen=True)
class CandidateRows(ArrayFile):
    """Rows of this dataset that have the place or the text of a wanted one, in their order."""

    rows: HeldOutRows
    marks: Array  # uint64 [rows, 3]: its place, its text as read, and its text as prepared
    documents: Array  # uint64
    standing: Array  # one of the values below, of which the smallest is preferred


# A row that is _REMOVED is malformed, blocked or edited away, and is in no split.
_IN_SPLIT, _KEPT, _DROPPED, _REMOVED = range(4)


class SearchedShard(Model):
    rows: TrainRows
    read: TextShard
    edited: TextShard
    prepared: TextShard
    langs: tuple[str, ...]
    files: tuple[str, ...]  # as `JudgingPlan.file_names` gives them
    is_train: bool
    by: str | None

    def search(self, wanted: WantedRows, starts: ShardStarts) -> CandidateRows:
        judged, marks = VERDICTS.read(self.rows.verdicts), self._marks(starts)
        is_wanted = np.isin(marks[:, 0], wanted.places) | np.isin(marks[:, 1:], wanted.texts).any(1)
        rows = np.flatnonzero(is_wanted & (judged.destination == 0))
        documents = np.zeros(len(marks), np.uint64)
        if not self.is_train:
            numbers, contents = np.zeros_like(rows), np.zeros((len(rows), 3), np.uint64)
            staying = HeldOutRows(contents, numbers, numbers, numbers.astype(np.uint8))
            return CandidateRows(staying, marks[rows], documents[rows], numbers + _IN_SPLIT)
        if self.by:
            contents = ContentHashes.column.read(self.rows.clean)
            documents = DocumentField(read=self.read, by=self.by).hashes(contents)
        is_removed = self.read.malformed() | to_numpy(self.edited.reasons().is_valid())
        is_removed |= judged.verdicts.dropped_as(BLOCKED)
        standing = np.select([is_removed, judged.verdicts.kept], [_REMOVED, _KEPT], _DROPPED)
        return CandidateRows(self.rows.held_out(rows), marks[rows], documents[rows], standing[rows])

    def _marks(self, starts: ShardStarts) -> Array:
        table = self.read.read()
        lines = to_numpy(table[LINE]) + starts.lines_before[self.rows.number]
        texts = {
            text: np.concatenate(
                [np.empty(0, np.uint64), *(_texts(self.langs, x) for _, x in text.blocks())]
            )
            for text in {self.read, self.prepared}
        }
        places = _places(self.langs, self.files, to_numpy(table[FILE]), lines)
        return np.column_stack([places, texts[self.read], texts[self.prepared]])


class FindWantedTask(Task):
    """It searches some shards, or joins what other such tasks have found."""

    shards: tuple[SearchedShard, ...]
    found: tuple[Output, ...]
    wanted: Output
    starts: Output

    rule = "fit"
    cost = Cost(50, 4)

    def run(self, output: Path, threads: int) -> None:
        wanted, starts = WantedRows.read(self.wanted), ShardStarts.read(self.starts)
        parts = [
            *map(CandidateRows.read, self.found),
            *(x.search(wanted, starts) for x in self.shards),
        ]
        rows, *others = zip(*(vars(part).values() for part in parts), strict=True)
        CandidateRows(HeldOutRows.joined(rows), *map(np.concatenate, others)).write(output)


class ChooseFoundTask(Task):
    """It chooses one found row for each wanted one, and writes those that have to move."""

    reference: SplitOfArtifact
    wanted: Output
    found: Output

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        wanted, found = WantedRows.read(self.wanted), CandidateRows.read(self.found)
        chosen = _chosen(wanted, found)
        if len(missing := np.flatnonzero(chosen < 0)):
            raise self._refusal(wanted, missing)
        chosen = np.sort(chosen[np.isin(found.standing[chosen], (_KEPT, _DROPPED))])
        destinations = np.full(len(chosen), self.reference.destination, np.uint8)
        rows = replace(found.rows[chosen], destination=destinations)
        TakenRows(**vars(rows), documents=found.documents[chosen]).write(output)

    def _refusal(self, wanted: WantedRows, missing: Array) -> InputError:
        folder, split = self.reference.folder, self.reference.split
        manifest, recipe = Manifest.read(folder), read_recipe(folder)
        number, file, line = wanted.origins[missing[0]].tolist()
        group = manifest.groups[number]
        return InputError(
            f"holdout.{split}.from: this dataset lacks {len(missing):,} of the "
            f"{len(wanted.places):,} rows that {recipe['name']}@{manifest.version} has in "
            f"{split}, such as {input_path(recipe, group.corpus, file, group.langs[0])}:{line} of "
            f"the corpus {group.corpus!r}. Give this dataset that file, or have the other hold out "
            f"only rows that both have, with `holdout.{split}.corpora`."
        )


@dataclass(frozen=True)
class TakenRows(HeldOutRows):
    documents: Array  # uint64 [rows]


class DropRestOfDocuments(Decision):
    """Other rules keep other rows of a held-out document, and those must not be trained on."""

    held_out: Output
    documents: DocumentField
    groups: tuple[int, ...]  # those of the shard's corpus

    names_matches = False

    def decide(self, shard: OpenShard) -> None:
        taken = TakenRows.read(self.held_out)
        held = taken.documents[np.isin(taken.group, self.groups)]
        is_held = np.isin(self.documents.hashes(shard.get(ContentHashes.column)), held)
        shard.judged.verdicts.drop(HOLDOUT_DOCUMENT, is_held & shard.judged.stays)


def _chosen(wanted: WantedRows, found: CandidateRows) -> Array:
    """Return a different found row for each wanted one, or -1.

    Best is a row with both marks, then the only row of that place, and then one with that text.
    """
    by_place, by_text = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    marks = found.marks.tolist()
    for row in found.standing.argsort(kind="stable").tolist():
        by_place[marks[row][0]].append(row)
        for text in set(marks[row][1:]):
            by_text[text].append(row)

    def with_both(place: int, text: int) -> list[int]:
        return [row for row in by_place[place] if text in marks[row][1:]]

    def alone_in_place(place: int, text: int) -> list[int]:
        return by_place[place] if len(by_place[place]) == 1 else []

    def with_text(place: int, text: int) -> list[int]:
        return by_text[text]

    chosen, taken = np.full(len(wanted.places), -1), set[int]()
    for fitting in with_both, alone_in_place, with_text:
        for number in np.flatnonzero(chosen < 0).tolist():
            rows = fitting(int(wanted.places[number]), int(wanted.texts[number]))
            chosen[number] = row = next((row for row in rows if row not in taken), -1)
            taken.add(row)
    return chosen


def _strings(texts: Ragged) -> pa.Array:
    return to_strings(Ragged(texts.values, texts.offsets.astype(np.int64)))


def _places(langs: Sequence[str], files: Sequence[str], file: Array, line: Array) -> Array:
    """Return uint64 [rows]. `file` has each row's position in `files`."""
    names = (f"{' '.join(langs)} {name}".encode() for name in files)
    starts = np.array(list(map(xxh3_64_intdigest, names)), np.uint64)
    return np.asarray(starts[file] + line.astype(np.uint64))


def _texts(langs: Sequence[str], sides: Sequence[pa.Array]) -> Array:
    """Return uint64 [rows]: a hash of the languages, and of each side in its order."""
    hashes = np.full(len(sides[0]), xxh3_64_intdigest(" ".join(langs).encode()), np.uint64)
    for texts in sides:
        hashes = hashes * np.uint64(3) + text_hashes(texts)[:, 0]
    return hashes
