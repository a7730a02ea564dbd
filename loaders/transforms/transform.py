"""The protocol that every transform follows: rows and their keys go in, and new ids come out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from loaders.errors import InputError
from loaders.format.columns import Array, Gathered
from loaders.format.manifest import Group
from loaders.runtime.options import number_between
from loaders.tokenizer import Tokenizer
from loaders.transforms.pieces_of_rows import taken
from loaders.views.view import View

Sides = dict[str, Gathered]  # the ids of some rows, by side


@dataclass(frozen=True)
class Drafts:
    """Some rows on their way through the transforms. Each array is [rows].

    Their tags and prompts are taken off, and are put back afterwards.
    """

    sides: Sides
    keys: Array  # uint64. All that is random in a row's draw comes from its key
    group_numbers: Array
    continues: Mapping[str, Array]  # by side: whether the ids go on from earlier text of their row
    room: Mapping[str, Array] | None  # by side: the most ids that will fit, if there is a limit
    tokenizers: Mapping[str, Tokenizer]
    groups: tuple[Group, ...]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Array) -> "Drafts":
        """Return the rows with these ascending numbers."""
        if len(rows) == len(self):
            return self
        return Drafts(
            {side: taken(ids, rows) for side, ids in self.sides.items()},
            self.keys[rows],
            self.group_numbers[rows],
            {side: flags[rows] for side, flags in self.continues.items()},
            self.room and {side: most[rows] for side, most in self.room.items()},
            self.tokenizers,
            self.groups,
        )


@dataclass(frozen=True)
class Transform(ABC):
    """A pure function of a row and its key. Its fields are its settings, which a state holds."""

    # Given `room`, it goes only as far as fits, so it needs less room than its longest draws.
    FITS_ITSELF: ClassVar[bool] = False
    # A transform cannot follow one of a later stage, whose work it would undo.
    STAGE: ClassVar[int] = 0

    @property
    def odds(self) -> tuple[float, ...]:
        """The chance of each of its variants, the longest first. Other rows pass unchanged."""
        return (1.0,)

    @abstractmethod
    def check(self, view: View) -> None:
        """Refuse rows or a tokenizer that it cannot work on."""

    @abstractmethod
    def draw(self, rows: Drafts, variant: int) -> Sides:
        """Return the sides that it changes. No row's draw may depend on another row."""

    def changes(self, side: str) -> bool:
        """Return whether it may change this side."""
        return True

    def _check_number(self, name: str, low: float, high: float) -> None:
        """Refuse a setting that is out of range, and keep it as a float, as a state holds it."""
        object.__setattr__(self, name, number_between(name, getattr(self, name), low, high))

    def _check_strings(self, name: str) -> None:
        """Keep a setting that is one string or a list of them as a tuple. None stays None."""
        if (given := getattr(self, name)) is None:
            return
        listed = [given] if isinstance(given, str) else given
        if not isinstance(listed, list | tuple) or not all(isinstance(x, str) for x in listed):
            raise InputError(f"{name}={given!r:.80}: give a string or a list of strings.")
        object.__setattr__(self, name, tuple(listed))


def symbol_id(tokenizer: Tokenizer, symbol: str, needed_by: str) -> int:
    """Return the id of a token that a transform puts into rows."""
    if symbol not in tokenizer.dictionary:
        raise InputError(
            f"{needed_by} needs the token {symbol!r}, which the vocabulary does not have. Check "
            f"its spelling, or list it under the dataset's `symbols`."
        )
    return tokenizer.dictionary.index(symbol)
