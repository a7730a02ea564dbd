"""A loader's data under its options: all that does not depend on how far a run has come."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.fields import chosen_fields
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.origin import in_blocks
from loaders.format.schema import PROMPT
from loaders.format.segments import SegmentedRows
from loaders.mix import Mix
from loaders.plans.dealing import MOST_SEGMENTS, is_one_window, largest_window, shared_window_bytes
from loaders.plans.keys import derive
from loaders.plans.source import Dealer
from loaders.plans.window_rows import SourceRows, StoredRows
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.notices import about_source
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
class Supply:
    """The rows of one source: a split, or one group of a split that is sampled."""

    member: int  # the split's place among the loader's
    split: Split
    group: int | None
    window_bytes: int

    @cached_property
    def parts(self) -> Array:
        return _parts(self.split, self.group)

    @property
    def sizes(self) -> Array:
        return self.split.parts.sizes[self.parts]

    def dealer(self, batching: Batching, role: Role, seed: int, columns: SegmentedRows) -> Dealer:
        """`seed` is that of the split in its run."""
        rows = SourceRows(self.split, batching.usable, columns)
        layout = batching.layout.for_source(StoredRows(rows, self.parts, False).count)
        seed = seed if self.group is None else derive(seed, "group", self.group)
        return Dealer(
            rows, layout, self.parts, self.window_bytes, seed, role.train, not role.is_mixed
        )


@dataclass(frozen=True, eq=False)
class Lane:
    """A reader with its builder. Sources of one stored split share one if each is one window."""

    reader: Reader
    builder: Builder
    segments: Array | None  # all of those sources'. None for one source that goes by windows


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
                self.batchings.append(options.batching(split, self.role))
        self._check_field_types()
        self.finishing = options.finishing(self.splits)
        self.quotas: Array | None = None  # each source's rows in an epoch, if groups are sampled
        self.supplies, self.used = self._supplies()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lanes"}

    def _supplies(self) -> tuple[list[Supply], list[bool]]:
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
        share = shared_window_bytes(sizes, int(options.window_mb * 2**20))
        return [Supply(n, self.splits[n], group, share) for n, group in chosen], used

    @cached_property
    def lanes(self) -> list[Lane]:
        """By source."""
        sharing: dict[object, list[int]] = {}
        for number, supply in enumerate(self.supplies):
            is_small = self.used[number] and is_one_window(supply.sizes, supply.window_bytes)
            sharing.setdefault(supply.split.rows.segments if is_small else number, []).append(
                number
            )
        with_prompt = any(PROMPT in split.rows.ids for split in self.splits)
        lanes: dict[int, Lane] = {}
        for key, numbers in sharing.items():
            supplies = [self.supplies[number] for number in numbers]
            reader = Reader(supplies[0].split.rows)
            columns = RowColumns.of(reader.columns, self.options.with_fields, with_prompt)
            segments = np.unique(
                np.concatenate([x.split.parts.segments[x.parts] for x in supplies])
            )
            builder = self.batchings[supplies[0].member].builder(columns)
            lane = Lane(reader, builder, None if isinstance(key, int) else segments)
            lanes |= dict.fromkeys(numbers, lane)
        return [lanes[number] for number in range(len(self.supplies))]

    def check_room(self) -> None:
        """Refuse a stage that cannot hold two windows. Sources of one artifact share its stage."""
        stages: dict[int, list[Supply]] = {}
        for supply, is_used in zip(self.supplies, self.used, strict=True):
            if is_used and (stage := supply.split.rows.segments.source).room:
                stages.setdefault(id(stage), []).append(supply)
        for supplies in stages.values():
            files: dict[str, int] = {}
            needed = 0
            for supply in supplies:
                parts, sizes = supply.split.parts, in_blocks(supply.sizes)
                names = (parts.rows.segments.names[n] for n in parts.segments[supply.parts])
                files |= dict(zip(names, sizes.tolist(), strict=True))
                window = largest_window(sizes, supply.window_bytes)
                needed += min(2 * (window + 4096 * min(len(sizes), MOST_SEGMENTS)), sizes.sum())
            what = f"two windows of window_mb={self.options.window_mb:g}"
            if len(supplies) > 1:
                what += f", which {len(supplies)} sources share"
            supplies[0].split.rows.segments.source.check_room(
                min(needed, sum(files.values())), what
            )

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


def _parts(split: Split, group: int | None) -> Array:
    groups = split.parts.groups
    return np.arange(len(groups)) if group is None else np.flatnonzero(groups == group)
