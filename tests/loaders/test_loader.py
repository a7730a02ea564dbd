"""Epochs, ranks and resume, which all four loaders share."""

import copy
import inspect
import json
import re
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from loaders import InputError, MaskedLoader, Mix, PackedLoader, PairLoader, WindowLoader
from loaders.runtime.options import Common
from tests.loaders.making import BOS, PAD, indexes, pairs, plain, seeded, texts

pytestmark = pytest.mark.filterwarnings("ignore:.*(over max_tokens|too few)")

KINDS = {
    "budget": lambda n, size, **o: (
        PairLoader,
        pairs([n // 2, 0, n // 4, n - n // 2 - n // 4], **o),
        {"max_tokens": 9 * size},
    ),
    "rows": lambda n, size, **o: (
        PairLoader,
        pairs([n // 2, n - n // 2], **o),
        {"batch_size": size},
    ),
    "bucket": lambda n, size, **o: (
        PairLoader,
        pairs(n, **o),
        {"batch_size": size, "bucket": True},
    ),
    "masked": lambda n, size, **o: (MaskedLoader, texts(n, **o), {"max_tokens": 20 * size}),
    "window": lambda n, size, **o: (
        WindowLoader,
        texts(n, **o),
        {"batch_size": size, "seq_len": 6, "blocks": 2, "sep_padding": True, "tail": "drop"},
    ),
    "packed": lambda n, size, **o: (
        PackedLoader,
        texts(n, **o),
        {"batch_size": size, "seq_len": 16, "cut": True},
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
kinds, world_sizes = st.sampled_from(list(KINDS)), st.integers(1, 5) | st.integers(1, 64)


def maker(kind, rows=60, size=4, name="train"):
    loader, split, own = KINDS[kind](rows, size, name=name)
    return lambda **options: loader(split, **{"with_index": True, "prefetch": 0, **own, **options})


def ranks_of(make, world_size, state=None, **options):
    ranks = [make(rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for loader in ranks if state else ():
        loader.load_state_dict(json.loads(json.dumps(state, allow_nan=False)))
    return ranks


def in_turn(ranks, steps=None):
    return [batch for step in islice(zip(*ranks, strict=True), steps) for batch in step]


def real(batches):
    return sorted(row for row in indexes(batches) if row >= 0)


@seeded(40)
@given(kinds, st.integers(0, 150), st.integers(1, 9), world_sizes, st.booleans())
def test_ranks_take_equal_steps_and_every_row_comes_once(kind, rows, size, world_size, shuffle):
    make = maker(kind, rows, size)
    alone = list(make(shuffle=shuffle))
    count = len(indexes(alone))
    assert count == rows or kind in ("window", "packed")
    ranks = ranks_of(make, world_size, shuffle=shuffle)
    steps = -(-len(alone) // world_size)
    assert {len(loader) for loader in ranks} == {steps}
    batches = in_turn(ranks)
    assert len(batches) == steps * world_size
    assert real(batches) == list(range(count))

    last = (steps - 1) * world_size
    assert list(map(plain, batches[:last])) == list(map(plain, alone[:last]))
    assert indexes(batches).count(-1) == (steps and max(0, world_size - len(indexes(alone[last:]))))
    wholes = [set(indexes([batch])) for batch in alone[last:]]
    for part in batches[last:]:
        assert any(set(real([part])) <= whole for whole in wholes), "split, never merged"


@pytest.mark.slow
@seeded(80)
@given(kinds, st.integers(5, 150), st.integers(1, 6), world_sizes, world_sizes, st.data())
def test_a_state_resumes_on_any_world_size(kind, rows, size, before, after, data):
    make = maker(kind, rows, size)
    alone = make()
    first, second = list(alone), list(alone)
    old = ranks_of(make, before)
    steps = data.draw(st.integers(0, len(old[0])))
    loops = [iter(loader) for loader in old]
    seen = in_turn(loops, steps)
    states = [loader.state_dict() for loader in old]
    assert all(state == states[0] for state in states)

    new = ranks_of(make, after, states[0])
    for loader in new:
        loader.set_epoch(0)
    rest = in_turn(new)
    assert real(seen + rest) == real(first)
    whole_steps = max(0, len(rest) - after)
    assert list(map(plain, rest[:whole_steps])) == list(
        map(plain, first[len(seen) :][:whole_steps])
    )
    following = in_turn(new)
    assert real(following) == real(second)
    assert (
        list(map(plain, following[:-after])) == list(map(plain, second))[: len(following) - after]
    )


@each_kind
def test_a_resumed_loader_gives_the_same_tensors_from_every_step_of_three_epochs(kind):
    make = maker(kind, 14)
    loader, batches, states = make(prefetch=8), [], []
    for batch in islice(loader.forever(), 3 * len(loader) + 2):
        batches.append(plain(batch))
        states.append(loader.state_dict())
    for step, state in enumerate(states[:-2], 1):
        resumed = make()
        resumed.load_state_dict(state)
        assert [plain(b) for b in islice(resumed.forever(), 2)] == batches[step : step + 2]


@pytest.mark.parametrize("asked, gives", [(None, 2), (2, 2), (1, None), (0, 0)])
def test_a_state_from_an_epochs_end_never_replays_that_epoch(asked, gives):
    make = maker("budget")
    loader = make()
    epochs = [indexes(loader), indexes(loader)]
    state = loader.state_dict()
    epochs.append(indexes(loader))
    resumed = make()
    resumed.load_state_dict(state)
    if asked is not None:
        resumed.set_epoch(asked)
    assert indexes(resumed) == ([] if gives is None else epochs[gives])


@each_kind
def test_epochs_and_seeds_differ_and_set_epoch_repeats_one(kind):
    make = maker(kind)
    loader = make()
    first, second = list(map(plain, loader)), list(map(plain, loader))
    assert first != second and loader.epoch == 2
    assert first != list(map(plain, make(seed=1)))
    loader.set_epoch(1)
    assert list(map(plain, loader)) == second


@each_kind
def test_evaluation_is_the_same_in_every_epoch_and_ends(kind):
    loader = maker(kind, name="valid")()
    assert list(map(plain, loader)) == list(map(plain, loader)) != []


def test_an_epoch_ends_with_its_last_batch_for_a_loop_that_trusts_len():
    loader = maker("rows")()
    batches = iter(loader)
    for _ in range(len(loader)):
        next(batches)
    assert loader.epoch == 1


def test_two_loops_over_one_loader_each_give_the_whole_epoch():
    make = maker("rows")
    loader = make()
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert indexes(first) == indexes(second) == indexes(make())


@pytest.mark.parametrize("prefetch", [0, 2])
def test_forever_follows_a_state_or_an_epoch_that_is_set_while_it_runs(prefetch):
    make = maker("rows")
    loader = make(prefetch=prefetch)
    batches = loader.forever()
    first = indexes(islice(batches, 2))
    state = loader.state_dict()
    following = indexes(islice(batches, 3))
    loader.load_state_dict(state)  # as a run that rolls back after a spike in its loss
    assert indexes(islice(batches, 3)) == following
    assert loader.state_dict()["batch"] == 5
    loader.set_epoch(4)
    other = make()
    other.set_epoch(4)
    assert indexes(islice(batches, 2)) == indexes(islice(other, 2)) != first


def test_an_older_loop_does_not_undo_set_epoch():
    loader = maker("rows")()
    for _ in loader:
        loader.set_epoch(7)
    assert (loader.epoch, loader.state_dict()["batch"]) == (7, 0)


@each_kind
def test_drop_last_gives_whole_steps_of_whole_batches(kind):
    ranks = ranks_of(maker(kind, 103), 3, drop_last=True)
    steps = len(ranks[0])
    batches = in_turn(ranks)
    assert len(batches) == 3 * steps > 0
    assert len(set(real(batches))) == len(indexes(batches))
    if kind not in ("budget", "masked"):
        assert {len(batch["index"]) for batch in batches} == {4}
    assert {loader.epoch for loader in ranks} == {1}


def test_forever_refuses_an_epoch_without_batches():
    with pytest.raises(InputError, match="no batch"):
        next(maker("bucket", 3)(drop_last=True).forever())


@pytest.mark.parametrize("name", ["train", "valid"])
@each_kind
def test_a_spare_ranks_row_carries_no_loss_outside_train(kind, name):
    make = maker(kind, 6, size=100, name=name)
    (spare,) = make(rank=63, world_size=64, **({"mask_probability": 1} if kind == "masked" else {}))
    assert spare["index"].tolist() == [-1]
    if "target" in spare:
        blank = spare["target_len"].item() == 0 and (spare["target"] == PAD).all()
        assert spare["source_len"].item() > 0 and spare["target_input"][0, 0] == BOS
    else:
        blank = (
            (spare["labels"] == -100).all() if "labels" in spare else (spare["tokens"] == PAD).all()
        )
    assert bool(blank) == (name == "valid")


@pytest.mark.parametrize(
    "other, named",
    [
        (lambda: PairLoader(pairs(30, version="v2"), batch_size=4), "version was 'v1' and is 'v2'"),
        (
            lambda: PairLoader(pairs(30, name="test"), batch_size=4),
            "split was 'train' and is 'test'",
        ),
        (lambda: PairLoader(pairs(30)[:20], batch_size=4), "other rows (30 then, 20 now)"),
        (lambda: PairLoader(pairs(30), batch_size=5), "batch_size was 4 and is 5"),
        (lambda: PairLoader(pairs(30), batch_size=4, seed=2), "seed was 0 and is 2"),
        (lambda: PairLoader(pairs(30), batch_size=4, bos="both"), "bos was None and is 'both'"),
        (lambda: PairLoader(pairs(30), batch_size=4, weights={"news": 2}), "weights was {} and"),
        (lambda: MaskedLoader(texts(30), batch_size=4), "loader was 'PairLoader' and is 'Masked"),
    ],
)
def test_another_loaders_state_is_refused_by_the_difference(other, named):
    state = PairLoader(pairs(30), batch_size=4).state_dict()
    with pytest.raises(InputError, match=re.escape(named)):
        other().load_state_dict(state)


@pytest.mark.parametrize(
    "spoil, named",
    [
        (lambda state: None, "not a loader's state"),
        (lambda state: {"loader": state}, "not a loader's state"),
        (lambda state: {**state, "format": 4}, "Upgrade"),
        (lambda state: {**state, "batch": 8}, "past its epoch's end"),
        (lambda state: {**state, "epoch": "1"}, "whole number"),
    ],
)
def test_a_spoilt_state_is_refused(spoil, named):
    loader = PairLoader(pairs(30), batch_size=4)
    with pytest.raises(InputError, match=named):
        loader.load_state_dict(spoil(loader.state_dict()))


def test_a_state_is_small_strict_json_whatever_the_options_types():
    options = {"temperature": np.inf, "weights": {("fr", "en"): np.float32(2)}, "seed": np.int64(3)}
    state = PairLoader(pairs([9, 9]), max_tokens=np.int32(50), **options).state_dict()
    text = json.dumps(state, allow_nan=False)
    assert json.loads(text) == state and len(text) < 900


@pytest.mark.parametrize(
    "variables, given, steps",
    [
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "4"}, {}, 12),
        ({"RANK": "1", "WORLD_SIZE": "4"}, {}, 3),
        ({"RANK": "1", "WORLD_SIZE": "4"}, {"rank": 0, "world_size": 2}, 6),
        ({"RANK": "1", "WORLD_SIZE": "4"}, {"world_size": 1}, 12),
    ],
)
def test_ranks_come_from_the_caller_or_torchrun_but_not_slurm(monkeypatch, variables, given, steps):
    loader = PairLoader(pairs(12), batch_size=1, **given)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert len(loader) == len(list(loader)) == steps


def test_torch_distributed_comes_before_the_variables(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        assert len(PairLoader(pairs(12), batch_size=1)) == 12
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "options, named",
    [
        ({"seed": None}, "seed=None"),
        ({"shuffle": "no"}, "shuffle='no'"),
        ({"distribute": "no"}, "distribute='no'"),
        ({"rank": 1}, "both rank and world_size"),
        ({"world_size": 2}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "outside world_size=2"),
        ({"num_workers": -1}, "num_workers=-1"),
        ({"prefetch": 1.5}, "prefetch=1.5"),
        ({"device": "gpu"}, "device='gpu'"),
        ({"device": "cuda:99"}, "GPUs here"),
    ],
)
@pytest.mark.parametrize("kind", ["rows", "packed"])
def test_a_bad_option_is_named(kind, options, named):
    with pytest.raises(InputError, match=named):
        maker(kind)(**options)


@pytest.mark.parametrize(
    "name, options, steps",
    [
        ("train", {}, 3),
        ("train", {"distribute": False}, 12),
        ("valid", {}, 12),
        ("valid", {"distribute": True}, 3),
        ("valid", {"rank": 0, "world_size": 2}, 6),
        ("valid", {"rank": 0, "world_size": 2, "distribute": False}, 12),
    ],
)
@pytest.mark.parametrize("wrap", [lambda split: split, lambda split: Mix({"only": split})])
def test_ranks_share_evaluation_only_when_told_to(monkeypatch, wrap, name, options, steps):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "4")
    loader = PairLoader(wrap(pairs(12, name=name)), batch_size=1, with_index=True, **options)
    assert len(loader) == len(set(indexes(loader))) == steps


def test_a_mix_with_any_train_split_is_shared_and_goes_on(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    mix = Mix({"extra": pairs(12, name="extra"), "main": pairs(12)})
    loader, told = PairLoader(mix, batch_size=2), PairLoader(mix, batch_size=2, distribute=True)
    batches = [*islice(loader, 2), *loader]
    assert list(map(plain, batches)) == list(map(plain, told)) and "index" not in batches[0]


def test_evaluated_pairs_have_the_index_that_puts_them_back_in_order():
    test, found = pairs(30, name="test"), {}
    for batch in PairLoader(test, max_tokens=40):
        found.update(zip(batch["index"].tolist(), batch["target_len"].tolist(), strict=True))
    assert list(found) != sorted(found)
    assert [found[row] - 1 for row in range(30)] == [len(row["target"]) for row in test]
    assert "index" not in PairLoader(test, max_tokens=40, with_index=False).peek()
    assert "index" not in PairLoader(test, max_tokens=40, style="transformers").peek()
    assert "index" not in PairLoader(pairs(30), max_tokens=40).peek()


@each_kind
def test_assigning_to_any_option_is_refused(kind):
    loader = maker(kind)()
    names = {*inspect.signature(type(loader)).parameters, *Common.__annotations__} - {"common"}
    for name in names:
        with pytest.raises(InputError, match=f"`{name}` would not change.*strict=False"):
            setattr(loader, name, 5)
    loader.note = loader.dataset = 4
    assert list(map(plain, loader)) == list(map(plain, maker(kind)()))


def test_a_subclass_may_keep_attributes_with_the_names_of_options():
    class Noting(PairLoader):
        def __init__(self, split, batch_size):
            self.batch_size = batch_size
            super().__init__(split, batch_size=batch_size)

    assert copy.deepcopy(Noting(pairs(9), 3)).batch_size == 3


def test_the_wrong_data_is_refused_with_the_cure():
    with pytest.raises(InputError, match="takes a split"):
        PairLoader([1, 2], batch_size=1)
    with pytest.raises(InputError, match="Use MaskedLoader"):
        PairLoader(texts(3), batch_size=1)
    with pytest.raises(InputError, match="Use PairLoader"):
        MaskedLoader(pairs(3), batch_size=1)


def test_importing_the_package_is_free_and_every_name_loads():
    check = (
        "import sys, loaders; assert not {'torch', 'numpy'} & set(sys.modules);"
        "from loaders import *; import loaders.transforms;"
        "assert not {'pyarrow', 'pandas', 'pydantic', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
