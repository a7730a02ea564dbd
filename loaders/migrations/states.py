"""A loader's state of format 1 or 2, as format 3 has it.

The keys and the order of batches are the same. What differs is that some defaults have changed,
and that loaders then planned every row, whatever its length and with or without a label.
"""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from loaders.errors import InputError
from loaders.runtime.state import EVERY_ROW, STATE_FORMAT, State

# For each loader, the options whose default has changed, and what a state means that lacks them.
_FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "PairLoader": {"overlong": "truncate"},
    "MaskedLoader": {"chunk": False},
    "CausalLoader": {"bos": False, "chunk": False, "overlong": "truncate"},
    "PackedLoader": {"bos": False, "cut": True, "isolate": False, "overlong": "truncate"},
    "WindowLoader": {"tail": "drop"},
}


def current_state(
    state: Mapping[str, Any], identity: State, changeable: Collection[str], plans_every_row: bool
) -> State:
    """Return a copy of the state in the newest format, or refuse it with the missing arguments.

    `identity` has the kind and the options of the loader that is to go on. `changeable` names the
    arguments that the user gave it and may change. `plans_every_row` is whether it has the plan
    that an earlier release made under the same options.
    """
    current = deepcopy(dict(state))
    if state["format"] >= 3 or state["loader"] != identity["loader"]:
        return current
    _require_former_defaults(state, identity["options"], changeable)
    for change in current.get("changes", ()):
        change["options"][EVERY_ROW] = True
    if not plans_every_row or state["options"] != identity["options"]:
        current["options"][EVERY_ROW] = True  # The loader then takes over the rows that are left.
    return current | {"format": STATE_FORMAT}


def _require_former_defaults(
    state: Mapping[str, Any], options: Mapping[str, Any], changeable: Collection[str]
) -> None:
    """Even strict=False must not let a new default change a run that asked for no change."""
    needed = []
    for name, former in _FORMER_DEFAULTS[state["loader"]].items():
        saved = state["options"].get(name, former)
        if saved != options.get(name, former) and name not in changeable:
            needed.append(f"{name}={saved!r}")
    if needed:
        raise InputError(
            f"The state was saved by an earlier release, in which this {state['loader']} had other "
            f"defaults. Pass {', '.join(needed)} to go on with that run. To change the run "
            f"instead, name each of those arguments with its new value, and pass strict=False."
        )
