"""The fast path for GPT-2's kind of tokenizer: gigatoken, wherever it equals `tokenizers`."""

import json
import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import slices, string, to_lists, to_numpy, to_ragged
from loaders.rows import Array, Ragged, narrowest

_SEPARATOR = "\uffff"  # never assigned, so a row that holds it takes the plain path
# How a byte-level vocabulary spells the 256 bytes.
_BYTES = set(map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]))
_BYTES_PER_CALL = 2**20  # the passes over this much stay in the cache


def is_like_gpt2(document: dict[str, Any]) -> bool:
    """Of a tokenizer.json. gigatoken reads other kinds too, but only this one is tested here."""
    model, split = document["model"], document["pre_tokenizer"] or {}
    added = {token["content"] for token in document["added_tokens"]}
    return (
        model["type"] == "BPE"
        and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
        and not (model["ignore_merges"] or model["byte_fallback"])
        and document["normalizer"] is None
        and split.get("type") == "ByteLevel"
        and split["use_regex"]
        and not split["add_prefix_space"]
        and model["vocab"].keys() >= _BYTES
        and _BYTES.issuperset("".join(model["vocab"].keys() - added))
        and not any(
            token[option]
            for token in document["added_tokens"]
            for option in ("lstrip", "rstrip", "single_word", "normalized")
            if not token["special"]
        )
    )


class ByteLevel:
    """Encodes many rows in one call, joined by a token of our own."""

    def __init__(self, document: dict[str, Any], plain: Callable[[pa.Array], Ragged]) -> None:
        from gigatoken.gigatoken_rs import load_hf_json

        added, ids = document["added_tokens"], document["model"]["vocab"].values()
        symbols = [token for token in added if not token["special"]]
        self.separator = 1 + max(chain(ids, (token["id"] for token in added)))
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        ours = {"id": self.separator, "content": _SEPARATOR, **flags}
        # gigatoken would take an added token such as " " for the byte that is spelled "Ġ".
        raw = {token["content"] for token in added if not _BYTES.issuperset(token["content"])}
        model = document["model"] | {"vocab": dict(document["model"]["vocab"])}
        for content in raw:
            model["vocab"].pop(content, None)
        own = document | {"model": model, "added_tokens": [*symbols, ours]}
        self.model = load_hf_json(json.dumps(own, check_circular=False))
        # `tokenizers` misses a symbol that overlaps the spelling of a special token.
        self.spellings = [token["content"] for token in added if token["special"] and symbols]
        self.plain = plain

    def __call__(self, texts: pa.Array) -> Ragged:
        doubtful = _has_recent_letter(to_ragged(texts))
        for spelling in self.spellings:
            doubtful |= to_numpy(pc.match_substring(texts, spelling))
        if not doubtful.any():
            return self._encode(texts)
        parts = self._encode(texts.filter(~doubtful)), self.plain(texts.filter(doubtful))
        lists = [to_lists(Ragged(p.values.astype(np.uint32), p.offsets)) for p in parts]
        back = np.argsort(np.argsort(doubtful, kind="stable"))
        return to_ragged(pa.concat_arrays(lists).take(back))

    def _encode(self, texts: pa.Array) -> Ragged:
        dtype = narrowest(self.separator)
        values, lengths = [np.empty(0, dtype)], [np.empty(0, np.int64)]
        for part in slices(texts, _BYTES_PER_CALL):
            whole = pa.LargeListArray.from_arrays([0, len(part)], part)
            joined = pc.binary_join(whole, string(_SEPARATOR))[0].as_buffer().to_pybytes()
            ids = self.model.encode(joined).astype(dtype)
            is_text = ids != self.separator
            values.append(ids[is_text])
            lengths.append(np.diff(np.flatnonzero(~is_text), prepend=-1, append=len(ids)) - 1)
        return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))


def _has_recent_letter(texts: Ragged) -> Array:
    """bool [rows]. The two libraries' Unicode tables differ in age, and so on what is a letter.

    They agree on all that Unicode 3.2 had, on symbols such as emoji, and on all below U+0800.
    """
    found = np.zeros(len(texts), bool)
    at = np.flatnonzero(texts.values >= 0xE0)  # where characters of three or four bytes start
    at = at[(texts.values[at] != 0xE2) | (texts.values[at + 1] != 0x80)]  # not “ ” — and the like
    octets = texts.values.take(at[:, None] + np.arange(4), mode="clip")  # [characters, 4]
    octets[octets[:, 0] < 0xF0, 3] = 0
    spelled = octets.view("<u4").ravel()
    recent = [
        code
        for code in pc.unique(spelled).to_pylist()
        if (character := code.to_bytes(4, "little").rstrip(b"\0").decode())
        and unicodedata.ucd_3_2_0.category(character) == "Cn"
        and unicodedata.category(character)[0] in "LNC"
    ]
    found[texts.offsets.searchsorted(at[np.isin(spelled, recent)], "right") - 1] = True
    return found
