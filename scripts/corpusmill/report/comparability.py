"""What keeps the scores of models on several artifacts from being compared, in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import groupby, permutations

import numpy as np
from xxhash import xxh3_128_digest

from corpusmill.formatting import counted
from corpusmill.input_names import recorded_content_name
from corpusmill.models import TRAIN
from corpusmill.report.fates import RowOrigin, alone_on_their_lines
from corpusmill.report.runs import StoredRun, stored_runs
from corpusmill.store.record import Record
from loaders.format.columns import Array, Ragged
from loaders.format.manifest import TOKENIZERS
from loaders.format.rows import Rows
from loaders.format.segments import each_segment, open_rows

_Row = tuple[str, int]  # an evaluation row: its split, and its position there
_ODD = np.uint64(0x9E3779B97F4A7C15)


def objections(records: Sequence[Record]) -> list[str]:
    """Return a sentence for each. Rows and vocabularies are compared with those of the first."""
    first, *others = every = list(map(_Compared, records))
    found: list[str] = []
    for other in others:
        found += _differing_rows(first, other)
        if first.vocabularies != other.vocabularies:
            found.append(
                f"{first.title} and {other.title} have different vocabularies, so their losses "
                "per token do not compare. Give both one tokenizer, with `type: artifact`."
            )
    for evaluated, trained in permutations(every, 2):
        if evaluated.record.manifest.version != trained.record.manifest.version:
            found += _leaks(evaluated, trained)
    return found


class _Compared:
    def __init__(self, record: Record) -> None:
        self.record, self.title = record, record.title
        self.splits = [name for name in record.manifest.splits if name != TRAIN]

    @cached_property
    def vocabularies(self) -> list[object]:
        tokenizers = map(self.record.tokenizer, self.record.manifest.columns)
        every = ((x.dictionary.tokens, asdict(x.dictionary.special_ids)) for x in tokenizers)
        return [vocabulary for vocabulary, _ in groupby(every)]

    @cached_property
    def tokenizer_files(self) -> list[object]:
        """These are equal where two artifacts turn text into the same ids."""
        files = self.record.manifest.other_files.items()
        tokenizer_files = [x for name, x in files if name.startswith(f"{TOKENIZERS}/")]
        return [self.record.manifest.tokenizers, tokenizer_files]

    def evaluation_rows(self) -> Iterator[tuple[_Row, StoredRun, int]]:
        """Yield each with its run, and its number in that."""
        positions = Counter[str]()
        for run in stored_runs(self.record, self.splits):
            if isinstance(run.stored, Rows):
                first = positions[run.split]
                positions[run.split] += len(run)
                yield from (((run.split, first + row), run, row) for row in range(len(run)))

    @cached_property
    def texts(self) -> dict[str, Counter[bytes]]:
        """By evaluation split: a hash of each row's languages and text."""
        found = {split: Counter[bytes]() for split in self.splits}
        for (split, _), run, row in self.evaluation_rows():
            parts = *run.group.langs, *run.kept_texts(row)
            found[split][xxh3_128_digest("\0".join(parts).encode())] += 1
        return found

    @cached_property
    def places(self) -> dict[tuple[str, int], list[_Row]]:
        """The evaluation rows that have a line to themselves, by their input and that line."""
        origins: dict[RowOrigin, _Row] = {}
        for name, run, row in self.evaluation_rows():
            file, line = (int(x[run.rows[row]]) for x in (run.stored.file, run.stored.line))
            origins[RowOrigin(self.record.manifest.groups.index(run.group), file, line, 0)] = name
        found: dict[tuple[str, int], list[_Row]] = {}
        for origin in alone_on_their_lines(self.record, origins):
            place = self.inputs[origin.group][origin.file], origin.line
            found.setdefault(place, []).append(origins[origin])
        return found

    @cached_property
    def inputs(self) -> list[list[str]]:
        """By group and file: a name that is equal where the same text is read of the same file."""
        found = []
        for group in self.record.manifest.groups:
            corpus, langs = self.record.recipe["corpora"][group.corpus], sorted(group.langs)
            columns = [(corpus.get("columns") or {}).get(lang, lang) for lang in langs]
            names = []
            for source in self.record.recipe["inputs"][group.corpus]:
                contents = [recorded_content_name(source, lang) for lang in langs]
                names.append(repr((corpus["format"], corpus.get("records"), columns, contents)))
            found.append(names)
        return found


