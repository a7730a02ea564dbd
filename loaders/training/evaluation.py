"""An evaluation over a loader: each row once, in the split's order, with a loss per label."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from accelerate.utils import gather_object
from transformers import EvalPrediction, TrainingArguments
from transformers.trainer_pt_utils import nested_numpify, nested_truncate
from transformers.trainer_utils import EvalLoopOutput, denumpify_detensorize

from loaders.batches.builder import NO_LOSS
from loaders.format.columns import Array
from loaders.runtime.device import Batch
from loaders.runtime.loader import Loader
from loaders.training.feeding import TrainerBatches
from loaders.training.ranks import DataRanks


@dataclass(frozen=True)
class BatchResult:
    places: Array  # [rows, 2]: each row's source, and its position there
    label_count: int
    loss: float  # the mean over its labels
    # Each is None, an array by row, or several of them.
    predictions: Any
    labels: Any
    inputs: Any


class EvalBatches(TrainerBatches):
    def __init__(self, loader: Loader, args: TrainingArguments, ranks: DataRanks) -> None:
        fresh = copy.copy(loader)  # so that every evaluation has the same batches
        fresh._with_index = True
        fresh.restart()
        fresh.set_epoch(0)
        super().__init__(fresh, args, ranks)
        self._included = args.include_for_metrics
        self._results: list[BatchResult] = []

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        with closing(iter(copy.copy(self.loader))) as batches:
            for batch in batches:
                index = batch.pop("index").cpu().numpy()
                source = np.zeros_like(index)
                if "source_index" in batch:
                    source = batch.pop("source_index").cpu().numpy()
                self._places = np.column_stack([source, index])
                batch.pop("step_tokens", None)
                yield self._inputs(batch)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Start a new record, and keep the stock loop from gathering the inputs meanwhile.

        That loop needs batches with as many rows on every rank.
        """
        self._results, self._args.include_for_metrics = [], []
        try:
            yield
        finally:
            self._args.include_for_metrics = self._included

    def record(self, inputs: Batch, loss: Any, predictions: Any, labels: Any) -> None:
        """Keep the results for the last batch, unless another process has those of its rows."""
        rows = int((self._places[:, 1] >= 0).sum())  # any after them only fill the batch
        if not (self.ranks.is_first_in_group and rows):
            return
        count = int(self.label_count(inputs))
        ids = inputs["input_ids"] if "inputs" in self._included else None
        arrays = (
            None if tensors is None else nested_truncate(nested_numpify(tensors), rows)
            for tensors in (predictions, labels, ids)
        )
        mean = float(loss) if count else 0
        self._results.append(BatchResult(self._places[:rows], count, mean, *arrays))

    def output(
        self, compute_metrics: Callable[..., Any] | None, prefix: str, metrics: dict[str, float]
    ) -> EvalLoopOutput:
        """Return the results of all ranks, with the loss and the user's metrics in `metrics`."""
        results: list[BatchResult] = gather_object(self._results)
        if not results:
            return EvalLoopOutput(np.empty(0), None, metrics, 0)
        places = np.concatenate([result.places for result in results])
        order = np.lexsort(places.T[::-1])
        predictions, labels, inputs = (
            _joined([getattr(result, name) for result in results], order)
            for name in ("predictions", "labels", "inputs")
        )
        found: dict[str, float] = {}
        if compute_metrics is not None and predictions is not None:
            losses = np.repeat([x.loss for x in results], [len(x.places) for x in results])
            asked = losses[order] if "loss" in self._included else None
            found = compute_metrics(EvalPrediction(predictions, labels, inputs, asked))
            found = denumpify_detensorize(found)
        count = sum(result.label_count for result in results)
        total = math.fsum(result.loss * result.label_count for result in results)
        for name, value in {**found, "loss": total / count if count else math.nan}.items():
            metrics[name if name.startswith(f"{prefix}_") else f"{prefix}_{name}"] = value
        return EvalLoopOutput(predictions, labels, metrics, len(places))


def _joined(batches: list[Any], order: Array) -> Any:
    """Return the batches' rows in this order, padded with -100 as the stock Trainer pads them."""
    match batches[0]:
        case None:
            return None
        case Mapping() as first:
            return {key: _joined([batch[key] for batch in batches], order) for key in first}
        case tuple() | list():
            return tuple(_joined(list(parts), order) for parts in zip(*batches, strict=True))
    shape = np.max([batch.shape[1:] for batch in batches], axis=0).astype(int)
    rows = np.full((len(order), *shape), np.array(NO_LOSS).astype(batches[0].dtype))
    places = np.split(order.argsort(), np.cumsum([len(batch) for batch in batches])[:-1])
    for at, batch in zip(places, batches, strict=True):
        corner: tuple[Any, ...] = at, *map(slice, batch.shape[1:])
        rows[corner] = batch
    return rows
