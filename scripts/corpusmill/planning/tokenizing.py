"""The tasks from a dataset's prepared text to its ids, and to its kept rows by length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from corpusmill.config.recipe import Recipe
from corpusmill.planning.chat import PlannedChat
from corpusmill.planning.collect import Graph
from corpusmill.planning.editing import plan_hook
from corpusmill.planning.engines import plan_engine
from corpusmill.planning.given_ids import plan_stored_texts, plan_taking
from corpusmill.planning.judging import ShardOutcome
from corpusmill.planning.scatter import Shard
from corpusmill.planning.vocabulary import (
    PlannedEngine,
    TrainShard,
    columns_in_train,
    plan_dictionary,
    renumbers,
)
from corpusmill.rules.base import TokenRule
from corpusmill.shards.counts import TrainIds
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.table import PlannedShard, ShardFiles
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenized import tokenized_texts
from corpusmill.stages.binarize import BinarizeTask
from corpusmill.stages.filter import FilterTask
from corpusmill.stages.preprocess import LeavingRows
from corpusmill.tokenizers.config import ArtifactConfig
from loaders.format.manifest import Group
from loaders.format.schema import PROMPT, TARGET, Schema
from loaders.text.pair_template import PairTemplate, for_rejected


@dataclass(frozen=True)
class ColumnNumbering:
    """How one column's text becomes ids."""

    engine: PlannedEngine | PlannedChat
    dictionary: str
    renumbers: bool
    total_bytes: int

    def ids(self, graph: Graph, text: TextShard, lang: str, size: int) -> tuple[str, str]:
        """The outputs that hold its pieces, and its ids."""
        pieces = self.engine.tokenize(graph, text, lang, size, self.total_bytes)
        if not self.renumbers:
            return pieces, pieces
        task = BinarizeTask(pieces=pieces, dictionary=self.dictionary)
        return pieces, graph.add(task, size)


@dataclass(frozen=True)
class TokenizingPlan:
    """It adds the tasks from a shard's prepared text to its rows by length."""

    graph: Graph
    recipe: Recipe
    schema: Schema
    groups: Sequence[Group]
    numberings: dict[str, ColumnNumbering]  # by side
    made_from: dict[tuple[str, int], Shard]  # as for `PlannedChat`
    rules: tuple[TokenRule, ...]

    def filtered(self, outcome: ShardOutcome) -> PlannedShard:
        shard, dataset, sides = outcome.shard, self.recipe.dataset, self.schema.sides
        group, chat = self.groups[shard.group], dataset.chat_settings
        ids = held_ids = self._ids(group, shard.prepared, shard.size)
        held_splits = tuple(sorted(dataset.holdout)) if shard.is_train else ()
        held_text = shard.prepared
        if held_splits and dataset.preprocess:
            leaving = LeavingRows(
                verdicts=outcome.verdicts, splits=held_splits, prepared=shard.prepared
            )
            held_text = plan_hook(self.graph, self.recipe, shard, outcome.source, leaving)
            self.made_from[held_text.file, held_text.index] = outcome.source
            held_ids = self._ids(group, held_text, 0)
        # These two are by destination.
        texts = (shard.prepared, *[held_text] * len(held_splits))
        every_ids = (ids, *[held_ids] * len(held_splits))
        pair_ids = {}
        if group.template and shard.is_train:
            pair_ids = self._ids(replace(group, template=""), shard.prepared, shard.size)
        spans = [tuple(x[name] for name in self.schema.of_kind("spans")) for x in every_ids]
        task = FilterTask(
            ids={side: ids[side] for side in sides},
            held_out_ids={side: held_ids[side] for side in sides if held_ids != ids},
            held_out_text=held_text if held_ids != ids else None,
            pair_ids={side: pair_ids[side] for side in sides if pair_ids},
            losses=spans[0] if shard.is_train and chat.learn != "none" else (),
            left_out=() if chat.left_out == "accept" else tuple(spans),
            tags=dict(zip(sides, group.prefixes, strict=True)),
            verdicts=outcome.verdicts,
            has_matches=outcome.has_matches,
            rules=self.rules if shard.is_train else (),
            overlaps=outcome.overlaps,
            edited=None if shard.edited == shard.read else shard.edited.file,
            destinations=len(texts),
            targets=self._targets(shard, texts),
        )
        if outcome.source.origin.corpus.has_ids:
            texts = plan_stored_texts(
                self.graph,
                outcome,
                ids,
                {side: self.numberings[side].dictionary for side in sides},
                destinations=len(texts),
                keeps_text=bool(dataset.keep_text),
            )
        files = ShardFiles(
            text=shard.read,
            prepared=texts,
            filtered=self.graph.add(task, shard.size),
            ids=every_ids,
            scores=shard.scores,
            first_file=outcome.source.first_file,
        )
        return PlannedShard(
            files=files,
            clean=outcome.clean,
            group=shard.group,
            splits=(shard.split, *held_splits),
            earlier_part=outcome.earlier_part,
        )

    def with_texts(
        self, outcome: ShardOutcome, shard: PlannedShard, texts: tuple[TextShard, ...]
    ) -> PlannedShard:
        """Return a filtered shard whose rows have these texts, by destination, and their ids."""
        if texts == shard.files.prepared:
            return shard
        group, sides = self.groups[shard.group], self.schema.sides
        self.made_from.update({(text.file, text.index): outcome.source for text in texts})
        ids = [self._ids(group, x, outcome.shard.size if x == texts[0] else 0) for x in texts]
        judging = self.graph.arguments[self.graph.tasks[shard.files.filtered].key]
        counting = {
            "ids": {side: ids[0][side] for side in sides},
            "held_out_ids": {side: ids[-1][side] for side in sides if ids[-1] != ids[0]},
            "verdicts": shard.files.filtered,
            "pair_ids": {},
            "rules": (),
        }
        filtered = self.graph.add(judging.model_copy(update=counting), outcome.shard.size)
        files = {"prepared": texts, "ids": tuple(ids), "filtered": filtered}
        return shard.model_copy(update={"files": shard.files.model_copy(update=files)})

    def _ids(self, group: Group, prepared: TextShard, size: int) -> dict[str, str]:
        """Return the outputs that hold the ids and the spans, by column."""
        schema, ids = self.schema, dict[str, str]()
        for name, text in tokenized_texts(schema, group, prepared).items():
            side = schema.side_number(name)
            share = size // (8 if schema.of_kind("ids")[name].is_optional else len(schema.sides))
            numbering = self.numberings[schema.sides[side]]
            if (source := self.made_from[text.file, text.index]).origin.corpus.has_ids:
                ids[name] = plan_taking(self.graph, source, text, numbering.dictionary, share)
                continue
            pieces, ids[name] = numbering.ids(self.graph, text, group.langs[side], share)
            ids |= dict.fromkeys(schema.spans_of(name), pieces)
        return ids

    def _targets(self, shard: DatasetShard, texts: Sequence[TextShard]) -> tuple[TextShard, ...]:
        """Return `FilterTask.targets`."""
        is_stored_as_read = shard.prepared == shard.read or self.recipe.dataset.keep_text == "raw"
        if TARGET not in self.schema.roles or is_stored_as_read:
            return ()
        side = self.schema.roles.index(TARGET)
        return tuple(text.column(text.columns[side]) for text in (shard.read, *texts))


