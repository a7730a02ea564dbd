import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import CausalLoader, InputError
from tests.loaders.causal import KINDS, LENGTHS, causal_split, planned
from tests.loaders.making import PAD, indexes, plain, seeded, texts


@pytest.mark.filterwarnings("ignore:max_len", "ignore:.*over max_tokens")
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
    loader = CausalLoader(split, prefetch=0, **size, **options)
    batches = list(loader)
    assert sorted(indexes(batches)) == list(range(len(split)))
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


def test_cut_rows_are_counted_in_a_warning():
    split, _ = causal_split("text", [3, 10, 30])
    with pytest.warns(UserWarning, match=r"cuts 2 rows of train, and leaves out 26 tokens \(56.5%"):
        CausalLoader(split, batch_size=2, max_len=8, bos=False)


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
