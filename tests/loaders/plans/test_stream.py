import numpy as np

from loaders.plans import stream


def test_rows_that_are_shuffled_ahead_are_those_that_are_shuffled_when_asked(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK", 8)  # several blocks
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 90, 2000)
    rows = int(lengths.sum()) // 16
    expected = stream.Stream(2000, lengths.take, 7).shuffled(np.arange(rows), rows, 16)
    ours, first = stream.Stream(2000, lengths.take, 7), 0
    while first < rows:
        slots = np.minimum(first + rng.integers(0, rng.integers(1, 400), 5), rows - 1)
        assert np.array_equal(ours.shuffled(slots, rows, 16), expected[slots])
        first = max(0, first + rng.integers(-60, 150))
    assert sorted(expected) == [*range(rows)]
