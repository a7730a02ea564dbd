"""What the loaders over a split's own rows share: a budget or a batch size, and pools."""

import warnings
from typing import Any, Unpack

import numpy as np

from loaders.batches.collate import Collate
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.classes import Batching, Classes, plan_classes, plan_file_order
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import changes, edges_of
from loaders.runtime.loader import Loader
from loaders.runtime.options import Common, boolean, optional_int
from loaders.split import Split

_ROW_BYTES = 120  # a row's places, keys and lengths while its batch is built


class RowLoader(Loader):
    collate: Collate
    _token_bytes: int  # roughly the memory that it takes to build one padded place
    _quota: Array | None = None  # by group, if rows are sampled

    def __init__(
        self,
        split: Split,
        max_tokens: int | None,
        batch_size: int | None,
        bucket: bool,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        if (max_tokens is None) == (batch_size is None):
            raise InputError(
                f"{type(self).__name__} takes exactly one of max_tokens (a budget for rows times "
                f"the longest row) and batch_size (a number of rows)."
            )
        self._batching = Batching(
            optional_int("max_tokens", max_tokens, 1),
            optional_int("batch_size", batch_size, 1),
            boolean("bucket", bucket),
            self._shuffle,
            self._drop_last,
            self._seed,
        )

    def _classify(self, pools: Array, widths: Array, major: Array, minor: Array) -> None:
        """`pools` is by group; the rest is by class, `widths` being the longer side in a batch."""
        groups, counts = self._split.classes[:, 0], self._split.classes[:, -1]
        self._pools = pools
        self._classes = Classes(groups, counts, pools[groups], major, minor)
        budget = self._batching.max_tokens
        self._batch_bytes = self._typical_bytes(widths, counts)
        if budget is not None and (over := int(counts[widths > budget].sum())):
            warnings.warn(
                f"{over:,} rows of {self._split.name} are over max_tokens={budget:,} (the longest "
                f"has {widths.max():,} tokens), and each is a batch of its own. Set max_len to "
                f"cut them.",
                stacklevel=3,
            )

    def _typical_bytes(self, widths: Array, counts: Array) -> int:
        if not len(counts):
            return 0
        width = float(widths @ counts / counts.sum())
        rows = self._batching.batch_size or max(1, (self._batching.max_tokens or 0) / width)
        if not self._batching.by_length:
            # Such a batch is as wide as the longest of its rows, and padding costs double.
            longest = np.quantile(widths, rows / (rows + 1), weights=counts, method="inverted_cdf")
            width = 2 * float(longest)
        return int(rows * (width * self._token_bytes + _ROW_BYTES))

    def _plan(self, epoch: int) -> EpochPlan:
        batching, split = self._batching, self._split
        if batching.shuffle or batching.by_length:
            return plan_classes(self._classes, split.ordered, batching, epoch, self._quota)
        if split.spans is None and self._pools.any():
            runs = changes(self._pools[split.group_of(split.stored(np.arange(len(split))))])
        else:
            runs = edges_of(self._classes.counts)[changes(self._classes.pools)]
        assert batching.batch_size is not None
        return plan_file_order(np.diff(runs), batching.batch_size, batching.drop_last)

    def _batch_options(self) -> dict[str, Any]:
        names = "max_tokens", "batch_size", "bucket"
        return {name: getattr(self._batching, name) for name in names}
