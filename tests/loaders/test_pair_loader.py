import pickle
import sys
import warnings
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler

import loaders
from loaders import InputError, PairLoader
from loaders.dictionary import SpecialIds
from loaders.format.columns import Ragged
from tests.loaders.making import (
    BOS,
    EOS,
    PAD,
    PAIRS,
    indexes,
    pairs,
    plain,
    random_rows,
    reference,
    seeded,
    split_of,
    texts,
    tokenizer,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*have no label")

ids = st.lists(st.integers(5, 999), max_size=9)
# A source, a target and a prompt, of which the last two share a start.
triple = st.tuples(st.none() | ids, ids, ids, ids).map(lambda x: (x[0], x[1] + x[2], x[1] + x[3]))
triples = st.lists(triple, min_size=1, max_size=25)
forms = st.fixed_dictionaries(
    {
        "max_len": st.none() | st.integers(3, 14),
        "bos": st.sampled_from([None, "source", "target", "both"]),
        "source_as_prompt": st.booleans(),
        "time_major": st.booleans(),
        "bucket": st.booleans(),
    }
)


def of_triples(rows, **options):
    return split_of(
        **dict(zip(("source", "target", "prompt"), zip(*rows, strict=True), strict=True)), **options
    )


def by_hand(rows, max_len, bos, source_as_prompt, time_major, bucket):
    """The batch as the documentation words it, in plain Python."""
    columns = {"source": [], "target": [], "prompt": []}
    for source, target, prompt in rows:
        source = [] if source is None else [*source, EOS]
        while prompt != target[: len(prompt)]:
            prompt = prompt[:-1]
        target = [*target, EOS]
        if source_as_prompt:
            source, target, prompt = [], source + target, source + prompt
        if source and bos in ("source", "both"):
            source = [BOS, *source]
        if starts := bos in ("target", "both") or (bos and source_as_prompt):
            target, prompt = [BOS, *target], [BOS, *prompt]
        source = source and [*source[:max_len][:-1], EOS]
        for column, row in zip(columns.values(), (source, target, prompt), strict=True):
            column.append(row[:max_len])
    if not starts:
        columns["target_input"] = [[BOS, *row[:-1]] for row in columns["target"]]
    batch = {
        f"{name}_len": list(map(len, columns[name])) for name in ("source", "target", "prompt")
    }
    for name, column in columns.items():
        matrix = np.array([row + [PAD] * (max(map(len, column)) - len(row)) for row in column])
        batch[name] = (matrix.T if time_major else matrix).tolist()
    return batch


@seeded(150)
@given(triples, forms, st.integers(1, 60))
def test_batches_are_their_rows_marked_cut_and_padded_within_the_budget(rows, form, budget):
    split, alone = of_triples(rows), [by_hand([row], **form) for row in rows]
    labelled = [n for n, row in enumerate(alone) if row["prompt_len"] < row["target_len"]]
    assume(labelled)
    collate = loaders.collate(split[labelled], overlong="truncate", **form)
    with warnings.catch_warnings(record=True) as warned:
        warnings.filterwarnings("always", ".*over max_tokens")
        loader = PairLoader(split, max_tokens=budget, overlong="truncate", with_index=True, **form)
        batches = list(loader)
    assert sorted(indexes(batches)) == labelled
    over = 0
    for batch in batches:
        index = batch.pop("index").tolist()
        assert plain(batch) == by_hand([rows[i] for i in index], **form)
        assert plain(collate([split[i] for i in index])) == plain(batch)
        assert all(v.dtype == torch.int64 and v.is_contiguous() for v in batch.values())
        if max(batch["source"].numel(), batch["target"].numel()) > budget:
            over += 1
            assert len(index) == 1
        if form["bucket"]:
            assert (batch["source_len"].diff() <= 0).all()
    counts = [str(w.message).split()[0] for w in warned if "max_tokens" in str(w.message)]
    assert counts == ([str(over)] if over else [])


@pytest.mark.parametrize("view", [slice(None), slice(3, 50), slice(None, None, -2), [30, 1, 2, 31]])
@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 60},
        {"batch_size": 4},
        {"batch_size": 4, "bucket": True},
        {"batch_size": 4, "shuffle": False},
    ],
)
def test_a_batch_is_of_one_pair_and_says_which(view, options):
    split = pairs([21, 13, 17, 6])[view]
    batches = list(PairLoader(split, with_index=True, **options))
    for batch in batches:
        groups = split.group_of(split.stored(batch["index"].numpy()))
        assert {(PAIRS[g][1], "en") for g in groups} == {
            (batch["source_lang"], batch["target_lang"])
        }
        for row, length, i in zip(
            batch["target"], batch["target_len"], batch["index"], strict=True
        ):
            assert torch.equal(row[: length - 1], split[i]["target"])
    order = indexes(batches)
    assert (order if "shuffle" in options else sorted(order)) == list(range(len(split)))


