import tracemalloc
from itertools import islice

import numpy as np
import pytest

from loaders.plans.classes import Batching, Classes, Draws, plan_classes
from loaders.plans.runs import expand
from loaders.plans.steps import RankSteps
from loaders.plans.stream import Stream

ROWS = 10**10


def ten_billion():
    """Two pairs, each with a class for all lengths up to 100 by 100."""
    groups, source, target = (axis.ravel() for axis in np.mgrid[:2, 1:101, 1:101])
    counts = np.where(groups, 100_000, 900_000)
    return Classes(groups, counts, groups, np.maximum(source, target), source - target)


@pytest.mark.parametrize("quota", [None, np.array([6, 4]) * 10**9])
@pytest.mark.parametrize("max_tokens, batch_size", [(4096, None), (None, 64)])
def test_ten_billion_rows_are_planned_from_the_class_table_alone(max_tokens, batch_size, quota):
    classes = ten_billion()
    edges = classes.counts.cumsum()
    assert edges[-1] == ROWS
    tracemalloc.start()
    batching = Batching(max_tokens, batch_size, False, True, False, 1)
    table = classes if batching.by_length else classes.by_group()
    draws = None if quota is None else Draws.of(table, quota, batching.seed, 1000)
    plan = plan_classes(table, lambda ranks: ranks, batching, 1000, draws)
    share = RankSteps(plan.bounds, len(plan.bounds) - 40_003, 37, 512, False)
    chunks = list(share.chunks(16))
    batches = [
        batch
        for chunk in chunks
        for batch in np.split(
            plan.rows(expand(chunk.starts, chunk.sizes)), chunk.sizes.cumsum()[:-1]
        )
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 5e6 and len(batches) == len(share) == 79
    fewest = ROWS / 64 if batch_size else classes.major @ classes.counts / 4096
    assert fewest <= len(plan.bounds) <= 1.02 * fewest
    rows = np.concatenate(batches)
    assert len(set(rows.tolist())) == len(rows) and 0 <= rows.min() < 2**33 < rows.max() < ROWS
    for batch in batches:
        members = edges.searchsorted(batch, "right")
        assert len(set(classes.pools[members])) == 1
        assert len(batch) <= (batch_size or 4096 // classes.major[members].max())


def test_a_stream_of_ten_billion_documents_starts_from_one_block():
    asked = []

    def measure(documents):
        asked.append(len(documents))
        return documents % 7 + 1

    stream = Stream(ROWS, measure, key=1)
    plan = stream.plan(4 * ROWS // 64, 64, 8, False)
    assert len(plan.bounds) == 4 * ROWS // 64 // 8
    (chunk,) = islice(RankSteps(plan.bounds, 0, 0, 1, False).chunks(4), 1)
    pieces = stream.pieces(plan.rows(expand(chunk.starts, chunk.sizes)) * 64, 64)
    assert pieces.lengths.sum() == 8 * 64 and pieces.documents.max() > 2**33
    assert sum(asked) < 200_000
