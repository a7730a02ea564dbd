import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from corpusmill.cleaning.characters import folded
from corpusmill.rules.reasons import EXPLANATIONS
from corpusmill.rules.sections import Clean
from tests.cleaning.judging import judged


def column(texts):
    return pa.array(texts, pa.large_string())


def reasons(rules, *columns):
    langs = ["de", "en"][: len(columns)]
    return judged(Clean(**rules), [column(c) for c in columns], langs).tolist()


EVERYTHING = {
    "drop_control": True,
    "min_chars": 2,
    "max_chars": 12,
    "max_word_chars": 5,
    "min_letter_share": 0.5,
    "drop_untranslated": True,
}


@pytest.mark.parametrize("blank", ["", " ", "\t\n", "\u00a0", "\u3000\u2028"])
def test_a_blank_side_is_dropped_with_no_rule_named(blank):
    assert reasons({}, [blank, "a", " a"], ["b", blank, "\x00"]) == ["empty", "empty", "kept"]


@pytest.mark.parametrize(
    ("rules", "kept", "dropped", "reason"),
    [
        ({"min_chars": 3}, "日本語", "日本", "min_chars"),
        ({"max_chars": 3}, "日本語", "日本語だ", "max_chars"),
        ({"max_word_chars": 5}, "größe\u00a0größe", "a größer b", "max_word_chars"),
        (
            {"max_word_chars": 5},
            "コンピューターーーーーー、abcde",
            "新しいabcdefです",
            "max_word_chars",
        ),
        ({"max_word_chars": 5}, "ภาษาไทยไม่เว้นวรรค", "достопримечательность", "max_word_chars"),
        ({"max_word_chars": 5}, "ሰላም፡ለዓለም፡ሁሉ", "ሰላምለዓለምሁሉ", "max_word_chars"),
        ({"min_letter_share": 0.5}, "a b 1 2", "ab123", "min_letter_share"),
        ({"min_letter_share": 1}, "हिन्दी ที่นี่ می\u200cروم", "\u200b", "min_letter_share"),
        ({"drop_control": True}, "a\tb\r\nc\f \u200d\u200c\u200f\u202b", "a\x1b[0m", "control"),
        ({"drop_control": True}, "a\u00adb", "don\x92t", "control"),
        ({"drop_control": True}, "a b", "a\x00b", "control"),
    ],
)
def test_a_limit_holds_at_its_edge_on_either_side(rules, kept, dropped, reason):
    assert reasons(rules, [kept, dropped]) == ["kept", reason]
    assert reasons(rules, [kept, dropped, kept], [kept, kept, dropped]) == ["kept", reason, reason]


def test_a_copy_is_untranslated_whatever_its_case_and_punctuation():
    found = reasons(
        {"drop_untranslated": True}, ["Home page", "Haus", "?"], ["HOMEPAGE!", "house", "!"]
    )
    assert found == ["untranslated", "kept", "kept"]
    assert reasons({"drop_untranslated": True}, ["one column"]) == ["kept"]


def test_an_absent_source_is_exempt_but_its_target_is_not():
    assert reasons(EVERYTHING, [None] * 3, ["fine", "", "1234"]) == [
        "kept",
        "empty",
        "min_letter_share",
    ]


def test_no_rows_give_no_verdicts():
    assert reasons(EVERYTHING, [], []) == []


def test_limits_that_leave_no_room_are_refused():
    with pytest.raises(ValidationError, match="min_chars is above max_chars"):
        Clean(min_chars=5, max_chars=4)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello, world!", "hello\u00a0 world"),
        ("Straße", "STRASSE"),
        ("οδός", "ΟΔΌΣ"),
        ("«Привет»", "привет."),
        ("你好，世界。", "你好 世界"),
        ("ماذا؟\u200f", "ماذا"),
        ("नमस्ते।", "नमस्ते"),
    ],
)
def test_loose_ignores_case_spacing_and_punctuation(one, other):
    first, second = folded(column([one, other])).to_pylist()
    assert first == second


def test_loose_keeps_marks_digits_and_texts_of_punctuation_alone():
    texts = ["कि", "की", "ไม่", "ไม้", "a1", "a2", "...", "? !", "", None]
    keys = folded(column(texts))
    assert keys.type == pa.large_string()
    assert keys.to_pylist() == texts


def plainly(source, target):
    """EVERYTHING, one row at a time."""
    sides = [text for text in (source, target) if text is not None]

    def visible(text):
        return [c for c in text if not c.isspace() and unicodedata.category(c) != "Cf"]

    def share(text):
        return sum(unicodedata.category(c)[0] in "LM" for c in visible(text)) / max(
            len(visible(text)), 1
        )

    def key(text):
        return (
            "".join(c for c in visible(text) if unicodedata.category(c)[0] != "P").casefold()
            or text
        )

    broken = {
        "empty": any(not text.strip() for text in sides),
        "control": any("\x07" in text for text in sides),
        "min_chars": any(len(text) < 2 for text in sides),
        "max_chars": any(len(text) > 12 for text in sides),
        "max_word_chars": any(
            len(w) > 5 for text in sides for w in text.replace("語", " ").split()
        ),
        "min_letter_share": any(share(text) < 0.5 for text in sides),
        "untranslated": source is not None and key(source) == key(target),
    }
    return next((reason for reason in EXPLANATIONS if broken.get(reason)), "kept")


TEXT = st.text("aAßяि語1.  \n\u200d\x07", max_size=14)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.none() | TEXT, TEXT), min_size=2, max_size=20))
def test_the_kernels_agree_with_plain_python_on_sliced_columns(rows):
    columns = [column(side)[1:] for side in zip(*rows, strict=True)]
    verdicts = judged(Clean(**EVERYTHING), columns, ["de", "en"])
    assert verdicts.tolist() == [plainly(*row) for row in rows[1:]]
