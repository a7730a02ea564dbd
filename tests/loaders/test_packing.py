"""PackedLoader's `bos`, `cut` and `isolate`."""

from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from loaders import CausalLoader, Mix, PackedLoader
from tests.loaders.causal import KINDS, LENGTHS, causal_split, planned
from tests.loaders.making import BOS, EOS, PAD, TEXT, indexes, plain, seeded, split_of

pytestmark = pytest.mark.filterwarnings("ignore:.*have no label")


def pieces(batch):
    """Each document's ids and labels within a row, without padding."""
    batch = plain(batch)
    for ids, labels, places in zip(
        *map(batch.get, ("input_ids", "labels", "position_ids")), strict=True
    ):
        edges = [at for at, place in enumerate([*places, 0]) if not place]
        for low, high in pairwise(edges):
            if ids[low] == PAD:
                assert ids[low:] == [PAD] * (high - low) and set(labels[low:]) == {-100}
            else:
                yield tuple(ids[low:high]), tuple(labels[low:high])


def loader_of(split, **options):
    fixed = {"batch_size": 3, "with_positions": True, "with_index": True, "prefetch": 0}
    return PackedLoader(split, **fixed | options)


CASES = st.sampled_from(KINDS), LENGTHS, st.integers(2, 40), st.booleans(), st.booleans()


@seeded(120)
@given(*CASES, st.booleans())
def test_whole_rows_hold_every_label_once(kind, lengths, seq_len, bos, isolate, shuffle):
    bos &= kind != "chat"
    split, rows = causal_split(kind, lengths, bos)
    wanted = Counter()
    limit = None if kind == "text" else seq_len
    for ids, labels in rows:
        if set(labels[1:limit]) <= {-100}:
            continue
        for at in range(0, len(ids[:limit]) - 1, seq_len - 1):
            first = -100 if isolate or at else labels[0]
            wanted[tuple(ids[at:][:seq_len]), (first, *labels[at + 1 : at + seq_len])] += 1
    assume(wanted)
    options = {"bos": bos, "isolate": isolate, "shuffle": shuffle}
    options["overlong"] = None if kind == "text" else "truncate"
    loader = loader_of(split, seq_len=seq_len, cut=False, **options)
    batches = list(loader)
    assert Counter(piece for batch in batches for piece in pieces(batch)) == wanted
    assert len(batches) == len(loader)
    check_plan(loader, batches, rows)


