"""Loops that go on from each other, looks, loops within loops, and peek()."""

import copy
import warnings
from itertools import islice

import pytest
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from loaders import InputError, Mix, PairLoader
from tests.launching import forked_ranks
from tests.loaders.making import indexes, pairs, plain, seeded
from tests.loaders.test_loader import each_kind, kinds, maker

pytestmark = pytest.mark.filterwarnings("ignore:.*(too short|too few|DataLoader will create)")

each_feed = pytest.mark.parametrize(
    "options",
    [{}, {"prefetch": 8}, pytest.param({"num_workers": 1}, marks=pytest.mark.slow)],
    ids=str,
)
INNER = {
    "unstarted": lambda loader: iter(loader),
    "look": lambda loader: next(iter(loader)),
    "two looks": lambda loader: [next(iter(loader)) for _ in range(2)],
    "three batches": lambda loader: list(islice(loader, 3)),
    "rest of the epoch": list,
    "forever": lambda loader: list(islice(loader.forever(), 9)),
    "peek": lambda loader: loader.peek(),
}


def place(loader):
    state = loader.state_dict()
    assert state["epoch"] == loader.epoch
    return state["epoch"], state["batch"], state["ended"]


def by_epochs(loader):
    for _ in range(loader.epoch, 4):
        yield from loader


def endless(loader):
    return loader.forever()


def unbroken(loader, steps):
    """Each batch of one loop, with the state after it."""
    return [(plain(batch), loader.state_dict()) for batch in islice(loader.forever(), steps)]


@pytest.mark.filterwarnings("error:next")
@seeded(40)
@given(
    kinds,
    st.sampled_from([{}, {"rank": 1, "world_size": 2}, {"accumulate": 3, "prefetch": 4}]),
    st.lists(
        st.tuples(st.sampled_from([iter, endless]), st.integers(2, 6), *[st.booleans()] * 3),
        min_size=2,
        max_size=5,
    ),
)
def test_loops_in_a_row_give_the_batches_and_states_of_one(kind, options, loops):
    make = maker(kind, 14)
    loader, steps = make(**options), []
    for begin, count, resumes, looks_before, looks_within in loops:
        state = loader.state_dict()
        if resumes:
            loader = make(**options)
            loader.load_state_dict(state)
        if looks_before:
            next(iter(loader))
        assert loader.state_dict() == state
        for batch in islice(begin(loader), count):
            if looks_within:
                next(iter(loader))
            steps.append((plain(batch), loader.state_dict()))
        assert loader.state_dict() == steps[-1][1]
    assert steps == unbroken(make(**options), len(steps))


@each_feed
def test_short_loops_and_looks_take_nothing_that_was_built_ahead(options):
    make = maker("rows")
    loader, steps = make(**options), []
    for begin in iter, endless, iter:
        next(iter(loader))
        steps += [(plain(batch), loader.state_dict()) for batch in islice(begin(loader), 5)]
    assert steps == unbroken(make(), 15) and place(loader) == (0, 15, False)


def test_short_loops_over_a_mix_go_on():
    mix = Mix({"a": pairs(9), "b": pairs(30, seed=1)}, {"a": 1, "b": 2})
    loader, whole = (PairLoader(mix, max_tokens=40) for _ in range(2))
    steps = [step for _ in range(9) for step in unbroken(loader, 4)]
    assert steps == unbroken(whole, 36) and loader.epoch > 1


def test_a_second_forever_goes_on_while_the_first_is_kept():
    make = maker("rows")
    loader, kept, steps = make(), [], []
    for count in 9, 2, 7:
        kept.append(loader.forever())
        steps += [(plain(batch), loader.state_dict()) for batch in islice(kept[-1], count)]
    assert steps == unbroken(make(), 18)
    kept.clear()
    assert loader.state_dict() == steps[-1][1]


