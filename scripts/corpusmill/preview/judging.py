"""The build's stages from the first edit to the last rule on text, run on a sample."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_numpy
from corpusmill.config.recipe import Recipe
from corpusmill.edits.examples import concealed
from corpusmill.formatting import printable
from corpusmill.inspection.pairs import source_refusal
from corpusmill.models import TRAIN
from corpusmill.planning.freeze import Project
from corpusmill.planning.judging import JudgedDataset, ShardOutcome, plan_judging
from corpusmill.planning.plan import DOWNLOADS
from corpusmill.planning.resolve import resolve
from corpusmill.planning.scatter import Shard, scatter_compared
from corpusmill.preview.running import Runner
from corpusmill.preview.sampling import GroupSample, sampled
from corpusmill.remote.addresses import naming_objects
from corpusmill.remote.copies import MuchToFetchError, fetch
from corpusmill.report.edit_examples import ShownChange
from corpusmill.report.shown import MatchedRow, ShownRow, Side
from corpusmill.shards.cache import forget
from corpusmill.shards.numbering import NAMED_MATCHES
from corpusmill.shards.scores import read_scores
from corpusmill.shards.text import FILE, LINE, EditCounts, TextShard, field_column, recorded_text
from corpusmill.shards.verdicts import NO_ROW, VERDICTS, JudgedShard
from corpusmill.tokenizers.config import WordConfig
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.manifest import Group


@dataclass(frozen=True)
class SampledRun:
    """A `JudgedRun` of one shard of the sample."""

    recipe: Recipe
    group: Group
    shard: Shard
    table: pa.Table  # as read
    edited: TextShard
    hooked: TextShard  # as the hook left it
    fields: dict[str, pa.ChunkedArray]  # with the scores
    judged: JudgedShard
    rows: Array  # those of the table that are rows of the group
    matched: dict[int, MatchedRow]  # by row of the table

    def __len__(self) -> int:
        return len(self.rows)

    def verdicts(self) -> tuple[Array, Sequence[str]]:
        return self.judged.verdicts.codes[self.rows], self.judged.verdicts.reasons

    def dropped_as(self, reason: str) -> Array:
        codes, reasons = self.verdicts()
        return np.flatnonzero(np.array([why == reason for why in reasons])[codes])

    def numbers(self, name: str) -> Array:
        if name not in self.fields:
            return np.full(len(self), np.nan)
        return to_numpy(self.fields[name]).astype(np.float64)[self.rows]

    def shown(self, row: int) -> ShownRow:
        at = int(self.rows[row])
        # Whoever tries an edit or a hook that leaves nothing needs to see what it was given.
        for text in (self.hooked, self.edited, self.shard.text):
            table = text.read().slice(at, 1)
            texts = [recorded_text(table, column)[0].as_py() for column in text.columns]
            if any(texts) or (None not in texts and not self.shard.text.malformed()[at]):
                break
        if text is self.shard.text and text != self.edited:
            chain, both = self.recipe.dataset.edit.chain, zip(texts, self.group.langs, strict=True)
            texts = [concealed(as_read or "", lang, chain) for as_read, lang in both]
        sides = tuple(
            Side.of(side, lang, self.file_of(at, lang), text or "")
            for side, lang, text in zip(
                self.recipe.dataset.columns, self.group.langs, texts, strict=True
            )
        )
        line = self.line_of(at)
        fields = {name: values[at].as_py() for name, values in self.fields.items()}
        return ShownRow(TRAIN, self.group.corpus, line, sides, fields, self.matched.get(at))

    def edit_counts(self) -> EditCounts:
        return EditCounts() if self.edited == self.shard.text else EditCounts.read(self.edited.file)

    def changes(self, key: str) -> Iterator[ShownChange]:
        """Yield examples of what one edit did."""
        for example in self.edit_counts().examples.get(key, ()):
            lang = self.group.langs[example.side]
            place = self.file_of(example.row, lang), self.line_of(example.row)
            yield ShownChange.of(example, *place, lang, self.recipe.dataset.edit.chain)

    def file_of(self, at: int, lang: str) -> str:
        """Return the name of the file that has a row of the table."""
        file: int = self.table[FILE][at].as_py()
        return self.shard.origin.sources[file].name_of(lang)

    def line_of(self, at: int) -> int:
        """Return 0 in a later part of a file, as to count the lines before is to read them all."""
        return 0 if self.shard.origin.part.index else int(self.table[LINE][at].as_py())


@dataclass(frozen=True)
class Preview:
    recipe: Recipe
    samples: dict[Group, GroupSample]
    runs: list[SampledRun]
    warnings: list[str]


@contextmanager
def previewed(project: Project, name: str, rows: int) -> Iterator[Preview]:
    """Its rows are in temporary files, which last as long as the block."""
    recipe, runner = _recipe(project, name), Runner()
    groups = recipe.dataset.groups(recipe.corpora)
    forget()
    with (
        naming_objects(project.work / DOWNLOADS),
        TemporaryDirectory(prefix="corpusmill-") as folder,
        chdir(folder),
    ):
        samples, evaluation = sampled(runner, recipe, groups, rows)
        train = [shard for sample in samples.values() for shard in sample.shards()]
        is_sample = not all(sample.is_whole for sample in samples.values())
        shards = sorted([*train, *evaluation], key=lambda shard: shard.group)
        compared = scatter_compared(runner.graph, recipe, float("inf"))
        judged = plan_judging(runner.graph, recipe, shards, compared, is_sample=is_sample)
        _score_by_all_rows(runner, recipe, samples, judged)
        in_parts = {(x.corpus, x.first_file) for x in shards if x.origin.part.index}
        runs = [
            _run(
                runner, recipe, groups[outcome.shard.group], outcome, judged.match_sources, in_parts
            )
            for outcome in judged.shards
            if outcome.shard.is_train
        ]
        for number in samples:
            _check_sources([run for run in runs if run.group == groups[number]])
        yield Preview(recipe, {groups[n]: x for n, x in samples.items()}, runs, runner.warnings())


def _check_sources(runs: list[SampledRun]) -> None:
    """Refuse one group's rows as a build would, if the rules cannot see their two sides."""
    recipe, group = runs[0].recipe, runs[0].group

    def place(number: int, at: int) -> str:
        file, line = runs[number].file_of(at, group.langs[0]), runs[number].line_of(at)
        return f"{file}, {recipe.corpora[group.corpus].unit} {line}" if line else file

    hooked, title = [[run.hooked] for run in runs], f"the sample of {group.corpus}"
    if text := source_refusal(recipe, group.corpus, TRAIN, hooked, title, place):
        raise InputError(f"datasets.{recipe.name}: {printable(text)}")


