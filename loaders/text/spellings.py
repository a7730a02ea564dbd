"""The bytes that each id adds to a decoded text, so that ids can be read without a decoder."""

import re
from weakref import WeakKeyDictionary

import pyarrow as pa

from loaders.tokenizer import Tokenizer

BROKEN = "\ufffd"  # what a decoder writes for a part of a character

# Byte-level vocabularies write a visible byte as itself, and the nth other one as U+0100 + n.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
_BYTE_OF = {chr(x): x for x in _VISIBLE} | {chr(256 + n): x for n, x in enumerate(_HIDDEN)}

_known = WeakKeyDictionary[Tokenizer, pa.Array]()


def spellings(tokenizer: Tokenizer) -> pa.Array:
    """Return large_binary [ids]. A row's spellings, joined, are its text but for some spaces."""
    if tokenizer not in _known:
        every = [_spelling(tokenizer, id) for id in range(len(tokenizer))]
        _known[tokenizer] = pa.array(every, pa.large_binary())
    return _known[tokenizer]


def _spelling(tokenizer: Tokenizer, id: int) -> bytes:
    text = tokenizer.decode([id], strip=False, keep_special=True)
    if BROKEN in text:
        token = tokenizer.dictionary[id]
        if byte := re.fullmatch("<0x([0-9A-F]{2})>", token):
            return bytes.fromhex(byte[1])
        if set(token) <= _BYTE_OF.keys():
            return bytes(_BYTE_OF[character] for character in token)
    return text.encode()
