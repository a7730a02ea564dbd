"""The builders as collate functions, for a stock DataLoader over a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from loaders.batches.builder import Builder
from loaders.batches.masked import MaskedBuilder, MaskedLayout
from loaders.batches.pair import PairBuilder, PairLayout
from loaders.batches.row_columns import RowColumns
from loaders.batches.seq2seq import Seq2SeqBuilder, Seq2SeqLayout
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import derive, draw_key
from loaders.plans.spans import BatchRows, Spans
from loaders.runtime.device import Batch, tensors
from loaders.runtime.options import int_at_least


@dataclass
class Collate:
    """A picklable function from a list of `split[i]` to a batch."""

    _layout: PairLayout | Seq2SeqLayout | MaskedLayout
    _seed: int
    _train: bool
    _epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch's masks. It is needed only where the same rows share a batch again."""
        self._epoch = int_at_least("epoch", epoch, 0)

    def __call__(self, items: Sequence[Mapping[str, torch.Tensor | None]]) -> Batch:
        data, numbers = RowColumns.of_items(items), np.arange(len(items))
        builder: Builder
        keys = np.zeros(len(items), np.uint64)
        if isinstance(self._layout, PairLayout):
            builder = PairBuilder(self._layout, data)
        elif isinstance(self._layout, Seq2SeqLayout):
            builder = Seq2SeqBuilder(self._layout, data)
        else:
            builder, keys = MaskedBuilder(self._layout, data), self._mask_keys(data, numbers)
        rows = BatchRows(Spans.whole(numbers), numbers, keys)
        (batch,) = builder.build(rows, np.array([len(rows)]))
        del batch["index"]
        return tensors(batch)

    def _mask_keys(self, data: RowColumns, numbers: Array) -> Array:
        """An item does not say which row it is, so its ids decide its mask."""
        values, starts, lengths = data.ids[TEXT].gather(numbers)
        texts = (values[at:][:n].tolist() for at, n in zip(starts, lengths, strict=True))
        names = np.array([derive(*ids) for ids in texts], np.uint64)
        key = draw_key(self._seed, self._epoch, self._train, "masks")
        if self._train:  # A shuffled row meets others in each epoch, and so gets a new mask.
            key = derive(key, int(names.sum()))
        # The builder adds each row's number to its key, and a mask must not depend on that.
        return np.asarray(names + np.uint64(key) - numbers.astype(np.uint64))
