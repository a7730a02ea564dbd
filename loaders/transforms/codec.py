"""Ids to text and back, such that what cannot be written as text survives an edit."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count, groupby

from loaders.text.engines import Settings
from loaders.tokenizer import Tokenizer

_PRIVATE_USE = 0xF0000
_STRANGER = "\U0010fffd"  # a character that no vocabulary joins to the text after it
_BROKEN = "\ufffd"
_MOST_BROKEN = 16  # ids at a chunk's end that may each hold only a part of some character


@dataclass(frozen=True)
class Spelled:
    """A text in which private characters stand for ids that have no spelling."""

    text: str
    stand_ins: dict[str, list[int]]


class Codec:
    """Special and unknown ids get stand-ins. So do the dataset's symbols, with `hides_symbols`."""

    def __init__(self, tokenizer: Tokenizer, hides_symbols: bool) -> None:
        self._tokenizer, self.hidden = tokenizer, set(tokenizer.special_ids)
        if hides_symbols:
            symbols = Settings.read(tokenizer.path).symbols
            names = {x for symbol in symbols for x in (symbol, symbol.replace(" ", "▁"))}
            self.hidden |= {
                tokenizer.dictionary.index(name)
                for name in names
                if name in tokenizer.dictionary and not name.isspace()
            }

    def decode(self, ids: list[int], continues: bool) -> Spelled:
        """With `continues`, the ids go on from earlier text, so a first word keeps its space."""
        parts: list[str | list[int]] = []
        for is_hidden, run in groupby(ids, self.hidden.__contains__):
            if is_hidden:
                parts += ([id] for id in run)
            else:
                parts += self._whole_characters(list(run), continues or bool(parts))
        written = "".join(part for part in parts if isinstance(part, str))
        if len(parts) == 1 and isinstance(parts[0], str):
            return Spelled(written, {})
        unused = (x for x in map(chr, count(_PRIVATE_USE)) if x not in written)
        text, stand_ins = "", {}
        for part in parts:
            if not isinstance(part, str):
                stand_ins[stand_in := next(unused)] = part
                part = stand_in
            text += part
        return Spelled(text, stand_ins)

    def encode(
        self, text: str, stand_ins: dict[str, list[int]], continues: bool, lang: str
    ) -> list[int]:
        if not stand_ins:
            return self._encode(text, continues, lang)
        ids: list[int] = []
        for is_hidden, run in groupby(text, stand_ins.__contains__):
            if is_hidden:
                ids += (id for stand_in in run for id in stand_ins[stand_in])
            else:
                ids += self._encode("".join(run), continues or bool(ids), lang)
        return ids

    def _whole_characters(self, ids: list[int], continues: bool) -> list[str | list[int]]:
        """Return the text of some ids, less any at its ends that a chunk cut within a character."""
        low, high = 0, len(ids)
        text = self._tokenizer.decode(ids, strip=not continues)
        while text.startswith(_BROKEN) and low < _MOST_BROKEN:
            low += 1
            text = self._tokenizer.decode(ids[low:], strip=False)
        while text.endswith(_BROKEN) and high > len(ids) - _MOST_BROKEN:
            high -= 1
            text = self._tokenizer.decode(ids[low:high], strip=not (continues or low))
        parts: list[str | list[int]] = [ids[:low], text, ids[high:]]
        return [part for part in parts if part]

    def _encode(self, text: str, continues: bool, lang: str) -> list[int]:
        if not text:
            return []
        if continues and self._lead:
            return self._tokenizer.encode(_STRANGER + text, lang)[self._lead :]
        return self._tokenizer.encode(text, lang)

    @cached_property
    def _lead(self) -> int:
        """The ids of the stranger, if it takes one to keep the tokenizer from adding a space."""
        tokenizer = self._tokenizer
        first = tokenizer.dictionary[tokenizer.encode("a", "xx")[0]]
        return len(tokenizer.encode(_STRANGER, "xx")) if first.startswith(("▁", "Ġ")) else 0


codec_of = lru_cache(16)(Codec)
