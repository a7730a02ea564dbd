import pickle
from collections import Counter

import numpy as np
import pytest
import torch

import loaders
from loaders import InputError, MaskedLoader
from loaders.dictionary import SpecialIds
from tests.loaders.making import BOS, EOS, MASK, PAD, TEXT, UNK, plain, split_of, texts, tokenizer


def unmasked(batch):
    return batch["input_ids"].where(batch["labels"] == -100, batch["labels"])


def by_row(batches):
    """Each row's inputs and labels, without padding."""
    return {
        index: (ids[: sum(mask)], labels[: sum(mask)])
        for batch in map(plain, batches)
        for ids, mask, labels, index in zip(*batch.values(), strict=True)
    }


@pytest.mark.parametrize("batching", [{"max_tokens": 90}, {"batch_size": 7}])
@pytest.mark.parametrize(
    "form", [{}, {"max_len": 9, "chunk": False}, {"max_len": 40, "pad_to_max_len": True}]
)
def test_a_row_is_its_ids_between_bos_and_eos(batching, form):
    split = texts(50)
    for batch in MaskedLoader(split, with_index=True, **batching, **form):
        rows = [
            [BOS, *split[i]["text"].tolist()[: form.get("max_len", 99) - 2], EOS]
            for i in batch["index"]
        ]
        width = 40 if "pad_to_max_len" in form else max(map(len, rows))
        assert unmasked(batch).tolist() == [row + [PAD] * (width - len(row)) for row in rows]
        assert batch["attention_mask"].tolist() == [
            [i < len(r) for i in range(width)] for r in rows
        ]
        assert batch["labels"].numel() <= batching.get("max_tokens", 7 * 40)


def test_fifteen_percent_are_chosen_independently_and_split_80_10_10():
    split = split_of(text=[[7] * 100] * 4000)
    (batch,) = MaskedLoader(split, batch_size=4000)
    chosen = (batch["labels"] != -100)[:, 1:-1]
    inputs = batch["input_ids"][:, 1:-1][chosen]
    assert chosen.float().mean() == pytest.approx(0.15, abs=0.002)
    assert (chosen.float().mean(0) - 0.15).abs().max() < 0.025
    for gap in 1, 2, 3, 8:
        assert (chosen[:, gap:] & chosen[:, :-gap]).float().mean() == pytest.approx(
            0.0225, abs=0.002
        )
    assert (inputs == MASK).float().mean() == pytest.approx(0.8, abs=0.006)
    assert (inputs == 7).float().mean() == pytest.approx(0.1, abs=0.006)
    swapped = inputs[(inputs != MASK) & (inputs != 7)]
    assert swapped.min() == TEXT and len(swapped.unique()) > 980
    assert len(chosen.unique(dim=0)) == 4000, "equal rows get masks of their own"


@pytest.mark.parametrize("probability, labels", [(1, [[5, 6], [7]]), (0, [[], []])])
def test_special_tokens_and_padding_are_never_chosen(probability, labels):
    split = split_of(text=[[5, UNK, 6], [7]])
    (batch,) = MaskedLoader(split, batch_size=2, mask_probability=probability, shuffle=False)
    assert [row[row != -100].tolist() for row in batch["labels"]] == labels


@pytest.mark.parametrize("name", ["train", "valid"])
def test_masks_follow_seed_epoch_and_row_and_are_fixed_outside_train(name):
    split = texts(80, name=name)
    loader = MaskedLoader(split, max_tokens=200, with_index=True)
    first, second = by_row(loader), by_row(loader)
    assert (first == second) == (name == "valid")
    ranks = [
        MaskedLoader(split, batch_size=8, with_index=True, rank=r, world_size=2) for r in (0, 1)
    ]
    assert by_row(ranks[0]) | by_row(ranks[1]) == first
    assert by_row(MaskedLoader(split, max_tokens=200, with_index=True, seed=1)) != first


