"""Typos: slips of the finger in the source."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from loaders.errors import InputError
from loaders.format.schema import TARGET, TEXT
from loaders.runtime.options import number_between
from loaders.transforms.text_transform import Texts, TextTransform
from loaders.views.view import View

T = TypeVar("T")

_KEYBOARDS = ("qwertyuiop", "asdfghjkl", "zxcvbnm"), ("1234567890",)
_LOOKING_ALIKE = "0Oo 1lI 2Z 5S 6b 8B 9gq ao ce CG DO EF hb ij mn nh PR tf uv UV vy"


def _neighbours() -> dict[str, str]:
    """Return the keys around each key. Each line lies half a key to the right of the one above."""
    found = {}
    for lines in _KEYBOARDS:
        keys = {(y, x): key for y, line in enumerate(lines) for x, key in enumerate(line)}
        for (y, x), key in keys.items():
            around = (y, x - 1), (y, x + 1), (y - 1, x), (y - 1, x + 1), (y + 1, x - 1), (y + 1, x)
            found[key] = "".join(keys.get(place, "") for place in around)
    return found | {key.upper(): around.upper() for key, around in found.items()}


_NEIGHBOURS = _neighbours()


def _similar(character: str) -> str:
    sets = (alike for alike in _LOOKING_ALIKE.split() if character in alike)
    return "".join(sets).replace(character, "")


def _in_case_of(model: str, character: str) -> str:
    return character.upper() if model.isupper() else character.lower()


# By kind: the characters that it may strike, and what they may become.
_KINDS: dict[str, tuple[str, Callable[[str], Sequence[str]]]] = {
    "char_swap": (r"\w\w", lambda x: [_in_case_of(x[0], x[1]) + _in_case_of(x[1], x[0])]),
    "missing_char": (r"\w", lambda x: [""]),
    "extra_char": (r"\w", lambda x: [key + x for key in _NEIGHBOURS.get(x, x)]),
    "nearby_char": (r"\w", lambda x: _NEIGHBOURS.get(x, x)),
    "similar_char": (r"\w", lambda x: _similar(x) or x),
    "skipped_space": (r" ", lambda x: [""]),
    "random_space": (r"\S", lambda x: [f" {x}"]),
    "repeated_char": (r"\w", lambda x: [x + x]),
    "unichar": (r"(?P<first>[^\W\d])(?P=first)", lambda x: [x[0]]),
}
_PLACES = {kind: re.compile(f"(?=({pattern}))") for kind, (pattern, _) in _KINDS.items()}


@dataclass(frozen=True)
class Typos(TextTransform):
    """In this share of the rows, each kind of typo is made once with its chance in `kinds`.

    By default all nine kinds have a chance of 0.1. A target is never changed.
    """

    probability: float
    kinds: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        self._check_number("probability", 0, 1)
        kinds = dict.fromkeys(_KINDS, 0.1) if self.kinds is None else self.kinds
        if not isinstance(kinds, Mapping) or kinds.keys() - _KINDS.keys():
            raise InputError(
                f"kinds={kinds!r:.200}: give a dict of chances, for any of {', '.join(_KINDS)}."
            )
        chances = {x: number_between(f"kinds[{x!r}]", kinds[x], 0, 1) for x in _KINDS if x in kinds}
        object.__setattr__(self, "kinds", chances)

    @property
    def odds(self) -> tuple[float, ...]:
        return (self.probability,)

    def check(self, view: View) -> None:
        if TEXT in view.columns:
            raise InputError(
                "Typos changes a pair's source, but this dataset has plain text, which is also a "
                "model's target. Leave it out. To have a model learn typos, make them in OnText."
            )
        super().check(view)

    def changes(self, side: str) -> bool:
        return side != TARGET

    def edit(self, texts: Texts, key: int, variant: int, langs: Mapping[str, str]) -> Texts:
        ((side, text),), generator = texts.items(), Random(key)
        for kind, chance in (self.kinds or {}).items():
            if generator.random() < chance and (places := list(_PLACES[kind].finditer(text))):
                place = _one_of(places, generator)
                typed = _one_of(_KINDS[kind][1](place[1]), generator)
                mistyped = text[: place.start(1)] + typed + text[place.end(1) :]
                text = mistyped if mistyped.strip() else text
        return {side: text}


def _one_of(choices: Sequence[T], generator: Random) -> T:
    """Choose with `random`, the only method that gives the same numbers in every Python."""
    return choices[int(generator.random() * len(choices))]
