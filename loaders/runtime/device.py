"""From NumPy batches to tensors on the loop's device."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch

from loaders.batches.builder import Arrays
from loaders.errors import InputError

Batch = dict[str, Any]

_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
# The kernels of FlashAttention and Mamba take these as int32.
_TYPES = dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k", "seq_idx"], np.dtype(np.int32))


def checked_device(device: str | int | torch.device | None) -> torch.device:
    try:
        checked = torch.device("cpu" if device is None else device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device={device!r} is not a device that torch has: {error}") from None
    if checked.type == "cuda" and (checked.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPUs here. Name one "
            f"that it sees, or leave device out."
        )
    return checked


def tensors(batch: Arrays) -> Batch:
    """Return contiguous int64 or float64 tensors, each with memory of its own.

    Strings pass through.
    """
    return {
        name: torch.from_numpy(
            value.astype(_FLOAT64 if value.dtype.kind == "f" else _TYPES.get(name, _INT64), "C")
        )
        if type(value) is np.ndarray
        else value
        for name, value in batch.items()
    }


def on_device(batches: Iterable[Arrays], device: torch.device) -> Iterator[Batch]:
    if device.type == "cpu":
        return map(tensors, batches)
    if device.type == "cuda":
        return _copied_ahead(map(tensors, batches), device)
    return (
        {k: v.to(device) if torch.is_tensor(v) else v for k, v in tensors(batch).items()}
        for batch in batches
    )


def _copied_ahead(batches: Iterable[Batch], device: torch.device) -> Iterator[Batch]:
    """Each batch is pinned and copied on a side stream while the step before it runs."""
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def start_copy(batch: Batch) -> tuple[Batch, torch.cuda.Event]:
        # Pinning, and leaving the side stream, both touch the current GPU. Without set_device()
        # that is GPU 0, where each rank would then hold a context.
        with torch.cuda.device(side.device), torch.cuda.stream(side):
            copy = {
                k: v.pin_memory().to(side.device, non_blocking=True) if torch.is_tensor(v) else v
                for k, v in batch.items()
            }
            return copy, side.record_event()

    for copy, _next in pairwise(chain(map(start_copy, batches), [None])):
        assert copy is not None
        batch, copied = copy
        with torch.cuda.device(side.device):
            stream = torch.cuda.current_stream()
            stream.wait_event(copied)
            for tensor in filter(torch.is_tensor, batch.values()):
                tensor.record_stream(stream)  # its memory is not reused while the step reads it
        yield batch
