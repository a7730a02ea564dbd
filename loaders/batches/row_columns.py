"""Where a builder of rows reads them: a split, or the items that a DataLoader took from one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loaders.batches.fields import Fields, chosen_fields
from loaders.errors import InputError
from loaders.format.columns import Array, Column, Gathered, Ragged
from loaders.format.schema import PROMPT
from loaders.format.segments import SegmentedRows
from loaders.split import Split


@dataclass(frozen=True)
class RowColumns:
    ids: Mapping[str, Column]
    text: Mapping[str, Column]
    fields: Fields  # those that a batch is to have
    loss: Column | None = None  # of conversations
    stored: Array | None = None  # each row's stored number, where these rows are draws of those
    spans: Mapping[str, Column] = field(default_factory=dict)  # `loss`, or those of each side

    @classmethod
    def of(
        cls, rows: SegmentedRows, fields: Sequence[str] = (), with_prompt: bool = False
    ) -> "RowColumns":
        """With `with_prompt`, pairs that have no prompts get empty ones."""
        ids: dict[str, Column] = dict(rows.ids)
        if with_prompt:
            ids.setdefault(PROMPT, EmptyRows())
        return cls(ids, rows.text, chosen_fields(rows.fields, fields), rows.loss, spans=rows.spans)

    @classmethod
    def of_items(cls, items: Sequence[Mapping[str, Any]]) -> "RowColumns":
        ids = {name: Ragged.from_rows(item[name] for item in items) for name in items[0]}
        return cls(ids, {}, {})


class EmptyRows:
    """A column in which no row holds anything."""

    def lengths(self, rows: Array) -> Array:
        return np.zeros(len(rows), np.int64)

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        return Gathered(np.empty(0, np.uint16), self.lengths(rows), self.lengths(rows))


def require_columns(split: Split, loader: str, *columns: str) -> None:
    if split.columns != columns:
        cure = "PairLoader" if "text" in columns else "MaskedLoader, WindowLoader"
        raise InputError(
            f"{loader} reads {' and '.join(columns)}, but this dataset has "
            f"{' and '.join(split.columns)}. Use {cure}, PackedLoader or CausalLoader."
        )


def special_id(split: Split, column: str, role: str, purpose: str) -> int:
    """Return the id of a role that the loader cannot do without."""
    found: int | None = getattr(split.tokenizers[column], f"{role}_id")
    if found is None:
        raise InputError(
            f"The {column} tokenizer has no {role} id, which {purpose} needs. Give it one with "
            f"the dataset's `special_ids: {{{role}: ID}}`."
        )
    return found
