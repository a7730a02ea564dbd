"""Some rows of a split, as loaders and data frames read them. `Split` adds what users call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from blake3 import blake3

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.manifest import Group
from loaders.format.metadata import corpus_credits
from loaders.format.schema import ALIGNMENT
from loaders.format.segments import SegmentedRows
from loaders.tokenizer import Tokenizer
from loaders.views.parts import ViewParts
from loaders.views.selection import Listed, Selection, selection_digest


class StoredDataset(Protocol):
    """What a view needs of the artifact that it comes from."""

    @property
    def manifest(self) -> dict[str, Any]: ...

    @property
    def _recipe(self) -> dict[str, Any]: ...

    def file_path(self, corpus: str, file: int, lang: str) -> str: ...

    def __getitem__(self, name: str) -> "View": ...


@dataclass(frozen=True, eq=False, repr=False)
class View:
    name: str
    rows: SegmentedRows  # of the whole stored split, whatever the view
    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    tokenizers: Mapping[str, Tokenizer]
    version: str
    _selection: Selection
    # Pickled in place of the rows. Holding it also keeps a staged copy in use.
    _artifact: StoredDataset | None

    def __len__(self) -> int:
        return len(self._selection)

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
        """The view's class table, laid out as `Rows.classes` is."""
        return self.parts.classes()

    @cached_property
    def parts(self) -> ViewParts:
        """The rows that the view has of each segment."""
        return ViewParts(self.rows, self._selection)

    def stored(self, positions: Array) -> Array:
        """Return the stored row numbers of these positions in the view."""
        return self._selection.stored(positions)

    def positions_of(self, stored: Array) -> Array:
        """Return, ascending, every position at which the view has one of these stored rows."""
        if isinstance(self._selection, Listed):
            return np.flatnonzero(np.isin(self._selection.rows, stored))
        found, first, stored = [np.empty(0, np.int64)], 0, np.unique(stored)
        for run in self._selection.ranges:
            within, rest = np.divmod(stored - run.start, run.step)
            found.append(first + within[(rest == 0) & (within >= 0) & (within < len(run))])
            first += len(run)
        return np.sort(np.concatenate(found))

    def license_of(self, corpus: str) -> str | None:
        """Return what the config said of a corpus's licence, if anything."""
        credits = corpus_credits(self._artifact._recipe) if self._artifact else {}
        return credits[corpus].license if corpus in credits else None

    def file_path(self, corpus: str, file: int, lang: str) -> str | None:
        """Return what `Artifact.file_path` does, or None for a split that was made from lists."""
        return None if self._artifact is None else self._artifact.file_path(corpus, file, lang)

    def corpora_without(self, field: str) -> set[str]:
        """Return the corpora whose config gives their rows no such field or score."""
        if self._artifact is None:
            return set()
        recipe = self._artifact._recipe
        dataset, lacking = recipe["dataset"], set[str]()
        for name, corpus in recipe["corpora"].items():
            # The built-in score is worked out only for the corpora that `keep` judges by it.
            keep = dataset["clean"]["keep"] | (corpus["clean"] or {}).get("keep", {})
            has_score = field in dataset["scores"] or (field == ALIGNMENT and keep.get(field))
            if not has_score and field not in corpus["fields"]:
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
                f"with_reference: an edit or the hook changed {count:,} targets of {self.name}, "
                "and this artifact does not hold them as they were read. Build the dataset with "
                "`keep_text: raw`. To score against the changed targets, take them from "
                'to_pandas()["target_text"], by with_index.'
            )

    def group_of(self, stored: Array) -> Array:
        """Return the position in `groups` of each stored row's group."""
        return self._group_starts.searchsorted(stored, "right") - 1

    @cached_property
    def _group_starts(self) -> Array:
        """int64 [groups + 1]: each group's first stored row, then the row count."""
        classes = self.rows.classes
        edges = np.concatenate([[0], np.cumsum(classes[:, -1])])
        return edges[classes[:, 0].searchsorted(np.arange(len(self.groups) + 1))]
