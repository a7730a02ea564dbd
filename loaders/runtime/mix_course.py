"""A loader's way through a mix, from the run's start or from the last change of its options.

A state says where each source stands now, and where it stood at each change. Sources are known by
their number in one list, which also keeps those that have been taken out.
"""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.merging import Merging
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import PROMPT
from loaders.mix import Mix
from loaders.plans.keys import derive
from loaders.plans.phases import NEVER, Clock, Phases
from loaders.plans.plan import EpochPlan
from loaders.runtime.batcher import Batcher, SourceRole
from loaders.runtime.course import (
    SplitCourse,
    Stop,
    change_from,
    course_after,
    identity_of,
    replayed,
)
from loaders.runtime.mixed_epoch import MixedEpoch, MixShape
from loaders.runtime.notices import warn
from loaders.runtime.sources import MixSource
from loaders.runtime.state import Position, State, check_fit, data_differences, differences
from loaders.split import Split

_RUN_START: State = {"epoch": 0, "batch": 0, "clock": [0.0, "", 0], "in_epoch": 0.0, "stops": []}


@dataclass(frozen=True, eq=False)
class MixCourse:
    mix: Mix
    loaders: list[Batcher]  # by source, with the user's options
    known: list[State]  # each source that the run has had: its name, identity, seed and windows
    members: list[int]  # by source: its number among those
    start: State  # the position, the clock, the epoch's tokens so far, and each known one's stops
    changes: list[State] = field(default_factory=list)
    name = "the mix"

    @classmethod
    def of(cls, mix: Mix, loaders: list[Batcher]) -> "MixCourse":
        known = [_new_source(*own, loaders[0]._seed) for own in mix.sources.items()]
        return cls(mix, loaders, known, list(range(len(known))), _RUN_START)

    def __getstate__(self) -> dict[str, Any]:
        return {
            x: own for x, own in vars(self).items() if x not in ("_phases", "_fresh", "_firsts")
        }

    @cached_property
    def options(self) -> dict[str, Any]:
        """Some options are only for the sources that have one kind of row."""
        return {x: own for loader in self.loaders for x, own in loader._saved_options().items()}

    @cached_property
    def shape(self) -> MixShape:
        options, first = self.options, self.loaders[0]
        by_length = options.get("max_tokens") or options.get("bucket")
        labels = {loader._row_labels() for loader in self.loaders}
        return MixShape(
            by_row=not (by_length or self._has_languages),
            width=options["batch_size"] or options["max_tokens"],
            drop_last=options["drop_last"],
            is_fixed=first._has_fixed_shape,
            row_labels=labels.pop() if len(labels) == 1 else None,
            merging=Merging.of(first._split, options.get("time_major", False), first._pad_id),
        )

    @cached_property
    def sources(self) -> list[MixSource]:
        splits = self.mix.sources.values()
        train = any(split.name == "train" for split in splits)
        with_prompt = any(PROMPT in split.rows.ids for split in splits)
        sources, stops = [], dict(enumerate(self.start["stops"]))
        for name, loader, number in zip(self.mix.sources, self.loaders, self.members, strict=True):
            seed, windows = self.known[number]["seed"], self.known[number]["windows"]
            role = SourceRole(
                seed, windows, self.shape.by_row, train, with_prompt, self._has_languages
            )
            own = stops.get(number, [])
            earlier = [self._earlier(loader, role, self.changes[stop[0]]) for stop in own]
            course = replayed([*earlier, loader._serving(role)], [Stop(*stop[1:]) for stop in own])
            sources.append(MixSource(name, course, own))
        return sources

    @property
    def skipped(self) -> int:
        return sum(source.course.skipped for source in self.sources)

    @property
    def begins(self) -> Position:
        """Where the last change was."""
        return Position(self.start["epoch"], self.start["batch"])

    def used(self) -> list[int]:
        """The sources that give anything. It refuses one that should, and cannot."""
        return np.flatnonzero(self._phases.limits).tolist()

    def first(self, epoch: int) -> int:
        """The number of the first batch that `planned` has."""
        return int(self.start["batch"]) if epoch == self.start["epoch"] else 0

    def planned(self, epoch: int) -> tuple[EpochPlan, Builder]:
        course, epoch = self._serving(epoch)
        first, end = course._first_turn(epoch), course._time_of(epoch + 1)
        mixed = MixedEpoch(course.sources, course._phases, course.shape, first, end)
        return EpochPlan(mixed, np.asarray), mixed

    def contents(self, builder: Builder, rows: Array) -> list[tuple[str, Split, Array, Array]]:
        places, numbers = builder.contents(rows)
        stored, sources = np.divmod(numbers, len(self.loaders))
        named = list(self.mix.sources.items())
        return [(*named[n], places[sources == n], stored[sources == n]) for n in np.unique(sources)]

    def passed(self, position: Position) -> None:
        """The loop has come so far."""
        if not self._limited:
            return
        course, turn, _ = self._turn(position)
        if (phase := course._phases.holding(turn).first) == self._told.get("phase"):
            return
        self._told["phase"] = phase
        for source, tokens in course._phases.drop_outs(turn):
            if (name := self.sources[source].name) not in self._told.setdefault("names", set()):
                self._told["names"].add(name)
                warn(
                    f"Source {name!r} has had its max_epochs={self._limited[name]:g} after "
                    f"{tokens:,.0f} tokens, and drops out. Any others take its share."
                )

    def has_ended(self, epoch: int) -> bool:
        """Whether all sources have dropped out before this epoch's end."""
        course, epoch = self._serving(epoch)
        end = course._first_turn(epoch + 1)
        return bool(self._limited) and course._phases.holding(end).interleaving is None

    def saved(self, position: Position) -> State:
        own: State = {"settings": self.mix.settings(), "members": self.members, "known": self.known}
        own |= {"by_row": self.shape.by_row, "start": self.start, "now": self._standing(position)}
        return {"mix": own, **({"changes": self.changes} if self.changes else {})}

    def fresh(self) -> "MixCourse":
        return MixCourse.of(self.mix, self.loaders)

    def resumed(self, state: State, ours: State, strict: bool) -> tuple["MixCourse", bool]:
        """And whether the options have changed."""
        changes = list(state.get("changes", ()))
        saved = state["mix"] if "mix" in state else self._as_mix(state)
        known, members, data = _matched(saved["known"], self.mix.sources, self.loaders[0]._seed)
        mix = differences(saved["settings"], self.mix.settings())
        if not check_fit(state, ours, data, mix, strict):
            return replace(
                self, known=known, members=members, start=saved["start"], changes=changes
            ), False
        kept = {
            name: saved[name]
            for name in ("settings", "members", "by_row", "start")
            if "mix" in state
        }
        changes.append(change_from(state) | ({"mix": kept} if kept else {}))
        course = replace(self, known=known, members=members, start=saved["now"], changes=changes)
        course._warn_of_overlaps(len(saved["known"]))
        course._warn_of_spent(dict(saved["settings"]["max_epochs"]) if "mix" in state else {})
        is_over = course.start["in_epoch"] >= course._epoch_tokens  # as it is shorter now
        if is_over and not course._ends_a_pass:
            start = course.start | {"epoch": state["epoch"] + 1, "batch": 0, "in_epoch": 0.0}
            course = replace(course, start=start)
        return course, True

    def before(self, change: int) -> "MixCourse | SplitCourse":
        """The course up to that change."""
        saved, loader = self.changes[change], self.loaders[0]
        splits = dict(zip(self.members, self.mix.sources.values(), strict=True))
        members = saved["mix"]["members"] if "mix" in saved else [0]
        for number in (number for number in members if number not in splits):
            raise InputError(
                f"That batch is from before {_called(self.known[number])} was taken out. "
                f"To trace it, put that source in the mix again, with a weight of 0."
            )
        loaders = [loader._remade(splits[number], saved["options"]) for number in members]
        if "mix" not in saved:
            return course_after(self.changes[:change], loaders[0])
        settings, start = saved["mix"]["settings"], saved["mix"]["start"]
        named = {x: splits[n] for x, n in zip(settings["sources"], members, strict=True)}
        mix = Mix.from_settings(named, settings)
        return MixCourse(mix, loaders, self.known, members, start, self.changes[:change])

    @cached_property
    def _has_languages(self) -> bool:
        return len({langs for loader in self.loaders for langs in loader._languages()}) > 1

    @cached_property
    def _limited(self) -> dict[str, float]:
        return dict(self.mix.settings()["max_epochs"])

    @cached_property
    def _ends_a_pass(self) -> bool:
        """Whether the epoch of the change is what is left of one pass over each source.

        In evaluation no later epoch goes on from this one's end, so mean tokens cannot decide it.
        """
        settings = self.mix.settings()
        return (
            not self.loaders[0]._train
            and any(self.start["stops"])
            and all("mix" in change for change in self.changes)
            and not any(settings[x] for x in ("weights", "schedule", "max_epochs", "tokens"))
        )

    @cached_property
    def _told(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _epoch_tokens(self) -> int:
        return self.mix.settings()["tokens"] or sum(source.tokens for source in self.sources)

    @cached_property
    def _phases(self) -> Phases:
        sources, is_natural = self.sources, self.mix.settings()["weights"] is None
        schedule = self.mix.stages(
            [own.tokens if is_natural and own.count else 0 for own in sources]
        )
        means, limits = [Fraction()] * len(sources), np.zeros(len(sources), np.int64)
        for number, source in enumerate(sources):
            if any(weights[number] for _, weights in schedule):
                if not (source.count and source.tokens):
                    raise InputError(
                        f"Source {source.name!r} has a weight, but gives nothing under these "
                        f"options. Give it more rows, or a weight of 0."
                    )
                means[number] = source.mean
                epochs = 1 if self._ends_a_pass else self._limited.get(source.name)
                limits[number] = source.limit(epochs)
        return Phases(schedule, means, limits, Clock(*self.start["clock"]))

    @cached_property
    def _fresh(self) -> "MixCourse":
        return replace(self, start=_RUN_START)

    @cached_property
    def _firsts(self) -> dict[int, int]:
        return {}

    def _serving(self, epoch: int) -> tuple["MixCourse", int]:
        """The course and epoch that have this epoch's batches. In evaluation all are the first."""
        if epoch == self.start["epoch"] or self.loaders[0]._train:
            return self, epoch
        return self._fresh if self.changes else self, 0

    def _time_of(self, epoch: int) -> float:
        """Of its start."""
        start = self.start
        if self._ends_a_pass and epoch > start["epoch"]:
            return float(NEVER)
        return float(
            start["clock"][0] - start["in_epoch"] + (epoch - start["epoch"]) * self._epoch_tokens
        )

    def _first_turn(self, epoch: int) -> int:
        if epoch == self.start["epoch"]:  # though its time may have begun a little after that turn
            return 0
        if (first := self._firsts.get(epoch)) is None:
            self._firsts.clear()
            first = self._firsts[epoch] = self._phases.turn_at(self._time_of(epoch))
        return first

    def _turn(self, position: Position) -> tuple["MixCourse", int, int]:
        """The course, its next turn, and the rows that are taken of that turn's batch."""
        course, epoch = self._serving(position.epoch)
        first, batches = course._first_turn(epoch), position.batch - course.first(epoch)
        if not self.shape.by_row:
            return course, first + batches, position.skip
        turn = first + batches * self.shape.width + position.skip
        return course, course._phases.turn_at(course._time_of(epoch + 1), turn), 0

    def _standing(self, position: Position) -> State:
        course, turn, skip = self._turn(position)
        phase, change = course._phases.holding(turn), len(self.changes)
        clock, begun = (
            phase.clock_at(turn),
            course._phases.at(np.array([turn]))[0][0] if skip else -1,
        )
        stops = dict(enumerate(course.start["stops"]))
        for number, units in enumerate(phase.had_before(turn).tolist()):
            own = course.sources[number].stops_after(units, skip * int(number == begun), change)
            stops[self.members[number]] = own
        in_epoch = clock.tokens - course._time_of(self._serving(position.epoch)[1])
        return {
            "epoch": position.epoch,
            "batch": position.batch,
            "clock": list(astuple(clock)),
            # A mix that ran out has ended its epoch early, and owes the next one nothing.
            "in_epoch": in_epoch if phase.interleaving else max(in_epoch, 0.0),
            "stops": [stops.get(number, []) for number in range(len(self.known))],
        }

    def _warn_of_overlaps(self, first_new: int) -> None:
        """A state does not list a view's rows, so only their numbers can show an overlap."""
        gone = [
            self.known[number]
            for number, stops in enumerate(self.start["stops"])
            if stops and number not in self.members
        ]
        for (name, split), number in zip(self.mix.sources.items(), self.members, strict=True):
            for old in gone if number >= first_new else ():
                is_alike = (old["version"], old["split"]) == (split.version, split.name)
                if is_alike and old["rows"] + len(split) > len(split.rows):
                    warn(
                        f"Source {name!r} is new and starts from its beginning, but shares rows "
                        f"with {_called(old)}, so some may come again early. Only a source of "
                        f"the very same rows goes on from where another stood."
                    )

    def _warn_of_spent(self, limited_before: dict[str, float]) -> None:
        for source in self.sources:
            epochs = self._limited.get(source.name)
            if epochs and epochs != limited_before.get(source.name) and not source.limit(epochs):
                warn(
                    f"Source {source.name!r} has had its max_epochs={epochs:g} already, and drops "
                    f"out. Epochs count from the run's start, so raise it to keep that source."
                )

    def _earlier(self, loader: Batcher, role: SourceRole, change: State) -> Batcher:
        earlier = loader._remade(loader._split, change["options"])
        return (
            earlier._serving(replace(role, by_row=change["mix"]["by_row"]))
            if "mix" in change
            else earlier
        )

    def _as_mix(self, state: State) -> State:
        """The state of a loader of one split, as if that had been a mix's only source."""
        legs, epoch = [*state.get("changes", ()), state], state["epoch"]
        identity = {name: state[name] for name in ("version", "split", "rows", "view")}
        known = {"name": None, **identity, "seed": state["options"]["seed"], "windows": epoch}
        tokens, gone, first = 0, 0.0, self.loaders[0]
        for split in (own for own in self.mix.sources.values() if own.fingerprint == state["view"]):
            if state["loader"] == first._kind().__name__:
                loader = first._remade(split, state["options"])
                course, tokens = course_after(legs[:-1], loader), loader._epoch_tokens()
                left = len(course.planned(epoch)[0].bounds) + course.first(epoch) - state["batch"]
                gone = 1 - left / max(len(course.fresh().planned(epoch)[0].bounds), left, 1)
        now = {"epoch": epoch, "batch": state["batch"], "in_epoch": gone * tokens}
        now["clock"] = [(epoch + gone) * tokens, "", 0]
        now["stops"] = [[[number, *Stop.of(leg)] for number, leg in enumerate(legs)]]
        return {"settings": self.mix.settings() | {"sources": None}, "known": [known], "now": now}


def _called(known: State) -> str:
    if known["name"] is None:
        return f"the run's first split ({known['split']} of version {known['version']})"
    return f"source {known['name']!r}"


def _new_source(name: str, split: Split, seed: int) -> State:
    own = derive(seed, "source", name) >> 12  # JSON holds it exactly
    return {"name": name, **asdict(identity_of(split)), "seed": own, "windows": 0}


def _matched(
    known: list[State], sources: Mapping[str, Split], seed: int
) -> tuple[list[State], list[int], list[str]]:
    """The known sources with any new ones, each source's number, and how any has other data."""
    known, members, data = list(known), [], []
    numbers = {own["name"]: number for number, own in enumerate(known)}
    for name, split in sources.items():
        renamed = (
            number
            for number, own in enumerate(known)
            if own["name"] not in sources and own["view"] == split.fingerprint
        )
        members.append(number := numbers[name] if name in numbers else next(renamed, len(known)))
        if number == len(known):
            known.append(_new_source(name, split, seed))
        known[number] = known[number] | {"name": name}
        found = data_differences(known[number], identity_of(split))
        data += [f"in source {name!r}, {difference}" for difference in found]
    return known, members, data
