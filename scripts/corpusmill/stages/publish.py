"""Assemble the artifact and put it in the store. The output holds its version."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_numpy
from corpusmill.config.base import TRAIN, Model
from corpusmill.config.reasons import KEPT, in_order
from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.filtered import FilteredShard, ShardRows, accounts_by_group
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.receipts import Findings
from corpusmill.shards.text import FIELD_TYPES, FILE, LINE, TextShard, field_column
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.store.hook_files import copy_hook
from corpusmill.store.npy import unpack
from corpusmill.store.publish import building, point, publish, seal
from corpusmill.store.tables import ShardColumn, ShardTable, write_table
from loaders.format.columns import SCALAR_TYPES, narrowest
from loaders.format.manifest import DROPPED, SPLITS, TOKENIZERS, Group, Manifest
from loaders.format.schema import ColumnSpec, Schema


class ShardFiles(Model):
    """Where the columns are of the rows that one shard gives to one split."""

    rows: ShardRows
    text: TextShard  # as read, with the fields
    ids: dict[str, Output]  # by column. One that is not here has empty rows
    first_file: int
    continues: bool  # its lines count from the end of the shard before it


class PublishTask(Model):
    recipe: Unkeyed[Recipe]
    store: Unkeyed[str]
    name: str
    row_schema: Schema
    groups: tuple[Group, ...]
    splits: dict[str, tuple[ShardFiles, ...]]
    order: Output
    dictionaries: dict[str, Output]  # by side
    statistics: dict[str, Output]
    hook: InputFiles | None
    function: str | None
    keep_text: bool


def run(task: PublishTask, output: Path, threads: int) -> Findings:
    schema = task.row_schema
    accounts = {s: accounts_by_group([x.rows for x in own]) for s, own in task.splits.items()}
    # Only the reasons that occur, so that a new rule in a later release changes no version.
    reasons = (KEPT, *in_order(why for own in accounts.values() for a in own for why in a.dropped))
    dictionaries = {side: TokenizerFile.read(file) for side, file in task.dictionaries.items()}
    with building(Path(task.store) / task.name) as folder:
        with ThreadPoolExecutor(threads) as pool:
            for split in task.splits:
                writer = _SplitWriter(task, split, dictionaries, reasons)
                writer.write(folder, any(account.dropped for account in accounts[split]), pool)
        names = ("classes.npy", "order.npy")
        unpack(Path(task.order), (folder / SPLITS / s / n for s in sorted(accounts) for n in names))
        if task.hook:
            copy_hook(task.hook, folder)
        statistics = {name: json.loads(Path(f).read_bytes()) for name, f in task.statistics.items()}
        fits_format_1 = schema == Schema.of(schema.sides)
        manifest = Manifest(
            format=1 if fits_format_1 else 2,
            columns=schema.sides,
            tokenizers=_write_tokenizers(task, folder / TOKENIZERS),
            hook=task.function,
            groups=task.groups,
            reasons=reasons,
            splits=accounts,
            statistics=statistics,
            files=seal(folder, threads),
            schema=() if fits_format_1 else schema.columns,
        )
        publish(folder, manifest, task.recipe.model_dump(mode="json"))
        point(Path(task.store) / task.name, manifest.version)
    output.write_text(manifest.version, "ascii")
    return Findings(list(_empty_fields(task)))


@dataclass(frozen=True)
class _SplitWriter:
    task: PublishTask
    split: str
    dictionaries: Mapping[str, TokenizerFile]  # by side
    reasons: tuple[str, ...]

    def write(self, folder: Path, has_dropped: bool, pool: Executor) -> None:
        files = self.task.splits[self.split]
        shards = list(zip(files, _lines_before(files), strict=True))
        for name in (SPLITS, DROPPED) if has_dropped else (SPLITS,):
            tables = [partial(self._table, *shard, are_kept=name == SPLITS) for shard in shards]
            write_table(folder / name / self.split, tables, pool)

    def _table(self, shard: ShardFiles, lines_before: int, are_kept: bool) -> ShardTable:
        judged, read = FilteredShard.read(shard.rows.filtered), shard.text.read()
        numbers = {
            "file": to_numpy(read[FILE]) + shard.first_file,
            "line": to_numpy(read[LINE]) + lines_before,
        }
        if are_kept:
            with_text = self.task.keep_text or self.split != TRAIN
            kinds = ("ids", "text", "field") if with_text else ("ids", "field")
        else:
            kinds = ("text", "field")
            numbers["group"] = np.full(len(read), shard.rows.group)
            numbers["reason"] = judged.verdicts.coded_as(self.reasons)
        specs = (spec for spec in self.task.row_schema.columns if spec.kind in kinds)
        chosen = (judged.destination == shard.rows.destination) & (judged.verdicts.kept == are_kept)
        return ShardTable(chosen, numbers, [self._column(spec, shard, read) for spec in specs])

    def _column(self, spec: ColumnSpec, shard: ShardFiles, read: pa.Table) -> ShardColumn:
        def nulls(kind: pa.DataType) -> pa.ChunkedArray:
            return pa.chunked_array([pa.nulls(len(read), kind)])

        schema = self.task.row_schema
        match spec.kind:
            case "ids":
                side = schema.side_number(spec.name)
                dictionary = self.dictionaries[schema.sides[side]]
                tags = [
                    dictionary.tags[t] for t in self.task.groups[shard.rows.group].prefixes[side]
                ]
                file = shard.ids.get(spec.name)
                rows = IdsFile.read(file).rows if file else nulls(pa.large_list(pa.uint16()))
                return ShardColumn(spec, rows, narrowest(dictionary.size - 1), tags)
            case "text":
                lang = shard.text.columns[schema.sides.index(spec.name)]
                return ShardColumn(spec, read[lang], np.dtype(np.uint8))
            case "field":
                name = field_column(spec.name)
                rows = read[name] if name in read.column_names else nulls(FIELD_TYPES[spec.type])
                dtype = np.dtype(np.uint8) if spec.is_ragged else SCALAR_TYPES[spec.type][0]
                return ShardColumn(spec, rows, dtype)


def _lines_before(shards: Sequence[ShardFiles]) -> Iterator[int]:
    """For each shard, the lines of its file that earlier parts of that file hold."""
    before = 0
    for earlier, shard in zip([None, *shards], shards, strict=False):
        if not (earlier and shard.continues):
            before = 0
        elif len(lines := earlier.text.read()[LINE]):
            before += lines[-1].as_py()
        yield before


def _write_tokenizers(task: PublishTask, folder: Path) -> dict[str, str]:
    contents = {side: TokenizerFile.files(file) for side, file in task.dictionaries.items()}
    first, *others = contents.values()
    names = {side: side if any(x != first for x in others) else "shared" for side in contents}
    for side, files in contents.items():
        (folder / names[side]).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / names[side] / name).write_bytes(content)
    return names


def _empty_fields(task: PublishTask) -> Iterator[str]:
    """A warning for each field that no row of its corpus has, as a misspelt key would cause."""
    for name, corpus in task.recipe.corpora.items():
        every = (shard for own in task.splits.values() for shard in own)
        texts = {x.text for x in every if task.groups[x.rows.group].corpus == name}
        for field in corpus.fields:
            if all((c := text.read()[field_column(field)]).null_count == len(c) for text in texts):
                rows = sum(len(text.read()) for text in texts)
                yield (
                    f"corpora.{name}.fields.{field} is null in all {rows:,} rows. Check where it "
                    "is taken from."
                )
