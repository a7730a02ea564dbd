"""Tokenizers of the `tokenizers` library: loading a pretrained one, and adding symbols."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders

from corpusmill.tokenizers.alphabet import LETTERS
from corpusmill.tokenizers.layouts import Adapted, stated, unreadable
from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.text.engines import TOKENIZER_JSON

# Older models leave their roles to a class in `transformers`; these are those classes' defaults.
_USUAL_SPELLINGS = {
    "pad": ("[PAD]", "<pad>"),
    "bos": ("[CLS]", "<s>", "<|begin_of_text|>", "<bos>", "<|endoftext|>"),
    "eos": ("[SEP]", "</s>", "<|end_of_text|>", "<eos>", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>", "<|endoftext|>"),
    "mask": ("[MASK]", "<mask>"),
}


def add_symbols(tokenizer: Tokenizer, symbols: Sequence[str]) -> None:
    is_bytelevel = isinstance(tokenizer.decoder, decoders.ByteLevel)
    for symbol in symbols:
        if is_bytelevel and not symbol.isascii() and symbol in LETTERS:
            raise InputError(f"symbols: {symbol!r} is how a byte is spelled. Write <{symbol}>.")
    tokenizer.add_tokens([AddedToken(symbol, normalized=False) for symbol in symbols])


def load(files: Mapping[str, Path], symbols: Sequence[str]) -> tuple[Tokenizer, dict[str, Any]]:
    """Return the tokenizer, and what the files beside it say."""
    path = files[TOKENIZER_JSON]
    try:
        tokenizer = _loaded(path.read_bytes(), symbols)
    except Exception as error:  # the library raises nothing narrower
        raise unreadable(path, error) from None
    return tokenizer, stated(files)


def adapt(
    files: Mapping[str, Path], tokenizer: Tokenizer, named: dict[str, Any], symbols: Sequence[str]
) -> Adapted:
    """Find the roles of a tokenizer that was loaded from these files, and add the symbols."""
    contents = {name: path.read_bytes() for name, path in files.items()}
    added = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
    roles = {}
    for role, usual in _USUAL_SPELLINGS.items():
        entry = named.get(f"{role}_token")
        given = entry["content"] if isinstance(entry, dict) else entry
        if given and (id := tokenizer.token_to_id(given)) is not None:
            roles[role] = id
        elif spellings := [spelling for spelling in usual if spelling in added]:
            roles[role] = added[spellings[0]]
    tokenizer.no_padding()
    tokenizer.no_truncation()
    new = [symbol for symbol in symbols if tokenizer.token_to_id(symbol) is None]
    # An added token keeps the model's own rules, such as taking in the space beside it.
    add_symbols(tokenizer, [symbol for symbol in symbols if symbol not in added])
    contents[TOKENIZER_JSON] = tokenizer.to_str().encode()
    return Adapted(contents, SpecialIds(**roles), new)


def _loaded(content: bytes, symbols: Sequence[str]) -> Tokenizer:
    """Without dropout, and with no symbol left special."""
    # To parse and write a large BPE takes as long as to load it. It has no scores to respell.
    if not symbols and re.search(rb'"dropout":\s*null', content):
        return Tokenizer.from_str(content.decode("utf-8-sig"))
    document = json.loads(content)
    for token in document.get("added_tokens", []):
        token["special"] &= token["content"] not in symbols
    if document["model"].get("dropout"):
        document["model"]["dropout"] = None
    return Tokenizer.from_str(json.dumps(document))
