"""A state of any release goes on with exactly what its run had still to give in that epoch.

The order is not promised, so the tokens are compared sorted.
"""

import ast
import json
import re

import pytest
import torch

from loaders import InputError
from tests.stored.reading import make_ranks, open_source, special_ids_of, tokens_in
from tests.stored.recorded import recorded

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def resumed(store, run, arguments, state, world_size=1, strict=True):
    options = run["options"] | arguments
    ranks = make_ranks(store, run["loader"], run["source"], options, world_size)
    for rank in ranks:
        rank.load_state_dict(state, strict=strict)
    return ranks


def choices(run):
    """Return values for the arguments that have no default where they matter."""
    if run["source"] in ("chats_segments", "pairs") and run["loader"] == "PackedLoader":
        return {"overlong": "truncate"}
    # Where it can be, the choice is not the one that continues the run.
    other = {"WindowLoader": {"tail": "pad"}, "PairLoader": {"overlong": "drop"}}
    return other.get(run["loader"], {})


def continuing_arguments(store, run):
    """Return the arguments that the refusal of the state names, if it is refused."""
    try:
        resumed(store, run, choices(run), run["state"])
    except InputError as error:
        named = re.search(r"Pass (.*) to go on with that run", str(error))[1]
        return {name: ast.literal_eval(x) for name, x in re.findall(r"(\w+)=([\w']+)", named)}
    return choices(run) if run["loader"] == "PackedLoader" else {}


def tokens_of(batches, store, run):
    """A cut target then ended with EOS. It now ends with its next token, which is not counted."""
    if run["loader"] == "PairLoader" and "max_len" in run["options"]:
        eos = open_source(store, run["source"]).tokenizers["target"].eos_id
        for batch in batches:
            targets = batch["target"].T if run["options"].get("time_major") else batch["target"]
            targets[torch.arange(len(targets)), batch["target_len"] - 1] = eos
    return tokens_in(batches, special_ids_of(store, run["source"]))


@pytest.mark.parametrize(("store", "name", "run"), recorded("states"))
def test_a_state_gives_the_rest_of_its_epoch_on_any_world_size_and_can_be_saved_again(
    store, name, run
):
    arguments = continuing_arguments(store, run)
    for world_size in (run["world_size"], 3):
        ranks = resumed(store, run, arguments, run["state"], world_size)
        assert ranks[0].epoch == run["state"]["epoch"]
        batches = [batch for rank in ranks for batch in rank]
        assert tokens_of(batches, store, run) == run["tokens_left"]

    (loader,) = resumed(store, run, arguments, run["state"])
    loop = iter(loader)
    batches = [next(loop), next(loop)]
    state = json.loads(json.dumps(loader.state_dict()))
    assert state["format"] == 3
    (again,) = resumed(store, run, arguments, state)
    assert tokens_of([*batches, *again], store, run) == run["tokens_left"]


@pytest.mark.slow
@pytest.mark.parametrize(("store", "name", "run"), recorded("states"))
def test_a_state_in_a_distributed_checkpoint_goes_on_as_the_changelog_says(
    tmp_path, store, name, run
):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    checkpoint.save({"loader": run["state"]}, checkpoint_id=tmp_path / "saved", no_dist=True)
    dcp_to_torch_save(tmp_path / "saved", tmp_path / "saved.pt")
    state = torch.load(tmp_path / "saved.pt")["loader"]
    (loader,) = resumed(store, run, continuing_arguments(store, run), state)
    assert tokens_of(list(loader), store, run) == run["tokens_left"]


NEEDED = {
    "MaskedLoader-plain": {},
    "MaskedLoader-chunked": {},
    "CausalLoader-chats": {},
    "PackedLoader-whole": {},
    "MaskedLoader-cut": {"chunk": False},
    "CausalLoader-cut": {"chunk": False},
    "PackedLoader-plain": {"bos": False},
    "PackedLoader-mixed_two_changes": {"bos": False},
    "PackedLoader-chats": {"cut": True, "isolate": False},
    "PackedLoader-pairs": {"bos": False, "cut": True, "isolate": False},
    "PairLoader-cut": {"overlong": "truncate"},
    "WindowLoader-plain": {"tail": "drop"},
}


@pytest.mark.parametrize(
    ("store", "name", "run"), [case for case in recorded("states") if case.values[1] in NEEDED]
)
def test_a_state_of_an_old_default_is_refused_with_the_arguments_that_continue_it(store, name, run):
    assert continuing_arguments(store, run) == NEEDED[name]


@pytest.mark.parametrize(
    ("store", "name", "run"),
    [case for case in recorded("states") if case.values[1] == "PackedLoader-plain"],
)
def test_a_new_default_changes_an_old_run_only_where_it_is_named(store, name, run):
    with pytest.raises(InputError, match="Pass bos=False"):
        resumed(store, run, {}, run["state"], strict=False)
    (loader,) = resumed(store, run, {"bos": True}, run["state"], strict=False)
    tokens = tokens_of(list(loader), store, run)
    assert len(run["tokens_left"]) - 12 < len(tokens) == len(set(tokens))
    assert len(set(tokens) - set(run["tokens_left"])) < 12, "only the old epoch's tail is new"
