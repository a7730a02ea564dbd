"""Mix: several splits as one, in given shares of tokens."""

import math
import sys
from collections.abc import Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Any, Literal

from loaders.errors import InputError
from loaders.runtime.mix_table import MixTable
from loaders.runtime.options import number_between
from loaders.split import Split
from loaders.tokenizer import DICTIONARY, Tokenizer

BySource = Mapping[str, float]

_ARGUMENTS = "sources", "weights", "schedule", "max_epochs", "tokens", "temperature", "unit"


class Mix:
    """Stands wherever a loader takes a split. docs/mixing.md describes it.

    `weights` are shares of tokens, or of another `unit`. By default they are the sources' sizes,
    to the power 1 / `temperature`. `schedule` gives new ones from a count of tokens on. An epoch
    is `tokens`, by default the sources' sum.
    """

    def __init__(
        self,
        sources: Mapping[str, Split],
        weights: BySource | None = None,
        *,
        schedule: Mapping[int, BySource] | None = None,
        max_epochs: BySource | None = None,
        tokens: int | None = None,
        temperature: float | None = None,
        unit: Literal["tokens", "labels", "rows"] = "tokens",
    ) -> None:
        if not isinstance(sources, Mapping) or not sources:
            raise InputError(
                f"Mix takes splits by name, as in {{'web': split}}, not {sources!r:.80}."
            )
        for name, split in sources.items():
            if not isinstance(name, str) or not isinstance(split, Split):
                raise InputError(
                    f"Source {name!r} is {split!r:.80}. Give a split, such as "
                    f"loaders.load(...)['train'], under a name that is a string."
                )
        if not any(map(len, sources.values())):
            raise InputError("No source has a row. Check the select() or slice that made them.")
        self._sources = MappingProxyType(dict(sources))
        _check_vocabularies(self.sources)
        self._weights = None if weights is None else self._checked_weights("weights", weights)
        schedule = {} if schedule is None else schedule
        if not isinstance(schedule, Mapping):
            raise InputError(f"schedule={schedule!r:.80}: give weights by a count of tokens.")
        self._schedule = sorted(
            (_count("A key of schedule", point), self._checked_weights(f"schedule[{point}]", later))
            for point, later in schedule.items()
        )
        self._max_epochs = self._by_source("max_epochs", {} if max_epochs is None else max_epochs)
        self._tokens = None if tokens is None else _count("tokens", tokens)
        named = {*(self._weights or sources), *(x for _, later in self._schedule for x in later)}
        if unnamed := [name for name in sources if name not in named]:
            raise InputError(
                f"Source {unnamed[0]!r} has no weight. Give it one, or 0 to leave it out."
            )
        if unit not in ("tokens", "labels", "rows"):
            raise InputError(f"unit={unit!r}: give 'tokens', 'labels' or 'rows'.")
        if temperature is not None and weights is not None:
            raise InputError(
                "weights give the shares, and temperature works them out from the sources' sizes. "
                "Give only one of them."
            )
        self._unit, self._temperature = unit, None
        if temperature is not None:  # JSON has no infinity
            checked = number_between("temperature", temperature, 0.01, math.inf)
            self._temperature = min(checked, sys.float_info.max)

    @property
    def sources(self) -> Mapping[str, Split]:
        return self._sources

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARGUMENTS:
            raise InputError(
                f"Assigning to `{name}` would not change a mix: its arguments are fixed when it is "
                f"made. Make a new Mix and a new loader, and call that loader's "
                f"load_state_dict(old.state_dict(), strict=False) to go on from the old one."
            )
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix.from_settings, (dict(self.sources), self.settings())

    def __repr__(self) -> str:
        table = MixTable(self.sources, self._max_epochs, self._tokens)
        stages = self.stages(table.tokens, table.sizes_in(self._unit))
        return "\n".join(table.lines(stages))

    # The rest is what loaders read.

    def settings(self) -> dict[str, Any]:
        """Return the mix's arguments as a state holds them, in the types of JSON."""
        return {
            "sources": list(self.sources),
            "weights": self._weights and dict(self._weights),
            "schedule": [[point, dict(weights)] for point, weights in self._schedule],
            "max_epochs": dict(self._max_epochs),
            "tokens": self._tokens,
            "temperature": self._temperature,
            "unit": self._unit,
        }

    @classmethod
    def from_settings(cls, splits: Mapping[str, Split], settings: Mapping[str, Any]) -> "Mix":
        names = "weights", "max_epochs", "tokens", "temperature", "unit"
        arguments = {name: settings[name] for name in names}
        sources = {name: splits[name] for name in settings["sources"]}
        return cls(sources, schedule=dict(settings["schedule"]), **arguments)

    @property
    def weighted(self) -> list[bool]:
        """For each source, whether any stage gives it a weight."""
        stages = [self._weights or dict.fromkeys(self.sources, 1), *(x for _, x in self._schedule)]
        return [any(weights.get(name) for weights in stages) for name in self.sources]

    def stages(self, tokens: list[int], sizes: list[int]) -> list[tuple[int, list[Fraction]]]:
        """Return from which token on each source has which share of the tokens.

        `tokens` has each source's tokens, and `sizes` its size in the mix's unit.
        """
        natural: list[float] = list(sizes)
        if self._temperature is not None:
            # Rounded, since the last bits of a power differ between machines.
            powers = ((size / max(*sizes, 1)) ** (1 / self._temperature) for size in sizes)
            natural = [float(f"{x:.10g}") if n else 0 for x, n in zip(powers, sizes, strict=True)]
        first = self._weights or dict(zip(self.sources, natural, strict=True))
        scales = [Fraction(n, size) if size else 1 for n, size in zip(tokens, sizes, strict=True)]
        by_name = list(zip(self.sources, scales, strict=True))
        return [
            (point, [Fraction(str(weights.get(name, 0))) * scale for name, scale in by_name])
            for point, weights in [(0, first), *self._schedule]
        ]

    def _by_source(self, what: str, given: object) -> dict[str, float]:
        if not isinstance(given, Mapping):
            example = {next(iter(self.sources)): 2}
            raise InputError(f"{what}={given!r:.80}: give a dict by source, such as {example}.")
        if unknown := [name for name in given if name not in self.sources]:
            raise InputError(
                f"{what} names {unknown[0]!r}, which is no source. Choose from: "
                f"{', '.join(map(repr, self.sources))}."
            )
        return {name: number_between(f"{what}[{name!r}]", given[name], 0, 1e18) for name in given}

    def _checked_weights(self, what: str, given: object) -> dict[str, float]:
        weights = self._by_source(what, given)
        if not any(weights.values()):
            raise InputError(f"{what} gives no source a weight above 0.")
        for name, weight in weights.items():
            if weight and not len(self.sources[name]):
                raise InputError(
                    f"{what} names {name!r}, which has no rows. Give it a weight of 0."
                )
        return weights


