"""A column of text to piece ids. Each fast path gives exactly what `plain` gives."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from corpusmill.arrays import normalized, slices
from corpusmill.tokenizers.bytelevel import ByteLevel, suits_gigatoken
from corpusmill.tokenizers.fast import LITTLE_TEXT
from corpusmill.tokenizers.fast.document import TokenizerJson
from corpusmill.tokenizers.fast.pipeline import NoFastPath, Pipeline
from corpusmill.tokenizers.fast.pipelines import JsonPipeline, SentencePiecePipeline, WordsPipeline
from corpusmill.tokenizers.fast.ragged import replaced_rows
from loaders.format.columns import Ragged
from loaders.text.engines import TOKENIZER_JSON, Engine, SentencePiece, SentencePieceWithVocab

# A block of large_string without nulls, and its language, to the same rows of ids.
Encoder = Callable[[pa.Array, str | None], Ragged]

_BYTES_PER_CALL = 2**18  # the libraries take about a hundred times their input in memory


def encoder(engine: Engine, size: int) -> Encoder:
    """One encoder serves a whole job. `size` is about how many bytes it will be given."""
    try:
        structure = _structure(engine) if size > LITTLE_TEXT else None
    except NoFastPath:
        structure = None
    fast: Callable[[pa.Array], Ragged]
    if isinstance(structure, TokenizerJson):
        fast = ByteLevel(structure, partial(plain, engine, None))
    elif structure:
        from corpusmill.tokenizers.fast.cache import WordCache

        if isinstance(engine, SentencePieceWithVocab):
            model = SentencePiece(engine.files)
            fast = _with_vocab(engine, WordCache(structure, partial(plain, model, None)))
        else:
            fast = WordCache(structure, partial(plain, engine, None))
    else:
        return lambda texts, lang: plain(engine, lang, texts)
    return lambda texts, lang: fast(normalized(texts, engine.settings.normalize))


def _with_vocab(
    engine: SentencePieceWithVocab, cut: Callable[[pa.Array], Ragged]
) -> Callable[[pa.Array], Ragged]:
    """`cut` gives the model's own ids. A row with an unknown piece needs that piece's spelling."""
    table = np.array(engine.ids_of(SentencePiece.pieces(engine)), np.uint32)

    def encode(texts: pa.Array) -> Ragged:
        pieces = cut(texts)
        ids = Ragged(table[pieces.values], pieces.offsets)
        unknown = np.flatnonzero(pieces.values == engine.model.unk_id())
        if not len(unknown):
            return ids
        is_left = np.zeros(len(texts), bool)
        is_left[np.searchsorted(pieces.offsets, unknown, "right") - 1] = True
        return replaced_rows(ids, is_left, plain(engine, None, texts.filter(is_left)))

    return encode


def slow_reason(engine: Engine) -> str | None:
    """Why this tokenizer gets the slow path, in words for the user."""
    try:
        _structure(engine)
    except NoFastPath as reason:
        return str(reason)
    return None


@lru_cache(1)  # `encoder` and `slow_reason` both ask
def _structure(engine: Engine) -> TokenizerJson | Pipeline:
    """The file, if it is one for gigatoken, or else what the word cache needs."""
    if engine.settings.library == "words":
        return WordsPipeline(engine.settings)
    if isinstance(engine, SentencePiece):
        if engine.special_symbols:
            raise NoFastPath("`symbols` names a special token of a SentencePiece model")
        return SentencePiecePipeline(engine)
    document = TokenizerJson(engine.files[TOKENIZER_JSON])
    return document if suits_gigatoken(document) else JsonPipeline(document, engine.settings)


def plain(engine: Engine, lang: str | None, texts: pa.Array) -> Ragged:
    """The library on each row."""
    values, lengths = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for part in slices(texts, _BYTES_PER_CALL):
        rows = engine.encode(part.to_pylist(), lang)
        lengths.append(np.fromiter(map(len, rows), np.int64, len(rows)))
        values.append(np.fromiter(chain.from_iterable(rows), np.uint32, lengths[-1].sum()))
    return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))
