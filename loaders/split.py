"""A split, or a view of one, as a torch Dataset over memory-mapped rows."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from torch.utils.data import Dataset

from loaders.errors import InputError
from loaders.format.columns import Array, one_row
from loaders.format.manifest import Group
from loaders.format.resident import ResidentSegments
from loaders.format.rows import Rows, StoredArrays
from loaders.format.segments import SegmentedRows
from loaders.tokenizer import Tokenizer
from loaders.transforms.drawing import Drawing, described
from loaders.transforms.transform import Transform
from loaders.views.prompts import with_shared_prompts
from loaders.views.selection import Listed, Ranges, Selection, chosen_groups
from loaders.views.view import StoredDataset, View

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = dict[str, torch.Tensor | None]


@dataclass(frozen=True, eq=False, repr=False)
class Split(View, Dataset[Row]):
    """`split[i]` is a row's bare ids by column. A slice, a list or a mask gives a view."""

    drawing: Drawing | None = None  # its transforms

    @classmethod
    def from_rows(
        cls,
        name: str,
        rows: Rows,
        columns: Sequence[str],
        groups: Sequence[Group],
        tokenizers: Mapping[str, Tokenizer],
        version: str,
    ) -> "Split":
        """Return a split of rows in memory, which belong to no artifact."""
        segmented = SegmentedRows(ResidentSegments(StoredArrays.of(rows)), rows.classes)
        whole = Ranges.of([range(len(rows))])
        return cls(name, segmented, tuple(columns), tuple(groups), tokenizers, version, whole, None)

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array | torch.Tensor) -> "Split": ...
    def __getitem__(self, index: Any) -> "Row | Split":
        if isinstance(index, slice):
            return self._view(self._selection.sliced(index))
        if type(index) is int and 0 <= index < len(self):
            return self._row(index)
        positions = _positions(index, len(self))
        if positions.ndim == 0:
            return self._row(int(positions))
        return self._view(Listed(self.stored(positions)))

    def select(
        self,
        *,
        pair: Sequence[str] | Sequence[Sequence[str]] | None = None,
        corpus: str | Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> "Split":
        """Return the view of the rows of these pairs and corpora that meet these conditions.

        `where` is by field: a value, a list of values, or a dict of `min`, `max`, `in`, `not_in`.
        """
        chosen = chosen_groups(self.groups, pair, corpus)
        spans = Ranges.of(range(*self._group_starts[number : number + 2]) for number in chosen)
        view = self._view(self._selection.within(spans.ranges))
        if where is None:
            return view
        from loaders.views.conditions import meeting

        met = meeting(view, where)
        return view if met.all() else view[met]

    def transform(self, *steps: Transform) -> "Split":
        """Return the view whose rows a loader draws anew in each epoch, by these steps in turn.

        They follow any that this view has. docs/transforms.md describes them.
        """
        if not steps:
            return self
        earlier = self.drawing.steps if self.drawing else ()
        return replace(self, drawing=Drawing.of(self, [*earlier, *steps]))

    def search(self, text: str) -> "pandas.DataFrame":
        """Return a line for each row whose ids spell this text, however it was cut into pieces.

        docs/tracing.md describes the columns. `split[hits["index"]]` is the view of those rows.
        """
        from loaders.views.frames import as_pandas
        from loaders.views.search import TextSearch, hits_table

        search = TextSearch(self, text)
        if not (hits := list(search.hits())) and search.doubt:
            warnings.warn(search.doubt, stacklevel=2)
        return as_pandas(hits_table(self, hits))

    def to_arrow(self) -> "pyarrow.Table":
        """Return each row's ids, lengths, text, languages, origin and fields, in memory."""
        from loaders.views.frames import to_table

        return to_table(self)

    def to_pandas(self) -> "pandas.DataFrame":
        from loaders.views.frames import as_pandas

        return as_pandas(self.to_arrow())

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self.to_arrow())

    def __repr__(self) -> str:
        whole = self.spans == (range(len(self.rows)),) or not len(self.rows)
        count = f"{len(self):,}" if whole else f"{len(self):,} of {len(self.rows):,}"
        rows = f"{count} rows of {', '.join(self.rows.ids)}"
        drawn = f", drawn by {described(self.drawing.saved)}" if self.drawing else ""
        return f"<Split {self.name} of {self.version}: {rows}{drawn}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._artifact is not None:
            return _reopen, (self._artifact, self.name, self._selection, self.drawing)
        stored = self.name, self.rows, self.columns, self.groups, self.tokenizers, self.version
        return Split, (*stored, self._selection, None, self.drawing)

    def _view(self, selection: Selection) -> "Split":
        return replace(self, _selection=selection)

    def _row(self, position: int) -> Row:
        if self.drawing:
            raise InputError(
                "A transformed row depends on a seed and an epoch, so only a loader can give it. "
                "Loop over one, or call its peek(). For the stored row, use the plain split."
            )
        stored = int(self.stored(np.asarray(position)))
        columns = with_shared_prompts(self.rows.ids)
        rows = ((name, one_row(column, stored)) for name, column in columns.items())
        return {
            x: ids if ids is None else torch.from_numpy(ids.astype(np.int64)) for x, ids in rows
        }


def _reopen(
    artifact: StoredDataset, name: str, selection: Selection, drawing: Drawing | None
) -> Split:
    split = artifact[name]
    assert isinstance(split, Split)
    return replace(split, _selection=selection, drawing=drawing)


def _positions(index: Any, size: int) -> Array:
    """Return an integer, integers or a mask, as int64 positions from 0."""
    array = np.asarray(index.cpu() if isinstance(index, torch.Tensor) else index)
    if array.dtype == bool and array.ndim == 1:
        if len(array) != size:
            raise IndexError(f"The mask has {len(array):,} entries for {size:,} rows.")
        return np.flatnonzero(array)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"A split takes a row number, a slice, a list of row numbers or a mask, not "
            f"{index!r:.80}. For whole columns, use to_pandas()."
        )
    if len(outside := array[(array < -size) | (array >= size)]):
        raise IndexError(f"There is no row {outside[0]:,} among {size:,} rows.")
    array = array.astype(np.int64)
    return np.where(array < 0, array + size, array)
