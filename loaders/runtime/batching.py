"""A loader's options, and what they make of one split: a layout and a builder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from loaders.batches.builder import Arrays, Builder
from loaders.batches.merging import Merging
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.dealing import DEFAULT_WINDOW_MB
from loaders.plans.layout import Layout
from loaders.plans.window_rows import UsableRows
from loaders.split import Split


@dataclass(frozen=True)
class Role:
    """What all sources of a loader have in common."""

    train: bool
    by_row: bool  # sources give single rows, and not whole batches
    is_mixed: bool  # it is a mix, or a split that is sampled
    with_languages: bool = False  # batches name their languages


@dataclass(frozen=True, eq=False)
class Batching:
    """How one split becomes batches."""

    layout: Layout
    usable: UsableRows
    builder: Callable[[RowColumns], Builder]
    batch_bytes: int  # roughly the memory that it takes to build a batch
    batch_spans: float  # roughly the spans in a batch
    row_labels: int | None = None  # if all rows have as many


@dataclass(frozen=True, kw_only=True)
class Options(ABC):
    """The checked options that decide a loader's batches. Each kind of loader adds its own.

    A state holds them all but `UNSAVED`, so a loader of any earlier options can be made again.
    """

    LOADER: ClassVar[str]
    HAS_FIXED_SHAPE: ClassVar[bool] = False  # all rows of all batches are equally wide
    COUNTS_LABELS: ClassVar[bool] = True  # lengths and loss spans decide them
    TAKES_DENOISERS: ClassVar[bool] = False  # the transforms that make a pair of a text
    READS_PREFERENCES: ClassVar[bool] = False  # and then nothing else
    # These add to a batch or dress it, and may differ at any resume.
    UNSAVED: ClassVar[frozenset[str]] = frozenset({"with_fields"})
    # These move no row to another slot of its window. Any other is taken to move them.
    KEEPING_SLOTS: ClassVar[frozenset[str]] = frozenset(
        {"accumulate", "drop_last", "window_mb", "batch_size", "max_tokens", "max_rows"}
    )

    seed: int = 0
    shuffle: bool | None = None
    drop_last: bool = False
    accumulate: int | None = None
    window_mb: float = DEFAULT_WINDOW_MB
    with_fields: tuple[str, ...] = ()
    batch_size: int | None = None

    @abstractmethod
    def batching(self, split: Split, role: Role) -> Batching:
        """Return how a split becomes batches, or refuse it. The options are resolved."""

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        """Return the options with the defaults filled in that depend on a loader's splits."""
        for split in splits:
            is_preference = split.rows.schema.is_preference
            if self.READS_PREFERENCES and not is_preference:
                raise InputError(
                    f"{self.LOADER} needs a rejected answer in each row, and {split.name} has "
                    "none. Give the corpus `rejected`, or use CausalLoader."
                )
            if is_preference and not self.READS_PREFERENCES:
                raise InputError(
                    f"Each row of {split.name} has a chosen and a rejected answer, and "
                    f"{self.LOADER} takes one. Use PreferenceLoader. To learn the chosen answers "
                    "alone, build them as a corpus without `rejected`."
                )
        return replace(self, shuffle=train if self.shuffle is None else self.shuffle)

    def role(self, splits: Sequence[Split], train: bool, is_mixed: bool) -> Role:
        return Role(train, by_row=True, is_mixed=is_mixed)

    def saved(self) -> dict[str, Any]:
        """Return the options that a state holds, as JSON would return them."""
        names = (field.name for field in fields(self) if field.name not in self.UNSAVED)
        return {name: getattr(self, name) for name in names}

    def slot_order(self, layout: Layout) -> object:
        """Return a value that is equal for two layouts if they put the same rows in each slot."""
        saved = self.saved()
        moving = {name: saved[name] for name in saved.keys() - self.KEEPING_SLOTS}
        return moving, layout.slot_order, layout.growth and layout.growth.identity

    @property
    def has_batches_of_one_shape(self) -> bool:
        """Whether a batch must keep its number of rows when some are excluded."""
        return self.HAS_FIXED_SHAPE

    @property
    def sampling(self) -> object | None:
        """The options by which a split's groups are sampled, if they are."""
        return None

    def quotas(self, usable: UsableRows) -> Array:
        """Return the rows that each group gives to an epoch, where groups are sampled."""
        raise NotImplementedError

    def merging(self, split: Split) -> Merging:
        """Return how the rows of several sources are joined in one batch."""
        return Merging.of(split, time_major=False, pad_id=None)

    def finishing(self, splits: Sequence[Split]) -> Callable[[Arrays], Arrays] | None:
        """Return what is done last to each batch of a rank, if anything."""
        return None
