"""The fast path for byte-level BPE: gigatoken, wherever it equals `tokenizers`.

Text on which it could differ goes to `tokenizers`, with a few hundred characters around it:

- letters and numbers newer than Unicode 3.2, since the two libraries' tables differ in age;
- text that NFC would change, if the tokenizer normalizes;
- a byte that the vocabulary lacks, and a numeral beyond ASCII where digits are split off;
- the spelling of a special token, where that could hide a symbol.

A long row is encoded in stretches, which end at a space, line break, comma or full stop after a
letter, where no id can change.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import chain, filterfalse, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, literal, slices, to_numpy, to_ragged
from corpusmill.tokenizers.alphabet import LETTERS
from corpusmill.tokenizers.fast.document import TokenizerJson
from corpusmill.tokenizers.fast.ragged import joined_rows, replaced_rows
from corpusmill.tokenizers.splits import is_known_split
from loaders.format.columns import Array, Ragged

_BYTES_PER_CALL = 2**20
_MAX_HELD = 200 * 2**20  # bytes of gigatoken's cache, by our estimate
_STRETCH = 256  # characters that go to the library with a doubtful one

_EACH_DIGIT = {"type": "Digits", "individual_digits": True}
# Each of them ends a part between a letter and one of these.
_LETTER_BEFORE_BREAK = re.compile(r"[^\W\d_][ \n,.，。、]")


def suits_gigatoken(document: TokenizerJson) -> bool:
    model, steps = document.model, document.steps("pre_tokenizer")
    if model["type"] != "BPE" or not steps or steps[-1]["type"] != "ByteLevel":
        return False
    *before, last = steps
    symbols = [token for token in document.added if not token["special"]]
    # The library looks for normalized symbols last, and gigatoken for all at once.
    raw = "".join(token["content"] for token in symbols if not token["normalized"])
    normal = [token["content"] for token in symbols if token["normalized"]]
    added = {token["content"] for token in document.added}
    return (
        (
            before in ([], [_EACH_DIGIT])
            if last["use_regex"]
            else len(before) == 1 and is_known_split(before[0])
        )
        and not last["add_prefix_space"]
        and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
        and not model["byte_fallback"]
        and document.steps("normalizer") in ([], [{"type": "NFC"}])
        and not any(
            token[flag] for token in symbols for flag in ("lstrip", "rstrip", "single_word")
        )
        and set(raw).isdisjoint("".join(normal))
        and all(unicodedata.is_normalized("NFC", symbol) for symbol in normal)
        and not re.search("[^!-~¡-¬®-Ń]", "".join(filterfalse(added.__contains__, document.vocab)))
    )


class ByteLevel:
    """Text on which the two libraries might differ is called doubtful, and goes to `plain`."""

    def __init__(self, document: TokenizerJson, plain: Callable[[pa.Array], Ragged]) -> None:
        self._plain = plain
        added, vocab, steps = document.added, document.vocab, document.steps("pre_tokenizer")
        symbols = {token["content"]: token["id"] for token in added if not token["special"]}
        self._size = 1 + max(chain(vocab.values(), (token["id"] for token in added)))
        self._is_nfc, self._splits_digits = bool(document.steps("normalizer")), _EACH_DIGIT in steps
        self._pairs = {a + b for token in added for a, b in pairwise(token["content"])}
        # `tokenizers` misses a symbol that overlaps the spelling of a special token.
        spelled = set("".join(symbols))
        hiding = [t["content"] for t in added if t["special"] and spelled & set(t["content"])]
        self._hiding = "|".join(map(literal, hiding))
        # gigatoken needs every byte. Those that are missing get new ids, which make a row doubtful.
        missing = sorted(byte for byte in LETTERS if byte not in vocab)
        self._lacks_bytes = bool(missing)
        # It would take an added token such as " " for the byte that is spelled "Ġ".
        raw = {t["content"] for t in added if not LETTERS.issuperset(t["content"])} & vocab.keys()
        if missing or raw:
            vocab = {piece: id for piece, id in vocab.items() if piece not in raw}
            vocab |= {byte: self._size + n for n, byte in enumerate(missing)}
        if self._splits_digits:  # as added tokens, they are split off in the same way
            symbols = {digit: vocab[digit] for digit in "0123456789"} | symbols
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        steps = [step for step in steps if step != _EACH_DIGIT]
        if len(steps) > 1:
            steps[0] = steps[0] | {"behavior": "Isolated", "invert": False}
        head = {
            "added_tokens": [{"id": id, "content": text, **flags} for text, id in symbols.items()],
            "normalizer": None,  # text that NFC would change is doubtful
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}
            if steps[1:]
            else steps[0],
        }
        self._file = document.bpe_with(head, vocab if missing or raw else None)
        self._model: Any = None
        self._held = 0

    def __call__(self, texts: pa.Array) -> Ragged:
        if lengths(texts).max(initial=0) > _BYTES_PER_CALL:
            return self._by_stretches(texts, _BYTES_PER_CALL // 64, self._rows)
        return joined_rows([self._rows(part) for part in slices(texts, 8 * _BYTES_PER_CALL)])

    def _rows(self, texts: pa.Array) -> Ragged:
        ids, doubtful = self._attempt(texts)
        if not doubtful.any():
            return ids
        exact = self._by_stretches(texts.filter(doubtful), _STRETCH, self._stretches)
        return replaced_rows(ids, doubtful, exact)

    def _stretches(self, texts: pa.Array) -> Ragged:
        ids, doubtful = self._attempt(texts)
        return replaced_rows(ids, doubtful, self._plain(texts.filter(doubtful)))

    def _by_stretches(
        self, texts: pa.Array, size: int, encode: Callable[[pa.Array], Ragged]
    ) -> Ragged:
        rows = [self._cut(text, size) for text in texts.to_pylist()]
        first_stretches = np.cumsum([0, *map(len, rows)])
        stretches = pa.array(chain.from_iterable(rows), pa.large_string())
        del rows
        ids = joined_rows([encode(part) for part in slices(stretches, _BYTES_PER_CALL)])
        return Ragged(ids.values, ids.offsets[first_stretches])

    def _cut(self, text: str, size: int) -> list[str]:
        """Stretches of at least `size` characters. The pre-tokenizer cuts there anyway."""
        cuts, at = [0], size
        while found := _LETTER_BEFORE_BREAK.search(text, at):
            at = found.start() + 1
            is_letter = unicodedata.ucd_3_2_0.category(found[0][0]) in ("Ll", "Lu", "Lo")
            if is_letter and found[0] not in self._pairs:
                cuts.append(at)
                at += size
        return [text[start:stop] for start, stop in pairwise([*cuts, len(text)])]

    def _attempt(self, texts: pa.Array) -> tuple[Ragged, Array]:
        """gigatoken's ids, and bool [rows]: the doubtful rows, whose ids mean nothing."""
        rows = to_ragged(texts)
        at, codes = _beyond_ascii(rows.values)
        doubtful = self._doubtful(texts, at, codes)
        ids = self._gigatoken(rows)
        if self._lacks_bytes:
            unknown = np.flatnonzero(ids.values >= self._size)
            doubtful[ids.offsets.searchsorted(unknown, "right") - 1] = True
        # gigatoken keeps every word that it has seen. In Thai or Chinese nearly all are new.
        is_unspaced = (codes >= 0x3000) | ((codes >= 0xE00) & (codes < 0x1800))
        self._held += len(rows.values) // 8 + 10 * int(is_unspaced.sum())
        if self._held > _MAX_HELD:
            self._model, self._held = None, 0
        return ids, doubtful

    def _gigatoken(self, rows: Ragged) -> Ragged:
        import awkward as ak
        from gigatoken.gigatoken_rs import load_hf_json

        if self._model is None:
            self._model = load_hf_json(self._file)
        octets = ak.contents.NumpyArray(rows.values, parameters={"__array__": "char"})
        offsets = ak.index.Index64(rows.offsets)
        texts = ak.contents.ListOffsetArray(offsets, octets, parameters={"__array__": "string"})
        ids = self._model.encode_batch(ak.Array(texts), parallel=False).layout
        return Ragged(np.asarray(ids.content.data), np.asarray(ids.offsets.data, np.int64))

    def _doubtful(self, texts: pa.Array, at: Array, codes: Array) -> Array:
        offsets = to_ragged(texts).offsets
        characters = [chr(code) for code in pc.unique(codes).to_pylist()]

        def rows_with(is_chosen: Callable[[str], bool]) -> Array:
            found = np.zeros(len(texts), bool)
            if chosen := [ord(character) for character in characters if is_chosen(character)]:
                found[offsets.searchsorted(at[np.isin(codes, chosen)], "right") - 1] = True
            return found

        doubtful = rows_with(_is_doubtful)
        if self._splits_digits:
            doubtful |= rows_with(lambda character: unicodedata.category(character)[0] == "N")
        if self._is_nfc and (unsure := rows_with(_may_change_in_nfc)).any():
            listed = texts.filter(unsure).to_pylist()
            doubtful[unsure] |= [not unicodedata.is_normalized("NFC", text) for text in listed]
        if self._hiding:
            doubtful |= to_numpy(pc.match_substring_regex(texts, self._hiding))
        return doubtful


def _beyond_ascii(text: Array) -> tuple[Array, Array]:
    """Where those characters start in UTF-8, and their code points."""
    characters = text[text >= 0x80].tobytes().decode()
    return np.flatnonzero(text >= 0xC0), np.frombuffer(characters.encode("utf-32-le"), "<i4")


@cache
def _is_doubtful(character: str) -> bool:
    """The two libraries' Unicode tables differ in age, and so on what is a letter.

    They agree on all that Unicode 3.2 had, on symbols such as emoji, and on all below U+0800.
    """
    return (
        character >= "\u0800"
        and unicodedata.ucd_3_2_0.category(character) == "Cn"
        and unicodedata.category(character)[0] in "LNC"
    )


@cache
def _may_change_in_nfc(character: str) -> bool:
    """Only marks, and Hangul's vowels and final consonants, join the character before them."""
    return (
        unicodedata.category(character)[0] == "M"
        or "\u1161" <= character <= "\u11c2"
        or not unicodedata.is_normalized("NFC", character)
    )
