"""What of train counts as an evaluation row, and what counts as the same number."""

import random

import pyarrow as pa
import pytest

import loaders
from corpusmill.cleaning.characters import fold_invariants, folded
from corpusmill.cleaning.shingles import sketches
from loaders import InputError
from tests.building import decoded, parallel
from tests.curating import dropped, pages, records

NGRAM = {"drop_eval_overlap": {"match": "ngram"}}
DE_EN = [["de", "en"]]


def test_by_default_no_pair_trains_on_a_target_that_another_pair_holds_out(build):
    rows = [{lang: f"{lang} {n}" for lang in ("de", "fr", "en")} for n in range(60)]
    corpora = {"c": {"train": rows, "test": [{"de": "x", "fr": "y", "en": "en 7"}]}}
    config, files = parallel(corpora, [*DE_EN, ["fr", "en"]], holdout={"valid": 10})
    data = loaders.load(build(config, files) / "mt")
    held = set(data["valid"].to_pandas().line)
    assert len(held) > 10, "the two pairs hold out different rows"
    assert set(data["train"].to_pandas().line) == set(range(1, 61)) - held - {8}
    found = dropped(data.path)
    assert found.pop(("c", 8)) == ("eval_overlap", "test.de", 1)
    assert {(line, named) for (_, line), (_, _, named) in found.items()} < {(x, x) for x in held}


def test_a_test_row_is_found_whatever_white_space_its_format_leaves_around_it(build):
    config, files = records({"a": {"train": [" One row. \n", "One  row.", "Another\u3000"]}})
    config["corpora"]["exam"] = {"format": "lines", "lang": "en", "splits": {"test": "test.txt"}}
    config["datasets"]["lm"]["corpora"].append("exam")
    store = build(config, files | {"test.txt": " One row. \nAnother\n"})
    assert dropped(store / "lm") == {
        ("a", 1): ("eval_overlap", "test.txt", 1),
        ("a", 3): ("eval_overlap", "test.txt", 2),
    }


def test_a_run_of_a_test_row_is_found_where_only_an_edit_brings_it_to_light(build):
    first = "Why doesn't the café on the corner open its doors before nine on a Monday?"
    second = "Which of the town's three bridges was built last, and who paid for the work?"
    broken = [first.encode().decode("latin-1"), first.replace("corner", "corner[12]"), second]
    train = [*(f"A quiz. {text} Good luck." for text in broken), "Nothing of the kind is here."]
    corpora = {"a": {"train": train, "test": [first, second.replace("three", "thr&#101;e")]}}
    store = build(*records(corpora, edit={"repair": True, "drop_lines": True}, clean=NGRAM))
    assert dropped(store / "lm") == {
        ("a", 1): ("eval_overlap", "a.test.jsonl", 1),
        ("a", 2): ("eval_overlap", "a.test.jsonl", 1),
        ("a", 3): ("eval_overlap", "a.test.jsonl", 2),
    }


def test_a_row_that_the_hook_makes_a_test_row_goes_and_its_added_words_match_nothing(build):
    hook = "def f(text, lang):\n    return 'a b c d e f g h i j k l m n ' + text.replace('<p>', '')"
    corpora = {"a": {"train": ["<p>Why?", "How?"], "test": ["Why?"]}}
    config, files = records(corpora, preprocess="h.py:f", clean=NGRAM)
    store = build(config, files | {"h.py": hook})
    assert dropped(store / "lm") == {("a", 1): ("eval_overlap", "a.test.jsonl", 1)}


def test_a_held_out_book_does_not_take_the_others_that_share_its_licence(build):
    licence, *books = (" ".join(words) for words in pages(7, 40))
    corpora = {"a": {"train": [f"{book} {licence}" for book in books]}}
    data = loaders.load(build(*records(corpora, clean=NGRAM, holdout={"valid": 1})) / "lm")
    assert (len(data["train"]), len(data["valid"])) == (5, 1)


def test_a_test_text_of_under_eight_words_matches_only_whole(build):
    seven, eight = "What do you think of it now?", "Which river runs through the middle of Prague?"
    train = [f"So. {seven} Tell us.", seven.upper(), f"So. {eight} Tell us."]
    store = build(*records({"a": {"train": train, "test": [seven, eight]}}, clean=NGRAM))
    assert dropped(store / "lm") == {
        ("a", 2): ("eval_overlap", "a.test.jsonl", 1),
        ("a", 3): ("eval_overlap", "a.test.jsonl", 2),
    }


