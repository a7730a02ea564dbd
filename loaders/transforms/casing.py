"""Casing: some rows in upper case, and some in title case."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from loaders.errors import InputError
from loaders.format.schema import SOURCE
from loaders.transforms.text_transform import Texts, TextTransform

_UPPER = 0  # the variant
_WORD_START = re.compile(r"(?<!\S)\S")
_DOTTED_I = {"tr", "tur", "az", "aze", "azj"}  # the languages in which i becomes İ


@dataclass(frozen=True)
class Casing(TextTransform):
    """`upper` and `title` are the shares of the rows that get each, on all sides.

    A side stays as it is if most of its letters have no case. If that is the source, so does the
    target, as nothing would tell a model when to write capitals.
    """

    upper: float = 0.0
    title: float = 0.0

    def __post_init__(self) -> None:
        self._check_number("upper", 0, 1)
        self._check_number("title", 0, 1)
        if self.upper + self.title > 1 + 1e-9:
            raise InputError(
                f"upper={self.upper:g} and title={self.title:g} are shares of the same rows. "
                f"Make them add up to 1 or less."
            )

    @property
    def odds(self) -> tuple[float, ...]:
        return self.upper, self.title

    def edit(self, texts: Texts, key: int, variant: int, langs: Mapping[str, str]) -> Texts:
        cased = {side: text for side, text in texts.items() if _has_case(text)}
        if SOURCE in texts and SOURCE not in cased:
            return {}
        return {side: _recased(text, variant, langs[side]) for side, text in cased.items()}


def _has_case(text: str) -> bool:
    cased = sum(map(str.islower, text)) + sum(map(str.isupper, text))
    return 2 * cased > sum(map(str.isalpha, text))


def _recased(text: str, variant: int, lang: str) -> str:
    capital_i = "İ" if re.split("[-_]", lang)[0].lower() in _DOTTED_I else "I"
    if variant == _UPPER:
        return text.replace("i", capital_i).upper()
    return _WORD_START.sub(lambda first: first[0].replace("i", capital_i).title(), text)
