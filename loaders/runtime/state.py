"""A loader's state, and the few keys that a checkpoint keeps it under.

A run is a list of periods. Each has one set of options, and notes where its sources stood when it
ended. For the last period, that is where they stand now.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple

from loaders.errors import InputError
from loaders.mix import Mix
from loaders.plans.phases import Clock
from loaders.runtime.omissions import BatchNumber, Omissions
from loaders.runtime.options import boolean, int_at_least
from loaders.split import Split
from loaders.transforms.drawing import Drawing

Json = dict[str, Any]

STATE_FORMAT = 3
# Cursors count units, so they mean something only in the order in which those were laid out. A
# release that changes that order must raise this, and migrate the states of the lower number.
ORDERING = 1

_KEYS = "format", "loader", "epoch", "batch", "ended", "run"


class Position(NamedTuple):
    """Where a run stands. It counts all ranks' batches, so it holds at any world size."""

    epoch: int = 0
    batch: int = 0  # the number of the next batch
    ended: bool = False  # the last batch taken ended the epoch before this one

    @property
    def next_batch(self) -> BatchNumber:
        return self.epoch, self.batch


class KnownSplit(NamedTuple):
    """A split that the run has had, also one that has been taken out of its mix."""

    name: str | None  # in its mix
    version: str
    split: str
    rows: int
    view: str  # its fingerprint
    seed: int


class RankChange(NamedTuple):
    """From this batch on, so many ranks took turns."""

    epoch: int
    batch: int
    world_size: int
    first: int = 0  # the batch of the epoch's plan that they began with
    skip: int = 0  # its rows that were taken already

    @property
    def begins(self) -> BatchNumber:
        return self.epoch, self.batch


class Cursor(NamedTuple):
    """Where one source stands."""

    split: int  # its number among the known splits
    group: int | None  # if the source is one group of a split that is sampled
    window_bytes: int
    epoch: int  # of its pass
    units: int  # those that are taken of that pass
    skip: int = 0  # the rows that are taken of the next
    is_inherited: bool = False  # the pass was begun in an earlier period
    quota_left: int | None = None  # the rows that it still owes its epoch, if that is fixed

    @property
    def has_begun(self) -> bool:
        """Whether anything may have been taken of its pass."""
        return bool(self.units or self.skip or self.is_inherited)


class PeriodEnd(NamedTuple):
    """Where all sources stood when a period ended or, in the last one, when it was saved."""

    cursors: tuple[Cursor, ...] = ()
    clock: Clock = Clock()  # of a mix
    in_epoch: float = 0.0  # the tokens that a mix has given to its epoch


@dataclass(frozen=True)
class Period:
    CAN_BE_LOOKED_UP: ClassVar[bool] = True  # its batches can be planned again

    options: Json
    mix: Json | None  # its settings
    members: tuple[int, ...]  # the number of each of its splits among the known ones
    by_row: bool
    train: bool
    begins: BatchNumber = 0, 0  # its first epoch and batch
    ranks: tuple[RankChange, ...] = ()
    end: PeriodEnd = field(default_factory=PeriodEnd)
    transforms: Json = field(default_factory=dict)  # by the number of each split that has any

    def can_go_on_as(self, other: "Period") -> bool:
        """Return whether a loader that would begin the other period can go on with this one."""
        settings = other.options, other.mix, other.transforms
        return (self.options, self.mix, self.transforms) == settings

    def transformed(self, split: Split, number: int) -> Split:
        """Return the known split with this number under the transforms that it had then."""
        saved = self.transforms.get(str(number))
        if saved == (split.drawing and split.drawing.saved):
            return split
        return replace(split, drawing=Drawing.from_saved(split, saved) if saved else None)

    def data(self, splits: Sequence[Split]) -> Split | Mix:
        """Return what its loader was given, from the splits of its members."""
        splits = list(map(self.transformed, splits, self.members))
        if self.mix is None:
            return splits[0]
        return Mix.from_settings(dict(zip(self.mix["sources"], splits, strict=True)), self.mix)


@dataclass(frozen=True)
class History:
    splits: tuple[KnownSplit, ...]
    periods: tuple[Period, ...]


@dataclass(frozen=True)
class State:
    loader: str
    position: Position
    history: History
    omissions: Omissions = field(default_factory=Omissions)


def to_dict(state: State) -> Json:
    """Return the same keys for every state, each with a number or a string.

    `torch.distributed.checkpoint` loads only the keys that a new loader's state has.
    """
    periods = []
    for period in state.history.periods:
        end = period.end.cursors, astuple(period.end.clock), period.end.in_epoch
        periods.append({x.name: getattr(period, x.name) for x in fields(period)} | {"end": end})
    run = {"ordering": ORDERING, "splits": state.history.splits, "periods": periods}
    text = json.dumps(run | state.omissions.to_json(), separators=(",", ":"), allow_nan=False)
    return {"format": STATE_FORMAT, "loader": state.loader, **state.position._asdict(), "run": text}


def from_dict(saved: Mapping[str, Any], make_period: Callable[..., Period]) -> State:
    """Undo `to_dict`. `make_period` is called with the fields of each period."""
    if set(_KEYS) - saved.keys():
        raise not_a_state(saved)
    try:
        run = json.loads(saved["run"])
        if run["ordering"] != ORDERING:
            raise InputError(
                "The state's rows were ordered by a later release. Upgrade corpusmill."
            )
        splits = tuple(KnownSplit(*split) for split in run["splits"])
        history = History(splits, tuple(make_period(**_typed(x)) for x in run["periods"]))
        omissions = Omissions.from_json(run)
    except (json.JSONDecodeError, KeyError, TypeError):
        raise not_a_state(saved) from None
    return State(saved["loader"], read_position(saved), history, omissions)


def _typed(saved: Json) -> Json:
    cursors, clock, in_epoch = saved["end"]
    typed: Json = {
        "members": tuple(saved["members"]),
        "begins": tuple(saved["begins"]),
        "ranks": tuple(RankChange(*change) for change in saved["ranks"]),
        "end": PeriodEnd(tuple(Cursor(*cursor) for cursor in cursors), Clock(*clock), in_epoch),
    }
    return saved | typed


def read_position(saved: Mapping[str, Any]) -> Position:
    return Position(
        int_at_least("The state's epoch", saved["epoch"], 0),
        int_at_least("The state's batch", saved["batch"], 0),
        boolean("The state's ended", saved["ended"]),
    )


def not_a_state(saved: object) -> InputError:
    return InputError(f"{saved!r:.80} is not a loader's state. Pass what state_dict() returned.")


def past_the_end(batch: int) -> InputError:
    return InputError(
        f"The state's batch {batch:,} is past its epoch's end. Pass what state_dict() returned, "
        f"unchanged."
    )
