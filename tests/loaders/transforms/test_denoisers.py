"""SpanCorruption against T5's counts, and TextInfilling against BART's distributions."""

import math
from collections import Counter
from itertools import combinations, groupby

import numpy as np
import pytest

from loaders import CausalLoader, InputError, Mix, PairLoader
from loaders.plans.keys import keys_for
from loaders.transforms import SpanCorruption, SubwordDropout, TextInfilling
from loaders.transforms.chance import chosen
from tests.building import slow
from tests.loaders.making import EOS, MASK, TEXT, counting, tokenizer
from tests.loaders.transforms.drawing import distance, drawn_pairs, pair_rows, pairs, texts

SENTINELS = tuple(f"w{id}" for id in range(19_900, 20_000))


def numbered_texts(lengths):
    return counting(lengths, vocabulary=tokenizer(size=20_000))


def restored(source, target, sentinels):
    """Return the text, from a source with sentinels and a target with their spans."""
    spans = {}
    for id in target:
        if id in sentinels:
            span = spans[id] = []
        else:
            span.append(id)
    assert list(spans) == [id for id in source if id in sentinels] == sentinels[: len(spans)]
    assert all(spans.values())
    return [x for id in source for x in spans.get(id, [id])]


def masked_spans(source, target):
    """Return how many ids each mask stands for, in a text whose ids count up."""
    ids, spans = [target[0] - 1, *source, target[-1] + 1], []
    for before, id, after in zip(ids, ids[1:], ids[2:], strict=False):
        assert id == MASK or before in (MASK, id - 1)
        if id == MASK:
            spans.append(after - before - 1)
    assert sum(spans) + len(source) - len(spans) == len(target) and min(spans) >= 0
    return spans


def test_every_choice_of_places_is_as_likely():
    keys = keys_for(7, np.arange(6000))
    for count in 1, 2, 3, 4, 5:
        masks = chosen(keys, np.full(6000, count), np.full(6000, 5)).reshape(-1, 5)
        found = Counter(tuple(np.flatnonzero(mask)) for mask in masks)
        assert distance(found, Counter(combinations(range(5), count))) < 0.03


@pytest.mark.parametrize(("density", "mean_span"), [(0.15, 3), (0.5, 8), (0.8, 1.5)])
def test_span_corruption_has_t5s_counts_and_its_sides_give_the_text(density, mean_span):
    split = numbered_texts([*range(1, 90), 300, 568])
    view = split.transform(SpanCorruption(density, mean_span, SENTINELS))
    for row, (_, source, target) in zip(split, drawn_pairs(view), strict=True):
        text = row["text"].tolist()
        assert restored(source, target, list(range(19_900, 20_000))) == text
        noise = min(max(round(len(text) * density), 1), len(text) - 1)
        spans = min(max(round(min(noise, len(text) - noise) / mean_span), 1), noise)
        assert (len(source), len(target)) == (len(text) - noise + spans, noise + spans)
        assert source[0] == text[0] and (spans < 2 or target[-1] == text[-1])


def test_a_sentences_only_span_falls_anywhere_after_its_first_id():
    rows = drawn_pairs(numbered_texts([20] * 900).transform(SpanCorruption(sentinels=SENTINELS)))
    starts = Counter(source.index(19_900) for _, source, _ in rows)
    assert starts.keys() == set(range(1, 18)) and distance(starts, Counter(starts.keys())) < 0.1


@pytest.mark.slow
def test_t5_gets_its_own_sentinels_and_the_lengths_that_it_was_trained_on():
    data = texts("t5")
    view = data["train"].select(corpus="stories").transform(SpanCorruption())
    loader = PairLoader(view, batch_size=1, max_len=512, style="transformers", shuffle=False)
    batch = loader.peek()
    assert (batch["input_ids"].shape, batch["labels"].shape) == ((1, 512), (1, 114))
    source, target = (batch[x][0, :-1].tolist() for x in ("input_ids", "labels"))
    text = restored(source, target, list(range(32_099, 31_999, -1)))
    assert text == data["train"][0]["text"][:568].tolist()


@pytest.mark.parametrize(
    "limit", [{"batch_size": 7}, {"max_tokens": 100}, {"batch_size": 7, "max_len": 24}]
)
def test_a_long_text_is_chunked_before_it_is_noised_and_no_id_is_lost(limit):
    """Without a limit, a chunk is as long as the six sentinels allow."""
    split = texts("bpe")["train"].select(corpus="stories")
    dictionary = split.tokenizers["text"].dictionary
    sentinels = [dictionary.index(f"<extra_id_{number}>") for number in range(6)]
    batches = list(PairLoader(split.transform(SpanCorruption()), with_index=True, **limit))
    found = Counter()
    for index, source, target in pair_rows(batches):
        found.update((index, id) for id in restored(source, target, sentinels))
    assert found == Counter((n, id) for n, row in enumerate(split) for id in row["text"].tolist())
    widest = max(batch["source"].shape[1] for batch in batches)
    assert widest == limit.get("max_len", limit.get("max_tokens", 117))


