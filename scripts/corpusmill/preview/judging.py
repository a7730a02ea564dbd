"""The build's stages from the hook to the last rule on text, run on a sample."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_numpy
from corpusmill.config.base import TRAIN
from corpusmill.config.keep import ALIGNMENT
from corpusmill.config.recipe import Recipe
from corpusmill.config.tokenizers import WordConfig
from corpusmill.formatting import printable
from corpusmill.inspection.pairs import source_refusal
from corpusmill.planning.freeze import Project
from corpusmill.planning.hooks import plan_hook
from corpusmill.planning.masks import Masks, plan_masks
from corpusmill.planning.resolve import resolve
from corpusmill.planning.scatter import Shard, scatter_compared
from corpusmill.planning.scores import plan_scores
from corpusmill.preview.running import Runner
from corpusmill.preview.sampling import GroupSample, sampled
from corpusmill.report.shown import MatchedRow, ShownRow, Side
from corpusmill.shards.cache import forget
from corpusmill.shards.scores import read_scores
from corpusmill.shards.text import FILE, LINE, TextShard, field_column, recorded_text
from corpusmill.shards.verdicts import NO_ROW, JudgedShard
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
        texts = [self.hooked.read()[column][at].as_py() for column in self.hooked.columns]
        if all(text is None for text in texts) or not self.recipe.dataset.preprocess:
            # The hook left nothing, and whoever tries it needs to see what it was given.
            read = self.table.slice(at, 1)
            texts = [recorded_text(read, lang)[0].as_py() for lang in self.group.langs]
        sides = tuple(
            Side.of(side, lang, self.file_of(at, lang), text or "")
            for side, lang, text in zip(
                self.recipe.dataset.columns, self.group.langs, texts, strict=True
            )
        )
        line = self.line_of(at)
        fields = {name: values[at].as_py() for name, values in self.fields.items()}
        return ShownRow(TRAIN, self.group.corpus, line, sides, fields, self.matched.get(at))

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
    with TemporaryDirectory(prefix="corpusmill-") as folder, chdir(folder):
        samples, evaluation = sampled(runner, recipe, groups, rows)
        train = [shard for sample in samples.values() for shard in sample.shards()]
        judged = recipe
        if not all(sample.is_whole for sample in samples.values()):
            # It could take every row of a sample, and so make all others overlap with those.
            dataset = recipe.dataset.model_copy(update={"holdout": {}})
            judged = recipe.model_copy(update={"dataset": dataset})
        shards = sorted([*train, *evaluation], key=lambda shard: shard.group)
        compared = scatter_compared(runner.graph, recipe, float("inf"))
        masks = plan_masks(runner.graph, judged, shards, compared)
        _align(runner, recipe, samples, shards, masks)
        runs = [
            _run(runner, recipe, groups[shard.group], shards, masks, number)
            for number, shard in enumerate(shards)
            if shard.split == TRAIN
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
    plain = {"tokenizer": WordConfig(type="word"), "dictionary": None, "chat": False}
    config = project.config.model_copy(
        update={"datasets": {name: dataset.model_copy(update=plain)}}
    )
    (recipe,) = resolve(config, [name], project.base, project.work, True, hash_corpora=False)
    return recipe.model_copy(update={"dataset": dataset})


def _align(
    runner: Runner,
    recipe: Recipe,
    samples: dict[int, GroupSample],
    shards: list[Shard],
    masks: Masks,
) -> None:
    """Scores rise with the text that a model learns from, so it gets all rows that were read."""
    for group, sample in samples.items():
        own = [n for n, shard in enumerate(shards) if (shard.group, shard.split) == (group, TRAIN)]
        if ALIGNMENT in masks.scores[own[0]] and (others := sample.others()):
            every = [*(shards[n] for n in own), *others]
            prepared = [plan_hook(runner.graph, recipe, shard) for shard in every]
            scores = plan_scores(runner.graph, recipe, every, prepared)
            for n, better in zip(own, scores, strict=False):
                made = Path(runner.made(better[ALIGNMENT]))
                if not (planned := Path(masks.scores[n][ALIGNMENT])).exists():
                    planned.hardlink_to(made)


def _run(
    runner: Runner, recipe: Recipe, group: Group, shards: list[Shard], masks: Masks, number: int
) -> SampledRun:
    judged = JudgedShard.read(runner.made(masks.verdicts[number].latest))
    table = shards[number].text.read()
    fields = {name: table[field_column(name)] for name in recipe.corpora[group.corpus].fields}
    fields |= {name: read_scores(runner.made(x)) for name, x in masks.scores[number].items()}
    matched = {}
    if named := judged.matches:
        in_parts = {(x.corpus, x.first_file) for x in shards if x.origin.part.index}
        arrays = (array.tolist() for array in (named.rows, *vars(named.matched).values()))
        for row, source, file, line in zip(*arrays, strict=True):
            corpus, lang = masks.match_sources[source]
            path = recipe.inputs[corpus][file].name_of(lang)
            matched[row] = MatchedRow(corpus, path, 0 if (corpus, file) in in_parts else line)
    rows = np.flatnonzero(judged.destination != NO_ROW)
    hooked = masks.prepared[number]
    return SampledRun(recipe, group, shards[number], table, hooked, fields, judged, rows, matched)