@pytest.mark.parametrize("others", [0, 200])
def test_targets_that_are_labels_are_refused_and_each_cure_works(build, others):
    train = [{"de": f"Frage {n}", "en": ["yes", "no"][n % 2]} for n in range(40)]
    train += [{"de": f"Andere {n}", "en": f"answer {n}"} for n in range(others)]
    test = [{"de": "Frage 3", "en": "no"}, {"de": "Neu", "en": "yes"}]

    def kept(**clean):
        config = parallel({"c": {"train": train, "test": test}}, DE_EN, clean=clean)
        return len(decoded(loaders.load(build(*config) / "mt"), "train"))

    with pytest.raises(InputError, match=r"labels.*drop_eval_overlap: \{side: source\}"):
        kept()
    assert kept(drop_eval_overlap={"side": "source"}) == others + 39
    assert kept(drop_eval_overlap=False) == others + 40
    if others:
        assert kept(drop_eval_overlap={"side": "both"}) == others


DIFFERENT = [
    ("Pour 2.5 l in", "Pour 25 l in"),
    ("Pour 2.5 l in", "Pour 2,5 l in"),
    ("Pour .5 l in", "Pour 5 l in"),
    ("It fell to -7", "It fell to 7"),
    ("-7 at night", "+7 at night"),
    ("f(-.5)", "f(.5)"),
    ("气温是-7度", "气温是7度"),
    ("41 + 2", "4 + 12"),
    ("41 + 2", "41 - 2"),
    ("1 2 34", "1 23 4"),
    ("1 2 3", "1 23"),
    ("at 1:15", "at 11:5"),
    ("٢٫٥", "٢٥"),
    ("a rate of 1e-5", "a rate of 1e5"),
    ("2.5E–3 m", "2.5E3 m"),
    ("up by 5%", "up by 5"),
    ("2.5% of it", "2.5 of it"),
    ("5‰ salt", "5% salt"),
]
SAME = [
    ("41 + 2", "41+2"),
    ("1,000 of them.", "1 , 000 of them"),
    ("from 1990–1995", "from 1990 - 1995"),
    ("It fell to −7.", "it fell to -7"),
    ("COVID-19", "Covid 19"),
    ("No.5", "No 5"),
    ("Route-66", "route 66"),
    ("1E-5", "1e−5"),
    ("Up by 5 %.", "up by 5%"),
    ("(12.5%) of it", "12.5 % of it"),
    ("5%, 6%", "5 % , 6 %"),
    ("Item - 5 of 6.", "Item (5) of 6"),
    ("1\u00a0000", "1  000"),
    ("1\u200e000", "1000"),
]


@pytest.mark.parametrize("texts", DIFFERENT + SAME)
def test_signs_and_separators_count_within_numbers_and_nowhere_else(texts):
    column = pa.array(texts, pa.large_string())
    loose, minima = folded(column).to_pylist(), sketches([column], 50)[0].tolist()
    assert (loose[0] == loose[1], minima[0] == minima[1]) == (texts in SAME,) * 2


def test_random_sums_are_the_same_only_if_they_differ_in_spacing_alone():
    rng = random.Random(0)
    parts = [
        [rng.choice(choices) for choices in (["", "-"], ["1", "12", "1.2"], "+-*/", ["3", "23"])]
        for _ in range(300)
    ]
    texts = [f"x = {sign}{a}{rng.choice(['', ' '])}{op} {b}" for sign, a, op, b in parts]
    column, meant = pa.array(texts, pa.large_string()), list(map(tuple, parts))
    for keys in folded(column).to_pylist(), [x.tobytes() for x in sketches([column], 50)[0]]:
        assert len(set(keys)) == len(set(meant)) == len(set(zip(keys, meant, strict=True)))


def test_no_rule_takes_one_number_for_another(build):
    frame = "The old recipe asks for {} kg of rye flour".format
    train = [frame("2.5"), frame("25"), frame("-25"), frame("2.50"), frame("2.5").upper()]
    clean = {"dedup": {"match": "loose"}, "near_dedup": True, **NGRAM}
    store = build(*records({"a": {"train": train, "test": [frame("250")]}}, clean=clean))
    assert dropped(store / "lm") == {("a", 5): ("duplicate", "a.train.jsonl", 1)}


def test_folding_changes_the_invariant_of_no_text_and_most_texts_have_their_own():
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    words = [" ".join(page) for page in pages(200, 9)]
    texts = pa.array([*words, "1E-5, -.5 Straße", "?!", "", *characters], pa.large_string())
    invariants = fold_invariants(texts)
    assert invariants.tolist() == fold_invariants(folded(texts)).tolist()
    assert len(set(invariants[:200].tolist())) == 200
