"""What the loaders over a split's own rows share: a budget or a batch size, and pools."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np

from loaders.batches.chunks import Chunking
from loaders.batches.padding import rounded_up
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.classes import Batching, Classes, Draws, plan_classes, plan_file_order
from loaders.plans.plan import EpochPlan, cut_by_rows
from loaders.plans.runs import changes, edges_of
from loaders.plans.stream import Stream
from loaders.runtime.batcher import SourceRole
from loaders.runtime.chunk_plans import ChunkPlanner
from loaders.runtime.loader import Loader
from loaders.runtime.notices import warn
from loaders.runtime.options import Common, boolean, changed, optional_int
from loaders.runtime.window_classes import WindowClasses
from loaders.runtime.window_plans import WindowPlanner
from loaders.split import Split

_ROW_BYTES = 120  # a row's places, keys and lengths while its batch is built


class RowLoader(Loader):
    _chunking: Chunking | None = None
    _token_bytes: int  # roughly the memory that it takes to build one padded place

    def __init__(
        self,
        split: Split,
        max_tokens: int | None,
        batch_size: int | None,
        bucket: bool,
        max_rows: int | None,
        pad_to_multiple_of: int | None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        if (max_tokens is None) == (batch_size is None):
            raise InputError(
                f"{type(self).__name__} takes exactly one of max_tokens (a budget for rows times "
                f"the longest row) and batch_size (a number of rows)."
            )
        if max_rows is not None and max_tokens is None:
            raise InputError("max_rows caps a batch of max_tokens. With batch_size, leave it out.")
        self._multiple = optional_int("pad_to_multiple_of", pad_to_multiple_of, 1) or 1
        self._batching = Batching(
            optional_int("max_tokens", max_tokens, 1),
            optional_int("batch_size", batch_size, 1),
            boolean("bucket", bucket),
            self._shuffle,
            self._drop_last,
            self._seed,
            optional_int("max_rows", max_rows, 1),
        )

    @abstractmethod
    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        """By class of a table: the longer side in a batch, and the major and minor lengths."""

    def _rounded(self, lengths: Array) -> Array:
        return rounded_up(lengths, self._multiple)

    def _checked_max_len(self, max_len: object, least: int) -> int | None:
        checked = optional_int("max_len", max_len, least)
        if checked is not None and checked % self._multiple:
            raise InputError(
                f"pad_to_multiple_of={self._multiple} would pad rows beyond max_len={checked}. "
                f"Make max_len a multiple of it."
            )
        return checked

    def _class_table(self) -> Array:
        """Return the classes of the batches' rows, which are chunks if long texts are chunked."""
        table = self._usable.view.classes
        return self._chunking.classes(table) if self._chunking else table

    def _has_pieces(self) -> bool:
        return self._chunking is not None

    def _classes_of(self, table: Array) -> Classes:
        groups = table[:, 0]
        return Classes(groups, table[:, -1], self._pools[groups], *self._widths(table)[1:])

    def _classify(self, pools: Array) -> None:
        """`pools` is by group."""
        self._pools, table = pools, self._class_table()
        self._classes = self._classes_of(table)
        widths, counts = self._widths(table)[0], table[:, -1]
        budget = self._batching.max_tokens
        self._batch_bytes = self._typical_bytes(widths, counts)
        if budget is not None and (over := int(counts[widths > budget].sum())):
            warn(
                f"{over:,} rows of {self._split.name} are over max_tokens={budget:,} (the longest "
                f"has {widths[counts > 0].max():,} tokens), and each is a batch of its own. "
                f"Set max_len to keep within it."
            )

    def _typical_bytes(self, widths: Array, counts: Array) -> int:
        if not len(counts):
            return 0
        width = float(widths @ counts / counts.sum())
        rows = self._batching.batch_size or max(1, (self._batching.max_tokens or 0) / width)
        rows = min(rows, self._batching.max_rows or rows)
        if not self._batching.by_length:
            # Such a batch is as wide as the longest of its rows, and padding costs double.
            longest = np.quantile(widths, rows / (rows + 1), weights=counts, method="inverted_cdf")
            width = 2 * float(longest)
        return int(rows * (width * self._token_bytes + _ROW_BYTES))

    def _plan(self, epoch: int) -> tuple[EpochPlan, RowColumns]:
        if self._chunking:
            return self._chunk_plan(epoch, self._chunking)
        batching, usable = self._batching, self._usable
        in_order = not (batching.shuffle or batching.by_length)
        windows = self._windows(epoch, in_order, self._quota)
        if windows is not None:
            planner = WindowPlanner(windows, batching, epoch, self._pools, self._classes_of)
            plan = planner.following(self._in_order()) if in_order else planner.plan()
        elif in_order:
            plan = self._in_order()
        else:
            classes = self._classes if batching.by_length else self._classes.by_group()
            quota = self._quota
            draws = None if quota is None else Draws.of(classes, quota, self._seed, epoch)
            plan = plan_classes(classes, usable.view.ordered, batching, epoch, draws)
        in_split = replace(plan, rows=lambda slots: usable.in_split(plan.rows(slots)))
        return in_split, self._columns(windows)

    def _chunk_plan(self, epoch: int, chunking: Chunking) -> tuple[EpochPlan, RowColumns]:
        usable, batching = self._usable, self._batching
        if batching.shuffle or batching.by_length:
            windows = self._windows(epoch, in_order=False)
            classes = WindowClasses(usable, windows)
            planner = ChunkPlanner(classes, chunking, batching, epoch, self._classes_of)
            return planner.plan(), self._columns(windows)
        columns = self._columns(None)

        def chunk_counts(positions: Array) -> Array:
            return chunking.counts(columns.ids[TEXT].lengths(columns.stored(positions)))

        stream = Stream(len(usable.view), chunk_counts, None, usable.in_split)

        def in_file_order(slots: Array) -> Array:
            pieces = stream.pieces(slots, 1)
            return chunking.join(pieces.documents, pieces.skips)

        assert batching.batch_size
        slots = self._classes.counts.sum(keepdims=True)
        bounds = cut_by_rows(slots, batching.batch_size, batching.drop_last, None)
        return EpochPlan(bounds, in_file_order), columns

    def _in_order(self) -> EpochPlan:
        batching, split = self._batching, self._usable.view
        if split.spans is None and self._pools.any():
            runs = changes(self._pools[split.group_of(split.stored(np.arange(len(split))))])
        else:
            runs = edges_of(self._classes.counts)[changes(self._classes.pools)]
        assert batching.batch_size is not None
        return plan_file_order(np.diff(runs), batching.batch_size, batching.drop_last)

    def _serving(self, role: SourceRole) -> Self:
        own = super()._serving(role)
        own._batching = replace(own._batching, seed=own._seed, drop_last=own._drop_last)
        if role.by_row:  # in order of length, so that shuffling them evenly evens out the tokens
            own._batching = replace(own._batching, batch_size=1, bucket=own._shuffle)
        return own

    def _drawing(self, quota: Array) -> Self:
        own = self._copy()
        own._quota, own._batching = quota, replace(own._batching, drop_last=False)
        return own

    def _batch_options(self) -> dict[str, Any]:
        names = "max_tokens", "batch_size", "bucket"
        multiple = self._multiple if self._multiple > 1 else None
        return {
            **{name: getattr(self._batching, name) for name in names},
            **changed(max_rows=self._batching.max_rows, pad_to_multiple_of=multiple),
        }