@pytest.mark.filterwarnings("ignore:.*too few")
@seeded(120)
@given(*CASES, st.sampled_from([1, 10**9]))
def test_cut_rows_are_the_stream_of_ids_and_labels(kind, lengths, seq_len, bos, isolate, long):
    bos &= kind != "chat"
    split, rows = causal_split(kind, lengths, bos)
    loader = loader_of(split, seq_len=seq_len, cut=True, bos=bos, isolate=isolate, shuffle=False)
    with patch("loaders.batches.causal_rows.LONG", long):
        batches = list(loader)
    ids, labels = (np.concatenate(own) for own in zip(*rows, strict=True))
    if isolate:
        labels[np.cumsum([0, *(len(own) for own, _ in rows[:-1])])] = labels[::seq_len] = -100
    for name, wanted in ("input_ids", ids), ("labels", labels):
        found = [id for batch in batches for id in batch[name].ravel().tolist()]
        assert found == wanted[: len(ids) // seq_len * seq_len].tolist()
    if batches:
        check_plan(loader, batches, rows)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ranks", [1, 3, 40])
def test_an_evaluation_scores_every_token_once_on_any_ranks(kind, ranks):
    split, rows = causal_split(kind, [3, 0, 9, 70, 15, 1, 16, 31], kind != "chat", name="valid")
    options = {"seq_len": 16 if kind == "text" else 80}
    scored = Counter()
    for rank in range(ranks):
        for batch in loader_of(split, rank=rank, world_size=ranks, **options):
            scored.update(batch["labels"][:, 1:].ravel().tolist())
    del scored[-100]
    assert scored == Counter(id for _, labels in rows for id in labels[1:] if id != -100)


def check_plan(loader, batches, rows):
    for batch, (counts, (where, stored)) in zip(batches, planned(loader), strict=True):
        assert counts.tolist() == (batch["labels"][:, 1:] != -100).sum(1).tolist()
        for at, row, (ids, _) in zip(where, stored, pieces(batch), strict=True):
            assert set(ids) <= set(rows[row][0]) & set(batch["input_ids"][at].tolist())


@pytest.mark.parametrize("seq_len", [256, 2048])
@pytest.mark.parametrize("shape", ["any", "none short", "narrow", "skewed"])
def test_short_rows_leave_under_one_percent_of_padding(shape, seq_len):
    rng = np.random.default_rng(0)
    shares = {
        "any": rng.uniform(0, 0.25, 4000),
        "none short": rng.uniform(0.1, 0.25, 4000),
        "narrow": rng.normal(0.17, 0.02, 4000),
        "skewed": rng.lognormal(-2.5, 0.6, 4000),
    }
    lengths = (shares[shape].clip(0, 0.249) * seq_len).astype(int)
    split = split_of(text=[np.full(length, TEXT) for length in lengths])
    rows = len(PackedLoader(split, batch_size=1, seq_len=seq_len, cut=False, bos=False))
    lengths = lengths[lengths > 0]
    assert 0 <= 1 - (lengths + 1).sum() / (rows * seq_len) < 0.01


def test_whole_rows_meet_other_documents_each_epoch():
    loader = loader_of(causal_split("text", [3, 5, 7] * 100)[0], seq_len=36, cut=False)
    first, second = list(loader), list(loader)
    assert indexes(first) != indexes(second)
    ours, theirs = ({tuple(r.tolist()) for b in x for r in b["input_ids"]} for x in (first, second))
    assert not ours & theirs


@pytest.mark.parametrize("cut", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("training", [True, False])
def test_a_llama_has_the_loss_of_the_documents_run_one_by_one(kind, cut, training):
    check_isolated(causal_model("llama").train(training), kind, cut)


@pytest.mark.parametrize("family", ["mistral", "qwen3", "gemma3_text", "phi3", "gpt2", "gpt_neox"])
def test_so_have_other_models_that_take_positions(family):
    check_isolated(causal_model(family).eval(), "text", cut=False)


def causal_model(family):
    """Small, and otherwise of default settings."""
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 8}
    sizes |= {"vocab_size": 300, "num_attention_heads": 2, "num_key_value_heads": 2}
    ids = {"pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
    config = AutoConfig.for_model(family, initializer_range=0.5, **sizes, **ids)
    return AutoModelForCausalLM.from_config(config)


def check_isolated(model, kind, cut):
    split, _ = causal_split(kind, [3, 0, 9, 40, 12, 1, 7, 20, 5], bos := kind != "chat")
    options = {"batch_size": 9, "seq_len": 32, "bos": bos, "cut": cut}
    options["overlong"] = None if cut or kind == "text" else "truncate"
    (batch,) = PackedLoader(split, isolate=True, **options)
    total = labels = 0
    for piece in pieces(batch):
        ids, own = torch.tensor(piece)[:, None]
        if count := (own[:, 1:] != -100).sum():
            total, labels = total + model(ids, labels=own).loss * count, labels + count
    assert model(**batch).loss.item() == pytest.approx((total / labels).item(), rel=1e-5)
    joined = model(batch["input_ids"], labels=batch["labels"]).loss
    assert joined.item() != pytest.approx((total / labels).item(), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_packed_evaluation_gives_the_loss_of_the_whole_rows_by_default(kind):
    split, rows = causal_split(kind, [3, 9, 24, 12, 1, 7, 20, 5], kind != "chat", name="valid")
    model = causal_model("llama").eval()

    def mean_loss(batches):
        counts = [(batch["labels"][:, 1:] != -100).sum() for batch in batches]
        losses = [model(**batch).loss.item() for batch in batches]
        return np.average(np.nan_to_num(losses), weights=counts)

    alone = [{"input_ids": torch.tensor([x]), "labels": torch.tensor([y])} for x, y in rows]
    packed = list(PackedLoader(split, batch_size=2, seq_len=32))
    assert mean_loss(packed) == pytest.approx(mean_loss(alone), rel=1e-5)
    if kind == "text":  # Both loaders continue a long text in the same pieces.
        packed = list(PackedLoader(split, batch_size=9, seq_len=8))
        padded = list(CausalLoader(split, batch_size=9, max_len=8))
        assert mean_loss(packed) == pytest.approx(mean_loss(padded), rel=1e-5)


def test_flash_attention_gets_what_transformers_would_derive_from_the_positions():
    from transformers.modeling_flash_attention_utils import prepare_fa_kwargs_from_position_ids

    split, _ = causal_split("text", list(range(60)))
    for batch in PackedLoader(split, batch_size=3, seq_len=50, cut=False, isolate=True):
        (edges, _), (longest, _) = prepare_fa_kwargs_from_position_ids(batch["position_ids"])
        for side in "qk":
            assert batch[f"cu_seq_lens_{side}"].dtype == torch.int32
            assert batch[f"cu_seq_lens_{side}"].tolist() == edges.tolist()
            assert type(batch[f"max_length_{side}"]) is int
            assert batch[f"max_length_{side}"] == longest


@pytest.mark.parametrize(
    "sources, is_whole",
    [
        ({"text": "train"}, False),
        ({"text": "valid"}, True),
        ({"chat": "train"}, True),
        ({"pair": "train"}, True),
        ({"text": "train", "chat": "train"}, True),
    ],
)
def test_only_plain_text_to_train_on_is_cut_and_not_kept_apart(sources, is_whole):
    splits = {x: causal_split(x, [9] * 20, name=name, version=x)[0] for x, name in sources.items()}
    data = Mix(splits) if len(splits) > 1 else next(iter(splits.values()))
    given = PackedLoader(data, batch_size=3, seq_len=37, cut=not is_whole, isolate=is_whole)
    default = PackedLoader(data, batch_size=3, seq_len=37)
    assert list(map(plain, default)) == list(map(plain, given))


def test_no_rows_give_no_batch():
    split = causal_split("text", [9])[0][:0]
    assert list(PackedLoader(split, batch_size=1, seq_len=8, cut=False)) == []
