"""Cut a dataset's files into shards, from their sizes alone."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from corpusmill.config.base import TRAIN
from corpusmill.config.corpora import Corpus
from corpusmill.planning.jobs import Jobs
from corpusmill.readers import compression
from corpusmill.recipe import Recipe, Source
from corpusmill.stages import tasks
from loaders.manifest import Group

_PACKING = 3  # text is about this many times its compressed size
_ROW_BYTES = 1000  # a guess that only bounds the number of shards under max_rows


@dataclass(frozen=True)
class Shard:
    group: int
    split: str
    text: tasks.Text  # as read
    prepared: tasks.Text  # after the hook
    first_file: int
    size: int


def reader_settings(corpus: Corpus) -> str:
    unread = {"splits", "pairs", "max_rows", "source_prefix", "target_prefix"}
    return json.dumps(corpus.model_dump(mode="json", exclude=unread), sort_keys=True)


def scatter(jobs: Jobs, recipe: Recipe, groups: Sequence[Group], shard_bytes: float) -> list[Shard]:
    """In the order of the rows, within each split."""
    shards = []
    for number, group in enumerate(groups):
        corpus, first_file = recipe.corpora[group.corpus], 0
        for split, found in groupby(recipe.inputs[group.corpus], lambda source: source.split):
            sources = [_needed(corpus, source, group) for source in found]
            max_rows = corpus.max_rows if split == TRAIN else None
            for part, size in _parts(sources, math.inf if max_rows else shard_bytes):
                size = min(size, max_rows * _ROW_BYTES) if max_rows else size
                file = _concatenate(jobs, corpus, part, group, max_rows, size)
                # An even number, since cores come in even numbers.
                count = 1 if size <= shard_bytes else 2 * math.ceil(size / shard_bytes / 2)
                for index in range(count):
                    text = tasks.Text(file=file, index=index, count=count, columns=group.langs)
                    prepared = _preprocess(jobs, recipe, text, part, split, group, size // count)
                    shards.append(Shard(number, split, text, prepared, first_file, size // count))
                first_file += len(part)
    return shards


def _needed(corpus: Corpus, source: Source, group: Group) -> Source:
    if corpus.format != "parallel":
        return source
    return Source(files={lang: source.files[lang] for lang in sorted(group.langs)})


def _parts(sources: list[Source], limit: float) -> Iterator[tuple[list[Source], int]]:
    """Small files are read together, up to a shard. A larger file is read alone."""
    part, total = list[Source](), 0
    for source in sources:
        size = sum(
            file.bytes * (_PACKING if packing or file.path.endswith(".parquet") else 1)
            for file, packing in zip(source.files.values(), compressions([source]), strict=True)
        )
        if part and total + size > limit:
            yield part, total
            part, total = [], 0
        part.append(source)
        total += size
    yield part, total


def compressions(sources: Sequence[Source]) -> tuple[str, ...]:
    return tuple(compression(f.path) for source in sources for f in source.files.values())


def _concatenate(
    jobs: Jobs, corpus: Corpus, part: list[Source], group: Group, max_rows: int | None, size: int
) -> str:
    task = tasks.Concatenate(
        corpus=corpus,
        settings=reader_settings(corpus),
        sources=tuple(part),
        compressions=compressions(part),
        langs=tuple(sorted(set(group.langs))),  # one job serves both directions
        max_rows=max_rows,
    )
    return jobs.add("concatenate", task, size)


def _preprocess(
    jobs: Jobs,
    recipe: Recipe,
    text: tasks.Text,
    part: list[Source],
    split: str,
    group: Group,
    size: int,
) -> tasks.Text:
    dataset = recipe.dataset
    if not dataset.preprocess:
        return text
    task = tasks.Preprocess(
        text=text,
        hook=recipe.resources["preprocess"],
        function=dataset.hook_function,
        split=split,
        corpus=group.corpus,
        names=tuple((s.files.get("data") or s.files[group.langs[0]]).path for s in part),
    )
    return tasks.Text(file=jobs.add("preprocess", task, size), columns=dataset.columns)
