"""The builders as collate functions, for a stock DataLoader over a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from loaders.batches.builder import Builder
from loaders.batches.masked import MaskedBuilder, MaskedForm
from loaders.batches.pair import PairBuilder, PairForm
from loaders.batches.source import Source
from loaders.device import Batch, tensors
from loaders.options import whole
from loaders.plans.keys import derive


def mask_key(seed: int, epoch: int, train: bool) -> int:
    return derive(seed, epoch if train else 0, "masks")


@dataclass
class Collate:
    """A picklable function from a list of `split[i]` to a batch."""

    _form: PairForm | MaskedForm
    _seed: int
    _train: bool
    _epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch's masks. Call it where you call DistributedSampler.set_epoch()."""
        self._epoch = whole("epoch", epoch, 0)

    def __call__(self, items: Sequence[Mapping[str, torch.Tensor | None]]) -> Batch:
        data, rows = Source.of_items(items), np.arange(len(items))
        builder: Builder
        if isinstance(self._form, PairForm):
            builder = PairBuilder(self._form, data)
        else:
            # An item does not say which row it is, so its ids name it.
            texts = (data.ids["text"][row].tolist() for row in range(len(items)))
            names = np.array([derive(*ids) for ids in texts], np.uint64)
            key = mask_key(self._seed, self._epoch, self._train)
            builder = MaskedBuilder(self._form, data, key, names)
        (batch,) = builder.build(rows, np.array([len(rows)]))
        del batch["index"]
        return tensors(batch)
