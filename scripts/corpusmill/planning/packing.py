"""Packing a list into runs so that a new item changes only the runs around it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

from corpusmill.keys import short_digest

FAN_IN = 64  # the most outputs that one task adds up

T = TypeVar("T")


def in_rounds(items: Sequence[T], add: Callable[[Sequence[T], Sequence[str], bool], str]) -> str:
    """One output for all items. `add` takes items, earlier outputs, and whether it is the last."""
    if len(items) <= FAN_IN:
        return add(items, (), True)
    found = [
        add(items[first : first + FAN_IN], (), False) for first in range(0, len(items), FAN_IN)
    ]
    return add((), narrowed_down(found, lambda some: add((), some, False)), True)


def narrowed_down(outputs: Sequence[str], merge: Callable[[Sequence[str]], str]) -> Sequence[str]:
    """At most FAN_IN outputs that stand for these. `merge` adds the task that sums some."""
    while len(outputs) > FAN_IN:
        outputs = [merge(outputs[run]) for run in runs(outputs, [1] * len(outputs), FAN_IN)]
    return outputs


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