@pytest.mark.parametrize("options", [{"max_tokens": 100}, {"batch_size": 30}])
@pytest.mark.parametrize("mix_pairs, groups", [(False, {0, 2}), (True, {0, 1, 2})])
def test_corpora_mix_even_when_each_could_fill_its_own_batches(options, mix_pairs, groups):
    split = pairs([900, 900, 900], longest=1)
    batches = list(PairLoader(split, mix_pairs=mix_pairs, with_index=True, **options))
    members = [set((batch["index"] // 900).tolist()) for batch in batches]
    assert members.count(groups) > 0.6 * len(batches)
    assert ("source_lang" in batches[0]) != mix_pairs


def test_a_dataset_of_one_pair_gives_only_tensors():
    batch = next(iter(PairLoader(pairs(9), batch_size=4)))
    assert set(batch) == {"source", "target", "target_input", "source_len", "target_len"}


def test_shuffled_batches_are_full_but_for_the_last():
    assert [len(b["source"]) for b in PairLoader(pairs(23), batch_size=5)] == [5, 5, 5, 5, 3]


def test_rows_of_equal_length_meet_new_neighbours_each_epoch():
    loader = PairLoader(pairs(2000, longest=1), max_tokens=40, with_index=True)
    first, second = ([set(indexes([batch])) for batch in loader] for _ in range(2))
    assert max(len(a & b) for a in first for b in second) <= 8


def test_drop_last_does_not_always_drop_the_shortest_rows():
    split = pairs(103, longest=30)
    loader = PairLoader(split, batch_size=10, bucket=True, drop_last=True, with_index=True)
    assert len({row for _ in range(6) for row in indexes(loader)}) == 103


def test_where_eos_pads_the_loader_needs_a_pad_id():
    split = split_of(
        source=[[5], [6, 7]], target=[[7], [8, 9]], vocabulary=tokenizer(SpecialIds(eos=2))
    )
    with pytest.raises(InputError, match=r"pads with EOS.* pad_id=1000 .* pad_id=2,"):
        PairLoader(split, batch_size=2)
    with pytest.raises(InputError, match="pad_id=7 is the source token 'w7'"):
        PairLoader(split, batch_size=2, pad_id=7)
    with pytest.raises(InputError, match="no bos id"):
        PairLoader(split, batch_size=2, bos="source", pad_id=2)
    assert PairLoader(split, batch_size=2, style="transformers").peek()["labels"].min() == -100
    for pad in 2, 1000:
        for data in split, loaders.Mix({"a": split[:1], "b": split[1:]}):
            (batch,) = PairLoader(data, batch_size=2, shuffle=False, pad_id=pad)
            assert sorted(batch["source"].tolist()) == [[5, 2, pad], [6, 7, 2]]
            assert sorted(batch["target"].tolist()) == [[7, 2, pad], [8, 9, 2]]
            assert sorted(batch["target_input"].tolist()) == [[2, 7, pad], [2, 8, 9]]


def test_a_prompt_that_ends_in_eos_is_told_from_eos_padding_by_its_length():
    gpt2 = tokenizer(SpecialIds(bos=2, eos=2))
    split = split_of(source=[[5], [6, 7]], target=[[8], [9]], vocabulary=gpt2)
    options = {"shuffle": False, "source_as_prompt": True, "pad_id": 2}
    (batch,) = map(plain, PairLoader(split, batch_size=2, **options))
    assert batch["prompt"] == [[5, 2, 2], [6, 7, 2]] and batch["prompt_len"] == [2, 3]


def test_a_prompt_is_the_start_that_it_shares_with_its_target_wherever_it_is_read():
    split = split_of(source=[[5]], target=[[6, 7, 8]], prompt=[[6, 9]])
    assert split[0]["prompt"].tolist() == [6]
    assert PairLoader(split, batch_size=1).peek()["prompt"].tolist() == [[6]]
    joined = PairLoader(split, batch_size=1, source_as_prompt=True).peek()
    assert joined["prompt"].tolist() == [[5, EOS, 6]] == joined["target"][:, :3].tolist()


def test_ids_past_sixteen_bits_survive():
    split = split_of(source=[[65_535, 65_536]] * 3, target=[[70_000]] * 3)
    for batch in PairLoader(split, batch_size=1):
        assert batch["source"].tolist() == [[65_535, 65_536, EOS]]


def test_special_ids_past_sixteen_bits_survive_beside_narrow_rows():
    wide = tokenizer(SpecialIds(pad=1, bos=65_536, eos=2, mask=65_537), size=65_538)
    (batch,) = PairLoader(split_of(source=[[5]], target=[[6]], vocabulary=wide), batch_size=1)
    assert batch["target_input"].tolist() == [[65_536, 6]]


def test_rows_past_four_billion_tokens_are_read_from_the_right_place(tmp_path):
    values = np.memmap(tmp_path / "sparse", np.uint16, "w+", shape=2**32 + 9)
    values[2**32 :] = np.arange(10, 19)
    far = Ragged(np.asarray(values), 2**32 + np.array([1, 4, 7]))
    split = split_of(source=far, target=[[6]] * 2)
    (batch,) = PairLoader(split, batch_size=2, shuffle=False)
    assert batch["source"].tolist() == [[11, 12, 13, EOS], [14, 15, 16, EOS]]


def test_a_stock_dataloader_gives_the_loaders_batches():
    split, form = pairs(24), {"bos": "source", "max_len": 9, "overlong": "truncate"}
    collate = pickle.loads(pickle.dumps(loaders.collate(split, **form)))
    sampler = DistributedSampler(split, num_replicas=2, rank=1, shuffle=False)
    stock = DataLoader(split, batch_size=5, sampler=sampler, collate_fn=collate, num_workers=1)
    ours = PairLoader(split[1::2], batch_size=5, shuffle=False, **form)
    assert list(map(plain, stock)) == list(map(plain, ours))
    with pytest.raises(InputError, match="no option max_tokens"):
        loaders.collate(split, max_tokens=99)


@pytest.mark.parametrize(
    "options, named",
    [
        ({}, "exactly one of"),
        ({"batch_size": 2, "max_tokens": 9}, "exactly one of"),
        ({"max_tokens": 0}, "max_tokens=0"),
        ({"batch_size": "8"}, "batch_size='8'"),
        ({"batch_size": 2, "bos": True}, "bos=True"),
        ({"batch_size": 2, "bos": "both", "max_len": 2}, "3 or more"),
        ({"batch_size": 2, "with_reference": True}, "keep_text: true"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(InputError, match=named):
        PairLoader(pairs(3), **options)


def test_source_as_prompt_needs_one_numbering():
    split = pairs(3)
    split.tokenizers["source"] = tokenizer(size=1001)
    with pytest.raises(InputError, match="one tokenizer for both"):
        PairLoader(split, batch_size=2, source_as_prompt=True)


@pytest.mark.parametrize("source_as_prompt", [False, True])
@pytest.mark.parametrize("max_len", [5, 99])
def test_batches_equal_translation_labs(shared, source_as_prompt, max_len):
    script = reference(shared, "translation_lab")
    sources, targets = (random_rows(60, 9, seed) for seed in range(2))
    prompts = [target[: 0 if source_as_prompt else n % 4] for n, target in enumerate(targets)]
    sources[::7] = [None] * 9
    split = split_of(source=sources, target=targets, prompt=prompts)
    options = {"max_len": max_len, "source_as_prompt": source_as_prompt}
    for batch in PairLoader(split, max_tokens=50, overlong="truncate", with_index=True, **options):
        # The script ends a cut target with EOS. This is the line that docs/loaders.md gives.
        batch["target"].scatter_(1, batch["target_len"][:, None] - 1, EOS)
        samples = [
            {
                "source": None if sources[i] is None else np.append(sources[i], EOS),
                "target": np.append(targets[i], EOS),
                "prompt": prompts[i],
            }
            for i in batch["index"]
        ]
        theirs = script.collate(samples, pad_idx=PAD, **options)
        for name in "source", "target", "source_len", "target_len", "prompt":
            assert torch.equal(batch[name], theirs[name]), name


def test_batches_equal_word_buckets_and_can_be_packed(shared, monkeypatch):
    for absent in "spacy", "torchtext", "torchtext.vocab", "torchtext.data":
        monkeypatch.setitem(sys.modules, absent, MagicMock())  # its collate function uses neither
    script = reference(shared, "word_buckets")
    split = pairs(200, vocabulary=tokenizer(SpecialIds(pad=0, unk=1, bos=2, eos=3)))
    options = {"bucket": True, "bos": "both", "time_major": True, "with_index": True}
    for batch in PairLoader(split, batch_size=8, **options):
        rows = [[torch.tensor([2, *ids, 3]) for ids in split[i].values()] for i in batch["index"]]
        theirs = script.collate_batch(rows, include_length=True)
        assert all(map(torch.equal, theirs, (batch[k] for k in ("source", "source_len", "target"))))
        assert np.ptp(batch["source_len"].numpy()) <= 1
        torch.nn.utils.rnn.pack_padded_sequence(batch["source"], batch["source_len"])


@pytest.mark.parametrize("max_len", [None, 8])
def test_the_transformers_style_frames_both_sides_and_ignores_the_labels_padding(max_len):
    split = pairs([20, 20, 9, 1])
    options = {"style": "transformers", "max_len": max_len, "pad_to_multiple_of": 4}
    options["overlong"] = "truncate"
    for batch in PairLoader(split, max_tokens=64, with_index=True, **options):
        items = [split[row] for row in batch.pop("index").tolist()]
        assert list(batch) == ["input_ids", "attention_mask", "labels"]
        for name, side, pad in ("input_ids", "source", PAD), ("labels", "target", -100):
            rows = [[BOS, *own[side].tolist(), EOS][:max_len] for own in items]
            if side == "source":
                rows = [[*row[:-1], EOS] for row in rows]
            width = -(-max(map(len, rows)) // 4) * 4
            assert batch[name].tolist() == [row + [pad] * (width - len(row)) for row in rows]
        assert batch["attention_mask"].bool().equal(batch["input_ids"] != PAD)
        assert plain(loaders.collate(split, **options)(items)) == plain(batch)


@pytest.mark.parametrize(
    "options",
    [
        {"bos": "both"},
        {"time_major": True},
        {"source_as_prompt": True},
        {"pad_id": 0},
        {"style": "hf"},
    ],
)
def test_the_transformers_style_refuses_what_would_change_its_framing(options):
    with pytest.raises(InputError, match=next(iter(options))):
        PairLoader(pairs(3), batch_size=2, **{"style": "transformers"} | options)


def test_the_transformers_style_needs_every_source():
    with pytest.raises(InputError, match="gave 1 rows of train none"):
        PairLoader(
            split_of(source=[None, [5]], target=[[5], [6]]), batch_size=2, style="transformers"
        )


def test_a_spare_ranks_batch_runs_in_an_mbart():
    from transformers import MBartConfig, MBartForConditionalGeneration

    sizes = {f"{x}coder_{k}": n for x in ("en", "de") for k, n in (("layers", 1), ("ffn_dim", 8))}
    model = MBartForConditionalGeneration(MBartConfig(vocab_size=1000, d_model=16, **sizes))
    options = {"batch_size": 2, "rank": 1, "world_size": 2, "style": "transformers"}
    (batch,) = PairLoader(pairs(1, name="valid"), **options)
    assert (batch["labels"] == -100).all() and model(**batch).logits.isfinite().all()


@pytest.mark.parametrize("kind", [PairLoader, loaders.MaskedLoader])
def test_rounded_widths_and_a_cap_on_rows_keep_the_budget(kind):
    split = pairs(300, longest=30) if kind is PairLoader else texts(300)
    batches = list(kind(split, max_tokens=100, max_rows=7, pad_to_multiple_of=8, with_index=True))
    shapes = [own.shape for batch in batches for own in batch.values() if own.ndim == 2]
    assert all(rows * width <= 100 and not width % 8 for rows, width in shapes)
    assert max(rows for rows, _ in shapes) == 7 and sorted(indexes(batches)) == list(range(300))
