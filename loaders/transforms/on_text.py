"""OnText: a user's own function as a transform."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from loaders.errors import InputError
from loaders.transforms.text_transform import Texts, TextTransform


@dataclass(frozen=True)
class OnText(TextTransform):
    """Calls `function(texts, generator)` for this share of the rows.

    `texts` has `source` and `target`, or `text`. The function returns a dict of those that it
    changes, and takes all that is random from the NumPy generator.
    """

    IS_NOISE = False

    function: Callable[[Texts, np.random.Generator], Mapping[str, str]]
    probability: float = 1.0

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"OnText takes a function of a row's texts and a generator, not "
                f"{self.function!r:.80}."
            )
        self._check_number("probability", 0, 1)

    @property
    def odds(self) -> tuple[float, ...]:
        return (self.probability,)

    def edit(self, texts: Texts, key: int, variant: int, langs: Mapping[str, str]) -> Texts:
        edited = self.function(dict(texts), np.random.default_rng(key))
        if not isinstance(edited, Mapping) or not all(
            side in texts and isinstance(text, str) for side, text in edited.items()
        ):
            raise InputError(
                f"OnText's function returned {edited!r:.80} for {texts!r:.200}. Return a dict of "
                f"strings under {' or '.join(map(repr, texts))}. A transform cannot drop a row."
            )
        return dict(edited)
