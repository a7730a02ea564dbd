"""SentencePiece models: training one on word counts, and adapting one that exists."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece as spm
from sentencepiece import sentencepiece_model_pb2 as schema

import corpusmill.tokenizers.layouts as layouts
from corpusmill.arrays import string, text_hashes, to_numpy, uniform
from corpusmill.tokenizers.config import SentencePieceConfig
from corpusmill.tokenizers.layouts import Adapted
from corpusmill.tokenizers.roles import SPELLINGS, check_range, owners
from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.text.engines import SENTENCEPIECE, VOCAB

DEFAULT_IDS = SpecialIds(pad=0, bos=1, eos=2, unk=3)

# Unigram training sums in an order that depends on its threads, so the cores never set them.
UNIGRAM_THREADS = 8

_Piece = schema.ModelProto.SentencePiece
_MAX_WORD_CHARACTERS = 512
_MAX_CHARACTERS = 8_000_000  # the trainer takes about 100 bytes for each
_MIN_WORDS, _WORDS_PER_PIECE = 250_000, 8

# The library writes a space as ▁, so a real ▁ would come back as a space. It travels as a
# noncharacter, which Unicode reserves for such use.
ESCAPE = ("▁", "\ufdd0")


def train(
    config: SentencePieceConfig, counts: pa.Table, roles: SpecialIds, symbols: Sequence[str]
) -> bytes:
    check_range(roles, config.vocab_size)
    named = {role: id for id, role in owners(roles).items()}
    special = {SPELLINGS[role] for role in named}  # the engine itself finds these in text
    if config.normalize:
        options: dict[str, Any] = {"normalization_rule_name": config.normalize}
    else:
        options = {"normalizer": _mapping(*ESCAPE, text=True), "byte_fallback": True}
    options |= {f"{role}_id": named.get(role, -1) for role in ("pad", "bos", "eos", "unk")}
    written = io.BytesIO()
    try:
        spm.SentencePieceTrainer.train(
            sentence_iterator=iter(_lines(counts, config.vocab_size)),
            model_writer=written,
            input_format="tsv",
            model_type=config.model,
            vocab_size=config.vocab_size,
            num_threads=UNIGRAM_THREADS if config.model == "unigram" else 1,
            user_defined_symbols=[spelled(symbol) for symbol in symbols if symbol not in special],
            control_symbols=[SPELLINGS["mask"]] if "mask" in named else [],
            # Without byte fallback, a character left out would be lost.
            character_coverage=1.0 if config.normalize else 0.9995,
            minloglevel=1,
            **options,
        )
    except (RuntimeError, ValueError, OSError) as error:
        raise _size_error(config.vocab_size, str(error)) from None
    model = schema.ModelProto.FromString(written.getvalue())
    if not config.normalize:
        back = _mapping(*reversed(ESCAPE), text=False)
        model.denormalizer_spec.ParseFromString(back.serialized_normalizer_spec())
    if "mask" in named:
        # The trainer cannot place it. Scores, not ids, decide how text is cut.
        at = [piece.piece for piece in model.pieces].index(SPELLINGS["mask"])
        mask = _Piece.FromString(model.pieces[at].SerializeToString())
        model.pieces[at].CopyFrom(model.pieces[named["mask"]])
        model.pieces[named["mask"]].CopyFrom(mask)
    return bytes(model.SerializeToString(deterministic=True))


def _mapping(old: str, new: str, *, text: bool) -> Any:
    spm.set_min_log_level(1)
    return spm.SentencePieceNormalizer(
        norm_map=[(old, new)],
        add_dummy_prefix=text,
        escape_whitespaces=text,
        remove_extra_whitespaces=False,
    )


def _lines(counts: pa.Table, vocab_size: int) -> list[str]:
    """The trainer's input: a bounded sample of the words, in an order set by their content.

    This is priority sampling. Frequent words keep their counts, and a sampled rare word stands
    for those left out, so every character pair keeps its expected count.
    """
    words = counts["text"].combine_chunks()
    weights = to_numpy(counts["count"].combine_chunks())
    priority = weights / uniform(text_hashes(words)[:, 0])
    order = np.argsort(-priority, kind="stable")  # two are never equal but by a hash collision
    characters = np.cumsum(to_numpy(pc.utf8_length(words))[order])
    size = max(1, int(np.searchsorted(characters, _MAX_CHARACTERS)))
    size = min(size, max(_MIN_WORDS, _WORDS_PER_PIECE * vocab_size))
    if size < len(order):
        weights = np.maximum(weights, priority[order[size]])
    chosen = order[:size]
    # The trainer's input format cannot hold a tab or a NUL; byte fallback encodes them.
    words = pc.replace_substring_regex(words.take(chosen), r"[\t\x00]", " ")
    weights = pa.array(weights[chosen].round().astype(np.int64)).cast(pa.large_string())
    is_long = pc.greater(pc.utf8_length(words), _MAX_WORD_CHARACTERS)
    lines = pc.binary_join_element_wise(words, weights, string("\t")).filter(pc.invert(is_long))
    parts = [
        f"{word[start : start + _MAX_WORD_CHARACTERS]}\t{weight}"
        for word, weight in zip(
            words.filter(is_long).to_pylist(), weights.filter(is_long).to_pylist(), strict=True
        )
        for start in range(0, min(len(word), _MAX_CHARACTERS), _MAX_WORD_CHARACTERS)
    ]
    return [*lines.to_pylist(), *parts]


def _size_error(size: int, message: str) -> InputError:
    if found := re.search(r"set it to a value <= (\d+)", message):
        cure = f"too large for this corpus. The largest that works is {found[1]}"
    elif found := re.search(r"smaller than required_chars\. \d+ vs (\d+)", message):
        cure = f"too small for this corpus's characters. The smallest that works is {found[1]}"
    else:
        cure = f"refused by SentencePiece ({message.rpartition('] ')[2].strip()}). Change it"
    return InputError(f"vocab_size {size} is {cure}.")


def spelled(symbol: str) -> str:
    return symbol.replace(" ", "▁")


def adapt(content: bytes, name: str, symbols: Sequence[str]) -> Adapted:
    try:
        processor = spm.SentencePieceProcessor(model_proto=content)
        own = {role: getattr(processor, f"{role}_id")() for role in ("pad", "bos", "eos", "unk")}
        model = schema.ModelProto.FromString(content)
        own = {role: id for role, id in own.items() if id >= 0}
        if "unk" not in own:
            raise ValueError(name)
    except (RuntimeError, ValueError, OSError):
        raise InputError(
            f"{name} is not a SentencePiece model. Name a .model file or a tokenizer.json."
        ) from None
    special = {model.pieces[id].piece for id in own.values()}
    symbols = [symbol for symbol in symbols if symbol not in special]
    pieces = {piece.piece: piece for piece in model.pieces}
    for symbol in map(spelled, symbols):
        piece = pieces[symbol] if symbol in pieces else model.pieces.add(piece=symbol, score=0)
        piece.type = _Piece.USER_DEFINED
    content = model.SerializeToString(deterministic=True) if symbols else content
    new = [symbol for symbol in symbols if spelled(symbol) not in pieces]
    return Adapted({SENTENCEPIECE: content}, SpecialIds(**own), new)


def adapt_with_vocab(files: Mapping[str, Path], symbols: Sequence[str]) -> Adapted:
    """One of `layouts.MODELS`, and a vocab.json that has all of its ids."""
    (path,) = (files[name] for name in layouts.MODELS if name in files)
    content = path.read_bytes()
    contents = adapt(content, str(path), symbols).files
    pieces = [piece.piece for piece in schema.ModelProto.FromString(content).pieces]
    vocab, roles = layouts.numbered(files, pieces)
    settings = layouts.stated(files) | {"tokenizer_class": layouts.family(files)}
    contents[layouts.TOKENIZER_CONFIG] = json.dumps(settings, indent=1).encode()
    contents[VOCAB] = json.dumps(layouts.appended(vocab, map(spelled, symbols))).encode()
    return Adapted(contents, roles, [symbol for symbol in symbols if spelled(symbol) not in vocab])
