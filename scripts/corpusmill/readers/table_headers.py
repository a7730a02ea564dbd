"""Telling that a table's first row names its columns, though the config gives positions."""

import re
from collections.abc import Mapping

from corpusmill.readers.language_names import names_of

_ROLES = {
    "input", "output", "sentence", "sentence1", "sentence2", "source", "src", "target", "text",
    "tgt", "translation", "trg",
}  # fmt: skip
# What may follow a language's name: a region, or a script as in eng_Latn.
_SUBTAGS = {"us", "gb", "arab", "cyrl", "deva", "hang", "hans", "hant", "jpan", "latn"}
_MOST_WORDS = 3  # in a column's name


def spells_languages(cells: Mapping[str, str]) -> bool:
    """Whether a row's cells, by language, are such as `en`, `German`, `text_de` or `source`."""
    words = {lang: _words(cell[:100]) for lang, cell in cells.items()}
    if not all(0 < len(found) <= _MOST_WORDS for found in words.values()):
        return False
    if all(_ROLES.issuperset(found) for found in words.values()):
        return True
    return any(_names(lang, found) for lang, found in words.items())


def crosses_languages(cells: Mapping[str, str]) -> bool:
    """Tell whether a row's cells, by language, name another of those languages than their own."""
    words = {lang: _words(cell[:100]) for lang, cell in cells.items()}
    others = [found for lang, found in words.items() if not _names(lang, found)]
    unknown = [found for found in others if not any(_names(lang, found) for lang in cells)]
    # A single word may be a name that we do not know.
    return len(unknown) < len(others) and all(len(found) == 1 for found in unknown)


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\"-]+", text.casefold()) if word]


def _names(lang: str, words: list[str]) -> bool:
    """Whether the words are a name of the language, with at most a role and a region."""
    code, *region = _words(lang)
    name, *rest = [word for word in words if word not in _ROLES] or [""]
    return name in names_of(code) and (rest == region or _SUBTAGS.issuperset(rest))
