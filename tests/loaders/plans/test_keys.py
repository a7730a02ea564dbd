import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loaders import MaskedLoader, PackedLoader, PairLoader, WindowLoader
from loaders.plans.keys import derive, keys_for, permute
from tests.loaders.making import counting, indexes, seeded, split_of


@seeded(100)
@given(
    st.lists(st.integers(1, 70) | st.integers(1, 5000), min_size=1, max_size=4),
    st.integers(0, 2**64 - 1),
)
def test_each_size_is_permuted_whether_alone_or_among_others(sizes, key):
    alone = [permute(np.arange(size), size, key) for size in sizes]
    assert [sorted(moved) for moved in alone] == [list(range(size)) for size in sizes]
    places = np.concatenate([np.arange(size) for size in sizes])
    together = permute(places, np.repeat(sizes, sizes), np.full(len(places), key, np.uint64))
    assert together.tolist() == np.concatenate(alone).tolist()


def test_any_row_may_land_anywhere():
    for size in 2, 3, 5, 8, 17:
        keys = keys_for(1, np.arange(6000)).repeat(size)
        places = np.tile(np.arange(size), 6000)
        counts = np.bincount(places * size + permute(places, size, keys))
        assert np.abs(counts / (6000 / size) - 1).max() < 0.25


def test_neighbours_are_scattered():
    size = 10**10
    moved = permute(np.arange(20_000), size, derive(0)) / size
    assert abs(np.corrcoef(moved[1:], moved[:-1])[0, 1]) < 0.03
    assert np.abs(np.histogram(moved, 10, (0, 1))[0] - 2000).max() < 200


def test_a_seed_gives_the_same_batches_under_one_ordering():
    """Saved states rest on these values. To change one, raise `ORDERING` and migrate them."""
    rows = [range(5, 6 + n * 7 % 5) for n in range(12)]
    pairs = split_of(source=rows, target=rows[::-1], groups=[0] * 9 + [1] * 3)
    documents, index = counting([9, 14, 3, 11]), {"seed": 1, "with_index": True}

    def first(loader, name):
        loader.set_epoch(2)
        return next(iter(loader))[name].ravel().tolist()

    found = [
        derive(1, 2, "rows"),
        permute(np.arange(3), 10**10, 7).tolist(),
        indexes(PairLoader(pairs, max_tokens=14, **index)),
        indexes(PairLoader(pairs, batch_size=2, bucket=True, **index)),
        indexes(PairLoader(pairs, batch_size=5, mix_pairs=True, temperature=5, **index)),
        first(MaskedLoader(documents[1:2], batch_size=1, mask_probability=0.7), "input_ids"),
        first(PackedLoader(documents, batch_size=2, seq_len=6, bos=False), "input_ids"),
        first(
            WindowLoader(
                documents[1:2],
                batch_size=1,
                seq_len=9,
                tail="drop",
                sep_padding={"probability": 0.5},
            ),
            "tokens",
        ),
    ]
    assert found == [
        17678292863488433683,
        [3620828368, 6741591873, 6524430032],
        [4, 1, 10, 2, 7, 6, 0, 5, 3, 8, 9, 11],
        [0, 5, 10, 1, 6, 3, 8, 4, 2, 7, 9, 11],
        [2, 10, 3, 9, 4, 0, 11, 1, 10, 8, 9, 5],
        [0, 4, 4, 16, 4, 4, 4, 20, 21, 4, 4, 24, 4, 26, 27, 2],
        [36, 37, 38, 39, 40, 41, 2, 31, 32, 33, 34, 35],
        [17, 18, 2, 2, 19, 20, 21, 22, 2, 2],
    ]