def _count(what: str, value: Any) -> int:
    """Return a count of tokens, or refuse it. 1e9 is as good as 10**9."""
    if number_between(what, value, 1, 2**53) % 1:
        raise InputError(f"{what}={value!r}: give a whole number of tokens.")
    return int(value)


def _check_vocabularies(sources: Mapping[str, Split]) -> None:
    """Refuse a source whose ids mean other tokens than those of the first source."""
    (first, first_split), *others = sources.items()
    alike = set()
    for name, split in others:
        for column, theirs in split.tokenizers.items():
            # Where pairs meet plain text, each side must agree with that text.
            sides = [column] if column in first_split.columns else first_split.columns
            for ours in (first_split.tokenizers[side] for side in sides):
                if (ours.path, theirs.path) not in alike and (found := _difference(ours, theirs)):
                    raise InputError(
                        f"Sources {first!r} and {name!r} do not share a vocabulary for {column}: "
                        f"{found}. Build them with one pretrained tokenizer, or as corpora of one "
                        f"dataset and mix its select(corpus=...) views."
                    )
                alike.add((ours.path, theirs.path))


def _difference(one: Tokenizer, other: Tokenizer) -> str | None:
    if one.path == other.path:
        return None
    if len(one) != len(other):
        return f"one has {len(one):,} ids and the other {len(other):,}"
    for role in ("pad_id", "bos_id", "eos_id", "unk_id", "mask_id"):
        if (ours := getattr(one, role)) != (theirs := getattr(other, role)):
            return f"{role} is {ours} in one and {theirs} in the other"
    if (one.path / DICTIONARY).read_bytes() != (other.path / DICTIONARY).read_bytes():
        for id, (ours, theirs) in enumerate(
            zip(one.dictionary.tokens, other.dictionary.tokens, strict=True)
        ):
            if ours != theirs:
                return f"id {id:,} is {ours!r} in one and {theirs!r} in the other"
    return None