def _recipe(project: Project, name: str) -> Recipe:
    """With nothing that only the tokenizer needs, as that may be a download or another build."""
    dataset = project.config.datasets[name]
    plain: dict[str, object]
    plain = {"tokenizer": WordConfig(type="word"), "dictionary": None, "chat": False, "holdout": {}}
    config = project.config.model_copy(
        update={"datasets": {name: dataset.model_copy(update=plain)}}
    )
    while True:
        try:
            (recipe,) = resolve(
                config, [name], project.base, project.work, True, hash_corpora=False
            )
            return recipe.model_copy(update={"dataset": dataset})
        except MuchToFetchError as much:  # archives, whose members must be known
            fetch(much.objects)


def _score_by_all_rows(
    runner: Runner, recipe: Recipe, samples: dict[int, GroupSample], judged: JudgedDataset
) -> None:
    """A rule's scores rise with the text that it learns from, so it gets all that was read."""
    for group, sample in samples.items():
        train = [x for x in judged.shards if x.shard.group == group and x.shard.is_train]
        names = train[0].shard.scores.keys() - recipe.dataset.scores.keys()
        if names and (others := sample.others()):
            every = [*(outcome.source for outcome in train), *others]
            better = plan_judging(runner.graph, recipe, every, is_sample=True).shards
            for (outcome, with_others), name in product(zip(train, better, strict=False), names):
                made = Path(runner.made(with_others.shard.scores[name]))
                if not (planned := Path(outcome.shard.scores[name])).exists():
                    planned.hardlink_to(made)


def _run(
    runner: Runner,
    recipe: Recipe,
    group: Group,
    outcome: ShardOutcome,
    match_sources: Sequence[tuple[str, str]],
    in_parts: set[tuple[str, int]],
) -> SampledRun:
    """`in_parts` has the corpus and number of each file whose lines are not known."""
    shard, judged = outcome.shard, VERDICTS.read(runner.made(outcome.verdicts))
    table = shard.read.read()
    fields = {name: table[field_column(name)] for name in recipe.corpora[group.corpus].fields}
    fields |= {name: read_scores(runner.made(file)) for name, file in shard.scores.items()}
    matched = {}
    if outcome.has_matches:
        named = NAMED_MATCHES.read(outcome.verdicts)
        arrays = (array.tolist() for array in (named.rows, *vars(named.matched).values()))
        for row, source, file, line in zip(*arrays, strict=True):
            corpus, lang = match_sources[source]
            path = recipe.inputs[corpus][file].name_of(lang)
            matched[row] = MatchedRow(corpus, path, 0 if (corpus, file) in in_parts else line)
    rows = np.flatnonzero(judged.destination != NO_ROW)
    texts = shard.edited, shard.prepared
    return SampledRun(recipe, group, outcome.source, table, *texts, fields, judged, rows, matched)