def _differing_rows(first: _Compared, other: _Compared) -> Iterator[str]:
    for split in dict.fromkeys([*first.splits, *other.splits]):
        if split not in first.splits or split not in other.splits:
            has, lacks = (first, other) if split in first.splits else (other, first)
            yield f"{has.title} has a split {split}, and {lacks.title} has none."
        elif (ours := first.texts[split]) != (theirs := other.texts[split]):
            yield (
                f"{first.title} and {other.title} have different rows in {split}: they share "
                f"{(ours & theirs).total():,} of their {ours.total():,} and {theirs.total():,}. So "
                "scores on it do not compare. Give both the same files for it, or take the rows of "
                "one with `holdout.from`."
            )


def _leaks(evaluated: _Compared, trained: _Compared) -> Iterator[str]:
    """A row is known by its ids under the other's tokenizer, or by where it was read."""
    manifest = trained.record.manifest
    if TRAIN not in manifest.splits or not evaluated.splits:
        return
    by_ids, places, leaked = _as_ids_of(evaluated, trained), evaluated.places, set[_Row]()
    last_sides = Ragged.from_rows([np.frombuffer(key[-1], np.uint32) for key in by_ids])
    probes, lines = _probes(last_sides, 0), np.array([line for _, line in places], np.int64)
    inputs = {name for name, _ in places}
    for rows in each_segment(open_rows(trained.record.folder, manifest, TRAIN)):
        group = int(rows.classes[0, 0])
        tags = list(map(len, manifest.groups[group].prefixes))
        sides = [rows.ids[side] for side in manifest.columns]
        for row in np.flatnonzero(np.isin(_probes(sides[-1], tags[-1]), probes)).tolist():
            key = tuple(_key(ids[row][skip:]) for ids, skip in zip(sides, tags, strict=True))
            leaked.update(by_ids.get(key, ()))
        is_shared = np.array([name in inputs for name in trained.inputs[group]])
        for row in np.flatnonzero(is_shared[rows.file] & np.isin(rows.line, lines)).tolist():
            leaked.update(places.get((trained.inputs[group][rows.file[row]], rows.line[row]), ()))
    for split, count in sorted(Counter(split for split, _ in leaked).items()):
        total = counted(evaluated.texts[split].total(), "row")
        yield (
            f"The train of {trained.title} has {count:,} of the {total} in {split} of "
            f"{evaluated.title}. Do not score a model that was trained on it with those."
        )


def _as_ids_of(evaluated: _Compared, trained: _Compared) -> dict[tuple[bytes, ...], list[_Row]]:
    """Return the evaluation rows by the ids that the other artifact would store for their sides."""
    ours, theirs = evaluated.record.manifest, trained.record.manifest
    found: dict[tuple[bytes, ...], list[_Row]] = {}
    if len(ours.columns) != len(theirs.columns):
        return found
    tokenizers = list(map(trained.record.tokenizer, theirs.columns))
    langs = {group.langs for group in theirs.groups}
    has_same_ids = evaluated.tokenizer_files == trained.tokenizer_files
    # The orders in which a row's sides are encoded anew. A pair leaks in either direction.
    steps = [] if has_same_ids else [1]
    if len(ours.columns) > 1:
        steps.append(-1)
    for name, run, row in evaluated.evaluation_rows():
        assert isinstance(run.stored, Rows)
        keys = set()
        if has_same_ids:
            stored = (run.stored.ids[side][run.rows[row]] for side in ours.columns)
            sides = zip(stored, run.group.prefixes, strict=True)
            keys.add(tuple(_key(ids[len(tags) :]) for ids, tags in sides))
        # The ids of a framed row spell more than its text, and so they are decoded.
        is_framed = ours.row_schema.is_chat or run.group.template or any(run.group.texts)
        for step in steps:
            if (pair := run.group.langs[::step]) in langs:
                texts = run.kept_texts(row, decoded=bool(is_framed))[::step]
                encoded = zip(tokenizers, texts, pair, strict=True)
                keys.add(tuple(_key(x.encode_row(text, lang)) for x, text, lang in encoded))
        for key in filter(any, keys):
            found.setdefault(key, []).append(name)
    return found


def _key(ids: Array | list[int]) -> bytes:
    return np.asarray(ids, np.uint32).tobytes()


def _probes(column: Ragged, tags: int) -> Array:
    """Return uint64 [rows]: a hash of each row's length and five of its ids, after its tags."""
    lengths = (np.diff(column.offsets) - tags).clip(0)
    rows, probes = np.flatnonzero(lengths), lengths.astype(np.uint64)
    starts, lasts = column.offsets[rows] + tags, lengths[rows] - 1
    for quarter in range(5):
        probes[rows] = probes[rows] * _ODD + column.values[starts + lasts * quarter // 4]
    return probes
