"""A view's transforms together, with the room that they need. It holds none of the view's rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from loaders import transforms
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import PROMPT, SOURCE, TARGET, TEXT
from loaders.transforms.chain import Chain
from loaders.transforms.chance import rekeyed
from loaders.transforms.denoiser import Denoiser
from loaders.transforms.pieces_of_rows import concatenated, from_lists, taken
from loaders.transforms.room import Room, measured_room
from loaders.transforms.stored import Drafting, Originals
from loaders.transforms.text_transform import TextTransform
from loaders.transforms.transform import Sides, Transform
from loaders.views.view import View

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Drawing:
    steps: tuple[Transform, ...]
    drafting: Drafting
    room: Room  # for all steps but a denoiser, whose lengths are known

    @classmethod
    def of(cls, view: View, steps: Sequence[Transform]) -> "Drawing":
        """Refuse steps that do not fit the view or each other, and measure the room of the rest."""
        _check(view, steps)
        drafting = _drafting(view)
        return cls(tuple(steps), drafting, measured_room(view, drafting, _chain(steps)))

    @classmethod
    def from_saved(cls, view: View, saved: Json) -> "Drawing":
        """Return one that plans as the saved one did. It cannot call a user's function."""
        steps = []
        for name, settings in saved["steps"]:
            gone = {"function": _gone} if "function" in settings else {}
            steps.append(getattr(transforms, name)(**settings | gone))
        return cls(tuple(steps), _drafting(view), Room.from_saved(saved["room"]))

    @cached_property
    def saved(self) -> Json:
        """What a state holds of it, as JSON would return that."""
        steps = [
            (type(step).__name__, {x.name: getattr(step, x.name) for x in fields(step)})
            for step in self.steps
        ]
        return dict(
            json.loads(json.dumps({"steps": steps, "room": self.room.saved()}, default=_name))
        )

    @cached_property
    def chain(self) -> Chain:
        return _chain(self.steps)

    @property
    def denoiser(self) -> Denoiser | None:
        return last if isinstance(last := self.steps[-1], Denoiser) else None

    def edits_text(self, side: str) -> bool:
        """Return whether a side of a drawn row may be another text than the stored one."""
        edits = (step for step in self.steps if isinstance(step, TextTransform | Denoiser))
        return any(step.changes(side) for step in edits)

    def lengths(self, chained: Array, groups: Array, on_average: bool = False) -> Array:
        """Return [rows, sides] of a batch, from the lengths that the chain gives."""
        if (denoiser := self.denoiser) is None:
            return chained
        measure = denoiser.mean_lengths if on_average else denoiser.lengths
        tags = np.column_stack([self.tags[side].lengths[groups] for side in (SOURCE, TARGET)])
        return np.asarray(np.column_stack(measure(chained[:, 0])) + tags)

    def draw(self, originals: Originals, cases: Array, extra: Array | None) -> Sides:
        """Return the rows' new ids by column. `extra` is [rows, sides]: how much each may grow."""
        rows, heads = originals.drafts, originals.heads
        if self.chain.steps:
            if extra is not None:
                sides = zip(rows.sides.items(), extra.T, strict=True)
                rows = replace(rows, room={x: ids.lengths + more for (x, ids), more in sides})
            rows = replace(rows, sides=self.chain.draw(rows, cases))
        sides_now = rows.sides
        if self.denoiser:
            sides_now = self.denoiser.draw(replace(rows, keys=rekeyed(rows.keys, 1000)), 0)
            heads = {side: taken(tags, rows.group_numbers) for side, tags in self.tags.items()}
        drawn = {
            side: concatenated(heads[side], ids)._replace(lengths=heads[side].lengths + ids.lengths)
            for side, ids in sides_now.items()
        }
        if TARGET in heads:
            prompts = heads[TARGET].lengths if originals.prompts is None else originals.prompts
            drawn[PROMPT] = heads[TARGET]._replace(lengths=prompts)
        return drawn

    @cached_property
    def tags(self) -> Sides:
        """The ids that a denoiser puts before each side, with a row for each group."""
        assert self.denoiser
        index = self.drafting.tokenizers[TEXT].dictionary.index
        by_group = [self.denoiser.tags(group.langs[0]) for group in self.drafting.groups]
        return {
            side: from_lists([list(map(index, tags[number])) for tags in by_group])
            for number, side in enumerate([SOURCE, TARGET])
        }


def described(saved: Json | None) -> str:
    """Return saved transforms as a user would write them."""
    calls = (
        f"{name}({', '.join(f'{x}={y!r}' for x, y in settings.items() if y is not None)})"
        for name, settings in (saved["steps"] if saved else ())
    )
    return ", ".join(calls) or "none"


def _check(view: View, steps: Sequence[object]) -> None:
    if view.rows.schema.is_chat or view.rows.ids.keys() - {SOURCE, TARGET, TEXT, PROMPT}:
        raise InputError(
            "Transforms are for plain text and pairs. They would not keep apart what a model "
            "learns of a conversation or a preference. Change those with the dataset's `hook`."
        )
    checked = []
    for step in steps:
        if not isinstance(step, Transform):
            raise InputError(
                f"transform takes those of loaders.transforms, such as SubwordDropout(0.1), not "
                f"{step!r:.80}. Put a function of your own in OnText(function)."
            )
        checked.append(step)
    for first, second in pairwise(checked):
        names = type(first).__name__, type(second).__name__
        if isinstance(first, Denoiser) and isinstance(second, Denoiser):
            raise InputError(
                f"{names[0]} and {names[1]} each make a pair of the text. Give each a view of its "
                f"own, and put both in a Mix."
            )
        if first.STAGE > second.STAGE:
            raise InputError(f"{names[1]} would undo what {names[0]} has done. Put it before that.")
    for step in checked:
        step.check(view)


def _drafting(view: View) -> Drafting:
    return Drafting({side: view.tokenizers[side] for side in view.columns}, view.groups)


def _chain(steps: Sequence[Transform]) -> Chain:
    return Chain([step for step in steps if not isinstance(step, Denoiser)])


def _name(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _gone(texts: object, generator: object) -> NoReturn:
    raise InputError(
        "That batch is from before the transforms were changed, and depends on OnText's function. "
        "To trace it, load a state of that time with the transforms as they were."
    )
