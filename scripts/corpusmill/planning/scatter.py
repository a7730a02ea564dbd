"""Cut a dataset's files into shards, from their sizes alone."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.models import TRAIN
from corpusmill.planning.collect import Graph
from corpusmill.readers import FilePart, compression, is_divisible, side_role
from corpusmill.readers.archives import is_zip
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.reduction import runs
from corpusmill.shards.text import TextShard
from corpusmill.stages.concatenate import ConcatenateTask
from corpusmill.stages.count_malformed import CountMalformedTask
from loaders.format.manifest import Group

_PACKING = 3  # text is about this many times its compressed size
_PACKED = (".parquet", ".bin")  # ids grow as much when they are spelt
_ROW_BYTES = 1000  # a guess that only bounds the number of shards under max_rows


@dataclass(frozen=True)
class Shard:
    """Some rows of one group. Groups that are read together share their shards' files."""

    group: int
    corpus: str
    split: str
    langs: tuple[str, ...]  # by side
    text: TextShard  # as read, with a column for each side
    origin: TextOrigin
    first_file: int
    size: int
    checks: tuple[str, ...] = ()  # the outputs of tasks that may still refuse its rows


@dataclass(frozen=True)
class _Slice:
    """A shard of all the languages that are read together."""

    split: str
    file: str
    index: int
    count: int
    origin: TextOrigin
    first_file: int
    size: int  # of one pair


def reader_settings(corpus: Corpus) -> str:
    unread = {"splits", "pairs", "max_rows", "source_prefix", "target_prefix", "clean"}
    unread |= {"license", "citation"}
    unread.add("max_malformed")  # the task has it, in train alone
    return json.dumps(corpus.model_dump(mode="json", exclude=unread), sort_keys=True)


def reader_code(corpus: Corpus) -> list[str]:
    return [corpus.reader_module]


def scatter(
    graph: Graph, recipe: Recipe, groups: Sequence[Group], shard_bytes: float
) -> list[Shard]:
    """Add the tasks that read the groups, and return their shards in the order of the rows."""
    shards, read = [], dict[tuple[str, frozenset[tuple[str, ...]]], list[_Slice]]()
    for number, group in enumerate(groups):
        corpus = recipe.corpora[group.corpus]
        # All directions share one reading, unless the rows depend on the pair: a TMX unit gives
        # each pairing of its wordings, and max_rows counts past blank ends that only some have.
        alone = corpus.rows_depend_on_pair or corpus.max_rows
        together = [group] if alone else [g for g in groups if g.corpus == group.corpus]
        key = group.corpus, frozenset(tuple(sorted(corpus.columns_of(g.langs))) for g in together)
        if key not in read:
            read[key] = list(_slices(graph, recipe, group.corpus, sorted(key[1]), shard_bytes))
        of_group, columns = [], corpus.columns_of(group.langs)
        for x in read[key]:
            text = TextShard(file=x.file, index=x.index, count=x.count, columns=columns)
            of_group.append(
                Shard(
                    number, group.corpus, x.split, group.langs, text, x.origin, x.first_file, x.size
                )
            )
        shards += _counted(graph, of_group, corpus.max_malformed)
    return shards


def _counted(graph: Graph, shards: list[Shard], max_malformed: float) -> list[Shard]:
    """Return one group's shards, with those of train waiting for its count of malformed rows."""
    if not (max_malformed and (train := [shard for shard in shards if shard.split == TRAIN])):
        return shards
    texts, origins = tuple(x.text for x in train), tuple(x.origin for x in train)
    task = CountMalformedTask(texts=texts, origins=origins, most=max_malformed)
    checks = (graph.add(task, 0),)
    return [replace(x, checks=checks) if x.split == TRAIN else x for x in shards]


def scatter_compared(graph: Graph, recipe: Recipe, shard_bytes: float) -> list[Shard]:
    """Each language of the corpora that rules only compare train with."""
    groups = [
        Group(name, (lang,), ((),))
        for name in recipe.dataset.compared_corpora
        for lang in sorted(recipe.corpora[name].languages)
    ]
    return scatter(graph, recipe, groups, shard_bytes)


def _slices(
    graph: Graph, recipe: Recipe, name: str, pairs: list[tuple[str, ...]], shard_bytes: float
) -> Iterator[_Slice]:
    corpus, first_file = recipe.corpora[name], 0
    langs = tuple(sorted({lang for pair in pairs for lang in pair}))
    pair_share = min(1, len(pairs[0]) / len(langs))
    for split, found in groupby(recipe.inputs[name], lambda source: source.split):
        sources = [_needed(corpus, source, langs) for source in found]
        max_rows = corpus.max_rows if split == TRAIN else None
        sizes = [int(_text_bytes(source) * pair_share) for source in sources]
        for run in [slice(None)] if max_rows else _read_together(sources, sizes, shard_bytes):
            together, size = tuple(sources[run]), sum(sizes[run])
            size = min(size, max_rows * _ROW_BYTES) if max_rows else size
            # An even number, since cores come in even numbers.
            count = 1 if size <= shard_bytes else 2 * math.ceil(size / shard_bytes / 2)
            first = next(iter(together[0].files.values()))
            is_shared = not (max_rows or first.member) and is_divisible(corpus, first.path)
            parts = count if is_shared else 1
            for part in (FilePart(index, parts) for index in range(parts)):
                task = ConcatenateTask(
                    corpus=corpus,
                    settings=reader_settings(corpus),
                    sources=together,
                    compressions=tuple(
                        compression(f.name) for s in together for f in s.files.values()
                    ),
                    part=part,
                    langs=langs,
                    padded=corpus.can_pad_sides and len(pairs) > 1,
                    max_rows=max_rows,
                    max_malformed=corpus.max_malformed if split == TRAIN else 0,
                    is_train=split == TRAIN,
                )
                read = int(size / pair_share / parts)
                file = graph.add(task, read, uses=reader_code(corpus))
                origin = TextOrigin(corpus=corpus, sources=together, part=part)
                for index in range(count // parts):
                    yield _Slice(
                        split, file, index, count // parts, origin, first_file, size // count
                    )
            first_file += len(together)


def _read_together(
    sources: Sequence[InputFiles], sizes: Sequence[int], shard_bytes: float
) -> Iterator[slice]:
    """Small files up to a shard, a larger file alone, and a tar's members in their one pass."""

    def tar(number: int) -> str | None:
        members = (file for file in sources[number].files.values() if file.member)
        return next((file.blake3 for file in members if not is_zip(file.path)), None)

    for archive, found in groupby(range(len(sources)), tar):
        numbers = list(found)
        span = slice(numbers[0], numbers[-1] + 1)
        if archive:
            yield span
            continue
        names = [
            " ".join(x.blake3 + (x.member.name if x.member else "") for x in source.files.values())
            for source in sources[span]
        ]
        for run in runs(names, sizes[span], shard_bytes):
            yield slice(span.start + run.start, span.start + run.stop)


def _needed(corpus: Corpus, source: InputFiles, langs: Sequence[str]) -> InputFiles:
    if not corpus.has_file_per_language or not source.files.keys() >= set(langs):
        return source
    return InputFiles(
        files={role: source.files[role] for role in (*langs, *map(side_role, corpus.fields))}
    )


def _text_bytes(source: InputFiles) -> int:
    return sum(
        (file.member or file).bytes
        * (_PACKING if compression(file.name) or file.name.endswith(_PACKED) else 1)
        for file in source.files.values()
    )
