"""SubwordDropout: the same text, cut into other pieces in each epoch."""

from dataclasses import dataclass

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array, Gathered
from loaders.plans.keys import keys_for
from loaders.plans.runs import edges_of, expand
from loaders.transforms.chance import rekeyed
from loaders.transforms.pieces_of_rows import flat, in_line, replaced, sums, taken
from loaders.transforms.subwords.merges import Merges
from loaders.transforms.subwords.vocabulary import Subwords, subwords_of
from loaders.transforms.transform import Drafts, Sides, Transform
from loaders.views.view import View


@dataclass(frozen=True)
class SubwordDropout(Transform):
    """A BPE skips each merge with `probability`. A unigram model samples its cuts by `alpha`.

    `sides` are those that it changes, by default all. The text decodes as before.
    """

    FITS_ITSELF = True
    STAGE = 2

    probability: float | None = None
    alpha: float | None = None
    sides: str | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.probability is not None:
            self._check_number("probability", 0, 1)
        if self.alpha is not None:
            self._check_number("alpha", 0, 100)
        self._check_strings("sides")

    def changes(self, side: str) -> bool:
        return self.sides is None or side in self.sides

    def check(self, view: View) -> None:
        if self.sides is not None and (not self.sides or set(self.sides) - set(view.columns)):
            raise InputError(
                f"sides={self.sides!r}: this dataset has {' and '.join(map(repr, view.columns))}. "
                f"Name some of those, or leave sides out."
            )
        for side in filter(self.changes, view.columns):
            self._strength(subwords_of(view.tokenizers[side]), side)

    def draw(self, rows: Drafts, variant: int) -> Sides:
        drawn = {}
        for number, (side, ids) in enumerate(rows.sides.items()):
            if self.changes(side):
                subwords = subwords_of(rows.tokenizers[side])
                keys, room = rekeyed(rows.keys, number), rows.room[side] if rows.room else None
                drawn[side] = _cut_anew(ids, keys, room, subwords, self._strength(subwords, side))
        return drawn

    def _strength(self, subwords: Subwords, side: str) -> float:
        if isinstance(subwords.model, Merges):
            strength, kind, cure = self.probability, "a BPE", "SubwordDropout(0.1)"
        else:
            strength, kind, cure = self.alpha, "a unigram model", "SubwordDropout(alpha=0.2)"
        if strength is None:
            raise InputError(f"The {side} tokenizer is {kind}. Write it as {cure}.")
        return strength


def _cut_anew(
    rows: Gathered, keys: Array, room: Array | None, subwords: Subwords, strength: float
) -> Gathered:
    ids, lengths = flat(rows), rows.lengths.clip(0)
    row_edges = edges_of(lengths)
    word_edges = subwords.word_edges(ids, row_edges)
    words = in_line(ids, np.diff(word_edges))
    row_of = np.arange(len(lengths)).repeat(np.diff(word_edges.searchsorted(row_edges)))
    word_keys = keys_for(keys[row_of], words.starts - row_edges[row_of])
    changed, new = subwords.sample(words, word_keys, strength)

    growth, row_of = new.lengths - words.lengths[changed], row_of[changed]
    counts = np.bincount(row_of, minlength=len(lengths))
    if room is not None:
        fits = _fitting(growth, counts, room - lengths, word_keys[changed])
        changed, new, growth = changed[fits], taken(new, np.flatnonzero(fits)), growth * fits
    drawn = in_line(flat(replaced(words, changed, new)), lengths + sums(growth, counts))
    return drawn._replace(lengths=np.where(rows.lengths < 0, rows.lengths, drawn.lengths))


def _fitting(growth: Array, counts: Array, spare: Array, keys: Array) -> Array:
    """Return which words keep their new cut. A row that is too long takes back some at random.

    That leaves it about as long as fits, where a new draw would shorten it more than is needed.
    """
    fits, excess = np.ones(len(growth), bool), sums(growth, counts) - spare
    rows = np.flatnonzero(excess > 0)
    words, row_of = expand(edges_of(counts)[rows], counts[rows]), rows.repeat(counts[rows])
    words = words[np.lexsort([rekeyed(keys[words], 1000), row_of])]
    saved = edges_of(growth[words].clip(0))
    saved_before = saved[:-1] - saved[edges_of(counts[rows])[:-1]].repeat(counts[rows])
    fits[words] = (saved_before >= excess[row_of]) | (growth[words] <= 0)
    return fits
