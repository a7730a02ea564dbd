import re
from itertools import groupby
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from loaders import InputError, Mix, WindowLoader
from tests.loaders.causal import causal_split, planned
from tests.loaders.making import EOS, PAD, TEXT, counting, seeded


def windows(loader):
    """Each window's tokens, without the one that neighbouring blocks share."""
    found = []
    for batch in loader:
        tokens = batch["tokens"]
        assert torch.equal(tokens[:, 1:, 0], tokens[:, :-1, -1]) and tokens.is_contiguous()
        found += torch.cat([tokens[:, :, :-1].flatten(1), tokens[:, -1, -1:]], 1).tolist()
    return found


@seeded(100)
@given(
    st.lists(st.integers(0, 90), max_size=30),
    st.integers(1, 9),
    st.integers(1, 3),
    st.none() | st.integers(3, 6),
    st.sampled_from(["tokens", "documents"]),
    st.sampled_from(["train", "test"]),
)
def test_a_window_is_a_piece_of_one_document(lengths, seq_len, blocks, max_blocks, sample, name):
    options = {"seq_len": seq_len, "blocks": blocks, "max_blocks": max_blocks, "sample": sample}
    with patch.multiple("loaders.plans.stream", _RUN=2, _BLOCK=3):
        found = windows(
            WindowLoader(counting(lengths, name=name), batch_size=16, tail="drop", **options)
        )
    span, firsts = seq_len * blocks, TEXT + np.cumsum([0, *lengths])
    usable = np.minimum(lengths, (max_blocks or 99) * seq_len + 1)
    starts = [
        f + at for f, n in zip(firsts, usable, strict=False) for at in range(0, n - span, span)
    ]
    assert len(found) == len(starts)
    for window in found:
        document = firsts.searchsorted(window[0], "right") - 1
        assert window == list(range(window[0], window[0] + span + 1))
        assert window[-1] < firsts[document] + usable[document]
    if sample == "tokens":
        assert name == "train" or [window[0] for window in found] == starts
        assert len({id for window in found for id in window[1:]}) == span * len(found)


@seeded(60)
@given(
    st.lists(st.integers(0, 90), max_size=30),
    st.integers(1, 9),
    st.integers(1, 3),
    st.sampled_from(["train", "test"]),
)
def test_padded_windows_make_each_token_but_the_first_a_label_once(lengths, seq_len, blocks, name):
    split = counting(lengths, name=name)
    loader, found = (
        WindowLoader(split, batch_size=16, seq_len=seq_len, blocks=blocks, tail="pad"),
        [],
    )
    for batch, (counts, _) in zip(loader, planned(loader), strict=True):
        labels, targets = batch["labels"], batch["tokens"][..., 1:]
        assert labels.equal(targets.where(targets != PAD, -100))
        assert (batch["tokens"][..., :-1] + 1 == labels)[labels != -100].all()
        assert counts.tolist() == (labels != -100).sum((1, 2)).tolist() and counts.all()
        found += labels[labels != -100].tolist()
    assert sorted(found) == [id for row in split for id in row["text"][1:].tolist()]


@pytest.mark.parametrize(
    "options", [{"sep_padding": {"probability": 0.5}}, {"sample": "documents"}]
)
def test_padding_has_no_label_beside_separators_or_sampling(options):
    loader = WindowLoader(
        counting([5, 30, 70] * 5), batch_size=4, seq_len=16, tail="pad", **options
    )
    for batch, (counts, _) in zip(loader, planned(loader), strict=True):
        targets, is_label = batch["tokens"][:, 0, 1:], batch["labels"][:, 0] != -100
        assert is_label.equal(targets != PAD)
        assert is_label.equal(torch.arange(16) < torch.tensor(counts)[:, None])


def test_padded_windows_mix_and_a_spare_rank_has_no_labels():
    sources = {x: counting([n], name="valid", version=x) for x, n in (("a", 3), ("b", 7))}
    options = {"batch_size": 4, "seq_len": 8, "tail": "pad"}
    (batch,) = WindowLoader(Mix(sources), **options)
    assert sorted((batch["labels"] != -100).sum((1, 2)).tolist()) == [2, 6]
    (spare,) = WindowLoader(sources["a"], rank=1, world_size=2, **options)
    assert (spare["labels"] == -100).all()


