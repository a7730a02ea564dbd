"""How well the tokenizers fit: tokens per word for each language, and use of the vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.cleaning.characters import UNSPACED, WORD_BREAK, unspaced
from corpusmill.store.record import Record
from loaders.format.columns import Array, one_row
from loaders.format.segments import open_rows

SAMPLE_ROWS = 1000  # for each language
SAMPLE_TOKENS = 200_000
BLOCK = 1 << 20  # ids
MOST_BLOCKS = 256
RARE = 10
COMMONEST = 24


@dataclass(frozen=True)
class TokenizerFit:
    """One language in one column."""

    column: str
    lang: str
    tokens: int
    per_unit: float | None  # tokens per word or, in a script without spaces, per character
    unit: str
    characters_per_token: float | None  # white space aside
    unknown: dict[str, float]  # by split: the share of tokens that are the unknown id


@dataclass(frozen=True)
class VocabularyUse:
    """One vocabulary. Ids that stand for no text, such as EOS and tags, are not counted."""

    name: str
    size: int
    falling: Array  # int64 [ids that stand for text]: how often each occurs, commonest first
    commonest: list[tuple[str, int]]
    share_read: float  # below 1 where the split is too large to count it all

    @property
    def used(self) -> int:
        return int(np.count_nonzero(self.falling))

    @property
    def rare(self) -> int:
        return self.used - int(np.count_nonzero(self.falling >= RARE))


def fits(record: Record, split: str) -> Iterator[TokenizerFit]:
    manifest = record.manifest
    for side, column in enumerate(manifest.columns):
        tokenizer = record.tokenizer(column)
        for lang in dict.fromkeys(group.langs[side] for group in manifest.groups):
            groups = [i for i, group in enumerate(manifest.groups) if group.langs[side] == lang]
            tokens, unknown = {}, {}
            for name, accounts in manifest.splits.items():
                ours = [account for account in accounts if account.group in groups]
                tokens[name] = sum(account.tokens[column] for account in ours)
                if tokens[name]:
                    unknown[name] = sum(a.unknown.get(column, 0) for a in ours) / tokens[name]
            sample = list(_sample(record, split, side, groups))
            count = sum(map(len, sample))
            characters, units, unit = _measure([tokenizer.decode(ids) for ids in sample])
            rates = count / units if units else None, unit, characters / count if count else None
            yield TokenizerFit(column, lang, tokens[split], *rates, unknown)


def uses(record: Record, split: str) -> Iterator[VocabularyUse]:
    rows = open_rows(record.folder, record.manifest, split)
    segments = _spread(rows.segment_count, MOST_BLOCKS).tolist()
    for name, columns in record.vocabularies().items():
        tokenizer = record.tokenizer(columns[0])
        counts, total = np.zeros(len(tokenizer), np.int64), 0
        for column in columns:
            total += sum(account.tokens[column] for account in record.manifest.splits[split])
            for ids in (rows.segment(number).ids[column] for number in segments):
                values = ids.values[ids.offsets[0] : ids.offsets[-1]]
                for block in _spread(-(-len(values) // BLOCK), MOST_BLOCKS // len(segments)):
                    counts += np.bincount(values[block * BLOCK :][:BLOCK], minlength=len(counts))
        text = np.setdiff1d(np.arange(len(counts)), list(tokenizer.special_ids))
        ranked = text[np.argsort(-counts[text], kind="stable")]
        commonest = [
            (tokenizer.dictionary[i], int(counts[i])) for i in ranked[:COMMONEST] if counts[i]
        ]
        yield VocabularyUse(
            name, len(counts), counts[ranked], commonest, counts.sum() / total if total else 1
        )


def _spread(count: int, most: int) -> Array:
    """Up to `most` positions below `count`, evenly spaced."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)


def _sample(record: Record, split: str, side: int, groups: Sequence[int]) -> Iterator[Array]:
    """The ids of evenly spaced rows of these groups, without tags; of a long row, its middle."""
    manifest, accounts = record.manifest, record.manifest.splits[split]
    ids = open_rows(record.folder, manifest, split).ids[manifest.columns[side]]
    starts = np.cumsum([0, *(account.kept for account in accounts)])
    ours = np.cumsum([0, *(account.kept * (account.group in groups) for account in accounts)])
    positions = _spread(int(ours[-1]), SAMPLE_ROWS)
    most = SAMPLE_TOKENS // max(len(positions), 1)
    for position, i in zip(positions, np.searchsorted(ours, positions, "right") - 1, strict=True):
        tags = len(manifest.groups[accounts[i].group].prefixes[side])
        stored = one_row(ids, starts[i] + position - ours[i])
        row = np.empty(0, np.int64) if stored is None else stored[tags:]
        yield row[max(len(row) - most, 0) // 2 :][:most]


def _measure(texts: list[str]) -> tuple[int, int, str]:
    """Characters, and the units to count tokens by with their name."""
    column = pa.array(texts, pa.large_string())
    characters = pc.sum(pc.utf8_length(unspaced(column)), min_count=0).as_py()

    def matches(pattern: str) -> int:
        return int(pc.sum(pc.count_substring_regex(column, pattern), min_count=0).as_py())

    if 2 * matches(f"[{UNSPACED}]") > characters:
        return characters, characters, "character"
    return characters, matches(rf"[^\s\pZ{WORD_BREAK}]+"), "word"