@pytest.mark.parametrize("begin", [iter, endless])
@pytest.mark.parametrize("rows", [3, 14])
def test_taking_every_step_by_a_new_iterator_moves_on_after_the_first(begin, rows):
    make = maker("rows", rows)
    loader = make()
    first = plain(next(begin(loader)))
    steps = [(plain(next(begin(loader))), loader.state_dict()) for _ in range(9)]
    steps += unbroken(loader, 2)
    assert steps == unbroken(make(), 11) and first == steps[0][0]


def test_an_iterator_that_is_replaced_after_one_batch_has_taken_a_step():
    make = maker("rows", 14)
    loader, steps = make(), []
    for _ in range(9):
        batches = iter(loader)
        steps.append((plain(next(batches)), loader.state_dict()))
    assert steps == unbroken(make(), 9)


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("resumed_at", [0, 2, 3, 4])
@pytest.mark.filterwarnings("error")
def test_a_look_on_one_rank_leaves_all_in_step(resumed_at, is_kept):
    make = maker("rows", 32)
    ranks, rows = [make(rank=rank, world_size=2) for rank in range(2)], []
    for loader in ranks if resumed_at else ():
        before = make(rank=ranks.index(loader), world_size=2)
        steps = unbroken(before, resumed_at)
        rows += [row for batch, _ in steps for row in batch["index"]]
        loader.load_state_dict(steps[-1][1])
    kept = []
    for epoch in range(ranks[1].epoch, 2):
        kept.append(iter(ranks[0]))
        next(kept[-1])
        if not is_kept:
            kept.clear()
        for loader in ranks:
            loader.set_epoch(epoch)
        for step in zip(*ranks, strict=True):
            rows += indexes(step)
            assert ranks[0].state_dict() == ranks[1].state_dict()
    assert sorted(rows) == sorted([*range(32)] * 2)


def test_a_rank_is_told_when_its_looks_have_counted_as_steps():
    loader = maker("rows")(rank=0, world_size=2)
    INNER["two looks"](loader)
    with pytest.warns(UserWarning, match="2 times in a row.*peek"):
        next(islice(loader, 1, None))
    with warnings.catch_warnings(action="error"):
        for _ in loader:
            INNER["two looks"](loader)
        loader.peek()
        loader.peek()
        list(loader)
    assert place(loader) == (2, 0, True)


@seeded(60)
@given(
    st.sampled_from([3, 7, 14]),
    st.sampled_from([by_epochs, endless]),
    st.lists(st.lists(st.sampled_from(list(INNER)), max_size=2), min_size=1, max_size=8),
)
def test_loops_within_a_step_change_none_of_the_outer_loops_batches(rows, outer, inner):
    quiet, busy = maker("rows", rows)(), maker("rows", rows)()
    for names, expected, batch in zip(inner, outer(quiet), outer(busy), strict=False):
        assert (plain(batch), place(busy)) == (plain(expected), place(quiet))
        for name in names:
            INNER[name](busy)


@pytest.mark.parametrize("name", INNER)
def test_a_discarded_inner_loop_gives_the_state_back(name):
    loader = maker("rows")()
    batches = iter(loader)
    list(islice(batches, 12))
    INNER[name](loader)
    assert place(loader) == (0, 12, False)


@pytest.mark.parametrize("rows", [1, 14])
def test_an_inner_iterator_that_is_kept_counts_only_until_the_next_step(rows):
    make = maker("rows", rows)
    loader, quiet, kept = make(), make(), []
    for batch, expected in islice(zip(loader.forever(), quiet.forever(), strict=True), 9):
        assert plain(batch) == plain(expected) and place(loader) == place(quiet)
        kept.append(iter(loader))
        next(kept[-1])


@pytest.mark.parametrize("taken, batches", [(1, 10), (3, 13)])
def test_an_iterator_kept_from_before_training_holds_nothing_back(taken, batches):
    loader = maker("rows")()
    kept = iter(loader)
    list(islice(kept, taken))
    for _ in range(2):
        list(islice(loader, 5))
    assert place(loader) == (0, batches, False)
    del kept
    assert place(loader) == (0, batches, False)


