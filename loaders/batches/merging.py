"""Batches of several sources, joined into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.packed import ISOLATING, isolating
from loaders.batches.padding import per_batch
from loaders.format.columns import Array
from loaders.format.schema import PROMPT, SOURCE, TARGET
from loaders.split import Split

Parts = Sequence[tuple[Array, Arrays]]  # each with the places of its rows in the whole


@dataclass(frozen=True)
class Merging:
    pads: Mapping[str, int]  # by key
    time_major: bool

    @classmethod
    def of(cls, split: Split, time_major: bool, pad_id: int | None) -> "Merging":
        first, last = (split.tokenizers[split.columns[side]].pad_id for side in (0, -1))
        if pad_id is not None:
            first = last = pad_id
        pads = {SOURCE: first, "input_ids": first, "attention_mask": 0, "labels": NO_LOSS}
        pads["completion_mask"] = 0
        return cls(pads | dict.fromkeys([TARGET, "target_input", PROMPT], last), time_major)

    def batch(self, parts: Parts, rows: int) -> Arrays:
        """Return one batch of all the parts' rows, which is as wide as the widest part."""
        if len(parts) == 1:
            return parts[0][1]
        # Packed labels may be the ids themselves.
        is_shared = parts[0][1].keys() >= {"input_ids", "labels"} and all(
            np.may_share_memory(part["labels"], part["input_ids"]) for _, part in parts
        )
        whole: Arrays = {}
        for key in parts[0][1]:
            if key in ISOLATING:
                whole[key] = None
            elif key == "labels" and is_shared:
                whole[key] = whole["input_ids"]
            else:
                whole[key] = self._column(key, [(at, part[key]) for at, part in parts], rows)
        return whole

    def batches(self, parts: Parts, sizes: Array) -> list[Arrays]:
        """Return batches of `sizes` rows each, from parts whose rows all have one shape."""
        whole, columns = self.batch(parts, int(sizes.sum())), {}
        if ISOLATING[0] in whole:
            positions = whole["position_ids"]
            runs = np.diff(np.flatnonzero(positions.ravel() == 0), append=positions.size)
            columns = isolating(runs, sizes * positions.shape[1])
        return as_batches(
            {key: columns.get(key) or per_batch(column, sizes) for key, column in whole.items()}
        )

    def _column(self, key: str, parts: list[tuple[Array, Any]], rows: int) -> Any:
        if isinstance(parts[0][1], str):  # a language, which all of a batch's rows share
            return parts[0][1]
        if isinstance(parts[0][1], list):
            items: list[Any] = [None] * rows
            for places, values in parts:
                for place, value in zip(places.tolist(), values, strict=True):
                    items[place] = value
            return items
        if is_turned := self.time_major and key in self.pads:
            parts = [(places, values.T) for places, values in parts]
        shapes = {values.shape[1:] for _, values in parts}
        whole = np.empty((rows, *max(shapes)), np.result_type(*{part.dtype for _, part in parts}))
        if len(shapes) > 1:
            whole.fill(self.pads[key])
        for places, values in parts:
            if len(shapes) > 1:
                whole[places, : values.shape[1]] = values
            else:
                whole[places] = values
        return whole.T if is_turned else whole
