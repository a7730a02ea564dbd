"""What a kind of batch must provide. A builder knows nothing of ranks, workers or state."""

from typing import Any, Protocol

from loaders.rows import Array

Arrays = dict[str, Any]  # a batch before it becomes tensors: int64 arrays, and a few strings
NO_LOSS = -100  # the label that torch and Hugging Face ignore


class Builder(Protocol):
    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        """Batches of `sizes` rows each, from their rows end to end. Each has an "index"."""

    def blank(self, batch: Arrays) -> None:
        """Make the batch carry no loss."""
