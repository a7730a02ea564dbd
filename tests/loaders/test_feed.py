"""Prefetch threads, worker processes and devices."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from loaders import MaskedLoader, PackedLoader, PairLoader, WindowLoader, collate
from loaders.batches.pair import PairBuilder
from tests.loaders.making import pairs, plain, texts

pytestmark = pytest.mark.filterwarnings("ignore:.*(too short|DataLoader will create)")

LOADERS = {
    "pair": lambda **o: PairLoader(pairs([90, 30]), max_tokens=40, temperature=2, **o),
    "masked": lambda **o: MaskedLoader(texts(120), batch_size=4, **o),
    "window": lambda **o: WindowLoader(
        texts(99), batch_size=3, seq_len=8, sep_padding=True, tail="pad", **o
    ),
    "packed": lambda **o: PackedLoader(texts(120), batch_size=3, seq_len=16, **o),
}
ahead = pytest.mark.parametrize("options", [{"prefetch": 5}, {"num_workers": 2}], ids=str)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("loaders.runtime.rank_epoch._CHUNK_BYTES", 12_000)


def helpers():
    threads = [t for t in threading.enumerate() if t.name.startswith("corpusmill")]
    return threads + multiprocessing.active_children()


@pytest.mark.parametrize("kind", LOADERS)
def test_batches_do_not_depend_on_chunks_prefetch_or_workers(kind, monkeypatch):
    ranks = {"rank": 1, "world_size": 2, "with_index": True}
    settings = {"prefetch": 0}, {"prefetch": 9}, {"num_workers": 3}
    found = [list(map(plain, LOADERS[kind](**ranks, **options))) for options in settings]
    monkeypatch.setattr("loaders.runtime.rank_epoch._CHUNK_BYTES", 1)
    one_by_one = list(map(plain, LOADERS[kind](**ranks, prefetch=0)))
    assert found == [one_by_one] * 3 and len(one_by_one) > 9


@ahead
def test_the_state_counts_what_was_taken_not_what_was_built(options):
    whole = list(map(plain, LOADERS["masked"]()))
    loader, resumed = LOADERS["masked"](**options), LOADERS["masked"](num_workers=1)
    batches = iter(loader)
    taken = [plain(next(batches)) for _ in range(7)]
    resumed.load_state_dict(loader.state_dict())
    assert taken + list(map(plain, resumed)) == whole


@ahead
def test_an_error_reaches_the_loop_and_leaves_nothing_running(options, monkeypatch):
    if options.get("num_workers") and multiprocessing.get_all_start_methods()[0] != "fork":
        pytest.skip("only a forked worker has this test's failing builder")
    build = PairBuilder.build

    def failing(self, rows, sizes):
        if 77 in rows.index:
            raise OSError("the disk went away")
        return build(self, rows, sizes)

    monkeypatch.setattr(PairBuilder, "build", failing)
    with pytest.raises(OSError, match="the disk went away") as kept:
        list(PairLoader(pairs(120), batch_size=2, **options))
    assert kept.traceback and not helpers()


@ahead
def test_an_abandoned_loop_leaves_nothing_running(options):
    for _ in LOADERS["pair"](**options).forever():
        assert helpers()
        break
    assert not helpers()


def test_a_killed_worker_is_an_error_and_no_hang():
    with pytest.raises(RuntimeError, match="worker"):
        batches = iter(LOADERS["pair"](num_workers=1))
        next(batches)
        (worker,) = multiprocessing.active_children()
        os.kill(worker.pid, signal.SIGKILL)
        list(batches)
    batches.close()
    assert not helpers()


def test_an_evaluation_may_fork_workers_inside_a_prefetching_loop():
    expected = list(map(plain, LOADERS["pair"]()))
    found = []
    for step, batch in enumerate(LOADERS["pair"]()):
        found.append(plain(batch))
        if step == 1:
            assert list(map(plain, LOADERS["pair"](num_workers=2))) == expected
    assert found == expected and not helpers()


def test_a_stock_data_loader_and_sampler_give_the_pair_loaders_batches():
    train, seen = pairs(200), []
    for rank in range(2):
        sampler = DistributedSampler(train, 2, rank)
        stock = DataLoader(train, 16, sampler=sampler, num_workers=rank, collate_fn=collate(train))
        ours = PairLoader(train[list(sampler)], batch_size=16, shuffle=False)
        for batch, expected in zip(stock, ours, strict=True):
            assert batch.keys() == expected.keys()
            assert all(batch[key].equal(expected[key]) for key in expected)
        seen += sampler
    assert sorted(seen) == list(range(200))


def test_workers_leave_torchs_random_state_alone():
    before = torch.get_rng_state()
    list(LOADERS["masked"](num_workers=1))
    assert torch.equal(torch.get_rng_state(), before)


SCRIPT = """
import multiprocessing, sys
from loaders import PackedLoader, PairLoader
from tests.loaders.making import pairs, plain, texts

