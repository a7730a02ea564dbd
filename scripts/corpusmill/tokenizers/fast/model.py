"""A vocabulary in the kernels' tables."""

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_ragged
from corpusmill.tokenizers.fast.cutting import (
    ROOT,
    SYMBOL_ROOT,
    Scratch,
    Tables,
    add_merges,
    add_pieces,
    cut_parts,
)
from corpusmill.tokenizers.fast.vocabulary import BPE, WORDPIECE, WordVocabulary
from loaders.format.columns import Array, Ragged

_MARKED = -2


def make_tables(vocabulary: WordVocabulary) -> Tables:
    is_bpe = vocabulary.algorithm == BPE
    merges = np.empty((4, 0), np.int64) if vocabulary.merges is None else vocabulary.merges
    characters = len("".join([*vocabulary.pieces, *vocabulary.symbols, vocabulary.prefix]))
    # Pieces share most of their nodes and pairs of neighbours, so few of these keys will be used.
    most_keys = characters * (1 + is_bpe) + merges.shape[1]
    links = np.zeros(2 << (most_keys + most_keys // 8).bit_length(), np.int64)
    node_ids, nodes = np.full(characters + 2, -1, np.int32), 2

    def add(root: int, pieces: dict[str, int]) -> int:
        texts = to_ragged(pa.array(list(pieces), pa.large_string()))
        ids = np.fromiter(pieces.values(), np.int32, len(pieces))
        return add_pieces(links, node_ids, nodes, root, texts.values, texts.offsets, ids, is_bpe)

    inner_root = ROOT
    if vocabulary.algorithm == WORDPIECE:
        nodes = add(ROOT, {vocabulary.prefix: _MARKED})
        inner_root = int(node_ids.argmin())
        node_ids[inner_root] = -1
    nodes = add(ROOT, vocabulary.pieces)
    nodes = add(SYMBOL_ROOT, vocabulary.symbols)
    add_merges(links, *np.ascontiguousarray(merges))
    scores = np.zeros(vocabulary.size) if vocabulary.scores is None else vocabulary.scores.copy()
    byte_ids = np.array(vocabulary.byte_ids, np.int32)
    scores[byte_ids] = vocabulary.unk_score
    scores[byte_ids[0x80:0xC0]] = 0  # these bytes only continue a character
    return Tables(
        algorithm=vocabulary.algorithm,
        links=links,
        node_ids=node_ids,
        byte_ids=byte_ids,
        scores=scores,
        unk=vocabulary.unk,
        unk_score=float(vocabulary.unk_score),
        largest_score=float(max(np.abs(scores).max(), abs(vocabulary.unk_score))),
        fuse_unk=vocabulary.fuse_unk,
        float32=vocabulary.float32,
        has_symbols=bool(vocabulary.symbols),
        size=vocabulary.size,
        inner_root=inner_root,
        max_characters=vocabulary.max_characters,
    )


def cut(tables: Tables, parts: Ragged) -> tuple[Ragged, Array]:
    """The ids of each normalized text, and for unigram its margin, as float32."""
    ids, offsets = np.empty(len(parts.values), np.uint32), np.empty(len(parts) + 1, np.int64)
    margins = np.zeros(len(parts), np.float32)
    scratch = Scratch.of(int(np.diff(parts.offsets).max(initial=0)))
    cut_parts(tables, scratch, parts.values, parts.offsets, ids, offsets, margins)
    return Ragged(ids[: offsets[-1]], offsets), margins
