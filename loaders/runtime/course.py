"""A loader's way through the epochs of one split, across resumes that changed its options.

A state lists each earlier set of options and where it stopped. Loading it goes through that list,
and takes from the epoch what each of them took. Nothing is built, and only an epoch in which the
order of the rows changed has to list those that are left.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from loaders.batches.builder import Builder
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.kept import Kept
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.plans.sampling import apportioned
from loaders.plans.tally import Tally
from loaders.runtime.batcher import Batcher
from loaders.runtime.leftovers import ListedBuilder, leftover_rows, leftover_view
from loaders.runtime.state import Position, SplitIdentity, State, check_fit, data_differences
from loaders.split import Split

# Options that decide neither the order of the rows nor where batches end, and those that decide
# only the latter.
_CONTENT = {"accumulate", "mask_probability", "whole_words", "time_major", "isolate"}
_BUDGET = {"batch_size", "max_tokens", "max_rows", "drop_last", "is_source"}


class Stop(NamedTuple):
    """How far some options went."""

    epoch: int
    batch: int
    skip: int

    @classmethod
    def of(cls, saved: State) -> "Stop":
        return cls(saved["epoch"], saved["batch"], saved.get("skip", 0))


@dataclass(frozen=True, eq=False)
class Rest:
    """What is left of an epoch."""

    epoch: int
    loader: Batcher  # of the split, or of a view of what is left
    first: int = 0  # the number of its first batch
    origins: Array | None = None  # of such a view: its rows' positions in the split
    slots: Kept | None = None  # of the loader's plan

    def planned(self) -> tuple[EpochPlan, Builder]:
        plan, builder = self.loader._epoch(self.epoch)
        if self.slots is not None:
            plan = plan.only(self.slots)
        if self.loader._role is not None:
            plan = replace(plan, bounds=plan.bounds.evenly())
        return plan, builder


@dataclass(frozen=True, eq=False)
class SplitCourse:
    loader: Batcher
    rest: Rest | None = None  # of the epoch of the last change
    tally: Tally | None = None  # if a change met sampled rows
    skipped: int = 0  # tokens, at the last change
    is_unbroken: bool = False  # the last change left the plan as it was
    changes: list[State] = field(default_factory=list)

    @property
    def name(self) -> str:
        return repr(self.loader._split)

    @property
    def begins(self) -> Position:
        """Where the last change was."""
        return Position(*Stop.of(self.changes[-1])[:2]) if self.changes else Position()

    def first(self, epoch: int) -> int:
        """The number of the first batch that `planned` has."""
        return self.rest.first if self.rest and self.rest.epoch == epoch else 0

    def planned(self, epoch: int) -> tuple[EpochPlan, Builder]:
        rest = self._rest_of(epoch)
        plan, builder = rest.planned()
        if rest.origins is not None:
            builder = ListedBuilder(builder, rest.loader, rest.origins)
        return plan, builder

    def contents(self, builder: Builder, rows: Array) -> list[tuple[str, Split, Array, Array]]:
        return [(self.loader._split.name, self.loader._split, *builder.contents(rows))]

    def passed(self, position: Position) -> None:
        """Nothing happens along the way."""

    def has_ended(self, epoch: int) -> bool:
        return False

    def saved(self, position: Position) -> State:
        own = asdict(identity_of(self.loader._split))
        return own | ({"changes": self.changes} if self.changes else {})

    def fresh(self) -> "SplitCourse":
        return SplitCourse(self.loader)

    def resumed(self, state: State, ours: State, strict: bool) -> tuple["SplitCourse", bool]:
        """And whether the options have changed."""
        if "mix" in state:
            raise InputError(
                "The state is that of a mix, and this loader has a split. To go on with one of "
                "its sources, make a Mix of that one and pass strict=False."
            )
        data = data_differences(state, identity_of(self.loader._split))
        changes = list(state.get("changes", ()))
        if is_changed := check_fit(state, ours, data, [], strict):
            changes.append(change_from(state))
        return course_after(changes, self.loader), is_changed

    def before(self, change: int) -> "SplitCourse":
        """The course up to that change."""
        loader = self.loader._remade(self.loader._split, self.changes[change]["options"])
        return course_after(self.changes[:change], loader)

    @property
    def options(self) -> dict[str, Any]:
        return self.loader._saved_options()

    def followed_by(self, new: Batcher, stop: Stop) -> "SplitCourse":
        """It is of the same split, and goes on from there."""
        epoch, old, rest = stop.epoch, self.loader, self._rest_of(stop.epoch)
        then, now = old._plan_options(epoch), new._plan_options(epoch)
        changed = {name for name in {*then, *now} - _CONTENT if then.get(name) != now.get(name)}
        reordered, tally = changed - _BUDGET, None if new._role else self.tally
        own = new if rest.origins is None else new._over(rest.loader._split)
        own = own._keeping(rest.loader._places)
        if new._role and self.tally:  # a source keeps no tally, so its rows must come level first
            reordered.add("is_source")
        if not changed and not stop.skip:
            return SplitCourse(new, replace(rest, loader=own), tally, is_unbroken=True)

        taken, is_sampled = stop.batch - rest.first, old._quota is not None or bool(self.tally)
        is_untouched = not (taken or stop.skip or rest.slots or rest.loader._places)
        if is_untouched and rest.origins is None and not (is_sampled and reordered):
            return SplitCourse(new, Rest(epoch, new, stop.batch), tally)
        plan, builder = rest.planned()
        check_within(plan, taken, stop)
        if not reordered:
            slots = (rest.slots or Kept.everything()).without(*plan.taken(taken, stop.skip))
            return SplitCourse(new, Rest(epoch, own, stop.batch, rest.origins, slots), tally)

        if is_sampled or new._quota is not None:
            left = leftover_rows(plan, taken, stop.skip)
            tally = self._tally(new, epoch, left if rest.origins is None else rest.origins[left])
            rest = replace(_sampled(new, tally, epoch), first=stop.batch)
            return SplitCourse(new, rest, None if new._role else tally)
        if reordered == {"seq_len"} and old._is_cut_stream():
            # Such a plan's slots are taken in their order.
            count = int(plan.taken(taken, stop.skip)[1].sum())
            count += int(rest.slots.starts[0]) if rest.slots else 0
            own = own._keeping(rest.loader._places_after(epoch, count))
            rest = Rest(epoch, own, stop.batch, rest.origins)
            return SplitCourse(new, rest, skipped=own._left_out())
        left_over = leftover_view(rest.loader, plan, builder, taken, stop.skip)
        origins = left_over.positions if rest.origins is None else rest.origins[left_over.positions]
        own = new._over(left_over.view(new._split[origins]))
        rest = Rest(epoch, own, stop.batch, origins)
        return SplitCourse(new, rest, skipped=left_over.skipped + own._left_out())

    def _rest_of(self, epoch: int) -> Rest:
        if self.rest and self.rest.epoch == epoch:
            return self.rest
        if self.tally is None or epoch < self.tally.epoch:
            return Rest(epoch, self.loader)
        if epoch not in self._latest:
            self._latest.clear()
            self._latest[epoch] = _sampled(self.loader, self.tally, epoch)
        return self._latest[epoch]

    @cached_property
    def _latest(self) -> dict[int, Rest]:
        return {}

    def _tally(self, new: Batcher, epoch: int, left: Array) -> Tally:
        """`left` has the rows that this epoch had still to give."""
        split, old = new._split, self.loader
        groups = split.group_of(split.stored(np.arange(len(split))))
        sizes = np.bincount(groups, minlength=len(split.groups))
        if self.tally is not None:
            counts = self.tally.counts_after(epoch)
        elif old._quota is not None:
            # Each group draws its rows in one order, over and over, and is so far into it.
            usable = groups[old._usable.in_split(np.arange(len(old._usable.view)))]
            drawn = [
                (epoch + 1) * int(q) % max(int(n), 1)
                for q, n in zip(old._quota, np.bincount(usable, minlength=len(sizes)), strict=True)
            ]
            plan, _ = old._drawing(np.array(drawn))._epoch(0)
            counts = np.bincount(leftover_rows(plan, 0, 0), minlength=len(split))
        else:
            counts = np.zeros(len(split), np.int64)
        counts -= np.bincount(left, minlength=len(split))
        quota = sizes if new._quota is None else new._quota
        first = apportioned(len(left), quota)
        if new._role:  # rows that are behind catch up, as later epochs have every row once
            most = np.full(len(sizes), counts.min())
            np.maximum.at(most, groups, counts)
            behind = np.bincount(groups, most[groups] - counts, len(sizes)).astype(np.int64)
            first = np.where(behind, behind, sizes)
        return Tally(counts, groups, derive(new._seed, "tally"), epoch, first, quota)


def _sampled(loader: Batcher, tally: Tally, epoch: int) -> Rest:
    rows = tally.rows(epoch)
    return Rest(epoch, loader._over(loader._split[rows]), 0, rows)


def identity_of(split: Split) -> SplitIdentity:
    return SplitIdentity(split.version, split.name, len(split), split.fingerprint)


def change_from(state: State) -> State:
    """What a later state keeps of this one."""
    return {"options": state["options"], **Stop.of(state)._asdict()}


def check_within(plan: EpochPlan, batches: int, stop: Stop) -> None:
    """So many of its batches must be there to take."""
    needed = batches + (stop.skip > 0)
    if batches < 0 or plan.bounds.at_most(needed) < needed:
        raise InputError(
            f"The state's batch {stop.batch:,} is past its epoch's end. Pass what state_dict() "
            f"returned, unchanged."
        )


def replayed(loaders: Sequence[Batcher], stops: Sequence[Stop]) -> SplitCourse:
    """Each loader but the last went up to its stop."""
    course = SplitCourse(loaders[0])
    for loader, stop in zip(loaders[1:], stops, strict=True):
        course = course.followed_by(loader, stop)
    return course


def course_after(changes: list[State], loader: Batcher) -> SplitCourse:
    # An epoch's changes leave nothing behind in later ones, until rows are sampled.
    sampled = (n for n, change in enumerate(changes) if loader._is_sampling(change["options"]))
    needed = changes[: max(next(sampled, len(changes)), 1)]
    start = sum(change["epoch"] < needed[-1]["epoch"] for change in needed)
    earlier = [loader._remade(loader._split, change["options"]) for change in changes[start:]]
    course = replayed([*earlier, loader], [Stop.of(change) for change in changes[start:]])
    return replace(course, changes=changes)
