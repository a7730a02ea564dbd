"""Transformed views in loaders: the budget, what a draw depends on, `step_tokens` and resumes."""

import pickle
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest

from loaders import CausalLoader, InputError, MaskedLoader, Mix, PackedLoader, PairLoader
from loaders.transforms import Casing, FillInMiddle, OnText, SubwordDropout, TextInfilling, Typos
from tests.building import slow
from tests.loaders.making import indexes, plain, split_of
from tests.loaders.running import run
from tests.loaders.transforms.drawing import drawn_pairs, pair_rows, pairs, texts

DROPOUT = SubwordDropout(0.1)


@cache
def noisy(split="train"):
    return pairs("bpe")[split][:150].transform(Casing(upper=0.1, title=0.1), Typos(0.3), DROPOUT)


def doubled(texts, generator):
    return {side: f"{text} {text}" for side, text in texts.items()}


def test_a_rows_draw_depends_on_its_seed_and_epoch_and_not_on_its_batch_or_rank():
    make = partial(PairLoader, noisy(), with_index=True)
    batches, state = run(partial(make, max_tokens=300))
    first = sorted(pair_rows(batches))
    assert [row[0] for row in first] == list(range(150))
    assert sorted(pair_rows(run(partial(make, max_tokens=1000, shuffle=False), 3)[0])) == first
    next_epoch, _ = run(partial(make, max_tokens=300), state=state, strict=True)
    for other in next_epoch, make(max_tokens=300, seed=1):
        assert sum(a == b for a, b in zip(first, sorted(pair_rows(other)), strict=True)) < 5
    assert drawn_pairs(noisy(), batch_size=7) == drawn_pairs(noisy(), batch_size=150)


@pytest.mark.parametrize("workers", [0, slow(2)])
def test_a_copy_and_its_workers_give_the_same_batches(workers):
    copy = pickle.loads(pickle.dumps(PairLoader(noisy(), max_tokens=300, num_workers=workers)))
    assert list(map(plain, copy)) == list(map(plain, PairLoader(noisy(), max_tokens=300)))


@pytest.mark.parametrize("options", [{"max_tokens": 300}, {"batch_size": 9, "shuffle": True}])
def test_an_evaluation_draws_the_same_in_each_epoch(options):
    loader = PairLoader(noisy("valid"), with_index=True, **options)
    first = sorted(pair_rows(loader))
    loader.set_epoch(3)
    assert sorted(pair_rows(loader)) == first != drawn_pairs(pairs("bpe")["valid"])


def test_rare_long_draws_come_as_often_as_asked_for_any_row_and_widen_no_other_batch():
    split = pairs("bpe")["train"]
    own, view = split.tokenizers["target"], split.transform(Casing(upper=0.1))
    loader, upper = PairLoader(view, max_tokens=1000, with_index=True), Counter()
    for _ in range(6):
        batches = list(loader)
        upper.update(row[0] for row in pair_rows(batches) if own.decode(row[2][:6]).isupper())
        assert max(batch[side].numel() for batch in batches for side in split.columns) <= 1000
    assert upper.total() / 2400 == pytest.approx(0.1, abs=0.02)
    assert len(upper) / 400 == pytest.approx(1 - 0.9**6, abs=0.06)
    many = split[np.arange(8000) % len(split)]
    few_upper, all_upper = (many.transform(Casing(upper=share)) for share in (0.1, 1))
    assert len(PairLoader(few_upper, max_tokens=1000)) < 0.55 * len(
        PairLoader(all_upper, max_tokens=1000)
    )


def test_a_draw_that_cannot_fit_leaves_its_row_plain_and_cuts_nothing_off():
    split = pairs("bpe")["train"][:100]
    view = split.transform(OnText(doubled))
    rows = zip(drawn_pairs(split), drawn_pairs(view), strict=True)
    stored = drawn_pairs(split)
    limit = max(len(side) for row in stored for side in row[1:]) + 1
    fitted = drawn_pairs(view, batch_size=9, max_len=limit)
    kinds = Counter(rows.index(row) for row, rows in zip(fitted, rows, strict=True))
    assert kinds[0] and kinds[1]


def masked_text():
    return texts("bpe")["train"][2:60].transform(DROPOUT)


KINDS = {
    "pairs": lambda: partial(PairLoader, noisy(), max_tokens=256, pad_to_multiple_of=8),
    "sampled": lambda: partial(PairLoader, noisy(), batch_size=9, bucket=True, temperature=2),
    "sources alone": lambda: partial(
        PairLoader,
        pairs("bpe")["train"][:99].transform(SubwordDropout(0.3, sides="source")),
        max_tokens=256,
        style="transformers",
    ),
    "causal pairs": lambda: partial(CausalLoader, noisy(), max_tokens=256, max_len=128),
    "packed pairs": lambda: partial(PackedLoader, noisy(), batch_size=2, seq_len=128),
    "chunks": lambda: partial(CausalLoader, masked_text(), max_tokens=256, max_len=64),
    "infilling": lambda: partial(
        PairLoader, texts("bpe")["train"][2:60].transform(TextInfilling()), max_tokens=256
    ),
    "packed": lambda: partial(
        PackedLoader,
        Mix({"fim": texts("bpe")["train"][2:60].transform(FillInMiddle()), "bpe": masked_text()}),
        batch_size=2,
        seq_len=128,
        shift=True,
    ),
}