def plan_numberings(
    graph: Graph,
    recipe: Recipe,
    groups: Sequence[Group],
    train: Sequence[ShardOutcome],
    made_from: dict[tuple[str, int], Shard],
    size: int,
) -> dict[str, ColumnNumbering]:
    """Add the tasks that make the tokenizers and dictionaries, and return them by side."""
    dataset, numberings = recipe.dataset, dict[str, ColumnNumbering]()
    schema, learnt, counted = recipe.row_schema, [], []
    for shard, verdicts in ((outcome.shard, outcome.verdicts) for outcome in train):
        group, langs, text = groups[shard.group], shard.langs, shard.prepared
        texts = tokenized_texts(schema, group, text)
        sides = tuple(texts[side] for side in dataset.columns)
        counted.append(TrainShard(sides, langs, verdicts, shard.size))
        if group.template:
            # Each language is then sampled by its own rows, as it is without a template.
            answer = PairTemplate.of(group.template).answer
            sides = texts[PROMPT], text.joined(answer)
            if schema.is_preference:
                sides += (text.joined(for_rejected(answer)),)
        learnt.append(TrainShard(sides, langs, verdicts, shard.size))
    engines = {key: plan_engine(graph, recipe, key, learnt) for key in dataset.tokenizers}
    for vocabulary in dataset.vocabularies:
        engine = engines[vocabulary.tokenizer_key]
        columns = list(map(dataset.columns.index, vocabulary.columns))
        tokenizer: PlannedEngine | PlannedChat = engine
        if dataset.chat:
            tokenizer = PlannedChat(recipe, engine, made_from)
        tokens = [
            TrainIds(
                file=tokenizer.tokenize(graph, column.text, column.lang, column.size, size),
                verdicts=column.verdicts,
            )
            for column in columns_in_train(counted, columns)
        ]
        dictionary = plan_dictionary(graph, recipe, vocabulary, groups, engine, tokens)
        is_reused = isinstance(dataset.tokenizers[vocabulary.tokenizer_key], ArtifactConfig)
        numbering = ColumnNumbering(tokenizer, dictionary, is_reused or renumbers(vocabulary), size)
        numberings |= dict.fromkeys(vocabulary.columns, numbering)
    return numberings
