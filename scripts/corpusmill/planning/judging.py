"""The tasks from a shard's text to its last verdicts. This loops over rules, and names none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from corpusmill.config.recipe import File, Recipe
from corpusmill.input_names import content_name, file_with
from corpusmill.keys import inputs_of
from corpusmill.planning.collect import Graph
from corpusmill.planning.editing import plan_edits, plan_hook
from corpusmill.planning.scatter import Shard
from corpusmill.planning.scores import plan_score
from corpusmill.rules.base import Decision, PlannedRule, Rule, SettingError, TextRule
from corpusmill.rules.registry import RULES
from corpusmill.shards import reduction
from corpusmill.shards.numbering import NumberedShard, NumberLinesTask
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import JobSetup, Task
from corpusmill.stages.clean import CleanTask
from corpusmill.stages.decide import DecideTask, MatchNaming
from loaders.errors import InputError
from loaders.format.schema import CHAT_ROWS, TEXT_ROWS


@dataclass(frozen=True)
class ShardOutcome:
    """The outputs that say what has become of one shard's rows."""

    source: Shard
    shard: DatasetShard
    clean: str
    verdicts: str
    has_matches: bool  # `verdicts` has NAMED_MATCHES
    overlaps: tuple[str, ...]  # links whose rows are counted
    earlier_part: str | None  # as for `lines_before`


@dataclass(frozen=True)
class JudgedDataset:
    shards: list[ShardOutcome]
    match_sources: tuple[tuple[str, str], ...]  # as in the manifest


def plan_judging(
    graph: Graph,
    recipe: Recipe,
    sources: Sequence[Shard],
    compared: Sequence[Shard] = (),
    *,
    is_sample: bool = False,
) -> JudgedDataset:
    """`compared` are the shards of the dataset's `compared_corpora`."""
    rules = {
        corpus: [x for x in recipe.rules(corpus) if not (is_sample and x.needs_all_rows)]
        for corpus in recipe.dataset.corpora
    }
    shards = {
        _dataset_shard(recipe, number, x): x for number, x in enumerate([*sources, *compared])
    }
    plan = _Judging(graph, recipe, shards, rules)
    plan_edits(graph, recipe, plan.stored)
    for shard in plan.stored:
        shard.prepared = plan_hook(graph, recipe, shard, shards[shard])
        for name in recipe.dataset.scores:
            shard.scores[name] = plan_score(graph, recipe, name, shard, shards[shard])
    for kind in RULES:
        for rule, corpora in _by_setting(kind, rules):
            try:
                rule.plan(plan, [shard for shard in plan.stored if shard.corpus in corpora])
            except SettingError as error:
                raise InputError(f"datasets.{recipe.name}.{error}") from None
    return plan.finished()


def _dataset_shard(recipe: Recipe, number: int, source: Shard) -> DatasetShard:
    dataset, corpus = recipe.dataset, recipe.corpora[source.corpus]
    is_stored = source.corpus in dataset.corpora
    # A corpus that is only compared with is read a language at a time.
    kind = dataset.row_kind if is_stored else CHAT_ROWS if corpus.is_chat else TEXT_ROWS
    return DatasetShard(
        number=number,
        group=source.group,
        corpus=source.corpus,
        split=source.split,
        size=source.size,
        schema=kind.with_fields({name: field.type for name, field in corpus.fields.items()}),
        langs=source.langs,
        normalize=dataset.clean.normalize,
        read=source.text,
        edited=source.text,
        prepared=source.text,
        is_stored=is_stored,
    )


def _by_setting(
    kind: type[Rule], rules: dict[str, list[Rule]]
) -> list[tuple[PlannedRule, set[str]]]:
    """Return each setting of one rule, if that is a planned one, with the corpora that have it."""
    found: dict[str, tuple[PlannedRule, set[str]]] = {}
    for corpus, of_corpus in rules.items():
        for rule in of_corpus:
            if type(rule) is kind and isinstance(rule, PlannedRule):
                found.setdefault(rule.model_dump_json(), (rule, set()))[1].add(corpus)
    return list(found.values())


