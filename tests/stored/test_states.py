"""A state of any release goes on with exactly what its run had still to give in that epoch.

The order is not promised, so the tokens are compared sorted.
"""

import json

import pytest

from tests.stored.reading import make_ranks, special_ids_of, tokens_in
from tests.stored.recorded import recorded

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def resumed(store, run, state, world_size):
    ranks = make_ranks(store, run["loader"], run["source"], run["options"], world_size)
    for rank in ranks:
        rank.load_state_dict(state)
    return ranks


@pytest.mark.parametrize(("store", "name", "run"), recorded("states"))
def test_a_state_gives_the_rest_of_its_epoch_on_any_world_size(store, name, run):
    special_ids = special_ids_of(store, run["source"])
    for world_size in (run["world_size"], 3):
        ranks = resumed(store, run, run["state"], world_size)
        assert ranks[0].epoch == run["state"]["epoch"]
        batches = [batch for rank in ranks for batch in rank]
        assert tokens_in(batches, special_ids) == run["tokens_left"]


@pytest.mark.parametrize(("store", "name", "run"), recorded("states"))
def test_a_run_that_resumed_from_an_old_state_can_be_saved_again(store, name, run):
    (loader,) = resumed(store, run, run["state"], 1)
    loop = iter(loader)
    batches = [next(loop), next(loop)]
    (again,) = resumed(store, run, json.loads(json.dumps(loader.state_dict())), 1)
    batches += again
    assert tokens_in(batches, special_ids_of(store, run["source"])) == run["tokens_left"]
