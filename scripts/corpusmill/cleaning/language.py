"""The `language` rule: py3langid's best guess must not beat the stated language by a margin."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, to_numpy
from corpusmill.cleaning.language_kernels import LanguageTables
from loaders.errors import InputError
from loaders.format.columns import Array

try:
    from langcodes import Language, tag_is_valid
    from langcodes.data_dicts import ALL_SCRIPTS
    from py3langid.langid import MODEL_FILE, LanguageIdentifier
except ImportError:
    raise InputError(
        "clean.language needs the `language` extra. Run `pip install py3langid langcodes`."
    ) from None

# In log probability per square root of a byte, the scale on which the library's scores are
# calibrated across lengths. One value serves all languages.
MARGIN = 2.35

# A longer text is judged by its middle: a book's first and last pages are often a licence.
EXCERPT = 2000

# Close standards or varieties of one language. The model takes good text of one for another, so
# the best score among them counts for each. It has no Tibetan, whose script only Dzongkha shares.
_NEIGHBOURS = (
    ("sr", "hr", "bs"),
    ("zh", "yue", "wuu"),
    ("ar", "arz", "ary"),
    ("ms", "id"),
    ("no", "nn"),
    ("uz", "uzs"),
    ("dz", "bo"),
)

# The scripts in which the model knows a language, beside the one that is likeliest for it.
_FURTHER_SCRIPTS = {
    "crh": ("Latn",),
    "grc": ("Grek",),
    "ja": ("Hani", "Hira", "Kana", "Hrkt"),
    "ko": ("Hang",),
    "ur": ("Aran",),
    "uz": ("Cyrl", "Arab"),
    "zh": ("Hani",),
}

_BLOCK_ROWS = 1024


def wrong_language(langs: Sequence[str | None], columns: Sequence[pa.Array]) -> Array:
    """`langs` is by column, with None for a column that is not checked."""
    failed = np.zeros(len(columns[0]), bool)
    checked = [(_labels(lang), texts) for lang, texts in zip(langs, columns, strict=True) if lang]
    for labels, texts in checked:
        rows = np.flatnonzero(~failed & (lengths(texts) > 0))
        for block in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
            # The model takes Headings In Title Case for other languages.
            failed[block] = _is_other(list(map(str.lower, excerpts(texts.take(block)))), labels)
    return failed


def excerpts(texts: pa.Array) -> list[str]:
    rows: list[str] = to_numpy(texts).tolist()
    for row in np.flatnonzero(lengths(texts) > EXCERPT).tolist():
        start = max(len(rows[row]) - EXCERPT, 0) // 2
        rows[row] = rows[row][start : start + EXCERPT]
    return rows


def _is_other(lowered: list[str], labels: Sequence[str]) -> Array:
    """The library itself judges a text whose verdict could depend on rounding."""
    texts = pa.array(lowered, pa.large_string())
    composed = list(map(partial(unicodedata.normalize, "NFC"), lowered))  # as the library does
    same = composed == lowered
    leads, errors = _tables().leads(texts if same else pa.array(composed, texts.type), labels)
    beyond = leads - MARGIN * np.sqrt(lengths(texts))
    failed = beyond > 0
    for row in np.flatnonzero(abs(beyond) <= errors).tolist():
        failed[row] = _margin(lowered[row], labels) > MARGIN
    return failed


def _margin(excerpt: str, labels: Sequence[str]) -> float:
    ranking: list[tuple[str, float]] = _identifier().rank(excerpt)
    stated = next(score for name, score in ranking if name in labels)
    return (ranking[0][1] - stated) / math.sqrt(len(excerpt.encode()))


@cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def _tables() -> LanguageTables:
    return LanguageTables(_identifier())


@cache
def _labels(lang: str) -> tuple[str, ...]:
    """The model's names for a language and its neighbours. A region after the code is ignored."""
    known: dict[str | None, str] = {_canonical(name): name for name in _identifier().labels}
    known |= {"nb": "no", "bo": "bo"}  # the model's Norwegian is Bokmål: it has Nynorsk apart
    code, *subtags = re.split("[-_.+]", lang)
    skip = (
        "name a fastText model that has it as `language.model`, or leave it unchecked with "
        f"`language: {{skip: [{lang}]}}`."
    )
    if not tag_is_valid(code) or _canonical(code) not in known:
        raise InputError(
            f"clean.language cannot check {lang!r}: py3langid knows no such language. Name it by "
            f"its ISO 639 code (de, deu, pt_BR), or {skip}"
        )
    label = known[_canonical(code)]
    labels = next((group for group in _NEIGHBOURS if label in group), (label,))
    scripts = {Language.get(name).maximize().script for name in labels}
    scripts.update(script for name in labels for script in _FURTHER_SCRIPTS.get(name, ()))
    for subtag in map(str.title, subtags):
        if subtag in ALL_SCRIPTS and subtag not in scripts:
            raise InputError(
                f"clean.language cannot check {lang!r}: py3langid does not know that language in "
                f"the script {subtag}, and would drop good text. You can {skip}"
            )
    return labels


def _canonical(code: str) -> str | None:
    """One name for deu, ger and de, and for a macrolanguage and its main member (ar, arb)."""
    return Language.get(code).prefer_macrolanguage().language
