"""What a tokenizer does to text before its model cuts it, and so where a row can be cut.

The normalizer and the pre-tokenizer turn text into parts, and the model cuts each part into pieces.
Both steps are run by the libraries themselves. This file imports no numba.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from corpusmill.tokenizers.fast.vocabulary import WordVocabulary

# The kinds of character. A row can be cut before a space that follows a SAFE one. Marks, and
# characters that the normalizer may remove, leave that to the character that they follow.
UNSAFE, SAFE, FOLLOWS, UNSEEN = range(4)

STRETCH = 2**14  # characters; the libraries take about fifty times their input in memory

_BEFORE_SPACE = re.compile(r"(.)(?=[ ▁])", re.DOTALL)
_TWO_LETTERS = re.compile(r"[^\W_]{2}")


class NoFastPath(Exception):
    """The message says why, for the user."""


class Pipeline:
    """As it stands, that of a `word` tokenizer. Subclasses call `settle` when they are set up."""

    adds_only_a_space = False  # text without ▁ is one part: itself after a space, with ▁ for spaces
    prefix: str | None = None  # what each part starts with, if `spelling` is of any use
    spells_first_words = False  # whether it also holds for a row's first word
    reach = 32  # no rule or added token reads more characters than this; 0 if there is no bound

    def normalize(self, text: str) -> str:
        return text

    def pre_tokenize(self, normalized: str) -> list[str]:
        return normalized.split()

    def parts(self, text: str, is_first: bool = False) -> list[str] | None:
        """None for text that must be left to the library."""
        return self.pre_tokenize(self.normalize(text))

    def spelling(self, character: str) -> list[str] | None:
        """What it becomes, if that never depends on its neighbours. Parts end between the items."""
        return None

    def vocabulary(self) -> WordVocabulary | None:
        """None if the library must cut every word."""
        return None

    def settle(self, tied: set[str], joined: Iterable[str] = ()) -> None:
        """`tied` characters may share a piece or token with the space after them.

        `joined` ones are those that the normalizer makes of several, which no probe would find.
        """
        self.tied = tied
        if any(map(self._is_tied, joined)):
            raise NoFastPath("its normalizer has rules that reach across a space")
        for anchor in "aqzxjk0":  # this stands for the text before a word
            self.anchor, self._normal_anchor = anchor, self.normalize(anchor)
            self._anchor_parts, twice = self._split(anchor), self.normalize(f"{anchor} {anchor}")
            self._normal_rest = twice.removeprefix(self._normal_anchor)
            self._rest = _without(self._anchor_parts, self.pre_tokenize(twice))
            if self._normal_rest[:1] in (" ", "▁") and self._rest and self.kind(anchor) == SAFE:
                return
        raise NoFastPath("its tokens can span the space between two words")

    @property
    def splits_at_spaces(self) -> bool:
        """Whether a part ends before a space, whatever comes after that."""
        anchor = self.anchor
        texts = (f"{anchor} {after}{anchor}" for after in ("", " ", "\t", "\n", ".", "1"))
        return all(self._split(text)[:1] == self._anchor_parts for text in texts)

    def kind(self, character: str) -> int:
        """By probing: the text on either side of a space must come out as it would alone."""
        anchor = self.anchor
        left = self.normalize(anchor + character)
        if self._is_tied(character) or not left or self._is_tied(left[-1]):
            return UNSAFE
        whole = self.normalize(f"{anchor}{character} {anchor}")
        if whole != left + self._normal_rest:
            return UNSAFE
        if _without(self.pre_tokenize(left), self.pre_tokenize(whole)) != self._rest:
            return UNSAFE
        # `tokenizers` can drop what is in one grapheme with a no-break space.
        with_it, without = (self.normalize(f"{anchor}\xa0{c}{anchor}") for c in (character, ""))
        is_mark = unicodedata.category(character)[0] == "M"
        return FOLLOWS if is_mark or with_it == without else SAFE

    def word_parts(self, word: str, is_first: bool) -> list[str] | None:
        """The parts of a word at the start of a row, or else of a space and the word."""
        if is_first:
            return self.parts(word, True)
        parts = self.parts(f"{self.anchor} {word}")
        return parts and _without(self._anchor_parts, parts)

    def long_word_parts(self, word: str, is_first: bool) -> Iterator[list[str] | None]:
        """`word_parts`, a stretch at a time. Each one's first part continues the part before."""
        start = 0
        for stop in self._stretch_ends(word):
            text = word[start:stop]
            yield self._after(word[start - 1], text) if start else self.word_parts(text, is_first)
            start = stop

    def _stretch_ends(self, word: str) -> Iterator[int]:
        """Places between two letters where a cut changes no part, as far as any rule reaches."""
        at, reach = STRETCH, self.reach
        while reach and (found := _TWO_LETTERS.search(word, max(at, reach))):
            cut = found.start() + 1
            before, after = word[cut - reach : cut], word[cut : cut + reach]
            rest = self._after(before, after)
            if rest and rest == self._after(before[-1], after) and self.kind(before[-1]) != FOLLOWS:
                yield cut
                at = cut + STRETCH
            else:
                at = cut + reach
        yield len(word)

    def _after(self, context: str, text: str) -> list[str] | None:
        known, parts = self.parts(context), self.parts(context + text)
        return known and parts and _without(known, parts)

    def _split(self, text: str) -> list[str]:
        return self.pre_tokenize(self.normalize(text))

    def _is_tied(self, character: str) -> bool:
        return character in self.tied or character.isspace() or character == "▁"


def _without(known: list[str], parts: list[str]) -> list[str] | None:
    """What `parts` adds to `known`: the rest of its last part, maybe empty, and then new parts."""
    last = len(known) - 1
    if not 0 <= last < len(parts) or parts[:last] != known[:last]:
        return None
    if not parts[last].startswith(known[last]):
        return None
    return [parts[last][len(known[last]) :], *parts[last + 1 :]]


def before_spaces(pieces: Iterable[str]) -> set[str]:
    """The characters that stand before a space within one of these."""
    spaced = (piece for piece in pieces if " " in piece or piece.find("▁", 1) > 0)
    return {character for piece in spaced for character in _BEFORE_SPACE.findall(piece)}


def tied_by_tokens(tokens: Iterable[str]) -> set[str]:
    """Text after an added token is treated as a new text, so a token's end is tied too."""
    tokens = list(tokens)
    return before_spaces(tokens) | {token[-1] for token in tokens if token}
