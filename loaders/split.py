"""A split, or a view of one, as a torch Dataset over memory-mapped rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from blake3 import blake3
from torch.utils.data import Dataset

from loaders.errors import InputError
from loaders.format.columns import Array, one_row
from loaders.format.manifest import Group
from loaders.format.schema import ALIGNMENT
from loaders.format.segments import AnyRows, SegmentedRows
from loaders.views.ordering import Ordering, order_view
from loaders.views.parts import ViewParts
from loaders.views.prompts import with_shared_prompts
from loaders.views.selection import Listed, Ranges, Selection, chosen_groups, selection_digest

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from loaders.artifact import Artifact
    from loaders.tokenizer import Tokenizer

Row = dict[str, torch.Tensor | None]


@dataclass(frozen=True, eq=False, repr=False)
class Split(Dataset[Row]):
    """`split[i]` is a row's bare ids by column. A slice, a list or a mask gives a view."""

    name: str
    rows: AnyRows  # of the whole stored split, whatever the view
    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    tokenizers: Mapping[str, "Tokenizer"]
    version: str
    _selection: Selection
    # Pickled in place of the rows. Holding it also keeps a staged copy in use.
    _artifact: "Artifact | None"

    @classmethod
    def from_rows(
        cls,
        name: str,
        rows: AnyRows,
        columns: Sequence[str],
        groups: Sequence[Group],
        tokenizers: Mapping[str, "Tokenizer"],
        version: str,
        artifact: "Artifact | None" = None,
    ) -> "Split":
        whole = Ranges.of([range(len(rows))])
        return cls(name, rows, tuple(columns), tuple(groups), tokenizers, version, whole, artifact)

    def __len__(self) -> int:
        return len(self._selection)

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
        """The view of the rows that are of these pairs and corpora, and meet these conditions.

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

    def to_arrow(self) -> "pyarrow.Table":
        """Each row's ids, lengths, text, languages, origin and fields, in memory."""
        from loaders.views.frames import to_table

        return to_table(self)

    def to_pandas(self) -> "pandas.DataFrame":
        from loaders.views.frames import to_pandas

        return to_pandas(self)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self.to_arrow())

    def __repr__(self) -> str:
        whole = self.spans == (range(len(self.rows)),) or not len(self.rows)
        count = f"{len(self):,}" if whole else f"{len(self):,} of {len(self.rows):,}"
        return f"<Split {self.name} of {self.version}: {count} rows of {', '.join(self.rows.ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._artifact is not None:
            return _reopen, (self._artifact, self.name, self._selection)
        stored = self.name, self.rows, self.columns, self.groups, self.tokenizers, self.version
        return Split, (*stored, self._selection, None)

    # The rest is what loaders read.

    @cached_property
    def fingerprint(self) -> str:
        """Equal exactly for the same rows of the same split and version, in the same order."""
        identity = f"{self.version} {selection_digest(self._selection)} {self.name}"
        return blake3(identity.encode()).hexdigest()[:16]

    @property
    def spans(self) -> tuple[range, ...] | None:
        """The view as ascending runs of stored rows, or None for an arbitrary view."""
        return self._selection.spans

    @cached_property
    def classes(self) -> Array:
        """As Rows.classes, for the view."""
        return self._ordering.classes if self.parts is None else self.parts.classes()

    @cached_property
    def parts(self) -> ViewParts | None:
        """None unless the split has segments."""
        return (
            ViewParts(self.rows, self._selection) if isinstance(self.rows, SegmentedRows) else None
        )

    def stored(self, positions: Array) -> Array:
        """Positions in the view -> stored row numbers."""
        return self._selection.stored(positions)

    def ordered(self, ranks: Array) -> Array:
        """Places in the view's order by class -> positions in the view."""
        return self._ordering.ordered(ranks)

    def file_path(self, corpus: str, file: int, lang: str) -> str | None:
        """As Artifact.file_path. None for a split that was made from lists."""
        return None if self._artifact is None else self._artifact.file_path(corpus, file, lang)

    def corpora_without(self, field: str) -> set[str]:
        """Return the corpora whose config gives their rows no such field or score."""
        if self._artifact is None:
            return set()
        recipe = self._artifact.manifest["recipe"]
        dataset, lacking = recipe["dataset"], set[str]()
        for name, corpus in recipe["corpora"].items():
            # The built-in score is worked out only for the corpora that `keep` judges by it.
            keep = dataset["clean"].get("keep", {}) | corpus.get("clean", {}).get("keep", {})
            has_score = field in dataset.get("scores", {}) or (
                field == ALIGNMENT and keep.get(field)
            )
            if not has_score and field not in corpus.get("fields", {}):
                lacking.add(name)
        return lacking

    def require_references(self) -> None:
        """Refuse unless each row's target is stored as it was read."""
        if "target" not in self.rows.text:
            raise InputError(
                f"with_reference needs the text of {self.name}, which this artifact does not "
                "keep. Build the dataset with `keep_text: true`."
            )
        accounts = self._artifact.manifest["splits"][self.name] if self._artifact else []
        changed = {x["group"]: x["changed_targets"] for x in accounts if "changed_targets" in x}
        groups = np.unique(self.classes[:, 0]).tolist()
        if count := sum(changed.get(group, 0) for group in groups):
            raise InputError(
                f"with_reference: the hook changed {count:,} targets of {self.name}, and this "
                "artifact does not hold them as they were read. Build the dataset with "
                "`keep_text: raw`. To score against the hook's targets, take them from "
                'to_pandas()["target_text"], by with_index.'
            )

    def group_of(self, stored: Array) -> Array:
        """Stored row numbers -> positions in `groups`."""
        return self._group_starts.searchsorted(stored, "right") - 1

    @cached_property
    def _group_starts(self) -> Array:
        """int64 [groups + 1]: each group's first stored row, then the row count."""
        classes = self.rows.classes
        edges = np.concatenate([[0], np.cumsum(classes[:, -1])])
        return edges[classes[:, 0].searchsorted(np.arange(len(self.groups) + 1))]

    @cached_property
    def _ordering(self) -> Ordering:
        return order_view(self.rows, self._group_starts, self._selection)

    def _view(self, selection: Selection) -> "Split":
        return replace(self, _selection=selection)

    def _row(self, position: int) -> Row:
        stored = int(self.stored(np.asarray(position)))
        columns = with_shared_prompts(self.rows.ids)
        rows = ((name, one_row(column, stored)) for name, column in columns.items())
        return {
            x: ids if ids is None else torch.from_numpy(ids.astype(np.int64)) for x, ids in rows
        }


def _reopen(artifact: "Artifact", name: str, selection: Selection) -> Split:
    return artifact[name]._view(selection)


def _positions(index: Any, size: int) -> Array:
    """An integer, integers or a mask, as int64 positions from 0."""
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
