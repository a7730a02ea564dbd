"""What a source of a state of format 1 or 2 had still to give in its epoch.

The state lists each set of options and where it stopped. Going through that list takes from the
epoch what each of them took. If the rows were never put in another order, the source then goes on
in its old windows under its old keys. Otherwise all that is left of the epoch is listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.migrations.old_sampling import DrawCounts
from loaders.migrations.old_windows import OldDeal, Texts
from loaders.plans.cut_stream import CutStream
from loaders.plans.excerpts import Excerpts
from loaders.plans.fitted_rows import FittedRows
from loaders.plans.keys import Keys, derive, keys_for, permute
from loaders.plans.layout import Layout
from loaders.plans.padded_rows import PaddedRows
from loaders.plans.passes import Pass
from loaders.plans.runs import NEVER, edges_of, locate, overlaps
from loaders.plans.sampling import apportioned
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import TO_THE_END, Spans
from loaders.plans.stopped_pass import StoppedPass
from loaders.plans.stream import StreamArrangement
from loaders.plans.window_rows import SourceRows, UsableRows
from loaders.plans.windows import Window, dealt, rows_left
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.state import Json, past_the_end
from loaders.split import Split

# These options decided neither the order of the rows nor where batches end, or only the latter.
_CONTENT = {"accumulate", "mask_probability", "whole_words", "time_major", "isolate"}
_BUDGET = {"batch_size", "max_tokens", "max_rows", "drop_last", "is_source"}
_NONE = np.empty(0, np.int64)


class FittedInPieces(FittedRows):
    """A pair or a conversation that passed `seq_len` went on in further rows, as text does."""

    @property
    def slot_order(self) -> tuple[object, ...]:
        return (*super().slot_order, "in pieces")


@dataclass(frozen=True, eq=False)
class _OldLoader:
    """One set of options over a split, as the old releases applied them: to every row."""

    split: Split
    options: Options
    by_row: bool | None  # of its mix. It is None outside one
    seed: int
    train: bool
    dealt_in: int | None

    @cached_property
    def role(self) -> Role:
        is_source = self.by_row is not None
        return self.options.role([self.split], self.train, is_source)

    @cached_property
    def batching(self) -> Batching:
        """What these options make of the split today."""
        return self.options.batching(self.split, self.role)

    @cached_property
    def layout(self) -> Layout:
        layout = self.batching.layout
        if isinstance(layout, FittedRows):
            lengths = layout.extent.whole(*self.split.classes[:, 1:-1].T)
            if not (lengths > (layout.extent.limit or NEVER)).any():
                return layout
            given = {field.name: getattr(layout, field.name) for field in fields(layout)}
            given["extent"] = replace(layout.extent, limit=None, is_divisible=True)
            return FittedInPieces(**given)
        if isinstance(layout, PaddedRows) and self.by_row and layout.shuffle:
            return replace(layout, by_row=False, batch_size=1, bucket=True, drop_last=False)
        if isinstance(layout, PaddedRows) and layout.by_row:
            return replace(layout, is_mixed=False)
        return layout

    @property
    def units_in_batch(self) -> int:
        return (self.options.batch_size or 1) if self.layout.by_row and not self.by_row else 1

    @cached_property
    def quotas(self) -> Array | None:
        return (
            None if self.options.sampling is None else self.options.quotas(UsableRows(self.split))
        )

    def deal(self, epoch: int, layout: Layout) -> OldDeal:
        dealt_in = epoch if self.by_row is None or self.dealt_in is None else self.dealt_in
        return OldDeal(self.split, layout, self.options.window_mb, self.seed, epoch, dealt_in)

    def deciding(self, epoch: int) -> Json:
        """Return all that decided an epoch's batches."""
        found = self.options.saved() | {"is_source": self.by_row is not None}
        if self.by_row:
            found |= {"batch_size": 1, "drop_last": False}
            if "bucket" in found:
                found["bucket"] = found["shuffle"]
        found["by_tokens"] = found.get("max_tokens") is not None
        if self.split.rows.segments.is_resident:
            return found | {"window_mb": None}
        return found | {"dealt_in": self.deal(epoch, self.layout).dealt_in}


