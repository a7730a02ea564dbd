"""One tree for every count and merge, cut so that a new item changes only the tasks above it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from corpusmill.keys import short_digest

FAN_IN = 64  # the most outputs that one task adds up

T = TypeVar("T")


@dataclass(frozen=True)
class Branches(Generic[T]):
    """What one task of a tree takes, in the order of the items. One of the two is empty."""

    items: tuple[T, ...] = ()
    outputs: tuple[str, ...] = ()  # of tasks below it
    is_root: bool = False


def reduced(
    items: Sequence[T],
    name: Callable[[T], str],
    add: Callable[[Branches[T]], str],
    leaf_items: int | None = None,
) -> str:
    """Return the output of the root. `add` adds one task of the tree, and returns its output.

    An item's `name` should not change when others come and go. Few items make one task.
    """
    leaves = list(runs(list(map(name, items)), [1] * len(items), leaf_items or FAN_IN))
    if len(leaves) <= 1:
        return add(Branches(tuple(items), is_root=True))
    outputs = tuple(add(Branches(tuple(items[leaf]))) for leaf in leaves)
    while len(outputs) > FAN_IN:
        level = runs(outputs, [1] * len(outputs), FAN_IN)
        outputs = tuple(add(Branches(outputs=outputs[run])) for run in level)
    return add(Branches(outputs=outputs, is_root=True))


def runs(names: Sequence[str], sizes: Sequence[int], limit: float) -> Iterator[slice]:
    """Consecutive items of at most `limit` in all, or one that is larger.

    A stretch that is too large is cut before the item whose name has the smallest hash. So a cut
    stays where it is when items come and go elsewhere, which counting from the start would not.
    """
    seen, ranks = Counter[str](), []
    for name in names:
        seen[name] += 1
        ranks.append(short_digest(f"{name} {seen[name]}".encode()))
    totals = [0, *accumulate(sizes)]
    pending = [(0, len(names))] if names else []
    while pending:
        start, stop = pending.pop()
        if stop - start == 1 or totals[stop] - totals[start] <= limit:
            yield slice(start, stop)
        else:
            cut = min(range(start + 1, stop), key=ranks.__getitem__)
            pending += [(cut, stop), (start, cut)]
