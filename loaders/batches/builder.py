"""What a kind of batch must provide. A builder knows nothing of ranks, workers or state."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from loaders.format.columns import Array
from loaders.plans.spans import BatchRows

# A batch before it becomes tensors: integer arrays, and a few strings. The arrays are narrow views
# of what was built together; only the loop widens them, which keeps the building within the cache.
Arrays = dict[str, Any]
NO_LOSS = -100  # the label that torch and Hugging Face ignore


class Builder(Protocol):
    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        """Return batches of `sizes` rows each, from their rows end to end. Each has an "index"."""

    def blank(self, batch: Arrays) -> None:
        """Make the batch carry no loss."""

    def label_counts(self, rows: BatchRows) -> Array | None:
        """Return the labels that a model scores in each span, or None if masks decide them."""

    def token_counts(self, rows: BatchRows) -> Array:
        """Return the tokens that a batch has of each span: with BOS and EOS, and of all sides."""

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        """Return, for one batch's spans as it has them, each one's row and its index in `rows`."""


def as_batches(columns: Mapping[str, Sequence[Any]]) -> list[Arrays]:
    """Return a dict for each batch, given each key's list of values by batch."""
    return [dict(zip(columns, b, strict=True)) for b in zip(*columns.values(), strict=True)]
