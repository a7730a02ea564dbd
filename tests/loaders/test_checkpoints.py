"""The recipe for torch.distributed.checkpoint in docs/distributed.md."""

from functools import partial
from itertools import islice

import pytest
import torch.distributed.checkpoint as dcp

from loaders import CausalLoader, MaskedLoader, Mix, PackedLoader, PairLoader, WindowLoader
from tests.launching import forked_ranks
from tests.loaders.making import pairs, plain, texts
from tests.loaders.running import run

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.distributed is|are skipped)")


def makers():
    mix = Mix({"a": texts(200), "b": texts(90, seed=1, version="v2")}, {"a": 1, "b": 2})
    common = {"accumulate": 2, "with_index": True}
    return {
        "pairs": partial(PairLoader, pairs([150, 60]), temperature=3, **common),
        "masked": partial(MaskedLoader, texts(200), **common),
        "causal": partial(CausalLoader, mix, **common),
        "packed": partial(PackedLoader, mix, seq_len=16, **common),
        "windows": partial(WindowLoader, texts(200), seq_len=8, tail="pad", **common),
    }


def changed_and_in_mid_step(make, **ranks):
    """Return a loader whose state has all that a state can have."""
    first, loader = make(batch_size=3, **ranks), make(batch_size=4, **ranks)
    list(islice(first, 4))
    loader.load_state_dict(first.state_dict(), strict=False)
    loader.exclude(range(0, 200, 3), "a" if isinstance(make.args[0], Mix) else None)
    loader.skip(2)
    list(islice(loader, 3))
    return loader


def save(folder, rank):
    found = {name: changed_and_in_mid_step(make) for name, make in makers().items()}
    dcp.save(found, checkpoint_id=folder)
    return {name: loader.state_dict() for name, loader in found.items()}


def resume(folder, rank):
    found = {name: make(batch_size=4) for name, make in makers().items()}
    dcp.load(found, checkpoint_id=folder)
    return {name: list(map(plain, islice(loader, 2))) for name, loader in found.items()}


def test_a_new_loader_takes_a_changed_runs_checkpoint(tmp_path):
    states, found = save(tmp_path, 0), resume(tmp_path, 0)
    for name, make in makers().items():
        wanted, _ = run(partial(make, batch_size=4), 1, states[name], 2, strict=True)
        assert found[name] == list(map(plain, wanted))
    saved = {"packed": makers()["packed"](batch_size=9).state_dict()}
    dcp.load(saved, checkpoint_id=tmp_path)
    assert saved["packed"] == states["packed"]


@pytest.mark.slow
def test_two_ranks_save_and_three_go_on(tmp_path):
    for name in "two", "three":
        (tmp_path / name).mkdir()
    states, _ = forked_ranks(2, partial(save, tmp_path / "checkpoint"), tmp_path / "two")
    found = forked_ranks(3, partial(resume, tmp_path / "checkpoint"), tmp_path / "three")
    for name, make in makers().items():
        wanted, _ = run(partial(make, batch_size=4), 3, states[name], 2, strict=True)
        assert [found[n % 3][name][n // 3] for n in range(6)] == list(map(plain, wanted))
