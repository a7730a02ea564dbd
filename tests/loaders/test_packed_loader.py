from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from loaders import InputError, PackedLoader
from loaders.batches.padding import copy_short, read
from loaders.plans.runs import expand
from tests.loaders.making import EOS, TEXT, counting, indexes, seeded


def stream(batches):
    """The epoch's rows, put back in the order of their numbers."""
    rows = torch.cat([batch["input_ids"] for batch in batches])
    return rows[np.argsort(indexes(batches))].ravel().tolist()


@seeded(100)
@given(
    st.lists(st.integers(0, 12) | st.integers(0, 400), min_size=1, max_size=60),
    st.integers(1, 300),
    st.booleans(),
    st.sampled_from([1, 10**9]),
)
def test_rows_are_whole_documents_joined_by_eos(lengths, seq_len, shuffle, long):
    split = counting([*lengths, seq_len])[::-1]
    documents = [[*row["text"].tolist(), EOS] for row in split]
    options = {"with_positions": True, "with_index": True, "shuffle": shuffle, "prefetch": 0}
    with (
        patch.multiple("loaders.plans.stream", _RUN=2, _BLOCK=3),
        patch("loaders.batches.causal_rows.LONG", long),
    ):
        batches = list(PackedLoader(split, batch_size=7, seq_len=seq_len, bos=False, **options))
    ids, joined = stream(batches), [id for document in documents for id in document]
    assert len(ids) == len(joined) // seq_len * seq_len
    assert shuffle or ids == joined[: len(ids)]
    while ids:
        document = next(d for d in documents if d[0] == ids[0])
        documents.remove(document)
        assert ids[: len(document)] == document[: len(ids)]
        ids = ids[len(document) :]
    for batch in batches:
        assert torch.equal(batch["labels"], batch["input_ids"])
        positions, after_eos = batch["position_ids"], batch["input_ids"][:, :-1] == EOS
        assert not positions[:, 0].any()
        assert torch.equal(positions[:, 1:], (positions[:, :-1] + 1) * ~after_eos)


def test_documents_come_in_a_new_order_each_epoch_and_from_all_over_the_corpus():
    loader = PackedLoader(
        counting([1] * 70_000), batch_size=8, seq_len=64, bos=False, with_index=True
    )
    first, second = list(loader), list(loader)
    assert np.histogram(first[0]["input_ids"][:, ::2] - TEXT, 4, (0, 70_000))[0].min() > 30
    assert np.mean(np.equal(stream(first), stream(second))[::2]) < 0.001
    assert len(set(stream(first))) == 70_000 // 32 * 32 + 1


def test_a_batch_is_not_one_stretch_of_one_book():
    batch = next(iter(PackedLoader(counting([5000] * 20), batch_size=16, seq_len=50)))
    assert len(((batch["input_ids"][:, 9] - TEXT) // 5000).unique()) > 6
    batch["labels"].zero_()
    assert batch["input_ids"].all() and set(batch) == {"input_ids", "labels"}


def test_too_few_tokens_for_a_row_are_refused_with_a_cure():
    with pytest.raises(InputError, match=r"11 tokens, too few .* cut=False"):
        PackedLoader(counting([3, 4]), batch_size=1, seq_len=12)
    assert len(PackedLoader(counting([3, 4]), batch_size=1, seq_len=12, cut=False)) == 1


@pytest.mark.parametrize("size", [0, 5, 32, 33, 500])
def test_copying_by_blocks_gives_what_reading_each_token_gives(size):
    rng = np.random.default_rng(size)
    values = rng.integers(9999, size=size).astype("<u2")
    starts = rng.integers(-1, size + 1, size=300)
    lengths = rng.integers(size + 2 - starts)
    assert np.array_equal(
        copy_short(values, starts, lengths), read(values, expand(starts, lengths))
    )
