"""`max_char_ratio` and `same_numbers`."""

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.rule_inputs import MORE_NTREX, NTREX, PARACRAWL, ntrex, paracrawl
from corpusmill.config.load import validated
from corpusmill.rules.sections import Clean
from loaders.errors import InputError
from tests.building import single
from tests.cleaning.judging import judged


def are_kept(rows, **clean):
    columns = [pa.array(side, pa.large_string()) for side in zip(*rows, strict=True)]
    return judged(Clean(**clean), columns, ["en", "de"]) == "kept"


def check_both_ways(kept, dropped, **clean):
    """Each row gets the same verdict in both directions, alone or among the others."""
    rows, wanted = kept + dropped, [True] * len(kept) + [False] * len(dropped)
    assert are_kept(rows, **clean).tolist() == wanted
    assert are_kept([row[::-1] for row in rows], **clean).tolist() == wanted
    assert [are_kept([row], **clean)[0] for row in rows] == wanted


def test_the_ratio_counts_characters_and_lets_a_syllable_stand_for_up_to_three():
    kept = [
        ("ab", "abcde"),
        ("ab", "ЖЖЖЖЖ"),
        ("ab", "一二三四五"),
        ("x" * 15, "一二"),
        (None, "abc"),
    ]
    dropped = [("ab", "abcdef"), ("ЖЖ", "abcdef"), ("ab", "一二三四五六"), ("x" * 16, "한국")]
    check_both_ways(kept, dropped, max_char_ratio=2.5)


def test_numbers_agree_in_any_order_script_and_grouping():
    kept = [
        ("no number", "keine Zahl"),
        ("from 3 to 45", "bis 45, ab 3"),
        ("1,234,567,890.5 or 1,00,000", "1 234 567 890,5 oder 100000"),
        ("10,000 in 2019", "2019: 10'000"),
        ("in 2019 100 came", "100 kamen 2019"),
        ("05/03 at 08:00", "am 3.5. um 8"),
        ("2019, 12 and 7", "٢٠١٩, १२ और ７"),
        ("9" * 40, "Nr. " + "9" * 40),
    ]
    dropped = [
        ("3 cats", "4 Katzen"),
        ("3 cats", "drei Katzen"),
        ("1.5", "15"),
        ("10", "100"),
        ("1,200", "12"),
        ("12", "21"),
        ("٣", "4"),
        ("9" * 40, "9" * 39 + "8"),
    ]
    check_both_ways(kept, dropped, same_numbers=True)


@pytest.mark.parametrize("clean", [{"max_char_ratio": 2}, {"same_numbers": True}])
def test_they_are_refused_for_one_column(clean):
    with pytest.raises(InputError, match=f"`clean.{next(iter(clean))}` needs `pairs`"):
        validated(single({"type": "word"}, clean=clean), "config")


@pytest.mark.slow
def test_on_real_pairs_they_spare_valid_ones(shared):
    for lang in NTREX[1:] + MORE_NTREX:
        rows = zip(*(ntrex(shared / "data", x) for x in ("eng", lang)), strict=True)
        assert are_kept(rows, max_char_ratio=2.5).mean() > 0.99
    sources, targets, _, labels = (
        np.concatenate(column)
        for column in zip(*(paracrawl(shared / "data", x) for x in PARACRAWL), strict=True)
    )
    fails = ~are_kept(zip(sources.tolist(), targets.tolist(), strict=True), same_numbers=True)
    assert fails[labels == "A"].mean() > 0.4 and fails[labels == "V"].mean() < 0.02
