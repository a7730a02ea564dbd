"""`clean.quality`: each of Gopher's rules, in any script, and beside datatrove."""

import json
import os
import random
import subprocess
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks.rule_inputs import MORE_NTREX, NTREX, articles, spoiled, web_pages
from corpusmill.cleaning.quality_kernels import MEASURES, MOST_BYTES, measured
from corpusmill.rules.quality import QUALITY_REASONS, Quality
from corpusmill.rules.sections import Clean
from tests.building import ROOT, sample, single
from tests.cleaning.judging import judged
from tests.edits.editing import by_peer
from tests.store.running import WORDS, run

# In their own order, the sample's words repeat whole phrases.
TERMS = random.Random(0).sample(" ".join(sample("stories/day3.txt")).split(), 780)
LINES = [" ".join(TERMS[start : start + 60]) for start in range(0, len(TERMS), 60)]
PAGE = "\n\n".join(LINES)
SPAM = "buy cheap shiny watches online today from our trusted shop"


def column(texts):
    return pa.array(texts, pa.large_string())


def reasons(texts, lang="en", **limits):
    return judged(Clean(quality=limits or True), [column(texts)], [lang]).tolist()


def measures(text, every_sign=True):
    return dict(zip(MEASURES, measured(column([text]), every_sign)[0], strict=True))


def with_phrase(words, every):
    phrase = " ".join(SPAM.split()[:words])
    return " ".join(f"{x} {phrase}" if n % every == 0 else x for n, x in enumerate(TERMS))


SPOILED = {
    "min_words": " ".join(TERMS[:40]),
    "max_words": " ".join([PAGE] * 130),
    "min_mean_word_chars": " ".join(term[:2] for term in TERMS),
    "max_mean_word_chars": " ".join(term * 4 for term in TERMS),
    "max_hash_signs": PAGE.replace(" ", " #", 200),
    "max_ellipses": PAGE.replace(" ", "… ", 200),
    "max_bullet_lines": "\n".join(f"• {line}" for line in LINES),
    "max_ellipsis_lines": "\n".join(f"{line} ..." for line in LINES),
    "min_letter_words": f"{PAGE} {' '.join(map(str, range(1000, 1200)))}",
    "min_stop_words": " ".join(term for term in TERMS if len(term) > 5),
    "max_repeated_paragraphs": PAGE + "\n\nShare" * 12,
    "max_repeated_paragraph_chars": "\n\n".join([" ".join(LINES[:5])] * 2 + LINES[5:]),
    "max_repeated_lines": PAGE + "\nShare" * 12,
    "max_repeated_line_chars": "\n".join([" ".join(LINES[:5])] * 2 + LINES[5:]),
    **{f"max_top_{n}grams": with_phrase(n, n * n - 1) for n in range(2, 5)},
    **{f"max_repeated_{n}grams": with_phrase(n, 15) for n in range(5, 11)},
}


FINEWEB = {"min_ended_lines": 0.12, "max_short_lines": 0.67, "max_line_breaks": 0.3}


@pytest.mark.parametrize("reason", [why for why in QUALITY_REASONS if why not in FINEWEB])
def test_each_rule_drops_its_own_fault_under_its_own_reason(reason):
    off, texts = dict.fromkeys(QUALITY_REASONS), [PAGE, SPOILED[reason]]
    assert reasons(texts, **off | {reason: getattr(Quality(), reason)}) == ["kept", reason]
    assert reasons(texts, **off) == ["kept", "kept"]
    assert reasons(texts)[1] != "kept"


