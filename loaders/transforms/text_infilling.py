"""TextInfilling: the objective that BART and mBART were trained with."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from loaders.batches.padding import read
from loaders.batches.words import WordMarks
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET, TEXT
from loaders.plans.keys import below, keys_along, uniform
from loaders.plans.runs import edges_of, expand
from loaders.runtime.options import boolean
from loaders.transforms.chance import chosen, rekeyed
from loaders.transforms.denoiser import Denoiser
from loaders.transforms.pieces_of_rows import end_to_end, in_line, sums
from loaders.transforms.transform import Drafts, Sides
from loaders.views.view import View

_BITS = 14  # that decide a span's length

_word_marks = lru_cache(8)(WordMarks.of)


@dataclass(frozen=True)
class TextInfilling(Denoiser):
    """The source has one mask token in place of each span. The target is the whole text.

    `share` of the ids are in spans, whose lengths follow a Poisson distribution. A span of no ids
    only adds a mask. With `whole_words`, both count words.
    """

    share: float = 0.35
    mean_span: float = 3.5
    whole_words: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("share", 0, 1)
        self._check_number("mean_span", 1, 100)
        object.__setattr__(self, "whole_words", boolean("whole_words", self.whole_words))

    def check(self, view: View) -> None:
        super().check(view)
        if view.tokenizers[TEXT].mask_id is None:
            raise InputError(
                "TextInfilling needs a mask token, and the tokenizer has none. Give the dataset "
                "that trains it `special_ids: {mask: 4}`, or name the id of a pretrained one's."
            )
        if self.whole_words:
            _word_marks(view.tokenizers[TEXT])

    def lengths(self, text: Array) -> tuple[Array, Array]:
        return text, text

    def mean_lengths(self, text: Array) -> tuple[Array, Array]:
        masked = text * self.share
        masks = np.minimum(masked / self.mean_span + 0.5, masked)
        return np.rint(text - masked + masks).astype(np.int64), text

    def draw(self, rows: Drafts, variant: int) -> Sides:
        tokenizer, lengths = rows.tokenizers[TEXT], rows.sides[TEXT].lengths
        ids, edges = end_to_end(rows.sides[TEXT]), edges_of(lengths)
        if self.whole_words:
            firsts = _word_marks(tokenizer).firsts(ids, edges[:-1][lengths > 0])
            words = np.append(np.flatnonzero(firsts == np.arange(len(ids))), len(ids))
            starts, ends, counts = self._spans(rows.keys, np.diff(words.searchsorted(edges)))
            starts, ends = words[starts], words[ends]
        else:
            starts, ends, counts = self._spans(rows.keys, lengths)

        # Each run of kept ids is read with the id after it, whose place the mask then takes.
        run_starts = np.append(0, ends)
        runs = np.append(starts + 1, len(ids)) - run_starts
        source = read(ids, expand(run_starts, runs))
        source[runs[:-1].cumsum() - 1] = tokenizer.mask_id
        source_lengths = lengths - sums(ends - starts, counts) + counts
        return {SOURCE: in_line(source, source_lengths), TARGET: in_line(ids, lengths)}

    def _spans(self, keys: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """Return where spans start and end in rows that lie end to end, and each row's spans."""
        masked = (sizes * self.share + uniform(rekeyed(keys, 0))).astype(np.int64)
        masked = np.minimum(np.maximum(masked, self.share > 0), sizes)
        gaps = sizes - masked + 1  # before each id that stays, and at the end
        lengths, counts = self._span_lengths(keys, masked, np.minimum(masked, gaps))
        # The last length is cut short, so each row's lengths are rotated by a random amount.
        shifts, firsts = below(rekeyed(keys, 1), counts.clip(1)), edges_of(counts)[:-1]
        halves = (
            np.column_stack([firsts + shifts, firsts]),
            np.column_stack([counts - shifts, shifts]),
        )
        lengths = lengths.take(expand(*map(np.ravel, halves)))
        kept_before = np.flatnonzero(chosen(rekeyed(keys, 2), counts, gaps))
        ends = kept_before - np.arange(len(sizes)).repeat(counts) + lengths.cumsum()
        return ends - lengths, ends, counts

    def _span_lengths(self, keys: Array, totals: Array, most: Array) -> tuple[Array, Array]:
        """Return lengths that add up to each row's total, and how many each row has."""
        expected = totals / self.mean_span
        draws = np.minimum(expected + 4 * np.sqrt(expected / self.mean_span) + 3, most).astype(int)
        lengths = _poisson(self.mean_span).take(keys_along(rekeyed(keys, 3), draws) >> (32 - _BITS))
        edges = edges_of(draws)
        lengths[edges[1:][draws > 0] - 1] = totals[draws > 0]  # the last takes whatever is left
        before = edges_of(lengths)
        left = (totals + before[edges[:-1]]).repeat(draws) - before[:-1]
        counts = np.minimum(before.searchsorted(totals + before[edges[:-1]]) - edges[:-1], draws)
        return np.minimum(lengths, left)[left > 0], counts.clip(0)


@lru_cache(8)
def _poisson(mean: float) -> Array:
    """Return a count for each value of _BITS random bits, so that the counts are Poisson's."""
    counts = range(int(mean + 8 * math.sqrt(mean)) + 8)
    at_most = np.cumsum([math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in counts])
    return np.asarray(at_most.searchsorted((np.arange(2**_BITS) + 0.5) / 2**_BITS, "right"))