@dataclass(frozen=True, eq=False)
class _StreamLeft:
    """A stream's pieces in their order, of which a change of `seq_len` kept some places."""

    pieces: Spans
    blocks: Array  # their edges
    kept: SlotsLeft

    def places_of(self, slots: Array, step: int, key: int | None) -> Array:
        """Return where the row in each slot starts, among the places that are kept."""
        rows = slots.copy()
        if key is not None and len(slots):  # a row that runs on into the next block keeps its place
            block, _ = locate(self.blocks, self.kept.slots(slots * step))
            low, high = self.kept.below(self.blocks[block]), self.kept.below(self.blocks[block + 1])
            inside = np.flatnonzero(slots < high // step)
            first, end = -(-low[inside] // step), high[inside] // step
            rows[inside] = first + permute(slots[inside] - first, end - first, keys_for(key, first))
        return rows * step

    def spans(self, starts: Array, step: int) -> Spans:
        stretches = self.kept.stretches(starts, np.full_like(starts, step))
        which, skips, lengths = overlaps(edges_of(self.pieces.lengths), *stretches)
        return Spans(self.pieces.rows[which], skips, lengths)


@dataclass(frozen=True, eq=False)
class _EpochLeft:
    """What was left of an epoch for one loader to give."""

    loader: _OldLoader
    epoch: int
    first: int = 0  # the number of its first batch
    texts: Texts | None = None  # if it is a view of its own
    windows: list[Window] | None = None  # if a change of budget took some slots
    taken: int = 0  # units, if such a change found them given row by row
    line: _StreamLeft | None = None

    @cached_property
    def layout(self) -> Layout:
        layout = self.loader.layout
        if isinstance(layout, Excerpts) and layout.share is not None and self.texts:
            lengths = self.text_lengths
            table = np.column_stack([lengths, lengths, np.ones_like(lengths)])
            step, share = layout.sampled_by_document(table)
            return replace(layout, step=step, share=share)
        return layout

    @cached_property
    def source(self) -> SourceRows:
        split = self.loader.split
        return SourceRows(split, UsableRows(split), split.rows)

    @cached_property
    def deal(self) -> OldDeal:
        return self.loader.deal(self.epoch, self.layout)

    @cached_property
    def pass_(self) -> Pass:
        windows, quotas = self.windows, self.loader.quotas
        if windows is None and quotas is not None and not self.texts:
            windows = self.deal.drawn_windows(quotas, self.epoch)
        return Pass(
            self.source, self.layout, self.deal.windows(self.texts) if windows is None else windows
        )

    @property
    def text_lengths(self) -> Array:
        assert self.texts
        lengths = self.texts.lengths
        return self.source.sides(self.texts.positions)[-1] if lengths is None else lengths

    def unit_at(self, stop: Json) -> tuple[int, int]:
        """Return the unit that a stop is at, and the rows that are taken of it."""
        unit, skip = (stop["batch"] - self.first) * self.loader.units_in_batch, stop["skip"]
        if self.layout.by_row:
            unit, skip = unit + skip, 0
        unit += self.taken
        known = self._rows_in_line() if self.line else self.pass_.count_up_to(unit + 1)
        if unit < 0 or known + self.loader.units_in_batch <= unit:
            raise past_the_end(stop["batch"])
        return min(unit, known), skip

    def spans_left(self, stop: Json) -> Spans:
        """Return the spans of all batches from a stop on. They name rows as `texts` does."""
        (unit, skip), size = self.unit_at(stop), self.loader.units_in_batch
        end = self._rows_in_line() if self.line else len(self.pass_)
        if self.loader.options.drop_last:
            end -= (end - self.taken) % size
        if not len(units := np.arange(unit, end)):
            return Spans.whole(_NONE)
        if self.line:
            return self.line.spans(self._places_in_line(units), self.layout.step)
        limits = skip * (units == unit), np.full(len(units), TO_THE_END)
        found = Spans.joined([x for x, _, _ in self.pass_.spans(units, limits, self.deal.keys)])
        most = self.layout.stride + 1 if isinstance(self.layout, Excerpts) else TO_THE_END
        return Spans(found.rows, found.starts, np.minimum(found.lengths, most))

    def positions(self, rows: Array) -> Array:
        return self.texts.positions[rows] if self.texts else rows

    def line_left(self, stop: Json) -> _StreamLeft:
        """Return the stream without the rows that came before a stop."""
        units, step = np.arange(self.unit_at(stop)[0]), self.layout.step
        line = self.line or self._whole_line()
        starts = units
        if len(units) and self.line:
            starts = self._places_in_line(units)
        elif len(units):
            numbers = [index for _, index, _ in self.pass_.spans(units, None, self.deal.keys)]
            starts = np.concatenate(numbers) * step
        return replace(line, kept=line.kept.without(starts, np.full_like(starts, step)))

    def texts_left(self, stop: Json) -> Texts:
        """Return the view of what was left, for options that put its rows in another order."""
        spans, split, old = self.spans_left(stop), self.loader.split, self.texts
        is_whole = isinstance(self.layout, PaddedRows) and self.layout.chunking is None
        if is_whole or not len(spans.rows):
            rows, starts, ends = np.sort(spans.rows), None, None
        else:
            rows, starts, ends, totals = self._joined(spans)
            is_whole_text = ends - starts == totals
            if split.columns != (TEXT,) or split.rows.schema.is_chat or is_whole_text.all():
                rows, starts, ends = rows[is_whole_text], None, None
        skips, lengths = starts, None if starts is None else ends - starts
        if old and old.skips is not None and old.lengths is not None:
            skips = old.skips[rows] + (0 if starts is None else starts)
            lengths = old.lengths[rows] if lengths is None else lengths
        return Texts(self.positions(rows), skips, lengths)

    def _joined(self, spans: Spans) -> tuple[Array, Array, Array, Array]:
        """Return the stretches of ids that these spans hold: text, start, end and text's length."""
        extent, totals = self.layout.extent, self.places_of(spans.rows)
        totals = totals - int(
            extent.whole(*np.zeros((len(self.loader.split.columns), 1), np.int64))[0]
        )
        totals += len(self.loader.split.columns) - 1  # a source's EOS lies within its row
        starts = spans.starts - extent.has_bos
        ends = (starts + spans.lengths).clip(0, totals)
        is_context = isinstance(self.layout, FittedRows) & (spans.starts > 0)
        starts = (starts + is_context).clip(0, ends)
        table = np.stack([spans.rows, starts, ends, totals])[:, (ends > starts) | (totals == 0)]
        rows, starts, ends, totals = table[:, np.lexsort(table[1::-1])]
        # Stretches that touch are joined. The offsets keep a text's ends above all earlier ones.
        offsets = rows * (int(totals.max(initial=0)) + 1)
        reached = np.maximum.accumulate(offsets + ends)
        is_first = np.ones(len(rows), bool)
        is_first[1:] = (offsets + starts)[1:] > reached[:-1]
        ends = (reached - offsets)[np.roll(is_first, -1)]
        return rows[is_first], starts[is_first], ends, totals[is_first]

    def places_of(self, rows: Array) -> Array:
        """Return the places that each of these texts has in the layout."""
        if self.texts and self.texts.lengths is not None:
            return self.layout.extent.whole(self.texts.lengths[rows])
        return self.layout.extent.whole(*self.source.sides(self.positions(rows)))

    def _whole_line(self) -> _StreamLeft:
        pieces, blocks = [Spans.whole(_NONE)], [np.zeros(1, np.int64)]
        for window in range(len(self.pass_.windows)):
            arrangement = self.pass_.arrangement(window)
            keys = self.pass_.keys_of(window, self.deal.keys)
            assert isinstance(arrangement, StreamArrangement)
            pieces.append(arrangement.rows.resolved(arrangement.head(arrangement.length, keys)))
            edges = arrangement.stream(keys).block_edges.past(NEVER)
            blocks.append(self.pass_.edges.start(window) + edges[1:])
        return _StreamLeft(Spans.joined(pieces), np.concatenate(blocks), SlotsLeft.everything())

    def _rows_in_line(self) -> int:
        assert self.line
        return int(self.line.kept.below(self.line.blocks[-1:])[0]) // self.layout.step

    def _places_in_line(self, slots: Array) -> Array:
        assert self.line
        key = derive(self.loader.seed, self.epoch, "documents") if self.layout.shuffle else None
        return self.line.places_of(slots, self.layout.step, key)


@dataclass(frozen=True, eq=False)
class _Replay:
    """A source's way through its list of stops."""

    loader: _OldLoader
    rest: _EpochLeft | None = None  # of the epoch of the last change
    draws: DrawCounts | None = None  # if a change met sampled rows

    def rest_of(self, epoch: int) -> _EpochLeft:
        if self.rest and self.rest.epoch == epoch:
            return self.rest
        if self.draws is None or epoch < self.draws.epoch:
            return _EpochLeft(self.loader, epoch)
        return _EpochLeft(self.loader, epoch, texts=Texts(self.draws.rows(epoch)))

    def followed_by(self, new: _OldLoader, stop: Json) -> "_Replay":
        epoch, old = stop["epoch"], self.loader
        rest, then, now = self.rest_of(epoch), old.deciding(epoch), new.deciding(epoch)
        changed = {name for name in then.keys() - _CONTENT if then[name] != now[name]}
        is_source = new.by_row is not None
        reordered, draws = changed - _BUDGET, None if is_source else self.draws
        if is_source and self.draws:  # a source kept no counts, so its rows had to come level first
            reordered.add("is_source")
        if not changed and not stop["skip"]:
            return _Replay(new, replace(rest, loader=new), draws)

        is_sampled = old.quotas is not None or self.draws is not None
        is_begun = stop["batch"] > rest.first or stop["skip"] or rest.taken
        is_whole = not (rest.texts or rest.line or rest.windows is not None)
        following = _EpochLeft(new, epoch, stop["batch"])
        if is_whole and not is_begun and not (is_sampled and reordered):
            return _Replay(new, following, draws)
        if not reordered:
            unit, skip = rest.unit_at(stop)
            following = replace(rest, loader=new, first=stop["batch"], taken=unit)
            if not rest.layout.by_row:
                windows = StoppedPass(rest.pass_, rest.deal.keys, unit, skip, None).slots_left()
                following = replace(following, windows=windows, taken=0)
            return _Replay(new, following, draws)
        if is_sampled or new.quotas is not None:
            draws = self._draw_counts(new, epoch, rest.positions(rest.spans_left(stop).rows))
            following = replace(following, texts=Texts(draws.rows(epoch)))
            return _Replay(new, following, None if is_source else draws)
        if reordered == {"seq_len"} and isinstance(old.layout, CutStream):
            return _Replay(new, replace(following, texts=rest.texts, line=rest.line_left(stop)))
        return _Replay(new, replace(following, texts=rest.texts_left(stop)))

    def _draw_counts(self, new: _OldLoader, epoch: int, left: Array) -> DrawCounts:
        """`left` has the rows that this epoch had still to give."""
        split, old = new.split, self.loader
        groups = split.group_of(split.stored(np.arange(len(split))))
        sizes, counts = np.bincount(groups, minlength=len(split.groups)), np.zeros_like(groups)
        if self.draws is not None:
            counts = self.draws.counts_after(epoch)
        elif old.quotas is not None:
            # Each group drew its rows in one order, over and over, and was so far into it.
            drawn, first = (epoch + 1) * old.quotas % sizes.clip(1), _EpochLeft(old, 0)
            for window in first.deal.drawn_windows(drawn, 0):
                rows: Any = window.rows(first.source, first.layout.extent)
                counts += np.bincount(rows.positions, minlength=len(split))
        counts -= np.bincount(left, minlength=len(split))
        quotas = sizes if new.quotas is None else new.quotas
        first_quotas = apportioned(len(left), quotas)
        if new.by_row is not None:  # rows that were behind caught up
            most = np.full(len(sizes), counts.min())
            np.maximum.at(most, groups, counts)
            behind = np.bincount(groups, most[groups] - counts, len(sizes)).astype(np.int64)
            first_quotas = np.where(behind, behind, sizes)
        return DrawCounts(counts, groups, derive(new.seed, "tally"), epoch, first_quotas, quotas)


@dataclass(frozen=True, eq=False)
class OldCursor:
    """Where a source stands. The first fields are those of a `StoppedPass`."""

    pass_: Pass
    keys: Keys
    unit: int = 0
    skip: int = 0
    slot_order: object = None  # the order of today's that it can go on under, if any
    whole_windows: Sequence[Window] = ()  # of its later passes, in a mix
    is_drawn_singly: bool = False


def old_cursor(record: Json, split: Split, kind: type[Options], seed: int) -> OldCursor:
    """Return where a source stands, from the record that `states` made of it."""
    stops = record["stops"]
    loaders = [
        _OldLoader(
            split, kind(**x["options"]), x["by_row"], seed, record["train"], record["dealt_in"]
        )
        for x in stops
    ]
    # An epoch's changes left nothing behind in later ones, until rows were sampled.
    sampled = (n for n, loader in enumerate(loaders) if loader.options.sampling is not None)
    needed = stops[max(min(next(sampled, len(stops)), len(stops) - 1) - 1, 0)]
    first = sum(stop["epoch"] < needed["epoch"] for stop in stops)
    replay = _Replay(loaders[first])
    for loader, stop in zip(loaders[first + 1 :], stops[first:], strict=False):
        replay = replay.followed_by(loader, stop)
    rest = replay.rest_of(stops[-1]["epoch"])
    loader, keys, today = rest.loader, rest.deal.keys, rest.loader.batching
    is_listed = rest.texts or rest.line or loader.quotas is not None
    # Where the same options leave some rows out today, the others are in other slots.
    can_go_on = not is_listed and today.usable.positions is None
    order = None
    if can_go_on or isinstance(rest.layout, FittedInPieces):
        order = loader.options.slot_order(today.layout)
    if is_listed:
        return OldCursor(_listed(rest, stops[-1]), keys, slot_order=order)
    return OldCursor(
        rest.pass_,
        keys,
        *rest.unit_at(stops[-1]),
        slot_order=order,
        whole_windows=_EpochLeft(loader, rest.epoch).pass_.windows,
        is_drawn_singly=isinstance(today.layout, PaddedRows) and today.layout.is_spread,
    )


def _listed(rest: _EpochLeft, stop: Json) -> Pass:
    """Return a pass of all that was left from a stop on."""
    split, extent, texts = rest.loader.split, rest.layout.extent, rest.texts
    spans, windows = rest.spans_left(stop), []
    if len(spans.rows):
        positions, starts = rest.positions(spans.rows), spans.starts
        used = extent.used(*rest.source.sides(positions))
        ends = np.minimum(starts + spans.lengths, rest.places_of(spans.rows))
        if texts and texts.skips is not None and texts.lengths is not None:
            # A part of a text had BOS and EOS of its own. Only those of the whole text are kept.
            skips, last = texts.skips[spans.rows], texts.lengths[spans.rows] + extent.has_bos
            is_last = skips + rest.places_of(spans.rows) >= used
            starts = skips + np.maximum(starts, (skips > 0) & extent.has_bos)
            ends = skips + np.where(is_last, ends, np.minimum(ends, last))
        spans = Spans(positions, starts, ends - starts)
        left = rows_left(split, spans[ends > starts], used[ends > starts], extent)
        whole = Window(0, np.array(list(left), np.int64), left=left)
        window_bytes = int(rest.loader.options.window_mb * 2**20)
        key = derive(rest.loader.seed, "segments") if rest.layout.shuffle else None
        windows = dealt(split, whole, window_bytes, rest.layout.in_order, key)
    return Pass(rest.source, rest.layout, windows)
