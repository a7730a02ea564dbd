"""`corpusmill compare`, what it and `diff` say of evaluation rows, and the data card."""

import csv
import io
import json

import pytest

import loaders
from tests.building import build_in, corpusmill_here, lines, parallel
from tests.removal.pages import page, run

ROWS = [page(seed, 3 + seed % 20) for seed in range(200)]
WORD = {"type": "word"}


def arms(**datasets):
    corpus = {"format": "lines", "lang": "en", "splits": {"train": "train.txt"}}
    corpus |= {"license": "CC-BY-4.0 | <b>see</b>\nthe *site*", "citation": "@misc{a,\n ```b}"}
    common = {"corpora": ["text"], "lang": "en", "tokenizer": WORD, "holdout": {"valid": 30}}
    return {
        "corpora": {"text": corpus},
        "datasets": {name: common | keys for name, keys in datasets.items()},
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arms")
    config = arms(all={}, long={"clean": {"min_chars": 70}}, short={"filter": {"max_len": 15}})
    build_in(folder, config, {"train.txt": lines(ROWS)})
    return folder


def texts(folder, name, split):
    return set(loaders.load(folder / "store" / name)[split].to_pandas().text)


def notes(folder, *names):
    refs = (f"store/{name}" for name in names)
    return json.loads(run(folder, "compare", *refs, "--format", "json"))["notes"]


def test_each_format_has_the_counts_of_every_artifact(folder):
    refs = "store/all", "store/long", "store/short"
    every, long, short = json.loads(run(folder, "compare", *refs, "--format", "json"))["artifacts"]
    too_short = sum(len(row) < 70 for row in ROWS)
    assert (every["train rows"], long["train rows"]) == (170, 170 - too_short)
    dropped = "train dropped as min_chars from text"
    assert (every[dropped], long[dropped], long["clean.min_chars"]) == (0, too_short, 70)
    assert every["train tokens"] + every["valid tokens"] == len(" ".join(ROWS).split())
    assert short["text en tokens per word"] == 1 and "holdout.valid" not in short
    rows = list(csv.DictReader(io.StringIO(run(folder, "compare", *refs, "--format", "csv"))))
    assert [row[dropped] for row in rows] == ["0", str(too_short), "0"]
    assert [dropped, "0", str(too_short), "0"] in [
        line.rsplit(maxsplit=3) for line in run(folder, "compare", *refs).splitlines()
    ]


def test_compare_and_diff_say_when_evaluation_rows_differ_and_when_they_leak(folder):
    ours, theirs = texts(folder, "all", "valid"), texts(folder, "long", "valid")
    leaked = theirs & texts(folder, "all", "train")
    said = notes(folder, "all", "long")
    assert f"different rows in valid: they share {len(ours & theirs)} of their 30 and 30" in said[0]
    assert f"has {len(leaked)} of the 30 rows in valid of long@" in said[-1] and leaked
    assert all(note in run(folder, "diff", "store/all", "store/long") for note in said)
    assert not [note for note in notes(folder, "all", "short") if "rows in valid" in note]


@pytest.mark.slow
def test_a_leak_is_found_across_tokenizers_files_directions_and_hooks(tmp_path):
    pairs = [{"de": page(n, 5), "en": page(-n, 6)} for n in range(1, 41)]
    corpora = {"a": {"train": pairs[:30], "valid": pairs[30:]}, "b": {"train": pairs[3:34]}}
    config, files = parallel(corpora, [["de", "en"]])
    one = config["datasets"].pop("mt")
    config["corpora"]["c"] = config["corpora"]["a"] | {"splits": {"train": "a/valid"}}
    bytelevel = {"tokenizer": {"type": "bytelevel", "vocab_size": 300}, "target_prefix": "<x>"}
    config["datasets"] = {
        "a": one | {"corpora": ["a"]},
        "same": one | {"corpora": ["a"], "keep_text": True},
        "b": one | {"corpora": ["b"], "pairs": [["en", "de"]]} | bytelevel,
        "c": one | {"corpora": ["c"], "preprocess": "hook.py:loud"},
    }
    hook = (
        "def loud(source, target, source_lang, target_lang):\n    return source.upper(), target\n"
    )
    build_in(tmp_path, config, files | {"hook.py": hook})
    lacks, vocabularies, leak = notes(tmp_path, "a", "b")
    assert "has a split valid" in lacks and "different vocabularies" in vocabularies
    assert "has 4 of the 10 rows in valid of a@" in leak
    assert "has 10 of the 10 rows in valid of a@" in notes(tmp_path, "a", "c")[-1]
    assert "All have the same vocabulary and eval" in run(
        tmp_path, "compare", "store/a", "store/same"
    )


def test_the_card_has_the_counts_and_the_credits_as_plain_text(folder, tmp_path):
    run(folder, "report", "store/long", "--format", "card", "--out", tmp_path)
    (path,) = tmp_path.glob("long-*.md")
    card, too_short = path.read_text(), sum(len(row) < 70 for row in ROWS)
    assert f"| train | text | en | 170 | {170 - too_short} |" in card
    assert f"| min_chars | {too_short} | " in card and "clean.min_chars: 70\n" in card
    assert r"| text | CC-BY-4.0 \| \<b\>see\</b\> the \*site\* | lines | 1 file," in card
    assert "````text\n@misc{a,\n ```b}\n````" in card
    assert str(folder) not in card and not any(row in card for row in ROWS)
    assert corpusmill_here("compare", "store/all", "store/none", cwd=folder).returncode == 1
