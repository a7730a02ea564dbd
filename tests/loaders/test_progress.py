"""Loops within loops, iterators that are only kept, and peek()."""

import copy
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import InputError
from tests.loaders.making import indexes, plain, seeded
from tests.loaders.test_loader import each_kind, maker

pytestmark = pytest.mark.filterwarnings("ignore:.*(too short|too few|DataLoader will create)")

INNER = {
    "nothing": lambda loader: None,
    "unstarted": lambda loader: iter(loader),
    "first batch": lambda loader: next(iter(loader)),
    "three batches": lambda loader: list(islice(loader, 3)),
    "whole epoch": list,
    "forever": lambda loader: list(islice(loader.forever(), 9)),
    "nested": lambda loader: [next(iter(loader)) for _ in loader],
    "peek": lambda loader: loader.peek(),
}


def place(loader):
    state = loader.state_dict()
    assert state["epoch"] == loader.epoch
    return state["epoch"], state["batch"], state["ended"]


def by_epochs(loader):
    for _ in range(loader.epoch, 3):
        yield from loader


def trained(loader, batches, inner):
    """Each step's rows and the place after it, with the inner loops that `inner` lists by step."""
    steps = []
    for names, batch in zip(inner, batches, strict=False):
        for name in names:
            INNER[name](loader)
        steps.append((indexes([batch]), place(loader)))
    return steps


@seeded(80)
@given(
    st.sampled_from([3, 7, 14]),
    st.sampled_from([by_epochs, lambda loader: loader.forever()]),
    st.integers(0, 5),
    st.lists(st.lists(st.sampled_from(list(INNER)), max_size=3), min_size=1, max_size=9),
)
def test_discarded_inner_loops_change_neither_batches_nor_states(rows, outer, resumed_at, inner):
    make = maker("rows", rows, 4)
    before, quiet, busy = make(), make(), make()
    list(islice(before.forever(), resumed_at))
    for loader in (quiet, busy) if resumed_at else ():
        loader.load_state_dict(before.state_dict())
    assert trained(busy, outer(busy), inner) == trained(quiet, outer(quiet), [[]] * len(inner))
    assert place(busy) == place(quiet) and indexes(busy) == indexes(quiet)


@pytest.mark.parametrize("options", [{"prefetch": 2}, {"num_workers": 1}], ids=str)
@pytest.mark.parametrize("name", ["unstarted", "first batch", "whole epoch"])
def test_a_loop_that_calls_next_gets_its_state_back(name, options):
    make = maker("rows")
    loader = make(**options)
    batches = iter(loader)
    taken = [next(batches) for _ in range(5)]
    INNER[name](loader)
    assert place(loader) == (0, 5, False)
    assert indexes([*taken, *batches]) == indexes(make())


@pytest.mark.parametrize("rows", [1, 14])
def test_an_inner_iterator_that_is_kept_counts_only_until_the_next_step(rows):
    make = maker("rows", rows)
    loader, quiet, kept = make(), make(), []
    for batch, expected in islice(zip(loader.forever(), quiet.forever(), strict=True), 9):
        assert plain(batch) == plain(expected) and place(loader) == place(quiet)
        kept.append(iter(loader))
        next(kept[-1])


def test_a_lone_loop_leaves_its_place_and_a_new_one_restarts():
    loader = maker("rows")()
    list(islice(loader, 5))
    assert place(loader) == (0, 5, False)
    next(iter(loader))
    assert place(loader) == (0, 1, False)
    iter(loader)
    assert place(loader) == (0, 0, False)
    batches = iter(loader)
    list(islice(batches, 5))
    batches = iter(loader)
    assert place(loader) == (0, 0, False)


@pytest.mark.parametrize("looked", [1, 3])
def test_an_iterator_kept_from_before_training_holds_nothing_back(looked):
    make = maker("rows")
    loader, quiet = make(), make()
    kept = iter(loader)
    for _ in range(looked):
        next(kept)
    for epoch in range(3):
        assert indexes(loader) == indexes(quiet)
        assert place(loader) == place(quiet) or (looked, epoch) == (3, 0)
    del kept
    assert place(loader) == (3, 0, True)


def test_training_that_stops_midway_keeps_its_place_beside_a_kept_iterator():
    loader = maker("rows")()
    kept = iter(loader)
    next(kept)
    list(islice(loader.forever(), 5))
    assert place(loader) == (0, 5, False)


def test_a_copy_has_the_place_and_none_of_the_loops():
    loader = maker("rows")()
    for _ in islice(loader, 2):
        twin = copy.copy(loader)
        assert place(twin) == place(loader)
        list(twin)
        assert (twin.epoch, loader.epoch) == (1, 0)


@each_kind
@pytest.mark.parametrize("ranks", [{}, {"rank": 2, "world_size": 3}], ids=str)
def test_peek_gives_the_next_batch_and_moves_nothing(kind, ranks):
    make = maker(kind, 14)
    loader = make(**ranks)
    batches = loader.forever()
    for _ in range(2 * len(loader) + 1):
        state, resumed = loader.state_dict(), make(**ranks)
        resumed.load_state_dict(state)
        peeked = plain(loader.peek()), plain(resumed.peek())
        assert loader.state_dict() == resumed.state_dict() == state
        assert peeked == (plain(next(batches)), plain(next(iter(resumed))))


def test_peek_after_an_abandoned_loop_gives_what_a_new_loop_does():
    loader = maker("rows")(with_index=False)
    first, *_ = islice(loader, 3)
    assert plain(loader.peek()) == plain(first) and place(loader) == (0, 3, False)


def test_peek_refuses_an_epoch_without_batches():
    with pytest.raises(InputError, match="no batch"):
        maker("bucket", 3)(drop_last=True).peek()
