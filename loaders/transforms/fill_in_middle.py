"""FillInMiddle: a text's middle is moved to its end, so that a causal model learns to fill gaps."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import below, uniform
from loaders.plans.runs import edges_of
from loaders.text.engines import TOKENIZER_JSON
from loaders.tokenizer import Tokenizer
from loaders.transforms.chance import rekeyed
from loaders.transforms.codec import codec_of
from loaders.transforms.pieces_of_rows import ID, flat, in_line
from loaders.transforms.transform import Drafts, Sides, Transform, symbol_id
from loaders.views.view import View

_SPELLINGS = "<fim_{}>", "<|fim_{}|>", "<fim-{}>"  # StarCoder's, Qwen's and SantaCoder's
# How a byte-level vocabulary spells the bytes that go on with a character.
_LATER_BYTES = re.compile("[\u0122-\u0143\u00a1-\u00bf]")


@dataclass(frozen=True)
class FillInMiddle(Transform):
    """This share of the texts is cut at two random characters, and gets one of two orders.

        <prefix> prefix <suffix> suffix <middle> middle
        <prefix> <suffix> suffix <middle> prefix middle      for a share of `suffix_first`

    `symbols` are those three tokens, for the prefix, the middle and the suffix.
    """

    STAGE = 1

    probability: float = 0.5
    suffix_first: float = 0.5
    symbols: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self._check_number("probability", 0, 1)
        self._check_number("suffix_first", 0, 1)
        self._check_strings("symbols")

    @property
    def odds(self) -> tuple[float, ...]:
        return (self.probability,)

    def check(self, view: View) -> None:
        if view.columns != (TEXT,):
            raise InputError(
                "FillInMiddle is for plain text, but this dataset has pairs. Use one with `lang`."
            )
        self._symbol_ids(view.tokenizers[TEXT])

    def draw(self, rows: Drafts, variant: int) -> Sides:
        tokenizer, lengths = rows.tokenizers[TEXT], rows.sides[TEXT].lengths
        before_prefix, before_middle, before_suffix = self._symbol_ids(tokenizer)
        text = _Text(tokenizer, flat(rows.sides[TEXT]), edges_of(lengths))
        firsts, ends = text.characters[text.edges[:-1]], text.characters[text.edges[1:]]
        cuts = [firsts + below(rekeyed(rows.keys, cut), ends - firsts + 1) for cut in (0, 1)]
        is_suffix_first = uniform(rekeyed(rows.keys, 2)) < self.suffix_first
        drawn: list[Array] = []
        for row, (low, high) in enumerate(np.sort(cuts, axis=0).T.tolist()):
            lang = rows.groups[rows.group_numbers[row]].langs[0]
            prefix, middle, suffix = text.cut(row, low, high, lang)
            if is_suffix_first[row]:
                parts = before_prefix, before_suffix, suffix, before_middle, prefix, middle
            else:
                parts = before_prefix, prefix, before_suffix, suffix, before_middle, middle
            drawn.append(np.concatenate(parts))
        return {TEXT: in_line(np.concatenate(drawn), np.array([len(ids) for ids in drawn]))}

    def _symbol_ids(self, tokenizer: Tokenizer) -> Array:
        """Return [3, 1]: the ids that come before the prefix, the middle and the suffix."""
        symbols = self.symbols
        for spelling in _SPELLINGS:
            if symbols is None and spelling.format("prefix") in tokenizer.dictionary:
                symbols = tuple(map(spelling.format, ("prefix", "middle", "suffix")))
        if symbols is None or len(symbols) != 3 or len(set(symbols)) != 3:
            raise InputError(
                "FillInMiddle needs three tokens. List <fim_prefix>, <fim_middle> and <fim_suffix> "
                "under the dataset's `symbols`, or name three others with `symbols`, in that order."
            )
        return np.array([[symbol_id(tokenizer, x, "FillInMiddle")] for x in symbols], ID)


class _Text:
    """Rows end to end. Only the words that a cut falls in are decoded, and encoded again."""

    def __init__(self, tokenizer: Tokenizer, ids: Array, edges: Array) -> None:
        self._ids, self.edges = ids, edges
        self._codec = codec_of(tokenizer, True)
        self._sizes, starts_word, ends_word = _tokens(tokenizer)
        self.characters = edges_of(self._sizes.take(ids))  # before each id, and then all
        is_first = np.zeros(len(ids) + 1, bool)
        is_first[1:-1] = ends_word.take(ids[:-1]) & starts_word.take(ids[1:])
        is_first[edges] = True
        self._words = np.flatnonzero(is_first)
        self._word_characters = self.characters[self._words]

    def cut(self, row: int, low: int, high: int, lang: str) -> tuple[Array, Array, Array]:
        """Return a row's ids before the character `low`, up to `high`, and from there on."""
        ids, (first, end) = self._ids, self.edges[row : row + 2]
        one, other = self._word_at(low, first, end), self._word_at(high, first, end)
        if one == other:
            left, middle, right = self._cut_word(*one, [low, high], lang)
        else:
            left, opening = self._cut_word(*one, [low], lang)
            closing, right = self._cut_word(*other, [high], lang)
            middle = np.concatenate([opening, ids[one[1] : other[0]], closing])
        return np.append(ids[first : one[0]], left), middle, np.append(right, ids[other[1] : end])

    def _word_at(self, character: int, first: int, end: int) -> tuple[int, int]:
        """Return where the ids of the word with this character start and end, within its row."""
        if character == self.characters[end]:
            return end, end
        if character == self.characters[first]:
            return first, first
        word = self._word_characters.searchsorted(character, "right") - 1
        return self._words[word], self._words[word + 1]

    def _cut_word(self, first: int, end: int, cuts: list[int], lang: str) -> list[Array]:
        ids, offsets = self._ids[first:end], [cut - self.characters[first] for cut in cuts]
        if any(offsets):
            word = self._codec.decode(ids.tolist(), continues=True)
            parts = [
                np.array(self._codec.encode(word.text[low:high], word.stand_ins, True, lang), ID)
                for low, high in pairwise([0, *offsets, len(word.text)])
            ]
            if self._codec.decode(np.concatenate(parts).tolist(), continues=True) == word:
                return parts
        # A tokenizer that would change a space or lacks a piece gets the cut between two ids.
        return np.split(ids, self.characters[first:end].searchsorted(cuts))


@lru_cache(8)
def _tokens(tokenizer: Tokenizer) -> tuple[Array, Array, Array]:
    """Return for each id its characters, whether it starts a word, and whether it may end one."""
    tokens, file = tokenizer.dictionary.tokens, tokenizer.path / TOKENIZER_JSON
    blanks: tuple[str, ...]
    if file.exists() and "ByteLevel" in json.dumps(json.loads(file.read_bytes())["decoder"]):
        space, blanks = "Ġ", ("Ġ", "Ċ", "ĉ", "č", " ", "\n", "\t")
        sizes = np.array([len(_LATER_BYTES.sub("", token)) for token in tokens])
    else:
        space, blanks = "▁", ("▁", " ", "\n", "\t")
        spelled = (re.sub("<0x..>", "x", re.sub("<0x[89AB].>", "", token)) for token in tokens)
        sizes = np.array([len(token) for token in spelled])
    sizes[list(codec_of(tokenizer, True).hidden)] = 1
    starts_word = [token[:1] == space and token[1:2] not in ("", *blanks) for token in tokens]
    return sizes, np.array(starts_word), np.array([not x.endswith(blanks) for x in tokens])
