"""The `language` rule: py3langid's best guess must not beat the stated language by a margin."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from loaders.errors import InputError
from loaders.format.columns import Array

try:
    from langcodes import Language, tag_is_valid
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


def wrong_language(langs: Sequence[str | None], columns: Sequence[pa.Array]) -> Array:
    """`langs` is by column, with None for a column that is not checked."""
    failed = np.zeros(len(columns[0]), bool)
    checked = [(_label(lang), texts) for lang, texts in zip(langs, columns, strict=True) if lang]
    for label, texts in checked:
        for row, text in enumerate(texts.to_pylist()):
            if text and not failed[row]:
                failed[row] = _margin(text, label) > MARGIN
    return failed


def _margin(text: str, label: str) -> float:
    start = max(len(text) - EXCERPT, 0) // 2
    # The model takes Headings In Title Case for other languages.
    excerpt = text[start : start + EXCERPT].lower()
    ranking: list[tuple[str, float]] = _identifier().rank(excerpt)
    stated = next(score for name, score in ranking if name == label)
    return (ranking[0][1] - stated) / math.sqrt(len(excerpt.encode()))


@cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def _label(lang: str) -> str:
    """The model's name for a language code. A region or a script after the code is ignored."""
    labels: dict[str | None, str] = {_canonical(name): name for name in _identifier().labels}
    labels["nb"] = "no"  # the model's Norwegian is Bokmål: it has Nynorsk apart
    code = re.split("[-_.+]", lang)[0]
    if not tag_is_valid(code) or _canonical(code) not in labels:
        raise InputError(
            f"clean.language cannot check {lang!r}: py3langid knows no such language. Name it by "
            f"its ISO 639 code (de, deu, pt_BR), or leave it unchecked with "
            f"`language: {{skip: [{lang}]}}`."
        )
    return labels[_canonical(code)]


def _canonical(code: str) -> str | None:
    """One name for deu, ger and de, and for a macrolanguage and its main member (ar, arb)."""
    return Language.get(code).prefer_macrolanguage().language
