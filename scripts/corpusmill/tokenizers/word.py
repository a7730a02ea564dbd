"""The vocabulary of a `word` tokenizer."""

import json
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.tokenizers.roles import owners, place
from loaders.dictionary import SpecialIds

DEFAULT_IDS = SpecialIds(pad=0, unk=1, bos=2, eos=3)

_SPELLINGS = {"unk": "<unk>", "eos": "<eos>", "bos": "<bos>", "pad": "<pad>", "mask": "<mask>"}


def frequent(counts: pa.Table, min_count: int) -> list[str]:
    """By falling count, and equal counts by code point."""
    kept = counts.filter(pc.greater_equal(counts["count"], min_count))
    return list(kept.sort_by([("count", "descending"), ("text", "ascending")])["text"].to_pylist())


def vocabulary(words: Iterable[str], roles: SpecialIds, symbols: Sequence[str]) -> bytes:
    special = {id: _SPELLINGS[role] for id, role in owners(roles).items()}
    named = set(symbols) & set(special.values())
    others = dict.fromkeys(word for word in (*words, *symbols) if word not in named)
    return json.dumps(place(special, others)).encode()