def test_finewebs_thresholds_are_off_until_they_are_named():
    spoilt = {
        "min_ended_lines": "\n".join(f"{line} and" for line in LINES),
        "max_short_lines": "\n".join(
            [f"{PAGE}.", *(f"Page {a}{b}." for a in "abcdef" for b in "abcde")]
        ),
        "max_line_breaks": ("." + "\n" * 30).join(LINES),
    }
    texts = [".\r\n".join(LINES), *spoilt.values()]
    assert reasons(texts, **FINEWEB) == ["kept", *spoilt]
    assert reasons(texts) == ["kept"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("lang", NTREX + MORE_NTREX)
def test_finewebs_thresholds_keep_news_in_every_language(shared, lang):
    found = reasons(articles(shared / "data", lang), lang, **FINEWEB)
    assert sum(why in FINEWEB for why in found) <= 0.05 * len(found)


@pytest.mark.slow
def test_finewebs_verdicts_are_nearly_all_datatroves(shared, tmp_path):
    pages = web_pages(shared / "data")[:300]
    pages += [page.replace(" ", "\n", n) for n, page in enumerate(pages)]
    limits = dict.fromkeys(QUALITY_REASONS) | FINEWEB | {"max_repeated_line_chars": 0.01}
    ours = np.array(reasons(pages, **limits)) == "kept"
    theirs = np.array(by_peer("fineweb", pages, tmp_path))
    assert np.mean(ours == theirs) >= 0.99 and 0.2 < theirs.mean() < 0.8


@pytest.mark.parametrize(
    "spam", [SPAM, "今すぐ安い時計を買おう", "ซื้อนาฬิการาคาถูก", "ساعة رخيصة", "ཆུ་ཚོད་ཁེ་པོ་ཉོས།"]
)
@pytest.mark.parametrize("between", ["\n", " ", ""])
def test_a_line_said_200_times_is_dropped_in_any_script(spam, between):
    (reason,) = reasons([f"{PAGE}\n{between.join([spam] * 200)}"], "xx")
    assert reason.startswith(("max_repeated", "max_top"))


def test_words_are_counted_as_a_reader_would():
    assert measures("The U.S. sold 1,000 F-16 jets (for $3.5), see http://a.b/c")["min_words"] == 10
    assert measures("中华人民共和国")["min_words"] == 4
    assert measures("हिन्दी में समाचार")["min_words"] == 3


def test_the_dot_between_tibetan_syllables_is_a_space():
    # Each sentence has the same name of three syllables, which with their dots would be a long run.
    syllables = [
        f"{letter}{vowel}" for letter in "ཀཁགངཅཆཇཉཏཐདནཔཕབམ" for vowel in "\u0f72\u0f74\u0f7a\u0f7c"
    ]
    rng = random.Random(0)
    text = "\n".join(f"སྨན་ཁང་ཆེ་{'་'.join(rng.sample(syllables, 14))}།" for _ in range(12))
    assert measures(text) == measures(text.replace("་", " "))
    assert reasons([text], "bo") == reasons([text], "dz") == ["kept"]


def test_outside_english_a_sign_that_touches_a_word_is_not_held_against_it():
    assert measures("«Да» — сказал он.", every_sign=False)["min_letter_words"] == 3 / 4
    assert measures("«Да» — сказал он.")["min_letter_words"] == 3 / 7


def test_stop_words_are_checked_only_in_a_language_that_has_some():
    german = " ".join(sample("test.de")[:6])
    off = dict.fromkeys(QUALITY_REASONS) | {"min_stop_words": 2}
    assert reasons([german, PAGE], "en_US", **off) == ["min_stop_words", "kept"]
    assert reasons([german, PAGE], "de", **off) == ["kept", "kept"]
    own = {"de": ["für", "über"], "zh": ["的", "是"]}
    texts = ["für uns, über uns", "dafür und darüber", "这是我的书"]
    assert reasons(texts, "de", **off, stop_words=own) == ["kept", *["min_stop_words"] * 2]
    assert reasons(texts, "zh", **off, stop_words=own) == [*["min_stop_words"] * 2, "kept"]


def test_either_side_drops_a_pair_but_an_absent_source_does_not():
    sides = column([PAGE, "Short.", None]), column(["Short.", PAGE, PAGE])
    found = judged(Clean(quality=True), sides, ["en", "en"])
    assert found.tolist() == ["min_words", "min_words", "kept"]


@pytest.mark.parametrize("limits", [{"min_words": 10**6}, {"stop_words": {"de": ["und"]}}])
def test_thresholds_that_no_row_can_meet_are_refused(limits):
    with pytest.raises(ValidationError, match="no row could be kept"):
        Quality(**limits)


def test_a_huge_text_is_measured_by_its_start():
    text = "äb " * MOST_BYTES
    assert measures(f"x{text}")["max_words"] == pytest.approx(MOST_BYTES, rel=1e-4)


def test_repetition_is_measured_as_plain_counting_does():
    rng = random.Random(0)
    for _ in range(150):
        words = rng.choices(["a", "bb", "ccc"][: rng.randint(1, 3)], k=rng.randint(1, 80))
        text = " ".join(words)
        found = measures(text)
        for n in range(2, 5):
            runs = Counter(" ".join(words[i : i + n]) for i in range(len(words) - n + 1))
            top = [len(run) * times for run, times in runs.most_common(1) if times > 1]
            assert found[f"max_top_{n}grams"] == sum(top) / len(text)
        for n in range(5, 11):
            met, chars, at = set(), 0, 0
            while len(run := tuple(words[at : at + n])) == n:
                chars, at = (chars + len("".join(run)), at + n) if run in met else (chars, at + 1)
                met.add(run)
            assert found[f"max_repeated_{n}grams"] == chars / len(text)


TEXT = st.none() | st.text(max_size=40) | st.text("aA1 .:/'-#…\n猫カแ่ि", max_size=200)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(TEXT, max_size=6), st.booleans())
def test_any_text_is_measured_whatever_its_neighbours(texts, every_sign):
    together = measured(column(texts), every_sign)
    assert (together >= 0).all()
    for text, own in zip(texts, together, strict=True):
        assert measured(column([text]), every_sign)[0].tolist() == own.tolist()


def test_a_build_records_each_rules_reason(build):
    rows = [" ".join(LINES), SPOILED["min_words"], SPOILED["max_top_2grams"]]
    store = build(single(WORDS, clean={"quality": True}), {"train.txt": "\n".join(rows)})
    found = json.loads(run("dropped", store / "lm", "--json"))
    assert {row["line"]: row["reason"] for row in found} == {2: "min_words", 3: "max_top_2grams"}


@pytest.mark.parametrize("lang", NTREX + MORE_NTREX)
def test_news_is_kept_in_every_language(shared, lang):
    found = reasons(articles(shared / "data", lang), lang)
    assert len(found) == 123
    assert found.count("kept") >= 0.95 * 123


@pytest.mark.skipif("CORPUSMILL_PEERS" not in os.environ, reason="needs CORPUSMILL_PEERS")
def test_the_verdicts_are_nearly_all_datatroves(shared, tmp_path):
    pages = web_pages(shared / "data")[:100]
    pages += spoiled(pages)
    (tmp_path / "pages.json").write_text(json.dumps(pages))
    peer = [os.environ["CORPUSMILL_PEERS"], ROOT / "benchmarks/peers/gopher.py"]
    said = subprocess.check_output([*peer, tmp_path / "pages.json"])
    theirs = np.array(json.loads(said)["reasons"]) == "kept"
    assert np.mean((np.array(reasons(pages)) == "kept") == theirs) >= 0.95