def labels_in(batch, name):
    if "target_len" in batch:
        return int(batch["target_len"].sum())
    is_shifted = name in ("packed", "sources alone")
    return int((batch["labels"][:, int(not is_shifted) :] != -100).sum())


@pytest.mark.filterwarnings("ignore:.*will be padding")
@pytest.mark.parametrize("name", KINDS)
def test_the_budget_holds_step_tokens_are_exact_and_a_resume_goes_on_exactly(name):
    make = partial(KINDS[name](), accumulate=2, with_index=True)
    batches, _ = run(make, 2, steps=8)
    for first in range(0, 16, 4):
        step = batches[first : first + 4]
        assert {int(x["step_tokens"]) for x in step} == {sum(labels_in(x, name) for x in step)}
    if name != "sampled":
        assert (
            max(x.numel() for batch in batches for x in batch.values() if hasattr(x, "numel"))
            <= 256
        )
    _, state = run(make, 2, steps=4)
    resumed, _ = run(make, 2, state, steps=4, strict=True)
    assert list(map(plain, resumed)) == list(map(plain, batches[8:]))


@pytest.mark.parametrize("chunk", [True, False])
def test_masks_fall_on_the_drawn_pieces_whatever_the_batch(chunk):
    def rows(**options):
        loader = MaskedLoader(masked_text(), max_len=48, chunk=chunk, **options)
        return sorted(
            (ids[: sum(mask)], labels[: sum(mask)])
            for batch in map(plain, loader)
            for ids, mask, labels in zip(*batch.values(), strict=True)
        )

    found, own = rows(batch_size=5), masked_text().tokenizers["text"]
    assert found == rows(max_tokens=480)
    ids = (x if y < 0 else y for row in found for x, y in zip(*row, strict=True))
    letters = Counter("".join(own.dictionary[id] for id in ids if id not in own.special_ids))
    stored = (id for row in texts("bpe")["train"][2:60] for id in row["text"].tolist())
    wanted = Counter("".join(own.dictionary[id] for id in stored))
    assert letters == wanted if chunk else letters < wanted


def test_a_changed_transform_needs_strict_false_and_repeats_no_row():
    split, state, seen = pairs("bpe")["train"][:150], None, []
    changes = [
        (noisy(), None),
        (split.transform(OnText(lambda texts, _: doubled(texts, _))), r"were Casing\(upper=0.1, "),
        (split.transform(OnText(lambda texts, _: texts)), "draw other rows than they did"),
        (split, "and are none"),
        (split.transform(DROPOUT), r"were none and are SubwordDropout\(probability=0.1\)"),
    ]
    for view, message in changes:
        make = partial(PairLoader, view, max_tokens=200, with_index=True)
        if message:
            with pytest.raises(InputError, match=f"{message}.*strict=False"):
                make().load_state_dict(state)
        batches, state = run(make, 1, state, steps=3)
        seen += batches
    loader = make()
    loader.load_state_dict(state)
    for number, batch in enumerate(seen):
        assert (loader.trace(number, 0)["line"] - 1).tolist() == batch["index"].tolist()
    assert sorted(indexes(seen) + indexes(loader)) == list(range(150))


def test_a_bucket_is_sorted_and_traced_by_its_drawn_lengths():
    loader = PairLoader(noisy(), batch_size=30, bucket=True, with_index=True)
    batch = loader.peek()
    assert (np.diff(batch["source_len"]) <= 0).all()
    assert (loader.trace(0)["line"] - 1).tolist() == batch["index"].tolist()


def test_each_source_of_a_mix_has_its_own_transforms_and_its_share_counts_drawn_tokens():
    split = pairs("bpe")["train"]
    mix = Mix({"plain": split, "cut": split.transform(SubwordDropout(0.3))}, {"plain": 1, "cut": 1})
    stored, tokens = drawn_pairs(split), [0, 0]
    for batch in PairLoader(mix, batch_size=50, with_index=True):
        for source, row in zip(batch["source_index"].tolist(), pair_rows([batch]), strict=True):
            assert (row == stored[row[0]]) == (source == 0)
            tokens[source] += len(row[1] + row[2]) + 2
    assert tokens[0] == pytest.approx(tokens[1], rel=0.03)


def test_a_view_of_a_transformed_view_keeps_its_draws_and_only_a_loader_gives_them():
    view = pairs("bpe")["train"].transform(DROPOUT)
    rows = [row[1:] for row in drawn_pairs(view, max_tokens=500)]
    assert [row[1:] for row in drawn_pairs(view[10:50], max_tokens=500)] == rows[10:50]
    assert "drawn by SubwordDropout(probability=0.1)" in repr(view)
    assert not list(PairLoader(view[:0].transform(DROPOUT), max_tokens=500))
    with pytest.raises(InputError, match="only a loader can give it"):
        view[0]
    with pytest.raises(InputError, match=r"in OnText\(function\)"):
        view.transform(doubled)
    with pytest.raises(InputError, match="for plain text and pairs"):
        split_of(text=[[5, 6]], loss=[[1, 2]]).transform(DROPOUT)
