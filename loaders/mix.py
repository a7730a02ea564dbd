"""Mix: several splits as one, in given shares of tokens."""

import math
import sys
from collections.abc import Iterator, Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from loaders.errors import InputError
from loaders.format.schema import SOURCE
from loaders.plans.runs import expand
from loaders.runtime.options import number_between
from loaders.split import Split
from loaders.tokenizer import DICTIONARY, Tokenizer

Shares = Mapping[str, float]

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
        weights: Shares | None = None,
        *,
        schedule: Mapping[int, Shares] | None = None,
        max_epochs: Shares | None = None,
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
        if not isinstance(schedule := {} if schedule is None else schedule, Mapping):
            raise InputError(f"schedule={schedule!r:.80}: give weights by a count of tokens.")
        self._schedule = sorted(
            (_count("A key of schedule", point), self._checked_weights(f"schedule[{point}]", own))
            for point, own in schedule.items()
        )
        self._max_epochs = self._by_source("max_epochs", {} if max_epochs is None else max_epochs)
        self._tokens = None if tokens is None else _count("tokens", tokens)
        named = {*(self._weights or sources), *(x for _, own in self._schedule for x in own)}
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
        sizes = {name: _stored_tokens(split) for name, split in self.sources.items()}
        total = self._tokens or sum(sizes.values())
        width = max(6, *map(len, sizes))
        lines = [f"Mix of {len(sizes)} sources, {total:,} tokens in an epoch"]
        for start, end, given, had in self._stages(list(sizes.values()), total):
            lines.append(f"From {start:,.0f} to {end:,.0f} tokens:")
            lines.append(f"  {'source':{width}} {'has':>18} {'gives':>18}  share  epochs by then")
            for (name, size), own, so_far in zip(sizes.items(), given, had, strict=True):
                epochs, share = so_far / size if size else 0, own / (end - start)
                is_spent = own and epochs > self._max_epochs.get(name, math.inf) * (1 - 1e-9)
                line = f"  {name:{width}} {size:18,} {own:18,.0f} {share:6.1%}  {epochs:.2f}"
                lines.append(f"{line}, its max_epochs" if is_spent else line)
            if end >= total and all(end >= point for point, _ in self._schedule):
                break
        else:
            lines.append("Then it ends, as every source with a weight has had its max_epochs.")
        return "\n".join(lines)

    # The rest is what loaders read.

    def settings(self) -> dict[str, Any]:
        """As JSON would return them."""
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

    def _stages(
        self, sizes: list[int], total: int
    ) -> Iterator[tuple[float, float, list[float], list[float]]]:
        """Each stretch of steady shares: its ends, and the sources' tokens in it and by then."""
        caps = [
            self._max_epochs.get(x, math.inf) * n for x, n in zip(self.sources, sizes, strict=True)
        ]
        in_unit = [_stored_size(split, self._unit) for split in self.sources.values()]
        stages, had = self.stages(sizes, in_unit), [0.0] * len(sizes)
        # The last stage is shown to the end of the epoch in which it starts.
        ends = [point for point, _ in stages[1:]] + [(stages[-1][0] // max(total, 1) + 1) * total]
        now = 0.0  # if a stage's sources have all dropped out, the next one begins early
        for (_, weights), end in zip(stages, ends, strict=True):
            while now < end:
                left = [
                    cap - own if own < cap * (1 - 1e-9) else 0
                    for cap, own in zip(caps, had, strict=True)
                ]
                shares = [float(w) if room else 0 for w, room in zip(weights, left, strict=True)]
                if not (whole := sum(shares)):
                    break
                lasts = (room * whole / s for room, s in zip(left, shares, strict=True) if s)
                stop = end if (first := now + min(lasts)) > end * (1 - 1e-9) else first
                given = [(stop - now) * share / whole for share in shares]
                had = [before + own for before, own in zip(had, given, strict=True)]
                yield now, stop, given, had
                now = stop

    def _by_source(self, what: str, given: object) -> dict[str, float]:
        if not isinstance(given, Mapping):
            example = {next(iter(self.sources)): 2}
            raise InputError(f"{what}={given!r:.80}: give a dict by source, such as {example}.")
        for name in (name for name in given if name not in self.sources):
            raise InputError(
                f"{what} names {name!r}, which is no source. Choose from: "
                f"{', '.join(map(repr, self.sources))}."
            )
        return {x: number_between(f"{what}[{x!r}]", own, 0, 1e18) for x, own in given.items()}

    def _checked_weights(self, what: str, given: object) -> dict[str, float]:
        weights = self._by_source(what, given)
        if not any(weights.values()):
            raise InputError(f"{what} gives no source a weight above 0.")
        for name in (x for x, weight in weights.items() if weight and not len(self.sources[x])):
            raise InputError(f"{what} names {name!r}, which has no rows. Give it a weight of 0.")
        return weights


def _count(what: str, value: Any) -> int:
    """1e9 is as good as 10**9."""
    if number_between(what, value, 1, 2**53) % 1:
        raise InputError(f"{what}={value!r}: give a whole number of tokens.")
    return int(value)


def _stored_tokens(split: Split) -> int:
    return int(split.classes[:, 1:-1].clip(0).sum(axis=1) @ split.classes[:, -1])


def _stored_size(split: Split, unit: str) -> int:
    """Return a source's size for the printed table. Its labels are taken from its first rows."""
    if unit == "rows":
        return len(split)
    if unit == "tokens" or not len(split):
        return _stored_tokens(split)
    if not split.rows.spans:
        is_learnt = np.array(split.rows.schema.roles) != SOURCE
        return int(split.classes[:, 1:-1][:, is_learnt].sum(axis=1) @ split.classes[:, -1])
    stored, labels = split.stored(np.arange(min(len(split), 4096))), 0
    for spans in split.rows.spans.values():
        values, starts, lengths = spans.gather(stored)
        edges = values[expand(starts, lengths)].astype(np.int64)
        labels += int((edges[1::2] - edges[::2]).sum())
    tokens = sum(int(split.rows.ids[side].lengths(stored).sum()) for side in split.columns)
    return round(labels / tokens * _stored_tokens(split))


def _check_vocabularies(sources: Mapping[str, Split]) -> None:
    (first, ours), *others = sources.items()
    alike = set()
    for name, split in others:
        for column, theirs in split.tokenizers.items():
            for own in (
                [ours.tokenizers[column]] if column in ours.columns else ours.tokenizers.values()
            ):
                if (own.path, theirs.path) not in alike and (found := _difference(own, theirs)):
                    raise InputError(
                        f"Sources {first!r} and {name!r} do not share a vocabulary for {column}: "
                        f"{found}. Build them with one pretrained tokenizer, or as corpora of one "
                        f"dataset and mix its select(corpus=...) views."
                    )
                alike.add((own.path, theirs.path))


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