@pytest.mark.parametrize(
    "name, lengths, options, lost",
    [
        ("valid", [1001, 11, 1], {}, 0),
        ("valid", [1002], {}, 1),
        ("valid", [1005], {"max_blocks": 3}, 0),
        ("train", [1001, 10], {}, 0),
        ("train", [1006, 10], {}, 14),
        ("train", [19, 19], {"sample": "documents"}, 0),
        ("train", [19, 10], {"sample": "documents"}, 9),
    ],
)
def test_tail_is_needed_where_evaluation_loses_a_token_or_training_a_percent(
    name, lengths, options, lost
):
    split = counting(lengths, name=name)
    if lost:
        with pytest.raises(InputError, match=f"^{lost} of the .* tail='pad' .* tail='drop'"):
            WindowLoader(split, batch_size=2, seq_len=10, **options)
    else:
        assert set(WindowLoader(split, batch_size=2, seq_len=10, **options).peek()) == {"tokens"}


@pytest.mark.parametrize("kind", ["chat", "pair"])
def test_conversations_and_prompted_pairs_are_refused(kind):
    with pytest.raises(InputError, match="train on their questions and prompts"):
        WindowLoader(causal_split(kind, [40])[0], batch_size=2, seq_len=8, tail="pad")


def test_training_reaches_a_documents_first_and_last_tokens():
    loader = WindowLoader(counting([20]), batch_size=2, seq_len=4, blocks=2, tail="drop")
    seen = {id for _ in range(20) for window in windows(loader) for id in window}
    assert seen == set(range(TEXT, TEXT + 20))


@pytest.mark.parametrize("sample, counts", [("tokens", [90, 0, 9]), ("documents", [49.5, 0, 49.5])])
def test_sampling_weighs_documents_by_their_tokens_or_alike(sample, counts):
    split = counting([905, 10, 95])
    loader = WindowLoader(split, batch_size=4, seq_len=10, sample=sample, tail="drop")
    found = np.histogram([w[0] - TEXT for w in windows(loader)], [0, 905, 915, 1010])[0]
    assert np.abs(found - counts).max() <= 0.5


@pytest.mark.parametrize("seq_len, window", [(512, 128), (50, 7), (8, 2), (5, 9)])
def test_separators_come_in_marked_runs_between_unbroken_text(seq_len, window):
    padding = {"window": window, "probability": 0.3, "sep_id": 0, "start_id": 1, "end_id": 2}
    split = counting([seq_len * 900])
    found = windows(
        WindowLoader(split, batch_size=9, seq_len=seq_len, blocks=4, sep_padding=padding)
    )
    runs, chances = [], []
    for tokens in found:
        text = [id for id in tokens if id >= TEXT]
        assert text == list(range(text[0], text[0] + len(text)))
        parts = [list(part) for _, part in groupby(tokens, lambda id: id >= TEXT)]
        assert all(len(part) % window == 0 for part in parts[:-1])
        assert all(part == [1, *[0] * (len(part) - 2), 2] for part in parts[1:-1:2])
        runs += [len(part) // window for part in parts[1:-1:2]]
        chances += [
            tokens[at] < TEXT for at in range(window, len(tokens), window) if tokens[at - 1] >= TEXT
        ]
    assert set(runs) == set(range(1, max(2, seq_len // window - 1)))
    assert np.mean(chances) == pytest.approx(0.3, abs=0.05)
    assert len({id for tokens in found for id in tokens}) > 0.9 * seq_len * 900


def test_default_markers_never_pose_as_text():
    split = counting([60, 4000])[1:]
    found = windows(WindowLoader(split, batch_size=9, seq_len=16, sep_padding=True))
    assert {id for tokens in found for id in tokens if id < TEXT + 60} == {EOS}


@pytest.mark.parametrize(
    "options, named",
    [
        ({"sample": "books"}, "sample='books'"),
        ({"tail": True}, "tail=True"),
        ({"blocks": 4, "max_blocks": 3}, "max_blocks=3: give a whole number, 4 or more"),
        ({"sep_padding": {"p": 0.1}}, "any of window, probability, sep_id, start_id, end_id"),
        ({"sep_padding": 0.1}, "give True, or a dict"),
        ({"sep_padding": {"start_id": 1000}}, "an id below 1,000"),
        ({"sep_padding": {"window": 1}}, "sep_padding's window=1"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(InputError, match=re.escape(named)):
        WindowLoader(counting([99]), batch_size=2, seq_len=8, **options)