def test_evaluation_restarts_except_after_a_state_is_loaded():
    loader = maker("rows", name="valid")()
    whole = indexes(maker("rows", name="valid")())
    assert indexes(islice(loader, 3)) == indexes(islice(loader, 3)) == whole[:12]
    state = loader.state_dict()
    assert [indexes([next(iter(loader))]) for _ in range(3)] == [whole[:4]] * 3
    assert indexes([loader.peek()]) == whole[:4] and indexes(loader) == whole
    loader.load_state_dict(state)
    INNER["two looks"](loader)
    assert indexes(loader) == whole[12:] and indexes(loader) == whole


def test_restart_goes_to_the_start_of_the_current_epoch():
    loader = maker("rows")()
    list(loader)
    first, state = indexes(islice(loader, 3)), loader.state_dict()
    loader.set_epoch(1)
    assert place(loader) == (1, 3, False)
    loader.restart()
    assert place(loader) == (1, 0, False)
    batches = loader.forever()
    assert indexes(islice(batches, 3)) == first
    loader.load_state_dict(state)
    loader.restart()
    assert indexes(islice(batches, 3)) == first


def test_only_a_new_loader_starts_in_the_epoch_that_a_framework_names():
    make = maker("rows")
    new, used, restored = make(), make(), make()
    next(iter(new))
    list(islice(used, 3))
    restored.load_state_dict(used.state_dict())
    for epoch in 4, 5:
        for loader in new, used, restored:
            loader.batch_sampler.sampler.set_epoch(epoch)
    assert [place(own)[:2] for own in (new, used, restored)] == [(4, 0), (0, 3), (0, 3)]


class Refusals(IterableDataset):
    """An error that left a worker would keep it alive, and hold up a later test by seconds."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        try:
            list(self.loader)
        except InputError as error:
            yield str(error)


@pytest.mark.parametrize("ranks", [{}, {"rank": 0, "world_size": 2}], ids=str)
def test_a_loader_in_a_data_loaders_worker_is_refused(ranks):
    (message,) = DataLoader(Refusals(maker("rows")(**ranks)), batch_size=None, num_workers=1)
    assert "give it num_workers" in message


class LoaderForEachWorker(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(maker("rows", 16)(rank=worker.id, world_size=worker.num_workers))


def test_each_worker_may_make_a_loader_with_a_rank_of_its_own():
    batches = DataLoader(LoaderForEachWorker(), batch_size=None, num_workers=2)
    assert indexes(batches) == indexes(maker("rows", 16)())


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
    list(islice(loader, 3))
    peeked, following = loader.peek(), next(iter(loader))
    assert plain(peeked) == plain(following) and place(loader) == (0, 3, False)


def test_peek_refuses_an_epoch_without_batches():
    with pytest.raises(InputError, match="no batch"):
        maker("bucket", 3)(drop_last=True).peek()


def test_two_real_ranks_stay_in_step_while_the_first_looks_and_evaluates_alone(tmp_path):
    def work(rank):
        train, valid = maker("rows", 32)(), maker("rows", 10, name="valid")()
        trained, scored = [], []
        for _ in range(4):  # each of these loops has half an epoch
            if rank == 0:
                next(iter(train))
            for batch in islice(train, 2):
                shares = [None, None]
                dist.all_gather_object(shares, (indexes([batch]), train.state_dict()))
                assert shares[0][1] == shares[1][1]
                trained += shares[0][0] + shares[1][0]
            if rank == 0:
                scored.append(indexes(valid))
        return trained, scored, indexes(maker("rows", 10, name="valid")(distribute=True))

    (trained, scored, first_share), (*_, second_share) = forked_ranks(2, work, tmp_path)
    assert trained == indexes(islice(maker("rows", 32)().forever(), 16))
    assert scored == [[*range(10)]] * 4
    assert sorted(first_share + second_share) == [*range(10)] and first_share and second_share
