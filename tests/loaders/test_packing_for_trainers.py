"""PackedLoader's `shift`, `static` and `with_documents`."""

import json
from collections import Counter
from itertools import islice

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from loaders import InputError, Mix, PackedLoader
from tests.loaders.causal import KINDS, LENGTHS, causal_split
from tests.loaders.making import EOS, PAD, TEXT, counting, plain, seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*(have no label|too few for one row)")

CASES = st.sampled_from(KINDS), LENGTHS, st.integers(2, 40), st.booleans(), st.booleans()


def packed(kind, lengths, seq_len, cut, isolate, mixed=False):
    """Return a function from more options to a loader, and each document's ids and labels."""
    split, rows = causal_split(kind, lengths, bos := kind == "text")
    options = {"batch_size": 3, "seq_len": seq_len, "bos": bos, "cut": cut, "isolate": isolate}
    options |= {"overlong": None if cut or kind == "text" else "truncate", "prefetch": 0}
    data = Mix({"a": split, "b": split[::2]}) if mixed else split
    return lambda **more: PackedLoader(data, **options | more), rows


def has_batches(make):
    try:
        return len(make()) > 0
    except InputError:  # no row has a label, or a source fills no row
        return False


@seeded(60)
@given(*CASES)
def test_a_shifted_label_is_that_of_the_next_token(kind, lengths, seq_len, cut, isolate):
    make, rows = packed(kind, lengths, seq_len, cut, isolate)
    assume(has_batches(make))
    # For each id of text, the label that follows it in its document.
    after = {id: label for ids, labels in rows for id, label in zip(ids, labels[1:], strict=False)}
    for unshifted, batch in zip(make(), make(shift=True, accumulate=1), strict=True):
        assert batch["input_ids"].equal(unshifted["input_ids"])
        assert batch["labels"][:, :-1].equal(unshifted["labels"][:, 1:])
        assert batch["step_tokens"] == (batch["labels"] != -100).sum()
        for id, label in zip(
            *(batch[x][:, -1].tolist() for x in ("input_ids", "labels")), strict=True
        ):
            if not cut:
                assert label == -100
            elif id >= TEXT:
                assert label == after.get(id, -100)


@pytest.mark.parametrize("cut", [True, False])
def test_with_shift_no_label_is_lost_where_a_row_ends(cut):
    split, rows = causal_split("text", [30, 3, 17, 22], bos=True)  # 80 tokens
    loader = PackedLoader(split, batch_size=3, seq_len=8, shift=True, isolate=True, cut=cut)
    labels = Counter(id for batch in loader for id in batch["labels"].ravel().tolist() if id >= 0)
    assert labels == Counter(id for ids, _ in rows for id in ids[1:])


def test_a_mix_counts_its_shifted_labels():
    make, _ = packed("text", range(1, 30), 7, cut=True, isolate=False, mixed=True)
    for batch in make(shift=True, accumulate=1):
        assert batch["step_tokens"] == (batch["labels"] != -100).sum()


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("cut", [True, False])
def test_seq_idx_counts_a_rows_documents_and_its_padding(cut, mixed):
    make, _ = packed("text", range(1, 30), 24, cut, isolate=False, mixed=mixed)
    for batch in make(with_documents=True):
        assert list(batch) == ["input_ids", "labels", "seq_idx"]
        has_ended = (batch["input_ids"] == EOS).int()
        assert batch["seq_idx"].dtype == torch.int32
        assert batch["seq_idx"].tolist() == (has_ended.cumsum(1) - has_ended).tolist()
    assert "seq_idx" in make(isolate=True).peek()
    assert "seq_idx" not in make(isolate=True, with_documents=False).peek()


def signature(batch):
    """Return all that `torch.compile` guards on."""
    return tuple(
        (key, (value.shape, value.stride(), value.dtype) if torch.is_tensor(value) else value)
        for key, value in batch.items()
    )


@seeded(50)
@given(*CASES, st.booleans(), st.integers(1, 3))
def test_static_batches_are_the_same_ones_filled_to_one_shape(
    kind, lengths, seq_len, cut, isolate, mixed, ranks
):
    make, _ = packed(kind, lengths, seq_len, cut, isolate, mixed)
    assume(has_batches(make))
    signatures = set()
    for rank in range(ranks):
        options = {"rank": rank, "world_size": ranks, "with_index": True, "accumulate": 2}
        for given_batch, batch in zip(make(**options), make(static=True, **options), strict=True):
            signatures.add(signature(batch))
            rows = len(given_batch["index"])
            for key in batch.keys() & {"input_ids", "labels", "position_ids", "seq_idx", "index"}:
                assert batch[key][:rows].equal(given_batch[key])
            assert batch["step_tokens"] == given_batch["step_tokens"]
            for key, padding in {"input_ids": PAD, "labels": -100, "index": -1}.items():
                assert len(batch[key]) == 3 and (batch[key][rows:] == padding).all()
            if isolate:
                starts = (batch["position_ids"].ravel() == 0).nonzero().ravel().tolist()
                edges = batch["cu_seq_lens_q"].tolist()
                assert edges == starts + [3 * seq_len] * (len(edges) - len(starts))
                assert edges[-1] == 3 * seq_len and batch["max_length_k"] == seq_len
    assert len(signatures) == 1


def test_static_leaves_room_for_only_as_many_documents_as_can_share_a_row():
    split = counting([1, 1] + [99] * 9)
    loader = PackedLoader(split, batch_size=2, seq_len=400, isolate=True, static=True)
    assert len(loader.peek()["cu_seq_lens_q"]) == 2 * (2 + 4 + 2) + 1


def test_the_rows_that_fill_a_batch_have_null_fields(numbered_corpora):
    split = numbered_corpora[False, True]["valid"][:3]
    options = {"batch_size": 4, "seq_len": 64, "with_fields": ["n", "note"]}
    (batch,) = map(plain, PackedLoader(split, static=True, **options))
    assert batch["n"][1:] == [[-100] * 64] * 3 and batch["note"][1:] == [[]] * 3


def test_a_state_goes_on_with_or_without_these_options():
    make, _ = packed("text", range(1, 30), 16, cut=True, isolate=False)
    first, second = make(), make(shift=True, static=True, with_documents=True)
    list(islice(first, 3))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second.peek()["input_ids"].equal(first.peek()["input_ids"])


@pytest.mark.parametrize("option", ["shift", "static", "with_documents"])
def test_a_bad_value_is_named(option):
    for data in counting([9]), Mix({"a": counting([9])}):
        with pytest.raises(InputError, match=f"{option}='yes': give True or False"):
            PackedLoader(data, batch_size=1, seq_len=4, **{option: "yes"})
