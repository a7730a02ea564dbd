"""Assemble the artifact and put it in the store. The output starts with its version.

A split of one segment is written here. Other segments are in the store already, and get a link.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from corpusmill.config.base import Model
from corpusmill.config.datasets import KeepText
from corpusmill.config.reasons import KEPT, in_order
from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.errors import DamageError
from corpusmill.formatting import size
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.filtered import Totals, accounts_by_group
from corpusmill.shards.published import write_published
from corpusmill.shards.receipts import Findings, findings_of, warnings_of
from corpusmill.shards.segments import WrittenSegment, WrittenSegments
from corpusmill.shards.table import (
    PlannedShard,
    ShardFiles,
    ShardTable,
    TableLayout,
    rows_by_split,
    with_lines,
)
from corpusmill.shards.task import Task
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.store.built_in import ProjectFolders, note_folders
from corpusmill.store.hook_files import copy_hook
from corpusmill.store.npy import unpack
from corpusmill.store.pool import link_segment, pooled, share_equal_files
from corpusmill.store.publish import building, point, publish, seal
from corpusmill.store.recorded import with_relative_paths
from corpusmill.store.tables import write_table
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

LARGE_SPLIT_BYTES = 4 * 10**9


class FlatRows(Model):
    shards: tuple[PlannedShard, ...]
    order: Output


class ShardSegments(Model):
    written: Output
    group: int
    splits: tuple[str, ...]  # by destination
    first_file: int


class SegmentedRowFiles(Model):
    shards: tuple[ShardSegments, ...]
    totals: Output


class PublishTask(Task):
    recipe: Unkeyed[Recipe]
    base: Unkeyed[str]  # the config's folder
    store: Unkeyed[str]
    name: str
    row_schema: Schema
    groups: tuple[Group, ...]
    splits: tuple[str, ...]
    rows: FlatRows | SegmentedRowFiles
    shards: Unkeyed[tuple[PlannedShard, ...]]  # those that `rows` are made of
    keep_text: KeepText
    dictionaries: dict[str, Output]  # by side
    statistics: dict[str, Output]
    hook: InputFiles | None
    function: str | None
    template: InputFiles | None
    scorers: dict[str, InputFiles]
    match_sources: tuple[tuple[str, str], ...]
    earlier: Unkeyed[tuple[str, ...]]  # the outputs of all tasks whose warnings it records

    read_in_part = frozenset({"shards"})


def run(task: PublishTask, output: Path, threads: int) -> Findings:
    schema, store = task.row_schema, Path(task.store)
    with building(store / task.name) as folder, ThreadPoolExecutor(threads) as pool:
        if isinstance(task.rows, FlatRows):
            accounts, segments = _write_splits(task, task.rows, folder, pool), _Segments()
        else:
            accounts, segments = _write_classes(task.rows, folder), _Segments.of(task.rows)
        if task.hook:
            copy_hook(task.hook, folder)
        for name, scorer in task.scorers.items():
            copy_hook(scorer, folder / SCORES / name)
        if task.template:
            copy_template(task.template, folder)
        tokenizers = _write_tokenizers(task, folder / TOKENIZERS)
        files = seal(folder, threads)
        share_equal_files(folder, files, store)
        segments.link(folder, store, pool)
        manifest = Manifest(
            format=FORMAT,
            columns=schema.sides,
            tokenizers=tokenizers,
            hook=task.function,
            groups=task.groups,
            reasons=_reasons(accounts),
            splits={split: accounts[split] for split in task.splits},
            statistics={x: json.loads(Path(f).read_bytes()) for x, f in task.statistics.items()},
            files=files | segments.files,
            schema=schema.columns,
            segments=segments.lists,
            match_sources=task.match_sources,
            has_raw_text=task.keep_text == "raw",
        )
        own = Findings(list(_large_splits(task.name, manifest)))
        warnings = warnings_of([*findings_of(Path(), task.earlier), own])
        recipe = task.recipe.model_copy(update={"warnings": tuple(warnings)})
        publish(folder, manifest, with_relative_paths(recipe.model_dump(mode="json"), task.base))
        note_folders(store / task.name, ProjectFolders(Path(task.base), Path.cwd()))
        point(store / task.name, manifest.version)
    write_published(output, manifest.version, task.shards)
    return own


def _reasons(accounts: Mapping[str, tuple[Account, ...]]) -> tuple[str, ...]:
    """Return KEPT, and the reasons for which any row was dropped."""
    return KEPT, *in_order(why for own in accounts.values() for a in own for why in a.dropped)


def _write_splits(
    task: PublishTask, rows: FlatRows, folder: Path, pool: Executor
) -> dict[str, tuple[Account, ...]]:
    splits = rows_by_split(rows.shards)
    accounts = {split: accounts_by_group(own) for split, own in splits.items()}
    dictionaries = list(map(TokenizerFile.read, task.dictionaries.values()))
    both = zip(rows.shards, with_lines(rows.shards), strict=True)
    files = [(shard.group, shard.splits, own) for shard, own in both]

    def table(
        shard: ShardFiles, group: int, split: str, destination: int, kept: bool
    ) -> ShardTable:
        extras = split, task.keep_text, bool(task.match_sources)
        layout = TableLayout.of(task.row_schema, task.groups[group], dictionaries, *extras)
        own = ShardTable.open(shard, layout, destination, kept)
        if kept:
            return own
        reasons = own.verdicts.coded_as(_reasons(accounts))
        return replace(
            own, numbers={**own.numbers, "group": np.full(len(reasons), group), "reason": reasons}
        )

    for split in splits:
        own = [(g, n, x) for g, names, x in files for n, name in enumerate(names) if name == split]
        own.sort(key=lambda item: item[:2])
        has_dropped = any(account.dropped for account in accounts[split])
        for kind in (SPLITS, DROPPED) if has_dropped else (SPLITS,):
            tables = [partial(table, x, g, split, n, kind == SPLITS) for g, n, x in own]
            write_table(folder / kind / split, tables, pool)
    names = (CLASSES, "order.npy")
    unpack(Path(rows.order), (folder / SPLITS / s / n for s in sorted(splits) for n in names))
    return accounts


def _write_classes(rows: SegmentedRowFiles, folder: Path) -> dict[str, tuple[Account, ...]]:
    splits = Totals.read(rows.totals).splits
    for split in splits:
        (folder / SPLITS / split.name).mkdir(parents=True)
        np.save(folder / SPLITS / split.name / CLASSES, split.classes)
    return {split.name: split.accounts for split in splits}


@dataclass(frozen=True)
class _Segments:
    lists: dict[str, SegmentList] = field(default_factory=dict)
    files: dict[str, Stored] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: SegmentedRowFiles) -> "_Segments":
        found = defaultdict[str, list[tuple[ShardSegments, WrittenSegment]]](list)
        for shard in rows.shards:
            for own in WrittenSegments.read(shard.written).segments:
                kind = SPLITS if own.is_kept else DROPPED
                found[f"{kind}/{shard.splits[own.destination]}"].append((shard, own))
        lists = {}
        for name, listed in sorted(found.items()):
            listed.sort(key=lambda item: (item[0].group, item[1].destination))
            lists[name] = SegmentList(
                arrays=dict(sorted({k: v for _, x in listed for k, v in x.arrays.items()}.items())),
                files=tuple(segment_name(x.stored) for _, x in listed),
                groups=tuple(shard.group for shard, _ in listed),
                rows=tuple(x.rows for _, x in listed),
                tokens=tuple(x.tokens for _, x in listed),
                first_files=tuple(shard.first_file + x.first_file for shard, x in listed),
                head_bytes=tuple(x.head_bytes for _, x in listed),
                heads=tuple(x.head for _, x in listed),
            )
        stored = {segment_name(x.stored): x.stored for listed in found.values() for _, x in listed}
        return cls(lists, dict(sorted(stored.items())))

    def link(self, folder: Path, store: Path, pool: Executor) -> None:
        def link(name: str) -> None:
            source = pooled(store, self.files[name])
            try:
                link_segment(source, folder / name)
            except FileNotFoundError:
                raise DamageError(f"{source} was deleted during the build. Build again.") from None

        if self.files:
            (folder / SEGMENTS).mkdir()
            list(pool.map(link, self.files))


def _write_tokenizers(task: PublishTask, folder: Path) -> dict[str, str]:
    contents = {side: TokenizerFile.files(file) for side, file in task.dictionaries.items()}
    first, *others = contents.values()
    names = {side: side if any(x != first for x in others) else "shared" for side in contents}
    for side, files in contents.items():
        (folder / names[side]).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / names[side] / name).write_bytes(content)
    return names


def _large_splits(name: str, manifest: Manifest) -> Iterator[str]:
    for split in manifest.splits:
        own = (x for file, x in manifest.files.items() if file.startswith(f"{SPLITS}/{split}/"))
        if (total := sum(stored.bytes for stored in own)) > LARGE_SPLIT_BYTES:
            yield (
                f"datasets.{name}: {split} has {size(total)} in one piece, which each new version "
                "writes again and each training node reads at random. Set `segment_mb: 64`."
            )
