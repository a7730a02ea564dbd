"""`corpusmill preview`."""

import gzip
import json
import re
from collections import Counter

import pytest

from corpusmill.planning.freeze import Project
from corpusmill.preview import sampling
from corpusmill.preview.judging import previewed
from loaders.errors import InputError
from tests.building import build_in, corpusmill_here, lines, parallel, phrases, single, write
from tests.store.running import WORDS, run

SCORER = """
def length(table):
    return [len(text or "") for text in table["target"].to_pylist()]

def prepare(source, target, *langs):
    return None if "harbour" in target else (source, target)
"""
CLEAN = {
    "drop_untranslated": True,
    "keep": {"alignment": {"top": 0.7}, "length": {"min": 30, "max": 70}},
    "dedup": True,
    "near_dedup": {"threshold": 0.6, "n": 2},
    "drop_eval_overlap": {"match": "loose"},
}
MISSING = {"type": "pretrained", "path": "./not/there"}


def everything(tokenizer):
    own = {"scores": {"length": "own.py:length"}, "preprocess": "own.py:prepare"}
    return phrases(clean=CLEAN, holdout={"dev": 5}, tokenizer=tokenizer, **own)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The dropped rows of a build, by line."""
    folder = tmp_path_factory.mktemp("built")
    store = build_in(folder, everything(WORDS), {"own.py": SCORER})
    return {row["line"]: row for row in json.loads(run("dropped", store / "mt", "--json"))}


def rows_of(config, name, count):
    """Each row of the sample, with its reason."""
    with previewed(Project.open(config), name, count) as found:
        return [
            (own.shown(row), reasons[code])
            for own in found.runs
            for codes, reasons in [own.verdicts()]
            for row, code in enumerate(codes)
        ]


def test_a_sample_of_all_rows_gets_the_builds_verdicts_with_no_tokenizer(built, tmp_path):
    config = write(tmp_path, everything(MISSING), {"own.py": SCORER})
    found = {
        row.line: (why, row.fields["alignment"], row.matched and row.matched.line)
        for row, why in rows_of(config, "mt", 10_000)
        if why != "kept"
    }
    assert found == {
        n: (x["reason"], x["alignment"], x.get("match_line")) for n, x in built.items()
    }
    assert {"hook", "alignment", "length", "near_duplicate"} <= {x[0] for x in found.values()}
    assert not (tmp_path / "store").exists()


def test_a_smaller_sample_is_seeded_and_has_the_builds_alignment(built, tmp_path):
    config = write(tmp_path, everything(MISSING), {"own.py": SCORER})
    found, again = (
        {row.line: row.fields["alignment"] for row, _ in rows_of(config, "mt", 50)} for _ in "12"
    )
    assert len(found) == 50
    assert min(found) < 50 < 350 < max(found)
    assert found == again
    assert len(both := found.keys() & built.keys()) > 5
    assert all(found[line] == built[line]["alignment"] for line in both)


def test_the_command_shows_counts_rows_distributions_and_thresholds(built, tmp_path):
    write(tmp_path, everything(MISSING), {"own.py": SCORER})
    done = corpusmill_here("preview", "mt", "--limit", 2, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    text = done.stdout
    assert text.startswith("mt: phrases de-en, all 400 rows of train\n")
    counts = {why: int(n) for why, n in re.findall(r"\n  (\w+) +(\d+) +[\d.]+%", text)}
    assert counts == {**Counter(x["reason"] for x in built.values()), "kept": 400 - len(built)}
    assert "\nValues of alignment (top: 0.7)" in text
    lengths = text.partition("\nValues of length (min: 30, max: 70)")[2]
    assert re.search(r"\n  50 to 5\d +\d+  -+#+\n", lengths)
    kept, dropped = re.findall(r"upper threshold\n(.*?)(?:\n\n|$)", lengths, re.DOTALL)
    kept, dropped = (list(map(float, re.findall(r"length = (\S+)", x))) for x in (kept, dropped))
    assert len(kept) == len(dropped) == 2
    assert max(kept) <= 70 < min(dropped)


def test_a_large_corpus_is_read_in_part_from_all_over_or_says_that_it_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "WHOLE_BYTES", 10_000)
    text = lines(f"row {n}" for n in range(1, 20_001))
    config = single(WORDS, clean={"dedup": True, "max_chars": 8}, holdout={"valid": 1000})
    path = write(tmp_path, config, {"train.txt": text, "train.gz": gzip.compress(text.encode())})
    found = {int(row.sides[0].excerpt()[4:]): row.line for row, _ in rows_of(path, "lm", 64)}
    assert min(found) < 2000 < 18_000 < max(found)
    assert all(line in (0, number) for number, line in found.items())
    said = run("preview", "--config", path, "--sample", 64)
    assert said.startswith("lm: text en, 64 rows of the 640 read at 32 places\n")
    assert "a build finds more duplicates" in said
    assert "`holdout` was left out" in said
    config["corpora"]["text"]["splits"]["train"] = "train.gz"
    said = run("preview", "--config", write(tmp_path, config), "--sample", 64)
    assert said.startswith("lm: text en, 64 rows of the 640 that start train\n")


def test_each_corpus_and_direction_is_shown_by_its_own_rules(tmp_path):
    rows = [{"de": "ein Hund \x1b[31m", "en": "a dog", "fr": "un chien"}] * 4
    corpora = {"a": {"train": rows}, "b": {"train": rows[:2]}}
    config, files = parallel(corpora, [["de", "en"], ["fr", "en"]], filter={"max_len": 9})
    config["corpora"]["b"]["clean"] = {"drop_control": True}
    text = run("preview", "--config", write(tmp_path, config, files))
    assert re.findall(r"mt: (\w \S+), all (\d).*\n  (\w+)", text) == [
        ("a de-en", "4", "kept"),
        ("a fr-en", "4", "kept"),
        ("b de-en", "2", "control"),
        ("b fr-en", "2", "kept"),
    ]
    assert "\x1b" not in text
    assert "`filter` counts tokens" in text


def test_conversations_are_judged_by_what_they_say_and_compared_with_another_corpus(tmp_path):
    talks = [{"q": "Why is the sky blue?", "a": "Air scatters it."}, {"q": "Hi", "a": "Hi"}]
    roles = {"user": "q", "assistant": "a"}
    config = {
        "corpora": {
            "talks": {"format": "jsonl", "lang": "en", "messages": roles, "splits": {"train": "t"}},
            "exam": {"format": "lines", "lang": "en", "splits": {"test": "exam"}},
        },
        "datasets": {
            "sft": {"corpora": ["talks"], "lang": "en", "tokenizer": MISSING, "chat": True}
        },
    }
    overlap = {"match": "ngram", "n": 4, "corpora": ["exam"]}
    config["datasets"]["sft"]["clean"] = {"min_chars": 10, "drop_eval_overlap": overlap}
    files = {"t": lines(map(json.dumps, talks)), "exam": "Name a fish.\nwhy is the sky blue"}
    (first, why), (_, second) = rows_of(write(tmp_path, config, files), "sft", 10)
    assert (why, second) == ("eval_overlap", "min_chars")
    assert (first.matched.corpus, first.matched.line) == ("exam", 2)


def test_an_empty_file_or_no_train_is_said_plainly(tmp_path):
    config = write(
        tmp_path, single(WORDS, clean={"dedup": True}), {"train.txt": "", "test.txt": "a"}
    )
    assert "all 0 rows" in run("preview", "--config", config)
    assert "no split `train`" in run(
        "preview", "--config", write(tmp_path, single(WORDS, ["test"]))
    )


def test_a_misspelt_dataset_and_a_failing_function_get_the_builds_messages(tmp_path):
    config = write(tmp_path, everything(WORDS), {"own.py": SCORER.replace("len(", "1 / 0 + len(")})
    with pytest.raises(InputError, match="no dataset 'tm'"):
        run("preview", "tm", "--config", config)
    with pytest.raises(InputError, match=r"(?s)length.*ZeroDivisionError"):
        run("preview", "--config", config)
