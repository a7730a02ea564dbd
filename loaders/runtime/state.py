"""A loader's position in its batches, and the JSON form that checkpoints keep."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from loaders.errors import InputError
from loaders.runtime.options import boolean, changed, int_at_least

State = dict[str, Any]

STATE_FORMAT = 3
# Among saved options, this says that no row was left out or truncated in a packed row. It is no
# argument of a loader, so going on without it needs no strict=False.
EVERY_ROW = "every_row"

_NEW_SOURCE = "To go on with other data, add it to a Mix as a new source, under a name of its own."


class OpenRound(NamedTuple):
    """An optimizer step that has had some of its batches."""

    batch: int  # its first
    skip: int  # the rows of that one that came before it
    done: int  # batches, on each rank
    world_size: int


class Position(NamedTuple):
    """Counted in the batches of all ranks, so it means the same at any world size."""

    epoch: int = 0
    batch: int = 0  # how many of the epoch's batches the loops have taken
    ended: bool = False  # the last batch taken ended the epoch before this one
    skip: int = 0  # rows of the next batch that are taken, as an epoch's last ones are split
    round: OpenRound | None = None


@dataclass(frozen=True)
class SplitIdentity:
    version: str
    split: str
    rows: int
    view: str


def write_state(identity: State, position: Position) -> State:
    """`identity` has all that decides the sequence of batches."""
    state = identity | {"epoch": position.epoch, "batch": position.batch, "ended": position.ended}
    state |= changed(skip=position.skip, round=position.round and list(position.round))
    return {"format": STATE_FORMAT, **state}


def read_position(state: Mapping[str, Any]) -> Position:
    if isinstance(state, Mapping) and state.get("format", 1) not in range(1, STATE_FORMAT + 1):
        raise InputError(
            f"The state has format {state['format']!r}, and this corpusmill reads formats up to "
            f"{STATE_FORMAT}. Upgrade corpusmill."
        )
    keys = {"format", "loader", "options", "epoch", "batch", "ended"}
    if isinstance(state, Mapping) and "mix" not in state:
        keys |= SplitIdentity.__annotations__.keys()
    if not isinstance(state, Mapping) or keys - state.keys():
        raise InputError(f"{state!r:.80} is not a loader's state. Pass what state_dict() returned.")
    epoch, batch, skip = (
        int_at_least(f"The state's {name}", state.get(name, 0), 0)
        for name in ("epoch", "batch", "skip")
    )
    within = OpenRound(*state["round"]) if "round" in state else None
    return Position(epoch, batch, boolean("The state's ended", state["ended"]), skip, within)


def differences(then: Mapping[str, Any], now: Mapping[str, Any], *names: str) -> list[str]:
    """Describe each of these entries that differs. Without names, all are compared."""
    names = tuple(x for x in names or {**now, **then} if then.get(x) != now.get(x))
    return [f"{name} was {then.get(name)!r:.200} and is {now.get(name)!r:.200}" for name in names]


def data_differences(then: Mapping[str, Any], now: SplitIdentity) -> list[str]:
    found = differences(then, asdict(now), "version", "split")
    if not found and then["view"] != now.view:
        return [f"the view held other rows ({then['rows']} then, {now.rows} now)"]
    return found


def check_fit(state: State, ours: State, data: list[str], mix: list[str], strict: bool) -> bool:
    """Whether anything has changed. `data` and `mix` are the differences in those."""
    kind = differences(state, ours, "loader")
    arguments = {name: value for name, value in state["options"].items() if name != EVERY_ROW}
    options = [] if kind else differences(arguments, ours["options"])
    seed = [] if kind else differences(state["options"], ours["options"], "seed")
    if fixed := data + kind + seed:
        named = [*fixed, *(other for other in options + mix if strict and other not in fixed)]
        raise InputError(
            f"The state is another loader's: {'; '.join(named)}. Even strict=False needs the same "
            f"data, seed and kind of loader. Make the loader as it was, or start a new epoch with "
            f"set_epoch(). {_NEW_SOURCE * bool(data)}".strip()
        )
    if strict and (options or mix):
        raise InputError(
            f"The state is another loader's: {'; '.join(options + mix)}. Make the loader as it "
            f"was, or pass strict=False to go on under the new options with no row repeated."
        )
    return bool(options or mix) or EVERY_ROW in state["options"]
