"""How much longer a row may become: measured once, on a sample that is the same in every run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from blake3 import blake3

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import below, keys_for, permute, uniform
from loaders.plans.runs import edges_of, locate
from loaders.transforms.chain import Chain
from loaders.transforms.chance import rekeyed
from loaders.transforms.on_text import OnText
from loaders.transforms.pieces_of_rows import flat
from loaders.transforms.stored import Drafting, Originals
from loaders.views.view import View

_ROWS, _LEAST_ROWS = 2048, 128  # in the sample of all groups, and in that of one
_IDS_OF_A_ROW = 64  # a sample of longer rows has fewer
_SEGMENTS = 4  # that the sample reads, if there are fewer groups
_LONG, _LONGEST = 256, 2048  # a long text gives the sample a chunk of any length up to the longest
_TRIED_TWICE = 32  # rows
_COVERED = 0.995  # the share of the draws that fit
_COVERED_IF_FITTED = 0.87  # likewise, before a transform that fits itself does so
_DIGITS = 4  # so that all machines agree


@dataclass(frozen=True, eq=False)
class Room:
    """A side of n ids gets room for a + b * sqrt(n) + c * n more."""

    groups: Array  # those that the view has, ascending
    growth: Array  # [groups, cases, sides, 3]: a, b and c
    ratios: Array  # [groups, sides]: the mean length of a draw, over the stored one
    digest: str  # of the sample's draws, by which a state notices that a function has changed

    def extra(self, lengths: Array, groups: Array, cases: Array) -> Array:
        """Return [rows, sides] from lengths of that shape. A missing side gets none."""
        a, b, c = np.moveaxis(self.growth[self.groups.searchsorted(groups), cases], -1, 0)
        extra = a + b * np.sqrt(lengths.clip(0)) + c * lengths
        return np.where(lengths < 0, 0, extra.clip(0).astype(np.int64))

    def mean(self, lengths: Array, groups: Array) -> Array:
        means = np.rint(lengths * self.ratios[self.groups.searchsorted(groups)])
        return np.where(lengths < 0, lengths, means.astype(np.int64))

    def saved(self) -> list[Any]:
        return [self.groups.tolist(), self.growth.tolist(), self.ratios.tolist(), self.digest]

    @classmethod
    def from_saved(cls, saved: list[Any]) -> "Room":
        groups, growth, ratios, digest = saved
        return cls(np.array(groups, np.int64), np.array(growth), np.array(ratios), digest)


def measured_room(view: View, drafting: Drafting, chain: Chain) -> Room:
    groups, hasher = np.unique(view.parts.groups), blake3()
    growth = np.zeros((len(groups), len(chain.odds), len(view.columns), 3))
    ratios = np.ones((len(groups), len(view.columns)))
    firm_steps = len(chain.steps) - sum(step.FITS_ITSELF for step in chain.steps[-1:])
    for place, group in enumerate(groups.tolist() if chain.steps else ()):
        sample = _sample(view, drafting, group, len(groups))
        stored, rows = sample.lengths().clip(0), sample.drafts
        for case, odds in enumerate(chain.odds):
            cases = np.full(len(rows), case)
            firm = chain.attempt(rows, cases, slice(firm_steps))
            drawn = chain.attempt(replace(rows, sides=firm), cases, slice(firm_steps, None))
            if any(isinstance(step, OnText) for step in chain.steps):
                _check_repeatable(chain, sample, case)
            for column, (side, plain) in enumerate(rows.sides.items()):
                hasher.update(flat(drawn[side]).tobytes())
                firm_growth, full_growth = (x[side].lengths - plain.lengths for x in (firm, drawn))
                growth[place, case, column] = _curve(stored[:, column], firm_growth, full_growth)
                ratios[place, column] += odds * full_growth.sum() / max(stored[:, column].sum(), 1)
    return Room(groups, growth.round(_DIGITS), ratios.round(_DIGITS), hasher.hexdigest()[:8])


def _sample(view: View, drafting: Drafting, group: int, groups: int) -> Originals:
    """Return rows from a few of a group's segments. If they are few, each comes several times."""
    parts = np.flatnonzero(view.parts.groups == group)
    parts = parts[permute(np.arange(min(len(parts), -(-_SEGMENTS // groups))), len(parts), 0)]
    edges = edges_of(view.parts.counts[parts])
    count = max(min(_ROWS // groups, int(edges[-1])), _LEAST_ROWS)
    which, within = locate(edges, permute(np.arange(count) % edges[-1], int(edges[-1]), 1))
    stored = view.stored(view.parts.positions(parts[which], within))
    keys = keys_for(group, np.arange(count))

    ids = view.rows.ids
    lengths = np.max([ids[side].lengths(stored) for side in view.columns], axis=0)
    skips = np.zeros_like(lengths)
    if TEXT in ids:
        sizes = np.rint(_LONGEST * uniform(rekeyed(keys, 0)) ** 2).astype(np.int64) + 8
        sizes = np.where(lengths > _LONG, np.minimum(sizes, lengths), lengths)
        skips, lengths = below(rekeyed(keys, 1), lengths - sizes + 1), sizes
    kept = slice(max(int(lengths.cumsum().searchsorted(count * _IDS_OF_A_ROW)), _LEAST_ROWS))
    stored, keys, skips, lengths = stored[kept], keys[kept], skips[kept], lengths[kept]
    numbers = np.full(len(stored), group)
    if TEXT not in ids:
        return drafting.pairs(ids, stored, numbers, keys)
    chunks = ids[TEXT].gather(stored, skips, lengths)._replace(lengths=lengths)
    return drafting.chunks(chunks, skips > 0, 0, numbers, keys)


def _curve(lengths: Array, firm: Array, full: Array) -> Array:
    """Return a, b and c: a line through the growth of the sample, and a margin above it.

    The margin is constant, or grows with the length or its root, whichever takes the least room.
    `firm` is the growth without a last transform that fits itself.
    """
    if not (firm.any() or full.any()):
        return np.zeros(3)
    spread = lengths - lengths.mean()
    slope = max(float((spread * full).sum() / max((spread * spread).sum(), 1)), 0)
    line = np.array([full.mean() - slope * lengths.mean(), 0, slope])
    terms = np.column_stack([np.ones(len(lengths)), np.sqrt(lengths), lengths])
    curves, middle = [], line[0] + slope * lengths
    for shape in np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0.125]]):
        scale = (terms * shape).sum(axis=1)
        margin = max(
            np.quantile((firm - middle) / scale, _COVERED, method="higher"),
            np.quantile((full - middle) / scale, _COVERED_IF_FITTED, method="higher"),
            0,
        )
        curves.append(line + margin * shape)
    least = min(curves, key=lambda curve: round(float((terms * curve).sum()), 1))
    return np.asarray(least + np.array([0.05, 0, 0]))  # against the rounding of its digits


def _check_repeatable(chain: Chain, sample: Originals, case: int) -> None:
    """Refuse a function that does not repeat itself, as ranks would make different plans."""
    rows = sample.drafts[np.arange(_TRIED_TWICE)]
    first, second = (chain.attempt(rows, np.full(len(rows), case)) for _ in range(2))
    if not all(np.array_equal(flat(first[side]), flat(second[side])) for side in first):
        raise InputError(
            "OnText's function gave two results for the same row and generator, so ranks would "
            "disagree and a resume would differ. Take all that is random from the generator."
        )
