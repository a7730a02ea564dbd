import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from loaders import CausalLoader, InputError
from tests.loaders.causal import KINDS, LENGTHS, causal_split, planned
from tests.loaders.making import PAD, indexes, plain, seeded, texts


@pytest.mark.filterwarnings("ignore:.*have no label", "ignore:.*over max_tokens")
@seeded(120)
@given(
    st.sampled_from(KINDS),
    LENGTHS,
    st.booleans(),
    st.sampled_from([{"batch_size": 5}, {"max_tokens": 96}, {"max_tokens": 96, "max_rows": 3}]),
    st.sampled_from([None, 4, 16]),
    st.sampled_from([1, 4]),
)
def test_a_row_is_its_ids_with_labels_on_what_is_learnt(kind, lengths, bos, size, max_len, step):
    bos &= kind != "chat"
    split, wanted = causal_split(kind, lengths, bos)
    options = {"bos": bos, "max_len": max_len, "pad_to_multiple_of": step, "with_index": True}
    options |= {"chunk": False} if kind == "text" else {"overlong": "truncate"}
    labelled = [n for n, (_, labels) in enumerate(wanted) if set(labels[1:max_len]) - {-100}]
    assume(labelled)
    loader = CausalLoader(split, prefetch=0, **size, **options)
    batches = list(loader)
    assert sorted(indexes(batches)) == labelled
    for batch, (counts, (_, stored)) in zip(map(plain, batches), planned(loader), strict=True):
        rows = [[own[:max_len] for own in wanted[row]] for row in batch["index"]]
        width = -(-max(len(ids) for ids, _ in rows) // step) * step
        assert batch["input_ids"] == [(ids + [PAD] * width)[:width] for ids, _ in rows]
        assert batch["labels"] == [([-100, *own[1:]] + [-100] * width)[:width] for _, own in rows]
        assert batch["attention_mask"] == [[n < len(ids) for n in range(width)] for ids, _ in rows]
        assert len(rows) <= size.get("max_rows", 99)
        assert len(rows) * width <= size.get("max_tokens", 999)
        assert counts.tolist() == [width - own.count(-100) for own in batch["labels"]]
        assert stored.tolist() == batch["index"]


@pytest.mark.filterwarnings("ignore:.*have no label")
@seeded(60)
@given(
    LENGTHS,
    st.booleans(),
    st.sampled_from([{"batch_size": 5}, {"max_tokens": 40}]),
    st.integers(2, 12),
    st.booleans(),
)
def test_long_texts_are_chunked_so_that_each_token_is_a_label_once(
    lengths, bos, size, max_len, shuffle
):
    split, rows = causal_split("text", [*lengths, 1], bos)
    wanted = [
        (row, ids[at : at + max_len])
        for row, (ids, _) in enumerate(rows)
        for at in range(0, len(ids) - 1, max_len - 1)
    ]
    options = {"bos": bos, "max_len": max_len, "shuffle": shuffle, "with_index": True}
    loader, found = CausalLoader(split, prefetch=0, **size, **options), []
    for batch, (counts, (_, stored)) in zip(map(plain, loader), planned(loader), strict=True):
        assert stored.tolist() == batch["index"]
        assert len(stored) * len(batch["labels"][0]) <= size.get("max_tokens", 60)
        for ids, mask, labels, row, count in zip(*batch.values(), counts, strict=True):
            found.append((row, ids[: sum(mask)]))
            assert [id for id in labels if id != -100] == ids[1 : sum(mask)]
            assert count == sum(mask) - 1
    assert sorted(found) == sorted(wanted)
    assert found == wanted or shuffle or "max_tokens" in size


def test_a_spare_rank_has_no_labels_outside_train():
    split, _ = causal_split("text", [5], name="valid")
    (batch,) = CausalLoader(split, batch_size=2, rank=1, world_size=2)
    assert (batch["labels"] == -100).all() and batch["attention_mask"].all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"batch_size": 2, "max_rows": 2}, "With batch_size, leave it out"),
        ({"max_tokens": 20, "max_rows": 0}, "max_rows=0"),
        ({"batch_size": 2, "max_len": 30, "pad_to_multiple_of": 8}, "beyond max_len=30"),
        ({"batch_size": 2, "bos": "both"}, "bos='both'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        CausalLoader(texts(3), **options)


def test_a_conversation_takes_no_bos():
    with pytest.raises(InputError, match="its template gives"):
        CausalLoader(causal_split("chat", [5])[0], batch_size=2, bos=True)
