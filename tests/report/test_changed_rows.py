"""`corpusmill diff --rows`."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.report import changed_rows
from loaders.format.reference import resolve
from tests.building import sample, single
from tests.store.running import PAIRS, WORDS, config, files, parallel, run

TRAIN = [*PAIRS[:-4], PAIRS[0]]


def changes(old, new):
    """By (was, is): each row's file, line and texts."""
    found = {}
    for part in run("diff", old, new, "--limit", 1000).split("\n\nWere ")[1:]:
        was, now, count = re.match(r"(.+), and are now (.+): (\d+) row", part).groups()
        rows = re.findall(r"\n  (\S+):(\d+) \(.+\)((?:\n    \w+: .*)+)", part)
        assert len(rows) == int(count)
        found[was, now] = [(x, int(n), *re.findall(r"\n    \w+: (.*)", t)) for x, n, t in rows]
    return found


@pytest.mark.parametrize("layout", [{}, {"segment_mb": 0.0002}])
def test_a_new_rule_lists_the_rows_that_went_and_those_that_came(build, layout):
    old = resolve(build(config(clean={"dedup": True}), files(TRAIN)) / "mt")
    new = resolve(build(config(filter={"max_len": 6}, **layout)) / "mt")
    long = [("train.de", n, *x) for n, x in enumerate(TRAIN, 1) if len(x[1].split()) > 6]
    assert long
    assert changes(old, new) == {
        ("in train", "dropped as max_len"): long,
        ("dropped as duplicate", "in train"): [("train.de", 33, *PAIRS[0])],
    }
    assert changes(new, old)["dropped as max_len", "in train"] == long
    assert f"and {len(long) - 1} more, which --limit shows" in run("diff", old, new, "--limit", 1)
    assert "Were in train" in run("diff", old, new, "--rows")
    assert "Were" not in run("diff", old, new)


def test_rows_of_an_edited_file_are_known_by_their_text_under_another_tokenizer(build):
    rows, bpe = sample("test.en"), {"type": "sentencepiece", "vocab_size": 320}
    old = resolve(build(single(bpe), {"train.txt": "\n".join(rows)}) / "lm")
    edited = ["A  zebra, and then a blank line.", " ", *rows[:5], *rows[6:], rows[0]]
    new = resolve(build(single(bpe), {"train.txt": "\n".join(edited)}) / "lm")
    assert changes(old, new) == {
        ("absent", "in train"): [
            ("train.txt", 1, "A  zebra, and then a blank line."),
            ("train.txt", 32, rows[0]),
        ],
        ("in train", "absent"): [("train.txt", 6, rows[5])],
    }


def test_a_held_out_row_moves_and_each_direction_counts(build):
    both = {"pairs": [["de", "en"], ["en", "de"]], "target_prefix": "<{target_lang}>"}
    old = resolve(build(config(**both), files(TRAIN)) / "mt")
    new = resolve(build(config(**both, holdout={"dev": 2}, clean={"max_chars": 30})) / "mt")
    found = changes(old, new)
    assert len(found["in train", "in dev"]) == 4
    long = [x for x in TRAIN if max(map(len, x)) > 30]
    assert [x[2:] for x in found["in train", "dropped as max_chars"]] == [
        *long,
        *(x[::-1] for x in long),
    ]


def test_a_new_file_is_compared_without_the_segments_that_stayed(build, monkeypatch):
    first = resolve(build(config(), files()) / "mt")
    settings = config(segment_mb=0.0002, tokenizer={"type": "artifact", "path": first})
    old = resolve(build(settings) / "mt")
    settings["corpora"]["toy"]["splits"]["train"] = ["more", "train"]
    new = resolve(build(settings, parallel("more", PAIRS[:1])) / "mt")
    compared, fates = [], changed_rows._fates
    monkeypatch.setattr(changed_rows, "_fates", lambda *x: compared.append(x[0]) or fates(*x))
    assert changes(old, new) == {("absent", "in train"): [("more.de", 1, *PAIRS[0])]}
    assert sum(len(run) for run in compared) < len(PAIRS)


def test_another_tokenizer_alone_changes_no_row(build):
    old = resolve(build(config(), files()) / "mt")
    new = build(config(tokenizer={"source": WORDS, "target": WORDS})) / "mt"
    assert run("diff", old, new, "--rows").endswith("\nRows: the same\n")


@settings(derandomize=True, deadline=None, max_examples=100)
@given(*[st.lists(st.integers(0, 4), max_size=12)] * 2)
def test_equal_keys_are_paired_as_often_as_both_have_them(old, new):
    keys, is_new = np.array(old + new, np.uint64), np.arange(len(old + new)) >= len(old)
    partners = changed_rows._partners(keys, is_new)
    paired = np.flatnonzero(partners >= 0)
    assert (partners[partners[paired]] == paired).all()
    assert (keys[partners[paired]] == keys[paired]).all()
    assert (is_new[partners[paired]] != is_new[paired]).all()
    assert len(paired) == 2 * (Counter(old) & Counter(new)).total()
