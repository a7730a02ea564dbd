"""Telling that a table's first row names its columns, though the config gives positions."""

import re
from collections.abc import Mapping

# One side of nearly every table is in one of these. Any language is also known by its own code.
_SAME_LANGUAGE = (
    "ar ara arb arabic", "cs ces cze czech", "de deu ger german deutsch", "en eng english",
    "es spa spanish español", "fr fra fre french français", "hi hin hindi", "id ind indonesian",
    "it ita italian italiano", "ja jp jpn japanese 日本語", "ko kor korean 한국어",
    "nl nld dutch", "pl pol polish", "pt por portuguese português", "ru rus russian русский",
    "sw swa swh swahili", "tr tur turkish", "uk ukr ukrainian", "vi vie vietnamese",
    "zh zho cmn chinese 中文",
)  # fmt: skip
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
    """Tell whether a row's cells, by language, name those languages in another order."""
    words = {lang: _words(cell[:100]) for lang, cell in cells.items()}
    if all(_names(lang, found) for lang, found in words.items()):
        return False
    return all(any(_names(lang, found) for lang in cells) for found in words.values())


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\"-]+", text.casefold()) if word]


def _names(lang: str, words: list[str]) -> bool:
    """Whether the words are a name of the language, with at most a role and a region."""
    code, *region = _words(lang)
    names = next((x.split() for x in _SAME_LANGUAGE if code in x.split()), [code])
    name, *rest = [word for word in words if word not in _ROLES] or [""]
    return name in names and (rest == region or _SUBTAGS.issuperset(rest))
