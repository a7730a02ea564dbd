"""A column of text to piece ids. Each fast path gives exactly what `plain` gives."""

import json
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import slices, string, to_lists, to_ragged
from corpusmill.tokenizers.bytelevel import ByteLevel, is_like_gpt2
from loaders.engines import SENTENCEPIECE, TOKENIZER_JSON, Engine
from loaders.rows import Ragged, narrowest

# A block of large_string without nulls, and its language, to the same rows of ids.
Encoder = Callable[[pa.Array, str | None], Ragged]

_BYTES_PER_CALL = 2**18  # the libraries take about a hundred times their input in memory


def encoder(engine: Engine, size: int) -> Encoder:
    """One encoder serves a whole job. `size` is about how many bytes it will be given."""
    form = engine.settings.normalize
    is_json = engine.settings.library == "tokenizers"
    document = json.loads(engine.files[TOKENIZER_JSON]) if is_json else {}
    if is_json and is_like_gpt2(document):
        fast = ByteLevel(document, partial(plain, engine, None))
        return lambda texts, lang: fast(normalized(texts, form))
    if _is_exact_by_word(engine, document):
        return lambda texts, lang: by_word(engine, lang, [normalized(texts, form)])[0]
    return lambda texts, lang: plain(engine, lang, texts)


def slow_reason(engine: Engine) -> str | None:
    """Why this tokenizer gets the slow path, in words for the user."""
    is_json = engine.settings.library == "tokenizers"
    document = json.loads(engine.files[TOKENIZER_JSON]) if is_json else {}
    if (is_json and is_like_gpt2(document)) or _is_exact_by_word(engine, document):
        return None
    return "its words cannot be tokenized one at a time"


def warm_up() -> None:
    """Load what the fast paths need, for a process that will fork. It starts no thread."""
    import gigatoken.gigatoken_rs  # noqa: F401


def normalized(texts: pa.Array, form: str | None) -> pa.Array:
    """As the engine normalizes: by Python's Unicode tables, not Arrow's."""
    if form is None or pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    rows = [text and unicodedata.normalize(form, text) for text in texts.to_pylist()]  # type: ignore[arg-type]
    return pa.array(rows, pa.large_string())


def plain(engine: Engine, lang: str | None, texts: pa.Array) -> Ragged:
    """The library on each row."""
    values, lengths = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for part in slices(texts, _BYTES_PER_CALL):
        rows = engine.encode(part.to_pylist(), lang)
        lengths.append(np.fromiter(map(len, rows), np.int64, len(rows)))
        values.append(np.fromiter(chain.from_iterable(rows), np.uint32, lengths[-1].sum()))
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


def _is_exact_by_word(engine: Engine, document: dict[str, Any]) -> bool:
    settings = engine.settings
    if any(" " in symbol or "▁" in symbol for symbol in settings.symbols):
        return False
    if settings.library == "words":
        return settings.splitter == "whitespace"
    if settings.library == "sentencepiece":
        from corpusmill.tokenizers.sentencepiece import keeps_words_apart

        return keeps_words_apart(engine.files[SENTENCEPIECE])
    return (
        (document["pre_tokenizer"] or {}).get("type") == "BertPreTokenizer"
        and (document["normalizer"] or {}).get("type") in ("BertNormalizer", None)
        and not any(" " in token["content"] for token in document["added_tokens"])
    )
