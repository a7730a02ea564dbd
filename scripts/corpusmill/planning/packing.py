"""Packing a list into runs so that a new item changes only the runs around it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from corpusmill.keys import short_digest

FAN_IN = 64  # the most outputs that one task adds up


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