def test_infilling_masks_its_share_in_spans_of_poisson_lengths_anywhere():
    loader = PairLoader(
        numbered_texts([1000] * 19).transform(TextInfilling()), batch_size=19, with_index=True
    )
    rows = [row for _ in range(4) for row in pair_rows(loader)]
    spans = [masked_spans(source, target) for _, source, target in rows]
    assert {sum(lengths) for lengths in spans} == {350}
    poisson = Counter({n: 3.5**n / math.factorial(n) for n in range(20)})
    assert distance(Counter(n for lengths in spans for n in lengths), poisson) < 0.03
    kept = Counter(
        (id - TEXT) % 1000 // 100 for _, source, _ in rows for id in source if id != MASK
    )
    assert distance(kept, Counter(range(10))) < 0.015


@pytest.mark.parametrize("share", [0.1, 0.35, 0.9, 1])
def test_infilling_masks_its_share_of_short_texts_on_average(share):
    rows = drawn_pairs(numbered_texts([1, 2, 3, *[14, 17] * 300]).transform(TextInfilling(share)))
    masked = [sum(masked_spans(source, target)) for _, source, target in rows]
    assert min(masked) > 0 and sum(masked[3:]) / 9300 == pytest.approx(share, abs=0.01)
    assert all(len(source) <= len(target) for _, source, target in rows)


@pytest.mark.parametrize("name", ["bpe", slow("bart"), slow("xlmr")])
def test_infilling_of_whole_words_leaves_only_whole_words(name):
    split = texts(name)["train"].select(corpus="lines")
    own, kept, words = split.tokenizers["text"], 0, 0
    assert own.dictionary[own.mask_id] == "<mask>"
    for _, source, target in drawn_pairs(split.transform(TextInfilling(0.3, whole_words=True))):
        runs = (list(run) for is_mask, run in groupby(source, own.mask_id.__eq__) if not is_mask)
        left, whole = (
            Counter(x for run in runs for x in own.decode(run).split()),
            own.decode(target),
        )
        assert left <= Counter(whole.split())
        kept, words = kept + left.total(), words + len(whole.split())
    assert kept / words == pytest.approx(0.7, abs=0.01)


def test_each_chunk_starts_with_the_tags_and_noise_may_come_first():
    split = texts("bpe")["train"][:40]
    own = split.tokenizers["text"]
    infilling = TextInfilling(source_prefix="<{source_lang}>", target_prefix=["<en>", "<en>"])
    view, tag = split.transform(SubwordDropout(0.1), infilling), own.dictionary.index("<en>")
    batches = list(PairLoader(view, max_tokens=256, max_len=64, with_index=True, shuffle=False))
    assert all(x["target"].numel() <= 256 and (x["prompt"] == tag).all() for x in batches)
    letters = Counter()
    for _, source, target in pair_rows(batches):
        assert source[0] == tag and target[:2] == [tag, tag] and own.mask_id in source
        letters.update("".join(own.dictionary[id] for id in target[2:]))
    assert letters == Counter(
        "".join(own.dictionary[id] for x in split for id in x["text"].tolist())
    )


def test_a_decoder_only_model_reads_the_source_as_a_prompt():
    view = numbered_texts([200]).transform(TextInfilling())
    for batch in PairLoader(view, batch_size=1, max_len=40, source_as_prompt=True):
        row, prompt = batch["target"][0].tolist(), int(batch["prompt_len"])
        assert row[prompt - 1] == row[-1] == EOS and masked_spans(row[: prompt - 1], row[prompt:-1])


def test_what_a_denoiser_cannot_do_is_refused_with_a_cure():
    text, tagged = texts("bpe")["train"], pairs("bpe")["train"]
    with pytest.raises(InputError, match="Build a dataset with `lang`"):
        tagged.transform(TextInfilling())
    with pytest.raises(InputError, match="Use PairLoader"):
        CausalLoader(text.transform(TextInfilling()), batch_size=2)
    with pytest.raises(InputError, match="SubwordDropout would undo what TextInfilling"):
        text.transform(TextInfilling()).transform(SubwordDropout(0.1))
    with pytest.raises(InputError, match="put both in a Mix"):
        text.transform(TextInfilling(), SpanCorruption())
    with pytest.raises(InputError, match="needs the token '<de>'"):
        text.transform(TextInfilling(source_prefix="<de>"))
    with pytest.raises(InputError, match="List <extra_id_0>"):
        numbered_texts([3]).transform(SpanCorruption())
    with pytest.raises(InputError, match="no room for text"):
        PairLoader(text.transform(TextInfilling(target_prefix="<en>")), batch_size=1, max_len=2)
    untagged = counting([5], vocabulary=tagged.tokenizers["source"]).transform(TextInfilling())
    with pytest.raises(InputError, match=r"tags, such as '<from:de>'.*source_prefix=\[\]"):
        PairLoader(Mix({"mt": tagged, "mono": untagged}), max_tokens=100)
