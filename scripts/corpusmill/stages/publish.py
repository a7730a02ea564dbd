"""Assemble the artifact and put it in the store. The output starts with its version.

A small dataset's segments are written here. Others are in the store already, and get a link.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.errors import DamageError
from corpusmill.keys import Output, Unkeyed
from corpusmill.models import Model
from corpusmill.shards.filtered import Totals
from corpusmill.shards.published import write_published
from corpusmill.shards.receipts import findings_of, warnings_of
from corpusmill.shards.segments import Segmenting, WrittenSegment, WrittenSegments
from corpusmill.shards.table import KeepText, PlannedShard
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.store.built_in import ProjectFolders, note_folders
from corpusmill.store.hook_files import copy_hook
from corpusmill.store.pool import add_to_version, link_segment, pooled, share_equal_files
from corpusmill.store.publish import building, point, publish, seal
from corpusmill.store.recorded import with_relative_paths
from corpusmill.store.segments import write_segments
from corpusmill.store.template import copy_template
from loaders.format.manifest import (
    DROPPED,
    FORMAT,
    SCORES,
    SEGMENTS,
    SPLITS,
    TOKENIZERS,
    Account,
    Group,
    Manifest,
    SegmentList,
    Stored,
    segment_name,
)
from loaders.format.schema import Schema
from loaders.format.segment_file import CLASSES


class PooledShard(Model):
    """What the rule `segment` made of one shard, and where those rows belong."""

    written: Output
    group: int
    splits: tuple[str, ...]  # by destination
    first_file: int


class SmallDataset(Model):
    """Its segments are not worth jobs of their own, so `publish` writes them."""

    segmenting: Segmenting
    shards: tuple[PlannedShard, ...]


class PublishTask(Task):
    recipe: Unkeyed[Recipe]
    base: Unkeyed[str]  # the config's folder
    store: Unkeyed[str]
    name: str
    row_schema: Schema
    groups: tuple[Group, ...]
    splits: tuple[str, ...]
    totals: Output  # of sort
    segments: SmallDataset | tuple[PooledShard, ...]
    shards: Unkeyed[tuple[PlannedShard, ...]]  # those that the segments are made of
    keep_text: KeepText
    dictionaries: dict[str, Output]  # by side
    statistics: dict[str, Output]
    hook: InputFiles | None
    function: str | None
    edits: dict[str, JsonValue]  # as in the manifest
    template: InputFiles | None
    scorers: dict[str, InputFiles]
    match_sources: tuple[tuple[str, str], ...]
    earlier: Unkeyed[tuple[str, ...]]  # the outputs of all tasks whose warnings it records

    rule = "publish"
    cost = Cost(1000, 8, held_mb=math.inf)
    read_in_part = frozenset({"shards"})

    def run(self, output: Path, threads: int) -> None:
        schema, store = self.row_schema, Path(self.store)
        with building(store / self.name) as folder, ThreadPoolExecutor(threads) as pool:
            accounts = _write_classes(self.totals, folder)
            (folder / SEGMENTS).mkdir()
            segments = list(_segments(self, folder))
            if self.hook:
                copy_hook(self.hook, folder)
            for name, scorer in self.scorers.items():
                copy_hook(scorer, folder / SCORES / name)
            if self.template:
                copy_template(self.template, folder)
            tokenizers = _write_tokenizers(self, folder / TOKENIZERS)
            files = seal(folder, threads)
            share_equal_files(folder, files, store)
            in_pool = {segment_name(x.stored): x.stored for x in segments}
            in_pool = {name: in_pool[name] for name in sorted(in_pool.keys() - files.keys())}
            list(pool.map(partial(_link, folder, store), in_pool.values()))
            manifest = Manifest(
                format=FORMAT,
                columns=schema.sides,
                tokenizers=tokenizers,
                hook=self.function,
                groups=self.groups,
                reasons=_reasons(accounts),
                splits={split: accounts[split] for split in self.splits},
                statistics={
                    x: json.loads(Path(f).read_bytes()) for x, f in self.statistics.items()
                },
                files=files | in_pool,
                schema=schema.columns,
                segments=_lists(segments),
                match_sources=self.match_sources,
                has_raw_text=self.keep_text == "raw",
                edits=self.edits,
            )
            warnings = warnings_of(findings_of(Path(), self.earlier))
            recipe = self.recipe.model_copy(update={"warnings": tuple(warnings)})
            publish(
                folder, manifest, with_relative_paths(recipe.model_dump(mode="json"), self.base)
            )
            note_folders(store / self.name, ProjectFolders(Path(self.base), Path.cwd()))
            point(store / self.name, manifest.version)
        write_published(output, manifest.version, self.shards)


def _reasons(accounts: Mapping[str, tuple[Account, ...]]) -> tuple[str, ...]:
    """Return KEPT, and the reasons for which any row was dropped."""
    return KEPT, *sorted(
        {why for of_split in accounts.values() for a in of_split for why in a.dropped}
    )


def _write_classes(totals: Output, folder: Path) -> dict[str, tuple[Account, ...]]:
    """Write each split's class table, and return its accounts."""
    splits = Totals.read(totals).splits
    for split in splits:
        (folder / SPLITS / split.name).mkdir(parents=True)
        np.save(folder / SPLITS / split.name / CLASSES, split.classes)
    return {split.name: split.accounts for split in splits}


