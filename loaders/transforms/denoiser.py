"""What the transforms share that make a source and a target of one text."""

from abc import abstractmethod
from dataclasses import dataclass

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.runs import NEVER
from loaders.tokenizer import Tokenizer
from loaders.transforms.transform import Transform, symbol_id
from loaders.views.view import View

Tags = tuple[tuple[str, ...], tuple[str, ...]]  # of the source and of the target


@dataclass(frozen=True, kw_only=True)
class Denoiser(Transform):
    """A transform that draws `source` and `target` from `text`, in lengths known beforehand."""

    STAGE = 3

    source_prefix: str | tuple[str, ...] | None = None
    target_prefix: str | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self._check_strings("source_prefix")
        self._check_strings("target_prefix")

    @property
    def states_tags(self) -> bool:
        """Whether the user has said which tags its rows get, even if that is none."""
        return self.source_prefix is not None or self.target_prefix is not None

    @abstractmethod
    def lengths(self, text: Array) -> tuple[Array, Array]:
        """Return the most ids that the source and the target have. They grow with the text's."""

    def mean_lengths(self, text: Array) -> tuple[Array, Array]:
        return self.lengths(text)

    def longest_text(self, tokenizer: Tokenizer) -> int:
        """Return the most ids that it can take at once."""
        return NEVER

    def tags(self, lang: str) -> Tags:
        """Return the tags that start a row in this language."""
        source, target = (
            tuple(x.replace("{source_lang}", lang).replace("{target_lang}", lang) for x in tags)
            for tags in (self.source_prefix or (), self.target_prefix or ())
        )
        return source, target

    def check(self, view: View) -> None:
        name = type(self).__name__
        if view.columns != (TEXT,):
            raise InputError(
                f"{name} makes a source and a target of one text, but this dataset has pairs. "
                f"Build a dataset with `lang` from the same corpus, and transform that."
            )
        for number in set(view.parts.groups.tolist()):
            source, target = self.tags(view.groups[number].langs[0])
            for tag in source + target:
                symbol_id(view.tokenizers[TEXT], tag, name)
