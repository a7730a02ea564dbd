"""Warn of what looks wrong in a dataset, and refuse what is. It decides no row, nor a version."""

from collections.abc import Iterator
from itertools import chain, groupby, product
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.formatting import printable
from corpusmill.inspection import chats, counts, pairs, text
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.inspection.unknown import unknown_separator, unknown_tokens
from corpusmill.keys import Output, Unkeyed
from corpusmill.rules.token_counts import MaxUnknownShare
from corpusmill.shards.receipts import Findings
from corpusmill.shards.table import PlannedShard
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.shards.unpacked import unpacked
from loaders.errors import InputError
from loaders.format.manifest import Group
from loaders.format.schema import TARGET
from loaders.text.pair_template import PairTemplate


class InspectTask(Task):
    recipe: Unkeyed[Recipe]
    name: str
    groups: tuple[Group, ...]
    shards: tuple[PlannedShard, ...]
    prepared: tuple[TextShard, ...]  # by shard
    dictionaries: tuple[Output, ...]  # by side
    settings: str  # those of the recipe that decide a warning or a refusal, and no input's key

    rule = "inspect"
    read_in_part = frozenset({"shards", "prepared", "dictionaries"})

    def run(self, output: Path, threads: int) -> Findings:
        every = []
        both = zip(self.shards, self.prepared, strict=True)
        for (group, _), of_split in groupby(both, lambda item: (item[0].group, item[0].splits)):
            shards, prepared = map(list, zip(*of_split, strict=True))
            every.append(InspectedRows(self.recipe, self.groups[group], shards, prepared))
        told: dict[tuple[str, ...], str] = {}
        for doubt in chain(_separator_doubts(self, output), _doubts(self, every)):
            message = f"datasets.{self.name}: {printable(doubt.text)}"
            if doubt.is_refusal and not self.recipe.only_warns:
                raise InputError(message)
            told.setdefault(doubt.subject, message)
        output.write_text("\n".join(told.values()), "utf-8")
        return Findings(list(told.values()))


def _separator_doubts(task: InspectTask, output: Path) -> Iterator[Doubt]:
    dataset = task.recipe.dataset
    if not (dataset.context and dataset.context.mark) or dataset.rule(MaxUnknownShare):
        return
    for dictionary, lang in zip(task.dictionaries, task.groups[0].langs, strict=True):
        if TokenizerFile.read(dictionary).unknown.id is not None:
            with unpacked(dictionary, output) as tokenizer:
                doubts = list(unknown_separator(dataset.context.mark, tokenizer, lang))
            yield from doubts


def _doubts(task: InspectTask, every: list[InspectedRows]) -> Iterator[Doubt]:
    schema, seen = task.recipe.row_schema, set()
    tokenizers = list(map(TokenizerFile.read, task.dictionaries))
    if schema.is_chat and not task.recipe.dataset.chat_settings.left_out:
        yield from chats.left_out(every)
    for rows in every:
        yield from pairs.missing_sources(rows)
        yield from counts.labels_as_overlap(rows)
    # `tokenize_chats` judges the text of conversations.
    for rows in () if schema.is_chat else every:
        first = rows.prepared[0]
        for name, column in zip(
            (*schema.sides, *first.others), (*first.columns, *first.others), strict=True
        ):
            side = schema.side_number(name)
            if (key := (rows.group.corpus, rows.split, rows.group.langs[side], column)) not in seen:
                seen.add(key)
                sample = text.Sample.of(rows, [x.column(column) for x in rows.prepared], side)
                yield from text.markup(sample)
                yield from text.quotes(sample)
                yield from text.special_tokens(sample, tokenizers[side])
        if rows.group.template:
            parts = PairTemplate.of(rows.group.template).row
            target = schema.roles.index(TARGET)
            framed = text.Sample.of(rows, [x.joined(parts) for x in rows.prepared], target)
            yield from text.special_tokens(framed, tokenizers[target])
    if task.recipe.dataset.rule(MaxUnknownShare) is None:
        for rows, (side, tokenizer) in product(every, enumerate(tokenizers)):
            yield from unknown_tokens(rows, side, tokenizer)
    for check in (counts.class_labels, counts.dropped_rows):
        yield from (doubt for rows in every for doubt in check(rows))
    for name in task.recipe.dataset.corpora:
        yield from counts.empty_fields([rows for rows in every if rows.group.corpus == name])
