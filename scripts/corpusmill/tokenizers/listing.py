"""Listing a tokenizer's pieces without loading its model, which takes a second for a large one."""

import json
from collections.abc import Mapping
from functools import cached_property

from corpusmill.tokenizers.fast.document import TokenizerJson
from loaders.dictionary import filler
from loaders.text.engines import TOKENIZER_JSON, Engine, HuggingFaceEngine, open_engine


class _Listed(HuggingFaceEngine):
    @cached_property
    def _document(self) -> TokenizerJson:
        return TokenizerJson(self.files[TOKENIZER_JSON])

    def pieces(self) -> list[str]:
        vocab = self._document.vocab
        ids = vocab if isinstance(vocab, dict) else {x[0]: id for id, x in enumerate(vocab)}
        added = {token["content"]: token["id"] for token in self._document.added}
        tokens = {id: token for token, id in (ids | added).items()}
        return [tokens[id] if id in tokens else filler(id) for id in range(max(tokens) + 1)]

    def control_ids(self) -> set[int]:
        special = {token["id"] for token in self._document.added if token["special"]}
        return Engine.control_ids(self) | special


def special_tokens(engine: Engine) -> dict[int, str]:
    """The spellings of those that stand for no text."""
    if isinstance(engine, HuggingFaceEngine):
        head = json.loads(engine.files[TOKENIZER_JSON].partition(b',"vocab":')[0] + b"}}")
        return {token["id"]: token["content"] for token in head["added_tokens"] if token["special"]}
    pieces = engine.pieces()
    return {id: pieces[id] for id in sorted(engine.control_ids())}


def gives_unknown(engine: Engine) -> bool:
    """Whether any text is unknown to it. GPT-2's unknown token is a name for its EOS, no more."""
    if not isinstance(engine, HuggingFaceEngine):
        return True
    model = TokenizerJson(engine.files[TOKENIZER_JSON]).model
    return bool(model["type"] != "BPE" or model["unk_token"])


def open_listed(files: Mapping[str, bytes]) -> Engine:
    """As `open_engine`, for files that a build has written."""
    engine = open_engine(files)
    return _Listed(files) if isinstance(engine, HuggingFaceEngine) else engine
