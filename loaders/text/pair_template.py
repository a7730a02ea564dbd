"""A dataset's `template`, which makes one row of a pair's two sides."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loaders.errors import InputError
from loaders.format.schema import PROMPT, SOURCE, TARGET

# Literal text, and the numbers of the sides that stand in it: ("English: ", 0, "\nGerman: ", 1).
Parts = tuple[str | int, ...]

_SIDES = {"{source}": 0, "{target}": 1}


@dataclass(frozen=True)
class PairTemplate:
    prompt: Parts  # what comes before the target
    answer: Parts  # the target, and what follows it

    @classmethod
    def of(cls, template: str) -> "PairTemplate":
        """Parse a template that names `{target}` once, and whose languages are filled in."""
        pieces = filter(None, re.split(r"(\{source\}|\{target\})", template))
        parts = tuple(_SIDES.get(piece, piece) for piece in pieces)
        start = parts.index(_SIDES["{target}"])
        return cls(parts[:start], parts[start:])

    @property
    def row(self) -> Parts:
        return self.prompt + self.answer

    def apply(self, pair: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return the text of each column of ids, from that of a pair as the hook left it."""
        source, target = pair[SOURCE], pair[TARGET]
        if source is None or target is None or pair.get(PROMPT) is not None:
            raise InputError(
                "The hook gave no source, or a prompt, but `template` makes the prompt from the "
                "source. Pass text for which the hook returns (source, target), or hook=False."
            )
        sides = source, target
        return {SOURCE: None, TARGET: _joined(self.row, sides), PROMPT: _joined(self.prompt, sides)}


def for_rejected(parts: Parts) -> Parts:
    """Return these parts with a preference's third side in place of its target."""
    return tuple(2 if part == _SIDES["{target}"] else part for part in parts)


def _joined(parts: Parts, sides: Sequence[str]) -> str:
    return "".join(part if isinstance(part, str) else sides[part] for part in parts)
