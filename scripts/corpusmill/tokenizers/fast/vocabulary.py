"""What the kernels need to know of a model, from either library's file."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.tokenizers.fast.document import TokenizerJson
from loaders.format.columns import Array

BPE, UNIGRAM, WORDPIECE = range(3)

BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
_UNK_PENALTY = 10.0  # in both libraries, an unknown character scores this much below any piece


@dataclass(frozen=True)
class WordVocabulary:
    algorithm: int
    pieces: dict[str, int]  # those that text can match
    size: int  # see Tables, for this and the other fields
    unk: int
    byte_ids: list[int] = field(default_factory=list)
    fuse_unk: bool = True
    symbols: dict[str, int] = field(default_factory=dict)
    merges: Array | None = None  # int64 [4, merges]: left, right, merged, rank
    scores: Array | None = None
    unk_score: float = 0.0
    float32: bool = False
    prefix: str = ""
    max_characters: int = 0


def from_sentencepiece(model: Any) -> WordVocabulary:
    kinds = type(model.pieces[0])
    texts = [piece.piece for piece in model.pieces]
    types = np.array([piece.type for piece in model.pieces])
    scores = np.array([piece.score for piece in model.pieces])

    def of_type(kind: int) -> dict[str, int]:
        return {texts[id]: id for id in np.flatnonzero(types == kind).tolist()}

    pieces, symbols, octets = map(of_type, (kinds.NORMAL, kinds.USER_DEFINED, kinds.BYTE))
    (unk,) = of_type(kinds.UNKNOWN).values()
    byte_ids = [octets[piece] for piece in BYTE_PIECES] if model.trainer_spec.byte_fallback else []
    common = WordVocabulary(BPE, pieces, len(texts), unk, byte_ids)
    if model.trainer_spec.model_type == model.trainer_spec.UNIGRAM:
        unk_score = np.float32(scores[types == kinds.NORMAL].min() - _UNK_PENALTY)
        for symbol, id in symbols.items():
            scores[id] = np.float32(0.1 * (len(symbol.encode()) - 1))
        changes = {"algorithm": UNIGRAM, "pieces": pieces | symbols, "float32": True}
        return replace(common, scores=scores, unk_score=float(unk_score), **changes)  # type: ignore[arg-type]
    parts = sorted(set("".join(pieces)) - pieces.keys())
    pieces = pieces | {part: len(texts) + n for n, part in enumerate(parts)}
    return replace(common, pieces=pieces, symbols=symbols, merges=_merges_by_score(pieces, scores))


def _merges_by_score(pieces: dict[str, int], scores: Array) -> Array:
    """SentencePiece merges any two pieces that spell a third, the one with the best score first."""
    texts, ids = pa.array(list(pieces)), np.array(list(pieces.values()))
    lengths = to_numpy(pc.utf8_length(texts))
    longer = [np.flatnonzero(lengths > cut) for cut in range(1, lengths.max() + 1)]
    lefts = [pc.utf8_slice_codeunits(texts.take(at), 0, n) for n, at in enumerate(longer, 1)]
    rights = [pc.utf8_slice_codeunits(texts.take(at), n) for n, at in enumerate(longer, 1)]
    found = pc.index_in(pa.concat_arrays(lefts + rights), texts)
    halves = to_numpy(found.fill_null(-1)).reshape(2, -1)
    is_merge = (halves >= 0).all(axis=0)
    merged = ids[np.concatenate(longer)[is_merge]]
    ranks = np.unique(-scores, return_inverse=True)[1]
    return np.stack([*ids[halves[:, is_merge]], merged, ranks[merged]])


def from_json(document: TokenizerJson, control: Collection[int]) -> WordVocabulary | None:
    """None for a model that no kernel imitates. Text matches no `control` id, except in BPE."""
    model, vocab = document.model, document.vocab
    ids = vocab if isinstance(vocab, dict) else {text: id for id, (text, _) in enumerate(vocab)}
    byte_ids = [ids.get(piece, -1) for piece in BYTE_PIECES] if model.get("byte_fallback") else []
    unk = model["unk_id"] if model["type"] == "Unigram" else ids.get(model["unk_token"])
    size = max(ids.values(), default=0) + 1
    common = WordVocabulary(BPE, ids, size, -1 if unk is None else unk, byte_ids)
    if -1 in byte_ids or (unk is None and (model["type"] != "BPE" or model["unk_token"])):
        return None
    if model["type"] == "BPE":
        if model["continuing_subword_prefix"] or model["end_of_word_suffix"]:
            return None
        pairs = [(ids[left], ids[right], ids[left + right]) for left, right in document.merges()]
        merges = np.array(pairs, np.int64).reshape(-1, 3).T
        if model["ignore_merges"] or np.isin(merges, [common.unk, *byte_ids]).any():
            return None
        if len(model["unk_token"] or "") == 1:  # it would fuse with unknown characters
            return None
        merges = np.stack([*merges, np.arange(len(pairs))])
        return replace(common, merges=merges, fuse_unk=model["fuse_unk"])
    common = replace(common, pieces={text: id for text, id in ids.items() if id not in control})
    if model["type"] == "WordPiece":
        prefix, most = model["continuing_subword_prefix"], model["max_input_chars_per_word"]
        return replace(common, algorithm=WORDPIECE, prefix=prefix, max_characters=most)
    if model["type"] == "Unigram" and unk in control and not set(byte_ids) & set(control):
        scores = _as_the_library_reads([score for _, score in vocab])
        unk_score = scores.min() - _UNK_PENALTY
        return replace(common, algorithm=UNIGRAM, scores=scores, unk_score=unk_score)
    return None


def _as_the_library_reads(scores: list[float]) -> Array:
    """Its JSON parser may differ from Python's in the last bit, which is enough to settle a tie."""
    from tokenizers import Tokenizer

    distinct, places = np.unique(scores, return_inverse=True)
    entries = '["",' + json.dumps(distinct.tolist(), separators=('],["",', ""))[1:]
    tokenizer = Tokenizer.from_str(f'{{"model":{{"type":"Unigram","vocab":[{entries}]}}}}')
    listed = tokenizer.to_str().partition('"vocab":[')[2].rpartition("]]")[0]
    return np.array(json.loads("[" + listed.replace('["",', "").replace("]", "") + "]"))[places]
