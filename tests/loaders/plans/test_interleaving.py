from fractions import Fraction

import numpy as np
import pytest

from loaders.plans import interleaving
from loaders.plans.even_order import spread
from loaders.plans.interleaving import Interleaving, whole_rates

RNG = np.random.default_rng(0)
RATES = {
    "one": [0, 3],
    "two": [7, 3],
    "a giant among equals": [199] + [1] * 199,
    "random": RNG.integers(1, 2**37, 200).tolist(),
    "halving": [2**n for n in range(29)],
    "rare": [*RNG.integers(2**38, 2**40, 5).tolist(), *RNG.integers(2**22, 2**28, 60).tolist()],
}


@pytest.mark.parametrize("start", [0, 10**13 + 17])
@pytest.mark.parametrize("name", RATES)
def test_every_source_is_within_one_turn_of_its_share_at_every_turn(name, start):
    rates, count = RATES[name], 30_000
    ours, total = Interleaving(rates), sum(rates)
    sources, numbers = ours.at(start + np.arange(count))
    before = ours.before(start)
    assert before.sum() == start
    for source, rate in enumerate(rates):
        had = np.cumsum(sources == source)
        behind = float(Fraction(start * rate, total) - int(before[source]))
        assert abs(behind + np.arange(1, count + 1) * (rate / total) - had).max() < 1
        assert np.array_equal(numbers[sources == source], before[source] + np.arange(had[-1]))
    assert np.array_equal(
        ours.before(start + count) - before, np.bincount(sources, None, len(rates))
    )


@pytest.mark.parametrize("name", RATES)
def test_a_stretch_is_what_going_from_the_start_gives(name, monkeypatch):
    places = np.arange(40_000)
    in_blocks = Interleaving(RATES[name]).at(places)
    monkeypatch.setattr(interleaving, "_BLOCK", len(places))
    assert np.array_equal(in_blocks, Interleaving(RATES[name]).at(places))


def test_sources_that_are_rare_beside_the_rare_stray_a_little_more():
    rates = np.array([2**n for n in range(44)])
    sources, _ = Interleaving(rates.tolist()).at(np.arange(30_000))
    had = (sources[:, None] == np.arange(len(rates))).cumsum(axis=0)
    assert abs(had - np.arange(1, 30_001)[:, None] * (rates / rates.sum())).max() < 1.5


def test_the_turn_at_which_a_source_has_had_so_many():
    ours = Interleaving([5, 0, 2, 31])
    sources, _ = ours.at(np.arange(9000))
    for source in (0, 2, 3):
        found = [ours.needed(source, count) for count in (0, 1, 2, 400)]
        assert found == [0, *(np.flatnonzero(sources == source)[[0, 1, 399]] + 1)]


def test_rates_are_exact_where_they_can_be_and_never_rounded_to_nothing():
    assert whole_rates([Fraction(7, 10), Fraction(0), Fraction(3, 20)]) == (14, 0, 3)
    assert whole_rates([Fraction(1), Fraction(1, 10**30), Fraction(0)]) == (2**45, 1, 0)


@pytest.mark.parametrize("size", [1, 2, 6, 30, 997, 30030])
def test_the_even_order_is_a_permutation_whose_stretches_have_the_mean(size):
    order = spread(np.arange(size), size, 5)
    assert sorted(order) == list(range(size))
    assert abs(np.cumsum((order + 0.5) / size - 0.5)).max() < 4


def test_the_even_order_is_exact_where_its_products_pass_64_bits():
    size = 2**45 + 1
    first, second, last = spread(np.array([0, 1, size - 3]), size, 1).tolist()
    assert last == (first + (second - first) * (size - 3)) % size
