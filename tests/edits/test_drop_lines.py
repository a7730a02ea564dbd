"""`drop_lines` against the same rules in plain Python, and against datatrove."""

import random
import re

import pytest

from benchmarks.rule_inputs import MORE_NTREX, NTREX, ntrex, web_pages
from corpusmill.edits.drop_lines import C4_PHRASES, DropLines
from tests.edits.editing import by_peer, edited


def plainly(edit, text):
    kept = []
    for line in map(str.strip, text.split("\n")):
        words = line.split()
        if edit.remove_citations:
            line = re.sub(r"\[(\d*|edit|citation needed)\]", "", line)
        is_ended = line.endswith(tuple(".!?\"'")) and not line.endswith("...")
        if (
            (is_ended or not edit.end_punctuation)
            and len(words) >= (edit.min_words or 0)
            and all(len(word) <= (edit.max_word_chars or len(word)) for word in words)
            and not any(phrase.lower() in line.lower() for phrase in edit.phrases)
        ):
            kept.append(line)
    return "\n".join(kept)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"end_punctuation": False, "min_words": None, "max_word_chars": 7},
        {"phrases": ["ÄB", "a a"], "remove_citations": False, "max_word_chars": None},
        {"phrases": [], "min_words": 1, "end_punctuation": False},
    ],
)
def test_it_gives_what_plain_python_gives(settings):
    rng, edit = random.Random(0), DropLines(**settings)
    pool = [
        *" " * 9,
        *'\n\n\n...!"\t\r\xa0[]1',
        "[12]",
        "[edit]",
        "[citation needed]",
        *["a", "äb"] * 5,
    ]
    pool += [rng.choice(C4_PHRASES).title(), "JavaScript", "javascrip"]
    rows = ["".join(rng.choices(pool, k=rng.randint(0, 40))) for _ in range(1500)]
    expected = [plainly(edit, row) for row in rows]
    assert edited(edit, [*rows, None]) == [*expected, None]
    assert sum(map(bool, expected)) > 50
    assert edited(edit, []) == [] and edited(edit, ["", None]) == ["", None]


def test_it_keeps_sentences_in_any_script_and_drops_menus():
    """The lines are model-written."""
    sentences = [
        "He said: “That will do.”",
        "„Das reicht für heute.“",
        "Τι ώρα είναι τώρα;",
        "هذه جملة كاملة هنا.\u200f",
        "यह एक पूरा वाक्य है।",
        "今天的天气很好。",
        "「明日は雨が降るでしょう」",
        "วันนี้อากาศดีมากและเราจะไปทะเล",
        f"{'很长的句子' * 300}。",
    ]
    menus = [
        "首页。",
        "关于我们和联系方式",
        "หน้าแรก",
        "Read the whole story…",
        f"a b {'c' * 1001}.",
    ]
    assert edited(DropLines(), ["\n".join(menus + sentences + menus)]) == ["\n".join(sentences)]


@pytest.mark.slow
def test_it_keeps_as_much_of_the_news_in_each_language(shared):
    """The rest are headlines."""
    for lang in (*NTREX, *MORE_NTREX):
        kept = list(map(bool, edited(DropLines(), ntrex(shared / "data", lang), lang)))
        assert sum(kept) / len(kept) > 0.88, lang


@pytest.mark.slow
def test_it_gives_what_datatrove_gives_on_english_with_straight_quotes(shared, tmp_path):
    straight = str.maketrans("“”«»‘’‹›", "\"\"\"\"''''")
    pages = [page.translate(straight) for page in web_pages(shared / "data")]
    theirs = by_peer("edits", pages, tmp_path)["c4_lines"]["texts"]
    assert [(a, b) for a, b in zip(edited(DropLines(), pages), theirs, strict=True) if a != b] == []
