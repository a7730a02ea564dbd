import json
import re

import pytest

from corpusmill.report import dropped
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.reference import resolve
from tests.building import build_in, corpusmill
from tests.store.running import PAIRS, config, files, parallel, run

NOISY = "rot \x1b[31m\x9b2J\x07 \u202eabc"
LONG = "ä" * 1000
TRAIN = [*PAIRS[:20], ("", "nothing"), (NOISY, "red"), *PAIRS[:12], (LONG, "long")]


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    clean = {"dedup": True, "drop_control": True, "max_chars": 100}
    settings = config(corpora=["toy", "more"], clean=clean)
    settings["corpora"]["more"] = {**settings["corpora"]["toy"], "splits": {"train": ["a", "b"]}}
    texts = files(TRAIN) | parallel("a", PAIRS[20:25]) | parallel("b", [PAIRS[25], PAIRS[0]])
    return build_in(tmp_path_factory.mktemp("dropped"), settings, texts) / "mt"


def rows(artifact, *options):
    return json.loads(run("dropped", artifact, "--json", *options))


def test_each_dropped_row_points_at_its_line_in_its_file(artifact):
    found = rows(artifact)
    assert [row["reason"] for row in found] == [
        "empty",
        "control",
        "max_chars",
        *["duplicate"] * 13,
    ]
    for row in found:
        for file, text in ((row["file"], row["source"]), (row["target_file"], row["target"])):
            with (artifact.parents[1] / file).open(encoding="utf-8", newline="\n") as lines:
                assert lines.readlines()[row["line"] - 1] == f"{text}\n"


def test_filters_and_the_limit_narrow_the_rows(artifact):
    (row,) = rows(artifact, "--corpus", "more")
    assert (row["file"][-4:], row["line"], row["source_lang"]) == ("b.de", 2, "de")
    assert len(rows(artifact, "--reason", "empty", "--reason", "duplicate", "--limit", 2)) == 3
    assert rows(artifact, "--split", "valid") == []
    assert rows(artifact, "--reason", "language") == []


@pytest.mark.parametrize("kind", ["reason", "split", "corpus"])
def test_a_misspelt_filter_is_refused_with_the_choices(artifact, kind):
    with pytest.raises(InputError, match=f"no {kind} 'typo'. Choose from: "):
        run("dropped", artifact, f"--{kind}", "typo")


def test_the_listing_is_short_and_says_what_it_leaves_out(artifact):
    text = run("dropped", artifact)
    assert "duplicate: 13 rows" in text
    assert "and 3 more" in text
    assert "train.de:21 (toy, train)" in text
    assert f"de: {'ä' * 300}…\n" in text


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_control_character_reaches_the_terminal(artifact, options):
    text = run("dropped", artifact, *options)
    assert "[31m" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)


@pytest.mark.parametrize("block", [1, 3, 1000])
def test_samples_are_evenly_spaced_whatever_the_block(artifact, monkeypatch, block):
    monkeypatch.setattr(dropped, "BLOCK", block)
    record = Record.open(resolve(artifact))
    found = dropped.dropped_rows(record, dropped.DroppedChoice.of(record.manifest), "duplicate", 4)
    assert [row.line for row in found] == [23, 27, 31, 2]


def test_the_real_command_lists_rows_on_a_terminal_without_unicode(artifact, tmp_path):
    done = corpusmill("dropped", artifact, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert r"de: \xe4\xe4" in done.stdout
