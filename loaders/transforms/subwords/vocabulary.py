"""From stored ids to words of symbols, and from sampled pieces back to ids. No text is decoded."""

from functools import lru_cache

import numpy as np

from loaders.format.columns import Array, Gathered
from loaders.plans.runs import edges_of, numbered
from loaders.text.engines import SentencePieceWithVocab, engine_files, open_engine
from loaders.tokenizer import Tokenizer, read_piece_ids
from loaders.transforms.pieces_of_rows import flat, from_lists, in_line, sums, taken
from loaders.transforms.subwords.lattice import Lattice
from loaders.transforms.subwords.merges import INSIDE, Merges
from loaders.transforms.subwords.models import SubwordModel, model_of
from loaders.transforms.subwords.table import ABSENT, KeyTable, pair_keys

# A piece of more symbols is never cut, and a word of twice as many is cut between its stored ids.
_LONGEST = 32


class Subwords:
    """A tokenizer's model, with the ids that any dictionary gives its pieces."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        engine = open_engine(engine_files(tokenizer.path))
        model = model_of(engine)
        piece_ids = read_piece_ids(tokenizer.path).astype(np.int64)
        if isinstance(engine, SentencePieceWithVocab):
            piece_ids = piece_ids[engine.ids_of(model.pieces)]
        ids = np.full(len(model.pieces), ABSENT)
        ids[: len(piece_ids)] = piece_ids[: len(ids)]
        ids[np.isin(ids, list(tokenizer.special_ids))] = ABSENT

        symbols = from_lists([x if len(x) <= _LONGEST else [] for x in [*model.symbols, []]])
        self._pieces = np.full(len(tokenizer), len(ids))  # by id; that last one has no symbols
        self._pieces[ids[ids != ABSENT]] = np.flatnonzero(ids != ABSENT)
        self._symbols = taken(symbols, self._pieces)
        self._ids = _spelled_in_ids(model, ids)
        self._ends_word = model.ends_word
        self._starts_with_space = np.array([x[:1] == "Ġ" for x in [*model.pieces, ""]])
        is_later = numbered(symbols.lengths)[1:] > 0
        neighbours = pair_keys(symbols.values[:-1], symbols.values[1:])[is_later]
        self._neighbours = KeyTable(np.unique(neighbours))
        self.model: Merges | Lattice
        if model.merges is not None:
            self.model = Merges(model.merges, model.retries)
        else:
            assert model.scores is not None
            self.model = Lattice(symbols, model.scores, np.append(ids != ABSENT, False))

    def word_edges(self, ids: Array, row_edges: Array) -> Array:
        """Return where words start in rows that lie end to end, and then where all end.

        No cut of a word can reach into the next: no piece has the two symbols that meet there, or
        the tokenizer's regular expression parts them.
        """
        values, starts, sizes = taken(self._symbols, ids)
        lasts, firsts = (values.take(x, mode="clip") for x in (starts + sizes - 1, starts))
        are_apart = self._neighbours.find(pair_keys(lasts[:-1], firsts[1:])) == ABSENT
        if self._ends_word:
            pieces = self._pieces[ids]
            are_apart &= self._starts_with_space[pieces[1:]]
            pairs, kinds = np.unique(pair_keys(pieces[:-1], pieces[1:])[~are_apart], False, True)
            answers = [self._ends_word(*divmod(pair, 2**32)) for pair in pairs.tolist()]
            are_apart[~are_apart] = np.array(answers, bool)[kinds]
        is_first = np.zeros(len(ids) + 1, bool)
        is_first[1:-1] = are_apart | (sizes[:-1] == 0) | (sizes[1:] == 0)
        is_first[row_edges] = True

        edges, symbol_edges = np.flatnonzero(is_first), edges_of(sizes)
        is_long = np.diff(symbol_edges[edges]) > 2 * _LONGEST
        if not is_long.any():
            return edges
        counts = np.diff(edges)
        within = symbol_edges[:-1] - symbol_edges[edges[:-1]].repeat(counts)
        is_first[1:-1] |= (np.diff(within // _LONGEST) != 0) & is_long.repeat(counts)[1:]
        return np.flatnonzero(is_first)

    def sample(self, words: Gathered, keys: Array, strength: float) -> tuple[Array, Gathered]:
        """Return the numbers of the words that are cut anew, and their ids.

        The words lie end to end.
        """
        sizes = sums(self._symbols.lengths.take(words.values), words.lengths)
        drawn = np.flatnonzero(self.model.may_change(sizes, words.lengths, keys, strength))
        if not len(drawn):
            return drawn, taken(words, drawn)
        symbols = flat(taken(self._symbols, flat(taken(words, drawn))))
        pieces = self.model.cut(symbols, sizes[drawn], keys[drawn], strength)
        counts = sums(pieces != INSIDE, sizes[drawn])
        ids = taken(self._ids, pieces[pieces != INSIDE])
        new = in_line(flat(ids), sums(ids.lengths, counts))
        spelled = np.flatnonzero(sums(ids.lengths == 0, counts) == 0)
        return drawn[spelled], taken(new, spelled)


def _spelled_in_ids(model: SubwordModel, ids: Array) -> Gathered:
    """Return each piece's id or, if a dictionary lacks it, those of its parts. It may have none."""
    spelled = [[] if id == ABSENT else [id] for id in ids.tolist()]
    if model.merges is not None:
        lacking = model.merges[ids[model.merges[:, 2]] == ABSENT].tolist()
        for left, right, merged, _ in sorted(lacking, key=lambda x: len(model.symbols[x[2]])):
            if spelled[left] and spelled[right]:
                parts = spelled[left] + spelled[right]
                spelled[merged] = min(spelled[merged] or parts, parts, key=len)
    return from_lists(spelled)


subwords_of = lru_cache(8)(Subwords)
