"""Every promise of the loaders, over a split in segments."""

import resource
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader

import loaders
from loaders import CausalLoader, MaskedLoader, PackedLoader, PairLoader, WindowLoader
from loaders.format import segment_table
from loaders.format.run_index import RunIndex
from loaders.plans.dealing import arrange, largest_window
from tests.loaders.making import indexes, plain

WINDOW = {"window_mb": 0.06}


@pytest.fixture(scope="module")
def data(numbered_corpora):
    return numbered_corpora


VIEWS = {
    "whole": lambda split: split,
    "slice": lambda split: split[17:-40],
    "select": lambda split: split.select(corpus="fra"),
    "listed": lambda split: split[np.random.default_rng(0).integers(len(split), size=700)],
}
TRUNCATED = {"max_len": 9, "overlong": "truncate"}
ROW_LOADERS = {
    "tokens": (PairLoader, {"max_tokens": 200}),
    "mixed": (PairLoader, {"batch_size": 16, "mix_pairs": True}),
    "pairs": (PairLoader, {"batch_size": 16}),
    "bucket": (PairLoader, {"batch_size": 16, "bucket": True, "bos": "both", **TRUNCATED}),
    "masked": (MaskedLoader, {"max_tokens": 200}),
    "masked rows": (MaskedLoader, {"batch_size": 16}),
    "causal": (CausalLoader, {"max_tokens": 200, "max_rows": 30}),
}
LOADERS = ROW_LOADERS | {
    "packed": (PackedLoader, {"batch_size": 3, "seq_len": 50, "with_positions": True}),
    "windows": (WindowLoader, {"batch_size": 16, "seq_len": 3, "tail": "drop"}),
    "documents": (
        WindowLoader,
        {"batch_size": 16, "seq_len": 3, "sample": "documents", "tail": "drop"},
    ),
}


def make(data, name, view="whole", cut=True, **more):
    kind, options = LOADERS[name]
    split = VIEWS[view](data[kind is PairLoader, cut]["train"])
    return kind(
        split, **options | WINDOW | {"with_index": True, "with_fields": ["n", "note"]} | more
    )


def by_row(batches):
    """What each row holds, without padding."""
    rows = {}
    for batch in map(plain, batches):
        keys = [
            key
            for key, value in batch.items()
            if isinstance(value, list) and key != "attention_mask"
        ]
        for at, index in enumerate(batch["index"]):
            own = (batch[key][at] for key in keys)
            rows[index] = [
                [id for id in x if id not in (0, -100)] if isinstance(x, list) else x for x in own
            ]
    return rows


@pytest.mark.parametrize(("view", "shuffle"), [("listed", False), ("select", True)])
@pytest.mark.parametrize("name", ["tokens", "pairs", "masked rows"])
def test_each_row_comes_once_as_it_does_from_one_piece(data, name, view, shuffle):
    loader = make(data, name, view, shuffle=shuffle)
    steps, batches = len(loader), list(loader)
    whole = list(make(data, name, view, cut=False, shuffle=shuffle))
    assert steps == len(batches) and sorted(indexes(batches)) == sorted(indexes(whole))
    assert by_row(batches) == by_row(whole)
    if name in ("mixed", "masked rows"):
        assert {len(batch["index"]) for batch in batches[:-1]} == {16}
        assert shuffle or indexes(batches) == indexes(whole)
    if "max_tokens" in LOADERS[name][1]:
        assert all(
            own.numel() <= 200
            for batch in batches
            for own in batch.values()
            if hasattr(own, "numel")
        )
    assert (indexes(loader) != indexes(batches)) == shuffle


@pytest.mark.parametrize("view", ["select", "listed"])
@pytest.mark.parametrize("name", ["packed", "windows", "documents"])
def test_unshuffled_documents_give_the_batches_of_one_piece(data, name, view):
    ours, whole = (make(data, name, view, cut, shuffle=False) for cut in (True, False))
    assert list(map(plain, ours)) == list(map(plain, whole))


