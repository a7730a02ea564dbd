"""The `language` rule's kernels give the verdicts that py3langid gives row by row."""

import math
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rule_inputs import NTREX, ntrex, paracrawl
from corpusmill.cleaning import language
from tests.building import sample

TEXTS = [
    *sample("test.de"),
    *sample("test.en"),
    " ".join(sample("train.en")[:30] + sample("train.de")[:60]),
    unicodedata.normalize("NFD", "Über die Brücke führt eine schöne Straße."),
    *("ΟΔΟΣ ΣΟΦΟΣ", "İSTANBUL'DA YAĞMUR", "𝐁𝐎𝐋𝐃 𝐓𝐄𝐗𝐓", "\0", "1", " ", "", None, "ab" * 5000),
    *("Данас је леп дан за шетњу поред реке.", "Danas je lep dan za šetnju pored reke."),
]


def margin(text, labels):
    excerpt = text[max(len(text) - 2000, 0) // 2 :][:2000].lower()
    scores = dict(language._identifier().rank(excerpt))
    return (max(scores.values()) - max(scores[x] for x in labels)) / math.sqrt(
        len(excerpt.encode())
    )


def assert_as_the_library(texts, lang):
    labels = language._labels(lang)
    expected = [bool(text) and margin(text, labels) > language.MARGIN for text in texts]
    found = language.wrong_language([lang], [pa.array(texts, pa.large_string())])
    assert found.tolist() == expected
    return found


@pytest.mark.parametrize("lang", ["en", "de", "sr"])  # the model has Serbian in two scripts
def test_the_verdicts_are_the_librarys_in_blocks_of_any_size(lang, monkeypatch):
    assert 0 < assert_as_the_library(TEXTS, lang).sum() < len(TEXTS)
    monkeypatch.setattr(language, "_BLOCK_ROWS", 3)
    assert_as_the_library(TEXTS, lang)


def test_a_text_right_at_the_margin_gets_the_librarys_verdict(monkeypatch):
    for text in sample("test.de"):
        at = margin(text, ["en"])
        for limit, fails in (at, False), (math.nextafter(at, 0), True):
            monkeypatch.setattr(language, "MARGIN", limit)
            assert assert_as_the_library([text], "en")[0] == fails


def test_the_bound_on_the_error_holds_and_is_tight_enough_to_be_of_use():
    texts = [text.lower() for text in TEXTS[:61] if len(text) < 2000] + [TEXTS[60][:2000].lower()]
    leads, errors = language._tables().leads(pa.array(texts, pa.large_string()), ["sr"])
    roots = np.sqrt([len(text.encode()) for text in texts])
    assert (abs(leads - roots * [margin(text, ["sr"]) for text in texts]) < errors).all()
    assert (errors / roots < 0.2).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.none() | st.text(max_size=60) | st.sampled_from(TEXTS), max_size=20))
def test_any_text_gets_the_librarys_verdict(texts):
    assert_as_the_library(texts, "de")


def test_real_text_gets_the_librarys_verdicts(shared):
    sources, targets, _, _ = paracrawl(shared / "data", "bg")
    assert assert_as_the_library(sources[::4] + targets[::4], "bg").any()
    for lang in NTREX:
        assert_as_the_library(ntrex(shared / "data", lang)[::20], lang)
