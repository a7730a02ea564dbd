"""What sampling needs of a SentencePiece model or a tokenizer.json, in one form."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.engines import (
    SENTENCEPIECE,
    TOKENIZER_JSON,
    Engine,
    HuggingFaceEngine,
    SentencePiece,
)

_BYTE = re.compile("<0x[0-9A-F]{2}>")
_REMEMBERED_PAIRS = 1 << 18


@dataclass(frozen=True)
class SubwordModel:
    """A symbol is a piece that has no parts. A BPE has `merges`, and a unigram model `scores`."""

    pieces: list[str]
    symbols: list[list[int]]  # by piece. One that is never cut or joined has none
    merges: Array | None = None  # as `Merges` takes them
    scores: Array | None = None
    retries: bool = False
    # Whether a word ends between two pieces, where a regular expression decides that.
    ends_word: Callable[[int, int], bool] | None = None


def model_of(engine: Engine) -> SubwordModel:
    if isinstance(engine, SentencePiece):
        return _of_sentencepiece(engine.files[SENTENCEPIECE])
    if isinstance(engine, HuggingFaceEngine):
        return _of_tokenizers(engine)
    raise _no_sampling("word")


def _no_sampling(kind: str) -> InputError:
    return InputError(
        f"SubwordDropout needs a BPE or a unigram model, and a {kind} tokenizer has only one cut "
        f"of each text. Leave it out, or name only the other side in `sides`."
    )


def _of_sentencepiece(content: bytes) -> SubwordModel:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

    model = ModelProto.FromString(content)
    pieces = [piece.piece for piece in model.pieces]
    scores = np.array([piece.score for piece in model.pieces])
    numbers = {x.piece: number for number, x in enumerate(model.pieces) if x.type == x.NORMAL}
    symbols = _by_characters(pieces, numbers)
    if model.trainer_spec.model_type == TrainerSpec.UNIGRAM:
        return SubwordModel(pieces, symbols, scores=scores)
    if model.trainer_spec.model_type != TrainerSpec.BPE:
        raise _no_sampling("word or character")
    ranks = np.unique(-scores, return_inverse=True)[1].tolist()
    merges = [
        (numbers[piece[:at]], numbers[piece[at:]], number, ranks[number])
        for piece, number in numbers.items()
        for at in range(1, len(piece))
        if piece[:at] in numbers and piece[at:] in numbers
    ]
    return SubwordModel(pieces, symbols, np.array(merges, np.int64).reshape(-1, 4))


def _by_characters(pieces: list[str], numbers: dict[str, int]) -> list[list[int]]:
    """Return each piece's symbols. A character that is no piece is added, and has no id."""
    for character in sorted(set("".join(numbers)) - numbers.keys()):
        numbers[character] = len(pieces)
        pieces.append(character)
    return [
        [numbers[character] for character in piece] if numbers.get(piece) == number else []
        for number, piece in enumerate(pieces)
    ]


def _of_tokenizers(engine: HuggingFaceEngine) -> SubwordModel:
    document, pieces = json.loads(engine.files[TOKENIZER_JSON]), engine.pieces()
    model, kind = document["model"], type(engine.model.model).__name__
    fixed = engine.control_ids() | {token["id"] for token in document["added_tokens"]}
    if model.get("byte_fallback"):
        fixed |= {number for number, piece in enumerate(pieces) if _BYTE.fullmatch(piece)}
    if kind == "Unigram":
        numbers = {x: number for number, (x, _) in enumerate(model["vocab"]) if number not in fixed}
        symbols, scores = _by_characters(pieces, numbers), np.zeros(len(pieces))
        scores[: len(model["vocab"])] = [score for _, score in model["vocab"]]
        return SubwordModel(pieces, symbols, scores=scores)
    if kind != "BPE":
        raise _no_sampling(kind)

    vocab, prefix = model["vocab"], len(model.get("continuing_subword_prefix") or "")
    pairs = (x.split(" ") if isinstance(x, str) else x for x in model["merges"])
    merges = {
        (vocab[left], vocab[right]): (vocab[left + right[prefix:]], rank)
        for rank, (left, right) in enumerate(pairs)
        if vocab[left + right[prefix:]] not in fixed
    }
    parts = {merged: pair for pair, (merged, _) in merges.items()}

    def symbols_of(piece: int) -> list[int]:
        if piece not in parts:
            return [piece]
        return symbols_of(parts[piece][0]) + symbols_of(parts[piece][1])

    ends_word = None
    if "ByteLevel" in json.dumps(document["pre_tokenizer"]):
        ends_word = lru_cache(_REMEMBERED_PAIRS)(partial(_ends_word, engine.model))
    return SubwordModel(
        pieces,
        [[] if piece in fixed else symbols_of(piece) for piece in range(len(pieces))],
        np.array([(*pair, *made) for pair, made in merges.items()], np.int64).reshape(-1, 4),
        retries=True,
        ends_word=ends_word,
    )


def _ends_word(tokenizer: Any, left: int, right: int) -> bool:
    before, after = tokenizer.decode([left]), tokenizer.decode([right])
    if before.endswith("\ufffd") or after.startswith("\ufffd"):  # they share a character
        return False
    words = tokenizer.pre_tokenizer.pre_tokenize_str(before + after)
    return any(start == len(before) for _, (start, _) in words)
