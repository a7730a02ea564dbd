"""A loader's position in its batches, and the JSON form that checkpoints keep."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from loaders.errors import InputError
from loaders.runtime.options import boolean, int_at_least

_FORMAT = 1


@dataclass(frozen=True)
class Position:
    """Counted in the batches of all ranks, so it means the same at any world size."""

    epoch: int = 0
    batch: int = 0  # how many of the epoch's batches the loops have taken
    ended: bool = False  # the last batch taken ended the epoch before this one


@dataclass(frozen=True)
class Identity:
    """All that decides the sequence of batches."""

    loader: str
    version: str
    split: str
    rows: int
    view: str
    options: dict[str, Any]


def write_state(identity: Identity, position: Position) -> dict[str, Any]:
    return {"format": _FORMAT, **asdict(identity), **asdict(position)}


def read_state(identity: Identity, state: Mapping[str, Any]) -> Position:
    ours = write_state(identity, Position())
    if isinstance(state, Mapping) and state.get("format", _FORMAT) != _FORMAT:
        raise InputError(
            f"The state has format {state['format']!r}, and this corpusmill reads format "
            f"{_FORMAT}. Upgrade corpusmill."
        )
    if not isinstance(state, Mapping) or ours.keys() - state.keys():
        raise InputError(f"{state!r:.80} is not a loader's state. Pass what state_dict() returned.")
    if differences := _differences(state, ours):
        raise InputError(
            f"The state is another loader's: {'; '.join(differences)}. Make the loader as it "
            f"was, or start a new epoch with set_epoch()."
        )
    epoch, batch = (
        int_at_least(f"The state's {name}", state[name], 0) for name in ("epoch", "batch")
    )
    return Position(epoch, batch, boolean("The state's ended", state["ended"]))


def _differences(saved: Mapping[str, Any], ours: Mapping[str, Any]) -> list[str]:
    def differing(then: Mapping[str, Any], now: Mapping[str, Any], *names: str) -> list[str]:
        changed = [name for name in names if then.get(name) != now.get(name)]
        return [f"{name} was {then.get(name)!r} and is {now.get(name)!r}" for name in changed]

    data = differing(saved, ours, "version", "split")
    if not data and saved["view"] != ours["view"]:
        data = [f"the view held other rows ({saved['rows']} then, {ours['rows']} now)"]
    kind = differing(saved, ours, "loader")
    # An option that a later release added is saved only if it does not have its default.
    names = {**ours["options"], **saved["options"]}
    return data + (kind or differing(saved["options"], ours["options"], *names))