@pytest.mark.parametrize("view", ["select", "listed"])
def test_shuffled_documents_are_packed_whole_and_each_once(data, view):
    loader = make(data, "packed", view, bos=False)
    rows = sorted(
        (index, ids)
        for b in map(plain, loader)
        for index, ids in zip(b["index"], b["input_ids"], strict=True)
    )
    assert [index for index, _ in rows] == list(range(len(rows)))
    split = VIEWS[view](data[False, False]["train"])
    stream, eos = np.concatenate([ids for _, ids in rows]), split.tokenizers["text"].eos_id
    *documents, _ = np.split(stream, np.flatnonzero(stream == eos) + 1)
    left = Counter(tuple(row["text"].tolist()) for row in split)
    left.subtract(tuple(own[:-1].tolist()) for own in documents)
    assert (
        min(left.values()) == 0 and sum(len(row) * count for row, count in left.items()) < 50 + 13
    )


def test_shuffled_windows_take_as_many_from_each_document(data):
    ours, whole = (
        Counter(n for b in make(data, "windows", cut=cut) for n in b["n"].tolist())
        for cut in (True, False)
    )
    assert ours == whole


@pytest.mark.parametrize("seed", range(10))
def test_windows_are_small_enough_and_hold_each_group_in_its_share_from_all_over(seed):
    rng = np.random.default_rng(seed)
    groups, sizes = np.repeat([0, 1, 2], [700, 230, 70]), rng.integers(500, 1500, 1000)
    windows = arrange(groups, sizes, 50_000, seed)
    assert sorted(np.concatenate(windows)) == list(range(1000))
    for own in windows:
        assert sizes[own].sum() <= largest_window(sizes, 50_000)
        shares = np.bincount(groups, sizes) / sizes.sum() * sizes[own].sum()
        assert abs(np.bincount(groups[own], sizes[own], 3) - shares).max() <= 1.5 * sizes.max()
        assert np.diff(own[own < 700]).max() < 120
    assert windows[0].tolist() != arrange(groups, sizes, 50_000, seed + 1)[0].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_the_index_of_runs_finds_what_a_binary_search_finds(seed):
    rng = np.random.default_rng(seed)
    starts = rng.choice([0, 1, 3, 10**4, 2**36][: 1 + seed // 2], rng.integers(40)).cumsum()
    places = np.concatenate([starts, starts + 1, abs(starts - 1), rng.integers(2**40, size=50)])
    assert np.array_equal(RunIndex(starts).runs(places), starts.searchsorted(places, "right") - 1)


def test_many_small_corpora_are_spread_over_the_epoch_beside_a_large_one():
    groups = np.array([0] * 400 + list(range(1, 101)))
    windows = arrange(groups, np.full(500, 1000), 51_000, 0)
    assert {int((groups[own] > 0).sum()) for own in windows} <= {9, 10, 11} and len(windows) == 10


@pytest.mark.parametrize("name", ["tokens", "packed"])
def test_only_the_windows_in_use_are_opened_and_no_descriptor_stays(data, monkeypatch, name):
    opened, map_files = [], segment_table.map_files
    monkeypatch.setattr(
        segment_table,
        "map_files",
        lambda paths, sizes, *more: opened.append(sum(sizes)) or map_files(paths, sizes, *more),
    )
    loader, limit = make(data, name, prefetch=0), resource.getrlimit(resource.RLIMIT_NOFILE)
    assert len(loader) and not opened
    batches = iter(loader)
    next(batches)
    maps = [x for x in Path("/proc/self/maps").read_text().splitlines() if ".safetensors" in x]
    assert maps and all(" r--s " in line for line in maps), "a node's processes share the pages"
    assert len(opened) == 1 and opened[0] <= 0.06 * 2**20
    resource.setrlimit(
        resource.RLIMIT_NOFILE,
        (max(int(path.name) for path in Path("/proc/self/fd").iterdir()) + 12, limit[1]),
    )
    try:
        list(batches)
        list(make(data, name, window_mb=100))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)
    assert len(opened) > 4 and max(opened[:-1]) <= 0.12 * 2**20


def test_a_stock_data_loader_reads_it(data):
    ours, whole = (data[True, cut]["valid"] for cut in (True, False))
    batches = (
        DataLoader(x, 32, collate_fn=loaders.collate(x), num_workers=1) for x in (ours, whole)
    )
    assert all(plain(a) == plain(b) for a, b in zip(*batches, strict=True))
