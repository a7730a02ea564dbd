"""A run's history: how it begins, and what a loaded state adds to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from loaders.errors import InputError
from loaders.plans.keys import derive
from loaders.runtime.notices import quietly, warn
from loaders.runtime.setup import Setup
from loaders.runtime.state import History, KnownSplit, Period, State
from loaders.transforms.drawing import described


def new_history(setup: Setup) -> History:
    splits = tuple(_known(setup, member) for member in range(len(setup.splits)))
    return History(splits, (_period(setup, tuple(range(len(splits)))),))


def resumed_history(setup: Setup, state: State, strict: bool) -> History:
    """Return the state's history, with a new period if the loader differs from its last one."""
    last = state.history.periods[-1]
    if last.mix and not setup.mix:
        raise InputError(
            "The state is that of a mix, and this loader has a split. To go on with one of its "
            "sources, make a Mix of that one and pass strict=False."
        )
    splits, members, data = _matched(setup, state.history.splits)
    period = _period(setup, members)
    changes = (
        _differences(last.options, period.options) if state.loader == setup.options.LOADER else []
    )
    if period.mix:
        changes += _differences(last.mix or period.mix | {"sources": None}, period.mix)
    changes += _changed_transforms(setup, last, period)
    _check_fit(setup, state, data, changes, strict)
    if last.can_go_on_as(period):
        return state.history
    _warn_of_overlaps(setup, state.history, members)
    period = replace(period, begins=state.position.next_batch)
    return History(splits, (*state.history.periods, period))


def earlier_setup(setup: Setup, history: History, number: int) -> Setup:
    """Return the setup of an earlier period, with the loader's splits and unsaved options."""
    period = history.periods[number]
    splits = dict(zip(history.periods[-1].members, setup.splits, strict=True))
    if gone := [member for member in period.members if member not in splits]:
        raise InputError(
            f"That needs a batch from before {_called(history.splits[gone[0]])} was taken out. "
            f"Put that source in the mix again, with a weight of 0."
        )
    data = period.data([splits[member] for member in period.members])
    with quietly():
        return Setup(data, replace(setup.options, **period.options))


def _period(setup: Setup, members: tuple[int, ...]) -> Period:
    settings = setup.mix.settings() if setup.mix else None
    period = Period(setup.options.saved(), settings, members, setup.role.by_row, setup.train)
    drawings = zip(members, (split.drawing for split in setup.splits), strict=True)
    return replace(period, transforms={str(n): x.saved for n, x in drawings if x is not None})


def _changed_transforms(setup: Setup, last: Period, period: Period) -> list[str]:
    changes = []
    for name, number in zip(setup.names, period.members, strict=True):
        then, now = (x.transforms.get(str(number)) for x in (last, period))
        if number in last.members and then != now:
            change = f"the transforms were {described(then)} and are {described(now)}"
            if described(then) == described(now):
                change = f"the transforms {described(now)} draw other rows than they did"
            changes.append(f"in source {name!r}, {change}" if setup.mix else change)
    return changes


def _known(setup: Setup, member: int) -> KnownSplit:
    split, seed, name = setup.splits[member], setup.options.seed, None
    if setup.mix:
        name = setup.names[member]
        seed = derive(seed, "source", name) >> 12  # JSON holds it exactly
    return KnownSplit(name, split.version, split.name, len(split), split.fingerprint, seed)


def _matched(
    setup: Setup, splits: tuple[KnownSplit, ...]
) -> tuple[tuple[KnownSplit, ...], tuple[int, ...], list[str]]:
    """Return the known splits with any new ones, the loader's among them, and how those differ.

    A source is known by its name. One with a new name and the rows of a source that has gone is
    that source.
    """
    known, members, differences = list(splits), [], []
    numbers = {split.name: number for number, split in enumerate(known)}
    for member in range(len(setup.splits)):
        new = _known(setup, member)
        renamed = (
            number
            for number, old in enumerate(known)
            if old.view == new.view and old.name not in setup.names
        )
        number = numbers[new.name] if new.name in numbers else next(renamed, len(known))
        if number == len(known):
            known.append(new)
        known[number] = known[number]._replace(name=new.name)
        members.append(number)
        where = f"in source {new.name!r}, " if setup.mix else ""
        differences += [where + found for found in _data_differences(known[number], new)]
    return tuple(known), tuple(members), differences


def _differences(then: Mapping[str, Any], now: Mapping[str, Any], *names: str) -> list[str]:
    """Describe each of these entries that differs. Without names, all are compared."""
    names = tuple(x for x in names or {**now, **then} if then.get(x) != now.get(x))
    return [f"{name} was {then.get(name)!r:.200} and is {now.get(name)!r:.200}" for name in names]


def _data_differences(then: KnownSplit, now: KnownSplit) -> list[str]:
    found = _differences(then._asdict(), now._asdict(), "version", "split")
    if not found and then.view != now.view:
        return [f"the view held other rows ({then.rows} then, {now.rows} now)"]
    return found


def _check_fit(
    setup: Setup, state: State, data: list[str], changes: list[str], strict: bool
) -> None:
    """Refuse other data, another kind of loader or seed, and with `strict` any other change."""
    kind = _differences({"loader": state.loader}, {"loader": setup.options.LOADER})
    seed = _differences(state.history.periods[-1].options, setup.options.saved(), "seed")
    if fixed := data + kind + seed:
        named = [*fixed, *(change for change in changes if strict and change not in fixed)]
        message = (
            f"The state is another loader's: {'; '.join(named)}. Even strict=False needs the same "
            f"data, seed and kind of loader. Make the loader as it was, or start a new epoch with "
            f"set_epoch()."
        )
        if data:
            message += (
                " To go on with other data, add it to a Mix as a new source, under a new name."
            )
        raise InputError(message)
    if strict and changes:
        raise InputError(
            f"The state is another loader's: {'; '.join(changes)}. Make the loader as it was, or "
            f"pass strict=False to go on under the new options with no row repeated."
        )


def _warn_of_overlaps(setup: Setup, before: History, members: tuple[int, ...]) -> None:
    """A state does not list a view's rows, so only their numbers can show an overlap."""
    begun = {
        cursor.split
        for period in before.periods
        for cursor in period.end.cursors
        if cursor.epoch or cursor.has_begun
    }
    gone = [before.splits[number] for number in sorted(begun - set(members))]
    for name, split, number in zip(setup.names, setup.splits, members, strict=True):
        if number < len(before.splits):  # the run has had this source before
            continue
        for old in gone:
            is_alike = (old.version, old.split) == (split.version, split.name)
            if is_alike and old.rows + len(split) > len(split.rows):
                warn(
                    f"Source {name!r} is new and starts from its beginning, but shares rows with "
                    f"{_called(old)}, so some may come again early. Only a source of the very same "
                    f"rows goes on from where another stood."
                )


def _called(known: KnownSplit) -> str:
    if known.name is None:
        return f"the run's first split ({known.split} of version {known.version})"
    return f"source {known.name!r}"
