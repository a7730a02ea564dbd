"""A loader's data under its options: all that does not depend on how far a run has come."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loaders.batches.fields import chosen_fields
from loaders.batches.fillers import FillerBuilder
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.origin import in_blocks
from loaders.format.schema import PROMPT
from loaders.format.segments import SegmentedRows
from loaders.mix import Mix
from loaders.plans.dealing import MOST_SEGMENTS, fair_share, is_one_window, largest_window
from loaders.plans.keys import derive
from loaders.plans.source import Dealer
from loaders.plans.window_rows import SourceRows
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.notices import about_source
from loaders.runtime.options import row_numbers
from loaders.runtime.reader import Reader
from loaders.split import Split


def splits_of(data: object, loader: str) -> list[Split]:
    if isinstance(data, Mix):
        return list(data.sources.values())
    if isinstance(data, Split):
        return [data]
    raise InputError(
        f"{loader} takes a split, such as loaders.load(...)['train'], or a Mix, not {data!r:.80}."
    )


@dataclass(frozen=True, eq=False)
class SourceSpec:
    """Which rows one source has: a split, or one group of a split that is sampled."""

    member: int  # the split's number among the loader's
    split: Split
    group: int | None
    window_bytes: int

    @cached_property
    def parts(self) -> Array:
        return _parts(self.split, self.group)

    @property
    def sizes(self) -> Array:
        return self.split.parts.sizes[self.parts]

    def dealer(
        self, options: Options, batching: Batching, role: Role, seed: int, columns: SegmentedRows
    ) -> Dealer:
        """Return what deals this source into windows. `seed` is that of the split in its run."""
        shares_batches = role.is_mixed and role.by_row and options.shuffle
        return Dealer(
            SourceRows(self.split, batching.usable, columns),
            batching.layout,
            self.parts,
            self.window_bytes,
            seed if self.group is None else derive(seed, "group", self.group),
            role.train,
            deals_anew=not role.is_mixed,
            kept_apart=(options.batch_size or 0) if shares_batches else 0,
        )


class Setup:
    def __init__(self, data: Split | Mix, options: Options) -> None:
        self.data, self.splits = data, splits_of(data, options.LOADER)
        self.mix = data if isinstance(data, Mix) else None
        self.train = any(split.name == "train" for split in self.splits)
        self.options = options = options.resolved(self.splits, self.train)
        is_mixed = self.mix is not None or options.sampling is not None
        self.role = options.role(self.splits, self.train, is_mixed)
        self.names = list(self.mix.sources) if self.mix else [self.splits[0].name]
        self.batchings: list[Batching] = []
        for name, split in zip(self.names, self.splits, strict=True):
            with about_source(name) if self.mix else nullcontext():
                chosen_fields(split.rows.fields, options.with_fields)
                _check_denoising(split, options)
                self.batchings.append(options.batching(split, self.role))
        self._check_field_types()
        self.finishing = options.finishing(self.splits)
        self.quotas: Array | None = None  # each source's rows in an epoch, if groups are sampled
        self.specs, self.used = self._specs()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "readers"}

    def _specs(self) -> tuple[list[SourceSpec], list[bool]]:
        """Return the sources, and whether each ever gives a row."""
        options, split = self.options, self.splits[0]
        chosen: Sequence[tuple[int, int | None]] = [(n, None) for n in range(len(self.splits))]
        used = self.mix.weighted if self.mix else [True]
        if options.sampling is not None and len(split):
            groups = np.unique(split.parts.groups)
            self.quotas = options.quotas(self.batchings[0].usable)[groups]
            chosen, used = [(0, group) for group in groups.tolist()], (self.quotas > 0).tolist()
        sizes = [
            int(self.splits[member].parts.sizes[_parts(self.splits[member], group)].sum())
            for (member, group), is_used in zip(chosen, used, strict=True)
            if is_used
        ]
        share = fair_share(sizes, int(options.window_mb * 2**20))
        return [SourceSpec(n, self.splits[n], group, share) for n, group in chosen], used

    @cached_property
    def readers(self) -> list[Reader]:
        """Each source's reader. Sources of one stored split share one if each is one window."""
        sharing: dict[object, list[int]] = {}
        for number, spec in enumerate(self.specs):
            is_small = self.used[number] and is_one_window(spec.sizes, spec.window_bytes)
            alike = spec.split.rows.segments, spec.split.drawing
            sharing.setdefault(alike if is_small else number, []).append(number)
        with_prompt = any(map(_has_prompts, self.splits))
        readers: dict[int, Reader] = {}
        for key, numbers in sharing.items():
            specs = [self.specs[number] for number in numbers]
            segments = [x.split.parts.segments[x.parts] for x in specs]
            rows = specs[0].split.rows
            # These columns have a mapping of their own, which no other loader of the split moves.
            columns = SegmentedRows(rows.segments, rows.classes)
            wanted = RowColumns.of(columns, self.options.with_fields, with_prompt)
            builder = self.batchings[specs[0].member].builder
            filler = FillerBuilder(builder, wanted, specs[0].split)
            fixed = None if isinstance(key, int) else np.unique(np.concatenate(segments))
            readers |= dict.fromkeys(numbers, Reader(columns, builder(wanted), filler, fixed))
        return [readers[number] for number in range(len(self.specs))]

    def rows_named(self, index: object, source: object) -> tuple[int, Array]:
        """Return the number of the split that a user names, and the positions of its rows."""
        if source is None and len(self.names) == 1:
            source = self.names[0]
        if source not in self.names:
            names = ", ".join(map(repr, self.names))
            raise InputError(f"source={source!r}: give the source that has those rows: {names}.")
        member = self.names.index(str(source))
        return member, row_numbers(index, len(self.splits[member]))

    def check_room(self) -> None:
        """Refuse a stage that cannot hold two windows. Sources of one artifact share its stage."""
        stages: dict[int, list[SourceSpec]] = {}
        for spec, is_used in zip(self.specs, self.used, strict=True):
            if is_used and (stage := spec.split.rows.segments.source).room:
                stages.setdefault(id(stage), []).append(spec)
        for specs in stages.values():
            files: dict[str, int] = {}
            needed = 0
            for spec in specs:
                parts, sizes = spec.split.parts, in_blocks(spec.sizes)
                names = (parts.rows.segments.names[n] for n in parts.segments[spec.parts])
                files |= dict(zip(names, sizes.tolist(), strict=True))
                window = largest_window(sizes, spec.window_bytes)
                needed += min(2 * (window + 4096 * min(len(sizes), MOST_SEGMENTS)), sizes.sum())
            what = f"two windows of window_mb={self.options.window_mb:g}"
            if len(specs) > 1:
                what += f", which {len(specs)} sources share"
            specs[0].split.rows.segments.source.check_room(min(needed, sum(files.values())), what)

    def _check_field_types(self) -> None:
        for field in self.options.with_fields:
            by_type = {
                split.rows.schema.of_kind("field")[field].type: name
                for name, split in zip(self.names, self.splits, strict=True)
            }
            if len(by_type) > 1:
                types = " and ".join(f"{kind} in source {x!r}" for kind, x in by_type.items())
                raise InputError(
                    f"with_fields names {field!r}, whose type is {types}. Give it one `type` in "
                    f"the corpora's `fields`."
                )


def _check_denoising(split: Split, options: Options) -> None:
    if split.drawing and split.drawing.denoiser and not options.TAKES_DENOISERS:
        raise InputError(
            f"{type(split.drawing.denoiser).__name__} makes a source and a target, which "
            f"{options.LOADER} does not take from it. Use PairLoader, with source_as_prompt=True "
            f"for a decoder-only model."
        )


def _has_prompts(split: Split) -> bool:
    denoiser = split.drawing and split.drawing.denoiser
    return PROMPT in split.rows.ids or bool(denoiser and denoiser.target_prefix)


def _parts(split: Split, group: int | None) -> Array:
    groups = split.parts.groups
    return np.arange(len(groups)) if group is None else np.flatnonzero(groups == group)