def make(**options):
    if sys.argv[1] == "spawn":
        return PairLoader(pairs([90, 30]), max_tokens=40, temperature=2, **options)
    return PackedLoader(texts(120), batch_size=3, seq_len=16, **options)

multiprocessing.set_start_method(sys.argv[1])
assert list(map(plain, make(num_workers=1))) == list(map(plain, make())) != []
unfinished = iter(make())
next(unfinished)
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_start_by_any_method_and_an_open_loop_does_not_hold_up_exit(method, pytestconfig):
    command = [sys.executable, "-c", SCRIPT, method]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_tensors_go_to_the_device_and_strings_stay():
    batch = next(iter(LOADERS["pair"](device="meta")))
    assert batch["source"].is_meta and batch["target_len"].is_meta and batch["target_lang"] == "en"


@pytest.mark.parametrize("default", ["meta", "cuda"])
@pytest.mark.parametrize("kind", LOADERS)
def test_the_default_device_changes_no_batch(kind, default):
    if default == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    expected = list(map(plain, LOADERS[kind]()))
    torch.set_default_device(default)
    try:
        for options in ({"prefetch": 0}, {"num_workers": 1}):
            batches = list(LOADERS[kind](**options))
            assert list(map(plain, batches)) == expected
            assert all(v.is_cpu for v in batches[0].values() if torch.is_tensor(v))
        split = pairs(3)
        assert PairLoader(split, batch_size=3).collate(list(split))["source"].is_cpu
        assert torch.empty(1).device.type == default
    finally:
        torch.set_default_device(None)


SECOND_GPU = """
import torch
from loaders import PairLoader
from tests.loaders.making import pairs

loader = PairLoader(pairs(30), batch_size=4, device="cuda:1")
assert {batch["source"].device.index for batch in [loader.peek(), *loader]} == {1}
assert not torch._C._cuda_hasPrimaryContext(0)
assert len(pairs(30)[torch.arange(5, device="cuda:1")]) == 5
"""


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_loader_for_the_second_gpu_opens_no_context_on_the_first(pytestconfig):
    subprocess.run([sys.executable, "-c", SECOND_GPU], cwd=pytestconfig.rootpath, check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", LOADERS)
def test_batches_copied_ahead_to_the_gpu_equal_those_on_the_cpu(kind):
    loader = LOADERS[kind](device="cuda")
    first = next(iter(loader))
    assert all(value.is_cuda for value in first.values() if torch.is_tensor(value))
    assert loader.state_dict()["batch"] == 0
    assert list(map(plain, loader)) == list(map(plain, LOADERS[kind]()))


def test_a_loop_ends_while_its_next_chunk_stalls(monkeypatch):
    monkeypatch.setattr("loaders.runtime.feed._PATIENCE_SECONDS", 0.01)
    build, has_stalled, goes_on = PairBuilder.build, threading.Event(), threading.Event()

    def stalling(self, rows, sizes):
        if len(sizes) > 1:  # any chunk but the first
            has_stalled.set()
            goes_on.wait(30)
        return build(self, rows, sizes)

    monkeypatch.setattr(PairBuilder, "build", stalling)
    loop = iter(PairLoader(pairs(120), batch_size=2))
    next(loop)
    assert has_stalled.wait(30)
    loop.close()
    (thread,) = (x for x in threading.enumerate() if x.name == "corpusmill-prefetch")
    assert thread.daemon
    goes_on.set()
    thread.join()


def test_a_loop_that_is_back_within_the_pause_builds_its_own_chunks(monkeypatch):
    expected = list(map(plain, PairLoader(pairs(120), batch_size=2, prefetch=0)))
    monkeypatch.setattr("loaders.runtime.feed._HANDING_SECONDS", 60)
    build, builders = PairBuilder.build, set()

    def noting(self, rows, sizes):
        builders.add(threading.current_thread())
        return build(self, rows, sizes)

    monkeypatch.setattr(PairBuilder, "build", noting)
    assert list(map(plain, PairLoader(pairs(120), batch_size=2))) == expected
    assert builders == {threading.current_thread()} and not helpers()


def test_an_error_in_a_chunk_that_is_built_ahead_comes_in_that_chunks_turn(monkeypatch):
    build, has_failed = PairBuilder.build, threading.Event()

    def failing_in_the_thread(self, rows, sizes):
        if threading.current_thread().name == "corpusmill-prefetch":
            has_failed.set()
            raise OSError("the disk went away")
        return build(self, rows, sizes)

    monkeypatch.setattr(PairBuilder, "build", failing_in_the_thread)
    loop = iter(PairLoader(pairs(120), batch_size=2))
    next(loop)
    assert has_failed.wait(30)
    with pytest.raises(OSError, match="the disk went away"):
        list(loop)
    assert not helpers()
