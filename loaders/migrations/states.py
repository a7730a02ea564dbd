"""A loader's state of format 1 or 2, as format 3 has it.

Such a state becomes a period that has ended. For each source it holds the old record of
how far that came under which options, which `old_epochs` reads when that source goes on.
"""

from collections.abc import Mapping
from typing import Any

from loaders.errors import InputError
from loaders.migrations.old_period import OldPeriod, period_of
from loaders.plans.dealing import DEFAULT_WINDOW_MB
from loaders.plans.phases import Clock
from loaders.runtime.batching import Options
from loaders.runtime.setup import Setup
from loaders.runtime.state import (
    STATE_FORMAT,
    Cursor,
    History,
    Json,
    KnownSplit,
    PeriodEnd,
    State,
    from_dict,
    not_a_state,
    read_position,
)

# For each loader, the options whose default has changed, and what a state means that lacks them.
_FORMER_DEFAULTS: dict[str, Json] = {
    "PairLoader": {"overlong": "truncate"},
    "MaskedLoader": {"chunk": False},
    "CausalLoader": {"bos": False, "chunk": False, "overlong": "truncate"},
    "PackedLoader": {"bos": False, "cut": True, "isolate": False, "overlong": "truncate"},
    "WindowLoader": {"tail": "drop"},
}
_IDENTITY = "version", "split", "rows", "view"


def current_state(saved: Mapping[str, Any], setup: Setup, given: Options, strict: bool) -> State:
    """Return a state of any format, or refuse an old one with the arguments that it needs.

    `setup` is that of the loader that is to go on, and `given` has its options as the user gave
    them.
    """
    if _format_of(saved) == STATE_FORMAT:
        return from_dict(saved, period_of)
    keys = {"loader", "options", "epoch", "batch", "ended", *(() if "mix" in saved else _IDENTITY)}
    if keys - saved.keys():
        raise not_a_state(saved)
    position = read_position(saved)
    if "round" in saved:  # within an optimizer step, whose last batches may have been split
        first, _, done, world_size = saved["round"]
        position = position._replace(batch=max(position.batch, first + done * world_size))

    stages = [*saved.get("changes", ()), saved]
    options = [stage["options"] for stage in stages]
    if saved["loader"] == setup.options.LOADER:
        options = [_current_options(old, setup) for old in options]
        _require_former_defaults(options[-1], setup.options, None if strict else given)
    if "mix" in saved:
        history = _of_mix(saved["mix"], stages, options, setup.train)
    else:
        history = _of_split(saved, stages, options)
    return State(saved["loader"], position, history)


def _format_of(saved: object) -> int:
    """Return the format of what should be a state, or refuse it."""
    if not isinstance(saved, Mapping) or "format" not in saved:
        raise not_a_state(saved)
    if saved["format"] not in range(1, STATE_FORMAT + 1):
        raise InputError(
            f"The state has format {saved['format']!r}, and this corpusmill reads formats up to "
            f"{STATE_FORMAT}. Upgrade corpusmill."
        )
    return int(saved["format"])


def _current_options(old: Json, setup: Setup) -> Json:
    """Return old options as a state of today has them."""
    # A split in one piece had no windows, so its state says nothing of their size.
    is_flat = all(split.rows.segments.is_resident for split in setup.splits)
    window: Json = {"window_mb": setup.options.window_mb if is_flat else DEFAULT_WINDOW_MB}
    return type(setup.options)(**_FORMER_DEFAULTS[setup.options.LOADER] | window | old).saved()


def _require_former_defaults(saved: Json, options: Options, given: Options | None) -> None:
    """Even strict=False must not let a new default change a run that asked for no change."""
    needed, ours = [], options.saved()
    for name, former in _FORMER_DEFAULTS[options.LOADER].items():
        if saved[name] != ours[name] and getattr(given, name, None) is None:
            needed.append(f"{name}={former if saved[name] is None else saved[name]!r}")
    if needed:
        raise InputError(
            f"The state was saved by an earlier release, in which this {options.LOADER} had other "
            f"defaults. Pass {', '.join(needed)} to go on with that run. To change the run "
            f"instead, name each of those arguments with its new value, and pass strict=False."
        )


def _of_split(saved: Mapping[str, Any], stages: list[Any], options: list[Json]) -> History:
    stops = [
        _stop(stage, stage_options, stage["epoch"], stage["batch"], stage.get("skip", 0))
        for stage, stage_options in zip(stages, options, strict=True)
    ]
    train, identity = saved["split"] == "train", (saved[name] for name in _IDENTITY)
    known = KnownSplit._make([None, *identity, saved["options"]["seed"]])
    end, records = PeriodEnd((_cursor(0, stops),)), [_record(stops, None, train)]
    period = OldPeriod(options[-1], None, (0,), False, train, end=end, records=records)
    return History((known,), (period,))


def _of_mix(mix: Json, stages: list[Any], options: list[Json], train: bool) -> History:
    known = [
        KnownSplit._make(x[name] for name in ("name", *_IDENTITY, "seed")) for x in mix["known"]
    ]
    cursors, records = [], []
    for number, old_stops in enumerate(mix["now"]["stops"]):
        stage, epoch, batch, _ = old_stops[-1] if old_stops else (-1, 0, 0, 0)
        if number in mix["members"] and stage < len(stages) - 1:  # it has rested since a change
            old_stops = [*old_stops, (len(stages) - 1, epoch, batch, 0)]
        if stops := [_stop(stages[stage], options[stage], *where) for stage, *where in old_stops]:
            cursors.append(_cursor(number, stops))
            records.append(_record(stops, mix["known"][number]["windows"], train))
    end = PeriodEnd(tuple(cursors), Clock(*mix["now"]["clock"]), mix["now"]["in_epoch"])
    # torch.distributed.checkpoint leaves out an empty dict.
    settings = {"max_epochs": {}} | mix["settings"] | {"temperature": None, "unit": "tokens"}
    members, by_row = tuple(mix["members"]), mix["by_row"]
    period = OldPeriod(options[-1], settings, members, by_row, train, end=end, records=records)
    return History(tuple(known), (period,))


def _stop(stage: Json, options: Json, epoch: int, batch: int, skip: int) -> Json:
    """Return how far a source went under one stage's options. `by_row` is None outside a mix."""
    by_row = stage["mix"]["by_row"] if "mix" in stage else None
    return {"options": options, "by_row": by_row, "epoch": epoch, "batch": batch, "skip": skip}


def _cursor(split: int, stops: list[Json]) -> Cursor:
    return Cursor(split, None, window_bytes=0, epoch=stops[-1]["epoch"], units=0, is_inherited=True)


def _record(stops: list[Json], dealt_in: int | None, train: bool) -> Json:
    """`dealt_in` is the epoch whose windows a source of a mix had in all its epochs."""
    return {"stops": stops, "dealt_in": dealt_in, "train": train}
