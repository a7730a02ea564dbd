"""A column of text to piece ids. Each fast path gives exactly what `plain` gives."""

import json
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import string, to_lists, to_ragged
from loaders.engines import SENTENCEPIECE, TOKENIZER_JSON, Engine
from loaders.rows import Ragged, narrowest

# Blocks of large_string without nulls, to the same blocks of ids.
Encoder = Callable[[list[pa.Array]], list[Ragged]]

_ROWS_PER_CALL = 20_000
_BYTES_PER_CALL = 2**20  # the libraries take about a hundred times their input in memory
_SEPARATOR = "\uffff\ufffe"


def encoder(engine: Engine, lang: str | None) -> Encoder:
    fast: Encoder
    if _is_plain_bytelevel(engine):
        fast = _ByteLevel(engine)
    elif _is_exact_by_word(engine):
        fast = partial(by_word, engine, lang)
    else:
        return lambda blocks: [plain(engine, lang, block) for block in blocks]
    return lambda blocks: fast([normalized(block, engine.settings.normalize) for block in blocks])


def normalized(texts: pa.Array, form: str | None) -> pa.Array:
    """As the engine normalizes: by Python's Unicode tables, not Arrow's."""
    if form is None or pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    rows = [text and unicodedata.normalize(form, text) for text in texts.to_pylist()]  # type: ignore[arg-type]
    return pa.array(rows, pa.large_string())


def plain(engine: Engine, lang: str | None, texts: pa.Array) -> Ragged:
    """The library on each row."""
    values, lengths = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    offsets, start = to_ragged(texts).offsets, 0
    while start < len(texts):
        stop = int(np.searchsorted(offsets, offsets[start] + _BYTES_PER_CALL))
        stop = min(max(stop, start + 1), start + _ROWS_PER_CALL)
        rows = engine.encode(texts[start:stop].to_pylist(), lang)
        lengths.append(np.fromiter(map(len, rows), np.int64, len(rows)))
        values.append(np.fromiter(chain.from_iterable(rows), np.uint32, lengths[-1].sum()))
        start = stop
    return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))


def split_words(texts: pa.Array) -> pa.Array:
    """Lists of the words between single spaces, empty words included. An empty text has none."""
    return pc.split_pattern(pc.if_else(pc.equal(texts, string("")), None, texts), " ")


def by_word(engine: Engine, lang: str | None, blocks: list[pa.Array]) -> list[Ragged]:
    """Tokenize each distinct word once, and gather."""
    rows = [split_words(block) for block in blocks]
    words = pa.chunked_array([block.values for block in rows], pa.large_string())
    coded = pc.dictionary_encode(words).chunks  # one dictionary; an empty chunk is left out
    distinct = coded[0].dictionary if coded else pa.array([], pa.large_string())
    pieces = plain(engine, lang, distinct)
    if engine.settings.library == "sentencepiece":
        # Between two spaces stands an empty word, which is the space that would start it.
        at = pc.index(distinct, string("")).as_py()
        if at >= 0:
            space = engine.encode(["a "], lang)[0][len(engine.encode(["a"], lang)[0]) :]
            values = np.insert(pieces.values, pieces.offsets[at], space)
            pieces = Ragged(values, pieces.offsets + len(space) * (np.arange(len(pieces) + 1) > at))
    narrow = narrowest(int(pieces.values.max(initial=0)))
    table = to_lists(Ragged(pieces.values.astype(narrow), pieces.offsets))
    codes = (chunk.indices for chunk in coded if len(chunk))
    result = []
    for block in rows:
        ids = to_ragged(table.take(next(codes)) if len(block.values) else table[:0])  # by word
        result.append(Ragged(ids.values, ids.offsets[block.offsets.to_numpy()]))
    return result


def _is_exact_by_word(engine: Engine) -> bool:
    settings = engine.settings
    if any(" " in symbol or "▁" in symbol for symbol in settings.symbols):
        return False
    if settings.library == "words":
        return settings.splitter == "whitespace"
    if settings.library == "sentencepiece":
        from corpusmill.tokenizers.sentencepiece import keeps_words_apart

        return keeps_words_apart(engine.files[SENTENCEPIECE])
    document = json.loads(engine.files[TOKENIZER_JSON])
    return (
        (document["pre_tokenizer"] or {}).get("type") == "BertPreTokenizer"
        and (document["normalizer"] or {}).get("type") in ("BertNormalizer", None)
        and not any(" " in token["content"] for token in document["added_tokens"])
    )


def _is_plain_bytelevel(engine: Engine) -> bool:
    """GPT-2's kind of tokenizer: the only kind on which gigatoken is tested here."""
    if engine.settings.library != "tokenizers":
        return False
    document = json.loads(engine.files[TOKENIZER_JSON])
    model, split = document["model"], document["pre_tokenizer"] or {}
    return (
        model["type"] == "BPE"
        and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
        and not (model["ignore_merges"] or model["byte_fallback"])
        and document["normalizer"] is None
        and split.get("type") == "ByteLevel"
        and split["use_regex"]
        and not split["add_prefix_space"]
        and sum(len(token) == 1 for token in model["vocab"]) == 256
        and not any(
            token[option]
            for token in document["added_tokens"]
            for option in ("lstrip", "rstrip", "single_word", "normalized")
            if not token["special"]
        )
    )


class _ByteLevel:
    """gigatoken on a whole block in one call: the rows are joined by a token of our own."""

    def __init__(self, engine: Engine) -> None:
        from gigatoken.gigatoken_rs import load_hf_json

        document = json.loads(engine.files[TOKENIZER_JSON])
        added = document["added_tokens"]
        self.separator = max(chain(document["model"]["vocab"].values(), (t["id"] for t in added)))
        self.separator += 1
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        ours = {"id": self.separator, "content": _SEPARATOR, **flags}
        document["added_tokens"] = [*(token for token in added if not token["special"]), ours]
        # Text that spells one of these makes the library skip an overlapping symbol.
        self.hidden = [token["content"] for token in added if token["special"]]
        self.has_symbols = len(self.hidden) < len(added)
        self.engine, self.model = engine, load_hf_json(json.dumps(document))

    def __call__(self, blocks: list[pa.Array]) -> list[Ragged]:
        return [self._block(block) for block in blocks]

    def _block(self, texts: pa.Array) -> Ragged:
        whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
        joined = pc.binary_join(whole, string(_SEPARATOR))[0].as_buffer().to_pybytes()
        ids = self.model.encode(joined)
        is_separator = ids == self.separator
        ends = np.flatnonzero(is_separator)
        if len(ends) != len(texts) - 1 or (
            self.has_symbols and any(token.encode() in joined for token in self.hidden)
        ):
            return plain(self.engine, None, texts)
        values = ids.astype(narrowest(self.separator))[~is_separator]
        return Ragged(values, np.concatenate([[0], ends - np.arange(len(ends)), [len(values)]]))
