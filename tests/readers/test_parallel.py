import random

import pytest

import loaders
from corpusmill import readers
from corpusmill.readers import limits
from loaders.errors import InputError
from tests.building import decoded, parallel
from tests.readers.reading import corpus, locate, numbered, texts, write


def pairs(folder, de, en):
    write(folder, {"train.de": de, "train.en": en})
    return texts(corpus("parallel", "train"), folder)


@pytest.mark.parametrize("inside", ["\r", "\0", "\x85", "\u2028", "\t"])
def test_no_character_but_lf_costs_alignment(tmp_path, inside):
    assert pairs(tmp_path, f"a{inside}b\nc\n", "x\ny\n") == [(f"a{inside}b", "x"), ("c", "y")]


@pytest.mark.parametrize(
    ("de", "en", "rows"),
    [
        ("a\nb\n\n\n", "x\ny", [("a", "x"), ("b", "y")]),
        ("a\nb\n", "x\n\n", [("a", "x"), ("b", "")]),
        ("a\n\nc\n\n", "x\n\n\n\n", [("a", "x"), ("", ""), ("c", "")]),
        ("\n", "", []),
    ],
)
def test_blank_last_lines_are_padding_or_empty_rows(tmp_path, any_block_size, de, en, rows):
    assert pairs(tmp_path, de, en) == rows


@pytest.mark.parametrize(
    ("de", "en", "counts"),
    [
        ("a\nb\nc\n", "x\ny\n", "train.de has 3 lines, but .*train.en has 2 lines"),
        ("", "x\n", "train.de has 0 lines, but .*train.en has 1 line"),
        ("a\n\nb\n\n", "x\ny\n\n", r"train.de has 3 lines \(and 1 blank.*train.en has 2 lines"),
    ],
)
def test_unequal_sides_fail_with_both_names_and_counts(tmp_path, any_block_size, de, en, counts):
    with pytest.raises(InputError, match=counts):
        pairs(tmp_path, de, en)


def test_small_unequal_sides_fail_before_a_row_limit_can_hide_it(tmp_path):
    write(tmp_path, {"train.de": "a\nb\nc\n", "train.en": "x\ny\n"})
    model = corpus("parallel", "train")
    with pytest.raises(InputError, match="differ in length"):
        next(readers.read(model, locate(model, tmp_path)[0].files, ["de", "en"]))


def test_sides_stay_aligned_when_their_blocks_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    rng = random.Random(2)
    rows = [(n, "ä" * rng.randrange(40), "x" * rng.randrange(5)) for n in range(1, 300)]
    rows.append((300, "Ende", "end"))
    write(tmp_path, {f"t.{x}": "\n".join(r[i] for r in rows) for i, x in [(1, "de"), (2, "en")]})
    assert numbered(corpus("parallel", "t"), tmp_path) == rows


def test_only_the_languages_asked_for_are_needed_and_in_that_order(tmp_path):
    write(tmp_path, {"t.de": "a\n", "t.en": "x\n"})
    model = corpus("parallel", "t", langs=["de", "en", "fr"])
    assert texts(model, tmp_path, ["en", "de"]) == [("x", "a")]
    assert texts(model, tmp_path, ["de"]) == [("a",)]


def test_of_many_languages_only_the_pairs_in_use_must_be_aligned(build):
    sides = {"de": "a\n", "en": "b\n\n", "cs": "c\nd\ne\n", "fr": "f\ng\nh\n"}
    config, _ = parallel({"c": {"train": [sides]}}, [["de", "en"], ["cs", "fr"]])
    data = loaders.load(build(config, {f"c/train.{x}": text for x, text in sides.items()}) / "mt")
    assert decoded(data, "train") == [("a", "b"), ("c", "f"), ("d", "g"), ("e", "h")]
    assert [account["read"] for account in data.manifest["splits"]["train"]] == [1, 3]
    config["datasets"]["mt"]["pairs"].append(["fr", "de"])
    with pytest.raises(InputError, match=r"train\.de has 1 line, but .*train\.fr has 3 lines"):
        build(config)


def test_a_language_paired_with_itself_ends_where_its_own_file_does(build):
    sides = {"de": "a\nb\n", "en": "c\n\n"}
    config, _ = parallel({"c": {"train": [sides]}}, [["de", "en"], ["en", "en"]])
    data = loaders.load(build(config, {f"c/train.{x}": text for x, text in sides.items()}) / "mt")
    assert [account["read"] for account in data.manifest["splits"]["train"]] == [2, 1]
