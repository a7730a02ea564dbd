"""What the transforms share that work on a row's text: decode it, edit it, and encode it again."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import MISSING
from loaders.format.schema import SOURCE
from loaders.tokenizer import Tokenizer
from loaders.transforms.codec import codec_of
from loaders.transforms.pieces_of_rows import from_lists, replaced
from loaders.transforms.transform import Drafts, Sides, Transform
from loaders.views.view import View

Texts = dict[str, str]  # by side. A source that a row lacks has no entry
Ids = dict[str, list[int]]  # likewise


@dataclass(frozen=True)
class TextTransform(Transform):
    # Noise is blind to what it changes. So it never sees a symbol, and adds no unknown id to a
    # target or to plain text. A user's function may do both.
    IS_NOISE: ClassVar[bool] = True

    @abstractmethod
    def edit(self, texts: Texts, key: int, variant: int, langs: Mapping[str, str]) -> Texts:
        """Return the sides of one row that it changes."""

    def check(self, view: View) -> None:
        if self.IS_NOISE and SOURCE in view.columns and (view.classes[:, 1] == MISSING).any():
            raise InputError(
                f"{type(self).__name__} changes a pair's source, but rows of {view.name} have "
                f"none, as a template or the hook made it part of the prompt. Build the dataset "
                f"without that."
            )

    def draw(self, rows: Drafts, variant: int) -> Sides:
        sides = [side for side in rows.sides if self.changes(side)]
        codecs = {side: codec_of(rows.tokenizers[side], self.IS_NOISE) for side in sides}
        langs = [dict(zip(rows.sides, group.langs, strict=True)) for group in rows.groups]
        changed: dict[str, dict[int, list[int]]] = {side: {} for side in sides}
        for row, (key, group) in enumerate(
            zip(rows.keys.tolist(), rows.group_numbers.tolist(), strict=True)
        ):
            old = {}
            for side in sides:
                values, starts, lengths = rows.sides[side]
                if lengths[row] != MISSING:
                    old[side] = values[starts[row] : starts[row] + lengths[row]].tolist()
            spelled = {x: codecs[x].decode(ids, rows.continues[x][row]) for x, ids in old.items()}
            texts = {side: spelled[side].text for side in spelled}
            new = {
                side: codecs[side].encode(
                    text, spelled[side].stand_ins, rows.continues[side][row], langs[group][side]
                )
                for side, text in self.edit(texts, key, variant, langs[group]).items()
                if text != spelled[side].text
            }
            if self.IS_NOISE and _misleads(old, new, rows.tokenizers):
                continue
            for side, ids in new.items():
                changed[side][row] = ids
        return {
            side: replaced(rows.sides[side], np.array(list(new)), from_lists(list(new.values())))
            for side, new in changed.items()
            if new
        }


def _misleads(old: Ids, new: Ids, tokenizers: Mapping[str, Tokenizer]) -> bool:
    """Return whether a model would learn an unknown id, or a change that its source does not show.

    `new` has the sides whose text was changed. A tokenizer that lowers all case hides that.
    """
    if SOURCE in new and new[SOURCE] == old[SOURCE]:
        return True
    return any(
        ids.count(unknown) > old[side].count(unknown)
        for side, ids in new.items()
        if side != SOURCE and (unknown := tokenizers[side].unk_id) is not None
    )