class _Judging:
    """A `JudgingPlan`. It adds a task of `clean` or `decide` only once its output is asked for."""

    def __init__(
        self,
        graph: Graph,
        recipe: Recipe,
        sources: dict[DatasetShard, Shard],
        rules: dict[str, list[Rule]],
    ) -> None:
        self.stored = [shard for shard in sources if shard.is_stored]
        self.compared: Sequence[DatasetShard] = [x for x in sources if not x.is_stored]
        self.fitted: dict[str, list[str]] = {}
        self._graph, self._recipe, self._sources, self._rules = graph, recipe, sources, rules
        self._cleans: dict[DatasetShard, str] = {}
        self._latest: dict[DatasetShard, str] = {}
        self._pending = defaultdict[DatasetShard, list[Decision]](list)
        self._overlaps = defaultdict[DatasetShard, list[str]](list)
        self._with_matches: set[DatasetShard] = set()

    def add(self, task: Task, size: int, *, setup: JobSetup | None = None) -> str:
        return self._graph.add(task, size, setup=setup)

    def decide(self, shard: DatasetShard, decision: Decision) -> None:
        if inputs_of(decision):  # `clean` must neither wait for those nor run again with them
            self.clean(shard)
        self._pending[shard].append(decision)
        if decision.names_matches:
            self._with_matches.add(shard)

    def count_overlap(self, shard: DatasetShard, links: str) -> None:
        self._overlaps[shard].append(links)

    def resource(self, key: str) -> File | None:
        source = self._recipe.resources.get(key)
        return next(iter(source.files.values())) if source else None

    def file_names(self, shard: DatasetShard) -> tuple[str, ...]:
        sources = self._sources[shard].origin.sources
        files = (file_with(source.files, shard.langs[0]) for source in sources)
        return tuple(content_name(x.blake3, x.member.name if x.member else None) for x in files)

    def shard_starts(self) -> str:
        return self.add(self._line_numbering, 0)

    def clean(self, shard: DatasetShard) -> str:
        if shard not in self._cleans:
            rules = self._rules[shard.corpus] if shard.is_train else []
            annotations = (rule.annotation() for rule in rules if isinstance(rule, PlannedRule))
            task = CleanTask(
                read=shard.read,
                prepared=shard.prepared,
                roles=shard.schema.roles,
                langs=shard.langs,
                normalize=shard.normalize,
                segment_bytes=self._recipe.dataset.segment_bytes,
                rules=tuple(rule for rule in rules if isinstance(rule, TextRule)),
                annotations=tuple(filter(None, annotations)),
                decisions=tuple(self._pending.pop(shard, ())),
            )
            loaded = sum(file.bytes for rule in task.rules for file in rule.files.values())
            setup = JobSetup(sum(rule.memory_mb for rule in task.rules) + loaded // 2**20)
            output = self._graph.add(
                task, shard.size, after=self._sources[shard].checks, setup=setup
            )
            self._cleans[shard] = self._latest[shard] = output
        return self._cleans[shard]

    def verdicts(self, shard: DatasetShard, naming: MatchNaming | None = None) -> str:
        clean = self.clean(shard)
        if (decisions := tuple(self._pending.pop(shard, ()))) or naming:
            task = DecideTask(
                clean=clean, latest=self._latest[shard], decisions=decisions, naming=naming
            )
            self._latest[shard] = self.add(task, shard.size)
        return self._latest[shard]

    def finished(self) -> JudgedDataset:
        outcomes = []
        for shard in self.stored:
            naming = None
            if shard in self._with_matches:
                naming = self._naming.model_copy(update={"shard": shard.number})
            outcome = ShardOutcome(
                source=self._sources[shard],
                shard=shard,
                clean=self.clean(shard),
                verdicts=self.verdicts(shard, naming),
                has_matches=naming is not None,
                overlaps=tuple(self._overlaps[shard]),
                earlier_part=self._earlier_part(shard),
            )
            outcomes.append(outcome)
        return JudgedDataset(outcomes, self._match_sources if self._with_matches else ())

    @cached_property
    def _match_sources(self) -> tuple[tuple[str, str], ...]:
        """Each corpus, with the language of the file that a match names."""
        return tuple(sorted({(shard.corpus, shard.langs[0]) for shard in self._sources}))

    @cached_property
    def _line_numbering(self) -> NumberLinesTask:
        positions = {source: position for position, source in enumerate(self._match_sources)}
        shards = (
            NumberedShard(
                source=positions[shard.corpus, shard.langs[0]],
                first_file=source.first_file,
                earlier_part=self._earlier_part(shard),
            )
            for shard, source in self._sources.items()
        )
        return NumberLinesTask(shards=tuple(shards))

    @cached_property
    def _naming(self) -> MatchNaming:
        task = self._line_numbering
        if len(task.shards) <= reduction.FAN_IN:
            return MatchNaming(shard=0, task=task)
        return MatchNaming(shard=0, starts=self.add(task, 0))

    @cached_property
    def _shard_before(self) -> dict[DatasetShard, DatasetShard]:
        return {shard: before for before, shard in pairwise(self._sources)}

    def _earlier_part(self, shard: DatasetShard) -> str | None:
        before = self._shard_before.get(shard)
        return self.clean(before) if before and self._sources[shard].origin.part.index else None
