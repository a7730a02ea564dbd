"""Denoising as training scripts do it: a Python function noises each row, and the rows are padded.

These are our own, written after the methods of T5 and BART. The rows are already in memory.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

Row = Any  # an array of ids
Noise = Callable[[Row, np.random.Generator], tuple[Row, Row]]


def span_corruption(sentinels: Row, density: float = 0.15, mean_span: float = 3) -> Noise:
    def lengths(total: int, count: int, generator: np.random.Generator) -> Row:
        is_first = generator.permutation(np.arange(total - 1) < count - 1)
        return np.bincount(np.append(0, is_first.cumsum()))

    def with_sentinels(ids: Row, is_hidden: Row) -> Row:
        is_first = is_hidden & ~np.append(False, is_hidden[:-1])
        return np.where(is_first, sentinels[is_first.cumsum() - 1], ids)[is_first | ~is_hidden]

    def noise(ids: Row, generator: np.random.Generator) -> tuple[Row, Row]:
        if len(ids) < 2:
            return ids, ids[:0]
        hidden = min(max(round(len(ids) * density), 1), len(ids) - 1)
        spans = max(round(hidden / mean_span), 1)
        runs = [lengths(total, spans, generator) for total in (len(ids) - hidden, hidden)]
        is_noise = np.tile([False, True], spans).repeat(np.column_stack(runs).ravel())
        return with_sentinels(ids, is_noise), with_sentinels(ids, ~is_noise)

    return noise


def text_infilling(mask: int, share: float = 0.35, mean_span: float = 3.5) -> Noise:
    def noise(ids: Row, generator: np.random.Generator) -> tuple[Row, Row]:
        hidden = max(round(len(ids) * share), 1)
        ends = np.minimum(generator.poisson(mean_span, hidden).cumsum(), hidden)
        ends = np.append(ends[ends < hidden], hidden)
        kept_before = np.sort(generator.integers(len(ids) - hidden + 1, size=len(ends)))
        runs = np.column_stack([np.diff(kept_before, prepend=0), np.diff(ends, prepend=0)])
        is_kept = np.ones(len(ids), bool)
        is_kept[: runs.sum()] = np.tile([True, False], len(ends)).repeat(runs.ravel())
        return np.insert(ids[is_kept], kept_before, mask), ids

    return noise


def collated(
    batches: Sequence[Sequence[Row]], noise: Noise, pad: int, bos: int, eos: int
) -> Iterator[list[torch.Tensor]]:
    """Yield each batch's source, target and target input."""
    generator = np.random.default_rng(0)

    def padded(rows: Sequence[Row]) -> torch.Tensor:
        matrix = np.full((len(rows), max(map(len, rows)) + 1), pad, np.int64)
        for line, row in zip(matrix, rows, strict=True):
            line[: len(row)], line[len(row)] = row, eos
        return torch.from_numpy(matrix)

    for rows in batches:
        source, target = map(padded, zip(*(noise(ids, generator) for ids in rows), strict=True))
        target_input = target.roll(1, 1).masked_fill_(target == pad, pad)
        target_input[:, 0] = bos
        yield [source, target, target_input]
