"""The `alignment` score, on the sample text and on real corpora."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rule_inputs import NTREX, PARACRAWL, caught, lines, ntrex, paracrawl, shifted
from corpusmill.cleaning import alignment
from corpusmill.cleaning.alignment import AlignmentModel, learn
from corpusmill.cleaning.alignment_words import MOST_WORDS, PairWords
from tests.building import sample

GERMAN, ENGLISH = sample("train.de"), sample("train.en")


def column(texts):
    return pa.array(texts, pa.large_string())


def sides(*pairs):
    return [column([pair[side] for pair in pairs]) for side in range(2)]


def scores(sources, targets):
    both = column(sources), column(targets)
    return learn(*both).score(*both)


def shifted_and_caught(sources, targets, cost):
    targets, moved = shifted(targets)
    own = scores(sources, targets)
    return caught(own[moved], own[~moved], cost)


@pytest.fixture(scope="module")
def model():
    return learn(column(GERMAN), column(ENGLISH))


def test_new_translations_score_above_unrelated_pairs(model):
    german, english = sample("test.de"), sample("test.en")
    good = model.score(column(german), column(english))
    bad = model.score(column(german), column(english[1:] + english[:1]))
    assert good.min() > 0 > np.median(bad)
    assert (good > bad).all()


def test_a_score_depends_on_its_row_alone(model, monkeypatch):
    both = column(GERMAN), column(ENGLISH)
    whole, order = model.score(*both), np.random.default_rng(0).permutation(len(GERMAN))
    monkeypatch.setattr(alignment, "_BLOCK_ROWS", 7)
    np.testing.assert_array_equal(model.score(*(x.take(order) for x in both)), whole[order])
    np.testing.assert_array_equal(model.score(*(x[33:34] for x in both)), whole[33:34])


def test_a_model_that_is_mapped_from_files_scores_the_same(model, tmp_path):
    for name, array in asdict(model).items():
        np.save(tmp_path / name, array, allow_pickle=False)
    mapped = AlignmentModel(**{path.stem: np.load(path, "r") for path in tmp_path.iterdir()})
    both = column(GERMAN), column(ENGLISH)
    np.testing.assert_array_equal(mapped.score(*both), model.score(*both))


def test_a_bad_pair_does_not_vouch_for_itself_however_often_it_is_repeated():
    bad = "Quallen treiben lautlos durchs Hafenbecken", "Plumbers invoice quarterly without fail"
    own = scores(GERMAN + [bad[0]] * 50, ENGLISH + [bad[1]] * 50)
    assert own[-1] < 0.05 < np.nanquantile(own[:-50], 0.05)


def test_other_numbers_and_a_longer_side_cost(model):
    german, english = sample("test.de")[0], sample("test.en")[0]
    same, other_digits, wrong, longer = model.score(
        *sides(
            (f"{german} 1984", f"{english} 1984"),
            (f"{german} ١٩٨٤", f"{english} 1984"),
            (f"{german} 1984", f"{english} 2001"),
            (f"{german} 1984", f"{english} 1984 {sample('test.en')[1]}"),
        )
    )
    assert same == other_digits > max(wrong, longer)


def test_a_side_without_a_word_is_not_judged(model):
    own = model.score(*sides((None, "a dog"), ("", "a dog"), ("Hund", " \u200b"), ("?", "!")))
    assert np.isnan(own).tolist() == [True, True, True, False]
    assert model.score(*sides()).dtype == np.float64


def test_case_accents_and_endings_make_no_new_word_and_unspaced_text_has_many():
    words = PairWords.of(*sides(("Élection", "elections"), ("猫が寝る", "แมวนอนหลับ")))
    assert words.hashes[0] == words.hashes[1]
    assert words.sizes[1].tolist() == [4, 8]


def test_a_long_pair_is_read_by_the_same_share_of_each_side(model):
    long = " ".join(GERMAN * 20), " ".join(ENGLISH * 20)
    assert PairWords.of(*sides(long)).sizes.max() == MOST_WORDS
    good, bad = model.score(*sides(long, (long[0], "lorem ipsum " * 20_000)))
    assert good > 0 >= round(bad, 3)


def test_learning_stops_at_its_bound(monkeypatch):
    both = column(GERMAN[:100]), column(ENGLISH[:100])
    first = learn(*both)
    words = PairWords.of(*both)
    distinct = np.unique(words.keys, return_index=True)[1]
    monkeypatch.setattr(alignment, "_MOST_LINKS", words.sizes[distinct].prod(1).sum())
    np.testing.assert_equal(asdict(learn(column(GERMAN), column(ENGLISH))), asdict(first))


TEXT = st.none() | st.text(max_size=30) | st.text("ab1 .猫カแ่ि", max_size=400)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(TEXT, TEXT), max_size=8))
def test_any_text_gets_a_number_or_no_judgement(pairs):
    both = sides(*pairs)
    own = learn(*both).score(*both)
    assert np.isfinite(own).tolist() == PairWords.of(*both).sizes.all(1).tolist()


def test_paracrawls_misaligned_pairs_are_caught_better_than_by_bicleaner(shared):
    pooled = {"A": [], "V": []}
    for lang in PARACRAWL:
        sources, targets, bicleaner, labels = paracrawl(shared / "data", lang)
        own = scores(sources, targets)
        ours, theirs = (caught(x[labels == "A"], x[labels == "V"], 0.05) for x in (own, bicleaner))
        assert ours > theirs
        for label, found in pooled.items():
            found.extend(own[labels == label])
    assert caught(np.array(pooled["A"]), np.array(pooled["V"]), 0.05) >= 0.3


@pytest.mark.parametrize(
    ("files", "cost", "least"),
    [
        (("multi30k/train.en.gz", "multi30k/train.de.gz"), 0.02, 0.98),
        (("wmt-opennmt/src-train.txt", "wmt-opennmt/tgt-train.txt"), 0.05, 0.85),
    ],
)
def test_shifted_targets_are_caught(shared, files, cost, least):
    assert shifted_and_caught(*(lines(shared / "data" / x) for x in files), cost) >= least


@pytest.mark.parametrize("lang", NTREX[1:])
def test_shifted_targets_are_caught_in_any_script(shared, lang):
    assert shifted_and_caught(*(ntrex(shared / "data", x) for x in ("eng", lang)), 0.05) >= 0.9
