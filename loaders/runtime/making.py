"""What turns a constructor that takes a split into one that takes a mix too."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from loaders.errors import InputError
from loaders.format.origin import in_blocks
from loaders.mix import Mix
from loaders.runtime.batcher import SAMPLING, Batcher
from loaders.runtime.course import SplitCourse
from loaders.runtime.loader import Loader
from loaders.runtime.mix_course import MixCourse
from loaders.runtime.notices import about_source
from loaders.split import Split

Own = TypeVar("Own", bound=Loader)
Options = ParamSpec("Options")

_MOST_SCALE = 16


def or_mix(
    init: Callable[Concatenate[Own, Split, Options], None],
) -> Callable[Concatenate[Own, Split | Mix, Options], None]:
    """The loader of a mix has a loader of its own kind for each source."""

    @wraps(init)
    def make(self: Own, split: Split | Mix, *more: Any, **arguments: Any) -> None:
        if isinstance(split, Mix) and not more:
            _of_mix(self, split, arguments)
        else:
            init(self, split, *more, **arguments)  # type: ignore[arg-type]
            self._arguments = deepcopy(arguments)
            self._course = SplitCourse(self._copy())

    return make  # type: ignore[return-value]


def _of_mix(loader: Loader, mix: Mix, arguments: dict[str, Any]) -> None:
    if Batcher._is_sampling(arguments):
        raise InputError(
            f"A loader of a Mix takes neither {' nor '.join(SAMPLING)}. Make a source of each "
            f"corpus or pair with select(), and give the Mix their weights."
        )
    train = any(split.name == "train" for split in mix.sources.values())
    shared = loader._mix_arguments(list(mix.sources.values()), arguments)
    if shared.get("shuffle") is None:
        shared = shared | {"shuffle": train}
    # An option that no source takes is passed on, so that it is refused.
    unused_by_all = set.intersection(*map(loader._unused_options, mix.sources.values()))
    sources: list[Batcher] = []
    for name, split in mix.sources.items():
        unused = loader._unused_options(split) - unused_by_all
        with about_source(name):
            sources.append(loader._made(split, {x: shared[x] for x in shared.keys() - unused}))
        sources[-1]._train = train
    _check_fields(mix, sources[0]._with_fields)
    vars(loader).update(vars(sources[0]))
    loader._arguments = deepcopy(arguments)
    loader._would_alter_plan = any(source._would_alter_plan for source in sources)
    loader._course = course = MixCourse.of(mix, sources)
    used = [sources[number] for number in course.used()]
    _check_room(used)
    # Each source costs some calls in each chunk, so with many the chunks are larger.
    largest = max(source._batch_bytes for source in sources)
    loader._batch_bytes = largest // min(max(len(used), 1), _MOST_SCALE)


def _check_fields(mix: Mix, names: tuple[str, ...]) -> None:
    for name in names:
        by_type = {s.rows.schema.of_kind("field")[name].type: x for x, s in mix.sources.items()}
        if len(by_type) > 1:
            types = " and ".join(f"{kind} in source {x!r}" for kind, x in by_type.items())
            raise InputError(
                f"with_fields names {name!r}, whose type is {types}. Give it one `type` in the "
                f"corpora's `fields`."
            )


def _check_room(sources: list[Batcher]) -> None:
    """Sources of one artifact share its stage, and each has windows of its own."""
    stages: dict[int, list[Batcher]] = {}
    for source in sources:
        if (parts := source._split.parts) and parts.rows.segments.source.room:
            stages.setdefault(id(parts.rows.segments.source), []).append(source)
    for own in stages.values():
        views = [parts for source in own if (parts := source._split.parts)]
        sizes = {
            parts.rows.segments.names[number]: in_blocks(size)
            for parts in views
            for number, size in zip(parts.segments.tolist(), parts.sizes.tolist(), strict=True)
        }
        views[0].rows.segments.source.check_room(
            min(sum(source._room() for source in own), sum(sizes.values())),
            f"two windows of window_mb={own[0]._window_mb:g} for each of {len(own)} sources",
        )
