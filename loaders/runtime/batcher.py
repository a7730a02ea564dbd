"""The half of a loader that is a pure function: from a split and options to an epoch's batches."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.fields import chosen_fields
from loaders.batches.row_columns import EmptyRows, RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array, Column
from loaders.format.origin import in_blocks
from loaders.format.schema import PROMPT, TARGET, TEXT
from loaders.plans.kept import Kept
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.plans.windows import DEFAULT_WINDOW_MB, Visits, largest_window
from loaders.runtime.notices import quietly
from loaders.runtime.options import boolean, changed, int_at_least, number_between, optional_int
from loaders.runtime.state import EVERY_ROW
from loaders.runtime.usable_rows import UsableRows
from loaders.runtime.windows import EpochWindows
from loaders.split import Split
from loaders.views.fragments import Fragments

SAMPLING = "temperature", "weights"  # options


@dataclass(frozen=True)
class SourceRole:
    """How a loader serves a mix."""

    seed: int
    windows: int  # the epoch whose windows all have, so that all have as many batches
    by_row: bool  # its batches are single rows, which the mix joins
    train: bool
    # So that all sources' batches have the same keys:
    with_prompt: bool
    with_languages: bool


class Batcher(ABC):
    _arguments: dict[str, Any]  # as the user gave them
    _batch_bytes: int  # roughly the memory that it takes to build a batch
    _has_fixed_shape = False
    _counts_labels = True  # lengths and loss spans decide them
    _quota: Array | None = None  # by group, if rows are sampled
    _role: SourceRole | None = None
    _places: Kept | None = None  # of a stream of tokens, if only the rest of an epoch's is left
    _pad_id: int | None = None  # if it is not the tokenizer's
    _keeps_every_row = False  # as EVERY_ROW in a state's options says
    _would_alter_plan = False  # some row is left out, or truncated in a packed row, unless so
    # For the options whose default depends on the split: the value that a state leaves out.
    _unsaved_values: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        split: Split,
        seed: int,
        shuffle: bool | None,
        drop_last: bool,
        accumulate: int | None,
        with_fields: Sequence[str],
        window_mb: float,
    ) -> None:
        if not isinstance(split, Split):
            raise InputError(
                f"{type(self).__name__} takes a split, such as loaders.load(...)['train'], or a "
                f"Mix, not {split!r:.80}."
            )
        self._split, self._usable = split, UsableRows(split)
        self._train = split.name == "train"
        self._seed = int_at_least("seed", seed, 0)
        self._shuffle = self._train if shuffle is None else boolean("shuffle", shuffle)
        self._drop_last = boolean("drop_last", drop_last)
        self._accumulate = optional_int("accumulate", accumulate, 1)
        self._with_fields = tuple(chosen_fields(split.rows.fields, with_fields))
        self._window_mb = number_between("window_mb", window_mb, 0.001, 2**30)
        if self._has_windows():
            what = f"two windows of window_mb={window_mb:g}"
            split.rows.segments.source.check_room(self._room(), what)

    @abstractmethod
    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        """A pure function of the split, the options and the epoch."""

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """The loader's own options that decide its batches, as JSON would return them."""

    @abstractmethod
    def _epoch_tokens(self) -> int:
        """In all batches of an epoch, without padding."""

    @classmethod
    def _mix_arguments(cls, splits: Sequence[Split], arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments with those defaults filled in that a mix's sources must share."""
        return arguments

    @classmethod
    def _unused_options(cls, split: Split) -> set[str]:
        """Return the options that are only for other kinds of row, which a mix may also have."""
        return set()

    def _use(self, usable: UsableRows, truncates_plan: bool = False) -> None:
        """Plan only these rows. With `truncates_plan`, truncated rows take less of the plan."""
        is_truncated = truncates_plan and usable.overlong > 0
        self._would_alter_plan = usable.positions is not None or is_truncated
        self._usable = UsableRows(self._split) if self._keeps_every_row else usable

    def _row_labels(self) -> int | None:
        """The labels in a row, if all have as many."""
        return None

    def _languages(self) -> set[tuple[str, ...]]:
        """Those of the rows, if a batch must keep to one pair of them."""
        return set()

    def _left_out(self) -> int:
        """The tokens that an epoch leaves out because they fill no row."""
        return 0

    def _has_pieces(self) -> bool:
        """Whether a plan's row may be other than one whole stored row."""
        return self._has_fixed_shape

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Then for each piece: its position in the view, skips, length, and that row's length."""
        raise NotImplementedError

    def _is_cut_stream(self) -> bool:
        """Whether rows are cut from a stream of tokens that does not depend on `seq_len`."""
        return False

    def _places_after(self, epoch: int, rows: int) -> Kept:
        """What is then left of that stream after an epoch's first rows."""
        raise NotImplementedError

    def _has_windows(self) -> bool:
        return not self._split.rows.segments.is_resident and len(self._split) > 0

    def _room(self) -> int:
        """The bytes of two windows."""
        parts = self._split.parts
        window = largest_window(in_blocks(parts.sizes), int(self._window_mb * 2**20))
        return min(2 * (window + 4096 * min(len(parts), 1024)), int(in_blocks(parts.sizes).sum()))

    def _windows(
        self, epoch: int, in_order: bool, quota: Array | None = None
    ) -> EpochWindows | None:
        """None for rows that are all at hand, and for those that go to and fro among segments."""
        if self._split.rows.segments.is_resident or not (parts := self._usable.view.parts):
            return None
        key = derive(self._seed, self._window_epoch(epoch), "segments") if self._shuffle else None
        visits = Visits.of(parts.groups, parts.counts, epoch, quota)
        if in_order:
            if (order := parts.in_view_order()) is None:
                return None
            visits = visits[order]
        return EpochWindows(parts, visits, int(self._window_mb * 2**20), key)

    def _window_epoch(self, epoch: int) -> int:
        return epoch if self._role is None else self._role.windows

    def _columns(self, windows: EpochWindows | None) -> RowColumns:
        split, rows = self._split, self._split.rows if windows is None else windows.rows
        fields = chosen_fields(rows.fields, self._with_fields)
        if isinstance(split, Fragments):
            fields = {name: split.field(own) for name, own in fields.items()}
            return RowColumns({TEXT: split.column(rows.ids[TEXT])}, {}, fields, np.asarray)
        ids: dict[str, Column] = dict(rows.ids)
        if self._role and self._role.with_prompt and TARGET in ids:
            ids.setdefault(PROMPT, EmptyRows())
        return RowColumns(ids, rows.text, fields, split.stored, rows.loss)

    def _kind(self) -> type[Self]:
        """Our own class, so that a user's subclass shares its states."""
        return next(kind for kind in type(self).__mro__ if "_options" in vars(kind))

    def _saved_options(self) -> dict[str, Any]:
        common = {"seed": self._seed, "shuffle": self._shuffle, "drop_last": self._drop_last}
        options = {**self._options(), **common, **changed(accumulate=self._accumulate)}
        options |= changed(**{EVERY_ROW: self._keeps_every_row and self._would_alter_plan})
        if not self._split.rows.segments.is_resident and self._window_mb != DEFAULT_WINDOW_MB:
            options["window_mb"] = self._window_mb
        return options

    def _plan_options(self, epoch: int) -> dict[str, Any]:
        """With all else that decides an epoch's plan."""
        options = self._saved_options()
        return options | {
            "by_tokens": options.get("max_tokens") is not None,
            "is_source": self._role is not None,
            "windows": self._window_epoch(epoch) if self._has_windows() else None,
        }

    @staticmethod
    def _is_sampling(options: Mapping[str, Any]) -> bool:
        return options.get("temperature", 1) != 1 or bool(options.get("weights"))

    # Other loaders of this kind.

    def _copy(self) -> Self:
        """Without its course, which holds such copies."""
        own = object.__new__(self._kind())
        vars(own).update({name: value for name, value in vars(self).items() if name != "_course"})
        return own

    def _made(self, split: Split, arguments: Mapping[str, Any]) -> Self:
        loader: Any = object.__new__(self._kind())
        arguments = dict(arguments)
        loader._keeps_every_row = arguments.pop(EVERY_ROW, False)
        loader.__init__(split, **arguments)
        made: Self = loader._copy()
        return made

    def _remade(self, split: Split, options: Mapping[str, Any]) -> Self:
        """From the options of a state."""
        arguments, unused = {**self._unsaved_values, **options}, self._unused_options(split)
        with quietly():
            return self._made(split, {x: arguments[x] for x in arguments.keys() - unused})

    def _over(self, view: Split) -> Self:
        """Each of its rows comes once, as any sampling is done. Defaults stay as they were."""
        options = self._options()
        arguments = {x: value for x, value in self._arguments.items() if x not in SAMPLING}
        arguments |= {x: options.get(x, unsaved) for x, unsaved in self._unsaved_values.items()}
        for name in self._unused_options(view):
            arguments.pop(name, None)
        with quietly():
            own = self._made(view, arguments | {EVERY_ROW: self._keeps_every_row})
        return own if self._role is None else own._serving(self._role)

    def _serving(self, role: SourceRole) -> Self:
        own = self._copy()
        own._role, own._seed, own._train = role, role.seed, role.train
        own._drop_last &= not role.by_row
        return own

    def _keeping(self, places: Kept | None) -> Self:
        own = self._copy()
        own._places = places
        return own

    def _drawing(self, quota: Array) -> Self:
        """Its first epoch has so many rows of each group, with none dropped."""
        raise NotImplementedError
