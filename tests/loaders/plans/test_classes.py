"""A window is planned from its class table alone, however many rows it has."""

import tracemalloc

import numpy as np
import pytest

import loaders
from benchmarks.synthetic import synthetic_artifact
from loaders.plans.keys import Keys
from loaders.plans.padded_rows import Measures, PaddedRows
from loaders.plans.runs import expand
from loaders.plans.stream import Stream
from loaders.plans.window_rows import Extent

ROWS = 10**10


class TenBillionRows:
    """Two pairs, each with a class for all lengths up to 100 by 100. A row is its own ordinal."""

    count, group_runs = ROWS, (np.arange(2), np.array([9, 1]) * 10**9)
    in_order = by_class = staticmethod(np.asarray)

    def __init__(self):
        groups, source, target = (axis.ravel() for axis in np.mgrid[:2, 1:101, 1:101])
        self.table = np.column_stack([groups, source, target, np.where(groups, 100_000, 900_000)])
        self.measured = 0

    def sides(self, rows):
        self.measured += len(rows)
        return [rows % 7 + 1]


def measure(table):
    source, target = table[:, 1], table[:, 2]
    widths = np.maximum(source, target)
    return Measures(widths, widths, source - target, source + target)


@pytest.mark.parametrize("max_tokens, batch_size", [(4096, None), (None, 64)])
def test_ten_billion_rows_are_planned_from_the_class_table_alone(max_tokens, batch_size):
    rows, keys = TenBillionRows(), Keys(1, 1000)
    edges, widths = rows.table[:, -1].cumsum(), measure(rows.table).widths
    flags = dict.fromkeys(["by_row", "bucket", "drop_last", "is_mixed"], False)
    sizes = {"max_tokens": max_tokens, "batch_size": batch_size, "max_rows": None, "chunking": None}
    layout = PaddedRows(
        extent=Extent(np.add), shuffle=True, measure=measure, pools=np.arange(2), **flags, **sizes
    )
    tracemalloc.start()
    window = layout.arrange(rows, None)
    slots, counts = window.slots(window.length - 1 - 512 * np.arange(79), keys)
    found = window.spans(expand(slots, counts), keys, 0)[0].rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    fewest = ROWS / 64 if batch_size else widths @ rows.table[:, -1] / 4096
    assert peak < 5e6 and fewest <= window.length <= 1.02 * fewest
    assert len(set(found.tolist())) == len(found) and 0 <= found.min() < 2**33 < found.max() < ROWS
    for batch in np.split(found, counts.cumsum()[:-1]):
        classes = edges.searchsorted(batch, "right")
        assert len(set(rows.table[classes, 0])) == 1
        assert len(batch) <= (batch_size or 4096 // widths[classes].max())


def test_a_stream_of_ten_billion_documents_starts_from_one_block():
    rows = TenBillionRows()
    stream = Stream(rows, np.asarray, key=1)
    pieces = stream.pieces(stream.shuffled(np.arange(8), 4 * ROWS // 64, 64, 0) * 64, 64)
    assert pieces.lengths.sum() == 8 * 64 and pieces.rows.max() > 2**33
    assert rows.measured < 200_000


@pytest.mark.parametrize("segments", [100, 400])
def test_a_loader_keeps_a_few_bytes_for_each_class_of_three_windows(tmp_path, segments):
    train = loaders.load(synthetic_artifact(tmp_path, 20_000, times=segments))["train"]
    segment_mb = train.parts.sizes[0] / 1e6
    loader = loaders.PairLoader(train, max_tokens=4096, window_mb=round(25 * segment_mb))
    tracemalloc.start()
    batches = len(loader)  # this lays out every window
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert batches > 100 * segments
    assert kept < 3 * 25 * len(train.classes) * 40
