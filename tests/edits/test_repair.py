"""`repair` against ftfy on every row. The sentences are model-written."""

import random

import pytest
from ftfy.badness import MOJIBAKE_CATEGORIES
from ftfy.chardata import CHARMAP_ENCODINGS

from benchmarks.rule_inputs import NTREX, lines, ntrex
from loaders.text.edits.repair import Repair
from tests.edits.editing import edited

CLEAN = [
    "“Curly” quotes, the ﬁrst ligature, ＷＩＤＥ letters and e\u0301 stay.\r\nSo does \x1b[0m.",
    "Größe à la française : « déjà vu », SÃO PAULO, 5 × 3",
    "Привет, мир! Γειά σου. 你好，世界。",
    "AT&T, fish &chips; and ?a=1&copy=2",
    "<p>In HTML, 1 &lt; 2 is as it should be.</p>",
    "",
    None,
]


def test_it_mends_entities_and_mojibake_and_no_clean_text():
    broken = {
        "it &apos;s &quot;so&quot; &#8364; &amp;amp;": 'it \'s "so" € &',
        "GrÃ¶ÃŸe\nclean é\ndonâ€™t": "Größe\nclean é\ndon’t",
        "Привет".encode().decode("cp1251"): "Привет",
        "\x93so\x94": "“so”",
    }
    assert edited(Repair(), [*broken, *CLEAN]) == [*broken.values(), *CLEAN]


def test_each_setting_turns_its_part_off():
    text = ["Ã¶ &amp;"]
    assert edited(Repair(entities=False), text) == ["ö &amp;"]
    assert edited(Repair(mojibake=False), text) == ["Ã¶ &"]
    assert edited(Repair(mojibake=False, entities=False), text) == text


def test_the_fast_test_picks_every_row_that_ftfy_would_change():
    rng, words = random.Random(0), " ".join(CLEAN[:3]).split(" ")
    pool = [*"".join(MOJIBAKE_CATEGORIES.values()), *"ÃÂâ€ \n\u2003aZ字" * 9, "&#xd800;", "&lt;"]
    rows = ["".join(rng.choices(pool, k=rng.randint(1, 4))) for _ in range(3000)]
    some = [*rows[:99], *["a < b", "&lt;", "Ã¶ &amp;"] * 20]
    rows += ["\n".join(rng.choices(some, k=4)) for _ in range(500)]
    rows += [x.encode().decode(name, "replace") for x in words for name in CHARMAP_ENCODINGS]
    expected = list(map(Repair().mended, rows))
    assert edited(Repair(), rows) == expected
    assert sum(a != b for a, b in zip(rows, expected, strict=True)) > 300


@pytest.mark.slow
def test_on_real_text_it_mends_what_moses_escaped_and_leaves_news_alone(shared):
    rows = lines(shared / "data/wmt-opennmt/src-train.txt")
    mended = edited(Repair(), rows)
    assert mended == list(map(Repair().mended, rows))
    assert sum("&apos;" in row for row in rows) > 500 and "&apos;" not in "".join(mended)
    news = [row for lang in NTREX for row in ntrex(shared / "data", lang)]
    assert edited(Repair(), news) == news