def test_collate_gives_the_loaders_rows_with_masks_by_epoch():
    split = texts(300)
    (batch,) = MaskedLoader(split, batch_size=300, max_len=20, shuffle=False, chunk=False)
    collate = pickle.loads(pickle.dumps(loaders.collate(split, max_len=20, chunk=False)))
    first = collate(list(split))
    assert first.keys() == batch.keys() and torch.equal(unmasked(first), unmasked(batch))
    assert torch.equal(first["attention_mask"], batch["attention_mask"])
    assert np.isclose(
        (first["labels"] > 0).sum() / (unmasked(first) >= TEXT).sum(), 0.15, atol=0.02
    )
    assert torch.equal(collate(list(split)[::-1])["labels"].flip(0), first["labels"])
    collate.set_epoch(1)
    assert not torch.equal(collate(list(split))["labels"], first["labels"])


@pytest.mark.parametrize("name", ["train", "valid"])
def test_collate_masks_a_row_of_train_anew_among_other_rows_with_no_set_epoch(name):
    split = split_of(text=[range(5, 200), [7], [8]], name=name)
    collate = loaders.collate(split)
    first, second = (collate([split[0], split[other]])["labels"][0] for other in (1, 2))
    assert first.equal(second) == (name == "valid")


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(
    "size", [{"max_tokens": 40}, {"batch_size": 7}, {"batch_size": 7, "bucket": True}]
)
def test_chunks_hold_every_token_once_and_each_is_framed(size, shuffle):
    split = texts(60)[3:]
    wanted = [
        (row, (BOS, *ids[at : at + 6], EOS))
        for row, ids in enumerate(own["text"].tolist() for own in split)
        for at in range(0, len(ids) or 1, 6)
    ]
    loader = MaskedLoader(split, max_len=8, shuffle=shuffle, with_index=True, **size)
    batches = list(loader)
    found = [
        (row, tuple(ids[ids != PAD].tolist()))
        for batch in batches
        for row, ids in zip(batch["index"].tolist(), unmasked(batch), strict=True)
    ]
    assert Counter(found) == Counter(wanted) and len(batches) == len(loader)
    assert (found == wanted) == (size == {"batch_size": 7} and not shuffle)
    assert max(batch["labels"].numel() for batch in batches) <= size.get("max_tokens", 56)


def test_each_chunk_has_a_mask_of_its_own():
    (batch,) = MaskedLoader(split_of(text=[[7] * 5000]), batch_size=50, max_len=102, chunk=True)
    assert len((batch["labels"] == 7).unique(dim=0)) == 50


@pytest.mark.parametrize("whole_words", [False, True])
def test_a_row_that_drew_no_label_gets_one_at_any_of_its_places(whole_words):
    split = split_of(text=[[7, UNK, 8, 9]] * 3000)
    (batch,) = MaskedLoader(split, batch_size=3000, mask_probability=1e-9, whole_words=whole_words)
    chosen = batch["labels"] != -100
    assert (chosen.sum(1) == 1).all()
    shares = chosen.float().mean(0).tolist()
    assert shares == pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3, 0], abs=0.03)
    assert (batch["input_ids"][chosen] == MASK).float().mean() == pytest.approx(0.8, abs=0.03)


def test_a_row_or_a_chunk_of_only_special_tokens_has_a_label():
    split = split_of(text=[[UNK], [UNK] * 3, [7, 8, 9, UNK]])
    (batch,) = MaskedLoader(split, batch_size=9, max_len=5, mask_probability=1, shuffle=False)
    assert [row[row != -100].tolist() for row in batch["labels"]] == [
        [UNK],
        [UNK],
        [7, 8, 9],
        [UNK],
    ]


def test_a_mix_has_no_collate_function():
    with pytest.raises(InputError, match="takes a split"):
        loaders.collate(loaders.Mix({"a": texts(3)}, {"a": 1}))


def test_bad_options_are_named():
    with pytest.raises(InputError, match="chunk needs max_len"):
        MaskedLoader(texts(3), batch_size=2, chunk=True)
    with pytest.raises(InputError, match="needs max_len"):
        MaskedLoader(texts(3), batch_size=2, pad_to_max_len=True)
    with pytest.raises(InputError, match="mask_probability=15"):
        MaskedLoader(texts(3), batch_size=2, mask_probability=15)
    with pytest.raises(InputError, match="no mask id"):
        MaskedLoader(texts(3, vocabulary=tokenizer(SpecialIds(eos=2))), batch_size=2)
