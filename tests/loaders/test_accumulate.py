"""Whole optimizer steps, and the labels in each."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import CausalLoader, InputError, Mix, PackedLoader, PairLoader, WindowLoader
from tests.jobs.accumulating import gradients
from tests.launching import forked_ranks
from tests.loaders.making import PAD, indexes, pairs, plain, seeded, texts
from tests.loaders.running import run
from tests.loaders.test_loader import maker, real

pytestmark = pytest.mark.filterwarnings("ignore:.*(over max_tokens|too short|too few|cuts)")


def shifted(batch):
    return (batch["labels"][:, 1:] != -100).sum()


def two(make, rows):
    return Mix({"a": make(rows), "b": make(rows // 2 + 9, seed=1)}, {"a": 1, "b": 2})


KINDS = {
    "pairs": (PairLoader, pairs, {"max_tokens": 40}, lambda b: b["target_len"].sum()),
    "bos": (
        PairLoader,
        pairs,
        {"batch_size": 3, "bos": "both", "max_len": 7, "overlong": "truncate"},
        lambda b: (b["target"][:, 1:] != PAD).sum(),
    ),
    "seq2seq": (
        PairLoader,
        pairs,
        {"batch_size": 3, "style": "transformers"},
        lambda b: (b["labels"] != -100).sum(),
    ),
    "causal": (
        CausalLoader,
        pairs,
        {"max_tokens": 60, "max_len": 20, "overlong": "truncate"},
        shifted,
    ),
    "packed": (PackedLoader, texts, {"batch_size": 2, "seq_len": 16}, shifted),
    "isolated": (PackedLoader, texts, {"batch_size": 2, "seq_len": 16, "isolate": True}, shifted),
    "whole": (
        PackedLoader,
        pairs,
        {"batch_size": 2, "seq_len": 16, "overlong": "truncate"},
        shifted,
    ),
    "windows": (
        WindowLoader,
        texts,
        {"batch_size": 3, "seq_len": 4, "blocks": 2, "tail": "pad"},
        lambda b: (b["tokens"][..., 1:] != PAD).sum(),
    ),
}


def check_steps(batches, size, labels):
    assert len(batches) % size == 0
    for first in range(0, len(batches), size):
        step = batches[first : first + size]
        assert {int(batch["step_tokens"]) for batch in step} == {int(sum(map(labels, step)))}


@pytest.mark.parametrize("is_mix", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@seeded(5)
@given(st.integers(9, 60), st.integers(1, 3), st.integers(1, 5))
def test_step_tokens_are_the_labels_of_all_ranks_in_whole_steps(kind, is_mix, rows, ranks, count):
    loader, data, options, labels = KINDS[kind]
    make = partial(loader, two(data, rows) if is_mix else data(rows), with_index=True, **options)
    batches, _ = run(partial(make, accumulate=count), ranks)
    assert len(batches) == ranks * len(make(accumulate=count, rank=0, world_size=ranks))
    check_steps(batches, ranks * count, labels)
    alone = list(make())
    assert real(batches) == real(alone) and sum(map(labels, batches)) == sum(map(labels, alone))
    whole = len(alone) // (ranks * count) * ranks * count
    assert [{**plain(b), "step_tokens": 0} for b in batches[:whole]] == [
        {**plain(b), "step_tokens": 0} for b in alone[:whole]
    ]


@pytest.mark.parametrize("kind", ["pairs", "isolated", "whole"])
def test_segments_and_workers_change_nothing_of_that(numbered_corpora, kind):
    loader, data, options, labels = KINDS[kind]
    options = options | {"window_mb": 0.02, "accumulate": 3, "with_index": True}
    make = partial(loader, numbered_corpora[data is pairs, True]["train"][2000:2900], **options)
    batches, _ = run(make, 2)
    check_steps(batches, 6, labels)
    assert list(map(plain, make(rank=1, world_size=2, num_workers=2))) == list(
        map(plain, batches[1::2])
    )


def test_masked_steps_are_whole_and_have_no_count():
    batches, _ = run(partial(maker("masked", 3), accumulate=4, mask_probability=1), 2)
    assert len(batches) == 8 and indexes(batches).count(-1) == 5
    assert all(bool((b["labels"] == -100).all()) == (indexes([b]) == [-1]) for b in batches[3:])
    assert "step_tokens" not in batches[0]


@pytest.mark.parametrize("kind", ["budget", "rows", "packed"])
def test_a_state_from_within_a_step_resumes_exactly_or_on_other_ranks(kind):
    make = partial(maker(kind, 37), accumulate=3)
    epoch, _ = run(make, 2)
    for steps in range(1, len(epoch) // 2):
        seen, state = run(make, 2, steps=steps)
        rest, _ = run(make, 2, state, strict=True)
        assert list(map(plain, seen + rest)) == list(map(plain, epoch))
        rest, _ = run(make, 3, state, strict=True)
        assert real(seen + rest) == real(epoch) and len(rest) % 9 == 0


def test_drop_last_leaves_only_whole_steps():
    batches, _ = run(partial(maker("packed", 103), accumulate=3, drop_last=True), 2)
    assert len(batches) % 6 == 0 and {len(batch["index"]) for batch in batches} == {4}


def test_the_option_is_checked_and_is_part_of_a_state():
    make = maker("rows")
    with pytest.raises(InputError, match=r"accumulate was None and is 2.*strict=False"):
        make(accumulate=2).load_state_dict(make().state_dict())
    with pytest.raises(InputError, match="accumulate=0"):
        make(accumulate=0)


def test_the_gradient_of_two_ranks_times_four_batches_is_that_of_one_large_batch(tmp_path):
    steps, _ = forked_ranks(2, gradients, tmp_path)
    assert len(steps) == 3 and steps[-1]["fillers"] > 0
    for step in steps:
        np.testing.assert_allclose(step["accumulated"], step["large"], atol=1e-12)
        assert not np.allclose(step["mean of means"], step["large"], atol=1e-4)