@dataclass(frozen=True)
class _PlacedSegment:
    folder: str  # such as "splits/train"
    group: int
    first_file: int  # counted from the first of its corpus
    written: WrittenSegment

    @classmethod
    def of(
        cls, written: WrittenSegment, group: int, splits: Sequence[str], first_file: int
    ) -> "_PlacedSegment":
        """The last three arguments are those of the shard in which the segment starts."""
        folder = f"{SPLITS if written.is_kept else DROPPED}/{splits[written.destination]}"
        return cls(folder, group, first_file + written.first_file, written)

    @property
    def stored(self) -> Stored:
        return self.written.stored


def _segments(task: PublishTask, folder: Path) -> Iterator[_PlacedSegment]:
    """Yield every segment, shard by shard. Those of a small dataset are written on the way."""
    if isinstance(task.segments, SmallDataset):
        shards, save = task.segments.shards, partial(add_to_version, folder)
        assignments = task.segments.segmenting.assignments(shards)
        for shard, assignment in zip(shards, assignments, strict=True):
            for written in write_segments(assignment, save):
                yield _PlacedSegment.of(written, shard.group, shard.splits, shard.files.first_file)
        return
    for source in task.segments:
        for written in WrittenSegments.read(source.written).segments:
            yield _PlacedSegment.of(written, source.group, source.splits, source.first_file)


def _lists(segments: Sequence[_PlacedSegment]) -> dict[str, SegmentList]:
    """Within a group, the segments of held-out rows follow those of the split's own files."""
    lists = {}
    ordered = sorted(segments, key=lambda x: (x.folder, x.group, x.written.destination))
    for folder, run in groupby(ordered, lambda segment: segment.folder):
        placed = list(run)
        written = [segment.written for segment in placed]
        arrays = {name: dtype for segment in written for name, dtype in segment.arrays.items()}
        lists[folder] = SegmentList(
            arrays=dict(sorted(arrays.items())),
            files=tuple(segment_name(segment.stored) for segment in written),
            groups=tuple(segment.group for segment in placed),
            rows=tuple(segment.rows for segment in written),
            tokens=tuple(segment.tokens for segment in written),
            first_files=tuple(segment.first_file for segment in placed),
            head_bytes=tuple(segment.head_bytes for segment in written),
            heads=tuple(segment.head for segment in written),
        )
    return lists


def _link(folder: Path, store: Path, stored: Stored) -> None:
    source = pooled(store, stored)
    try:
        link_segment(source, folder / segment_name(stored))
    except FileNotFoundError:
        raise DamageError(f"{source} was deleted during the build. Build again.") from None


def _write_tokenizers(task: PublishTask, folder: Path) -> dict[str, str]:
    contents = {side: TokenizerFile.files(file) for side, file in task.dictionaries.items()}
    first, *others = contents.values()
    names = {side: side if any(x != first for x in others) else "shared" for side in contents}
    for side, files in contents.items():
        (folder / names[side]).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / names[side] / name).write_bytes(content)
    return names
