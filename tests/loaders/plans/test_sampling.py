from collections import Counter

import numpy as np
import pytest

from loaders import InputError, PairLoader
from tests.loaders.making import indexes, pairs

SIZES = [600, 90, 300, 10]  # news de, news fr, web de, web cs


def drawn(sizes, rows):
    return np.bincount(np.cumsum(sizes).searchsorted(rows, "right"), minlength=len(sizes))


@pytest.mark.parametrize("batching", [{"max_tokens": 80}, {"batch_size": 8, "mix_pairs": True}])
@pytest.mark.parametrize(
    "options, shares",
    [
        ({"temperature": 2}, [20, 90**0.5, 10, 10**0.5]),
        ({"temperature": float("inf")}, [2, 3, 1, 3]),
        ({"weights": {"web": 3}}, [600, 90, 900, 30]),
        ({"weights": {("de", "en"): 0, "web": 9}}, [0, 90, 0, 90]),
        ({"weights": {"news": 0.5}, "temperature": 2}, [150**0.5, 45**0.5, 150**0.5, 10**0.5]),
    ],
)
def test_an_epoch_keeps_its_size_and_has_the_asked_shares(batching, options, shares):
    loader = PairLoader(pairs(SIZES), with_index=True, **batching, **options)
    for _ in range(2):
        steps = len(loader)
        batches = list(loader)
        counts = drawn(SIZES, indexes(batches))
        assert len(batches) == steps and counts.sum() == 1000
        assert np.abs(counts - 1000 * np.array(shares) / sum(shares)).max() < 1.5


def test_an_undersampled_pair_keeps_its_mix_of_lengths():
    split = pairs([4000, 10], longest=20)
    lengths = split.rows.ids["source"].lengths(np.arange(len(split)))
    loader = PairLoader(split, max_tokens=400, weights={("de", "en"): 0.001}, with_index=True)
    for _ in range(3):
        rows = [row for row in indexes(loader) if row < 4000]
        assert max(Counter(rows).values()) == 1 and abs(lengths[rows].mean() - 10) < 0.4


@pytest.mark.parametrize(
    "options, named",
    [
        ({"temperature": 0}, "temperature=0"),
        ({"temperature": float("nan")}, "temperature=nan"),
        ({"temperature": 2, "shuffle": False}, "shuffle is off"),
        ({"weights": [1, 2]}, "give a dict"),
        ({"weights": {"de-en": 2}}, r"Choose from: 'news', \('de', 'en'\)"),
        ({"weights": {"web": -1}}, r"weights\['web'\]=-1"),
        ({"weights": {"web": 0, "news": 0}}, "0 for every row"),
    ],
)
def test_bad_sampling_is_named(options, named):
    with pytest.raises(InputError, match=named):
        PairLoader(pairs([3, 3, 3, 3]), batch_size=2, **options)
