"""The chain of edits, and `dedup_lines` against a plain set."""

import random

import pytest

import loaders
from corpusmill.matching import repeats
from corpusmill.report.page import render
from corpusmill.report.summary import summary
from corpusmill.store.record import Record
from tests.building import build_in, corpusmill_here, phrases, write
from tests.curating import dropped, records

DEDUP = {"dedup_lines": {"min_chars": 4}}


def texts(data, split="train"):
    return list(data[split].to_pandas()["text"])


def without_repeats(rows):
    seen, edited = set(), []
    for row in rows:
        kept = []
        for line in row.split("\n"):
            if len(line.strip()) < 4 or line.strip() not in seen:
                kept.append(line)
            seen.add(line.strip())
        edited.append("\n".join(kept))
    return edited


def test_dedup_lines_gives_what_a_set_gives_for_any_shards_ranges_and_passes(tmp_path, monkeypatch):
    rng = random.Random(0)
    pool = ["", "}", " ", "äöü", *(f"{' ' * (n % 2)}Zeile {n // 2} ä" for n in range(160))]
    rows = ["\n".join(rng.choices(pool, k=rng.randint(1, 5))) for _ in range(90)]
    expected = without_repeats(rows)
    corpora = {"a": {"train": rows[:50]}, "b": {"train": rows[50:]}}
    config, files = records(corpora, edit=DEDUP)
    data = loaders.load(build_in(tmp_path / "whole", config, files) / "lm")
    assert texts(data) == [row for row in expected if row.strip()]

    both, accounts = list(zip(rows, expected, strict=True)), data.manifest["splits"]["train"]
    emptied = sum(bool(row.strip()) and not edited.strip() for row, edited in both)
    assert sum(x["dropped"].get("dedup_lines", 0) for x in accounts) == emptied > 5
    changed = sum(row != edited for row, edited in both)
    size = sum(len(row.encode()) - len(edited.encode()) for row, edited in both)
    said = f"edit.dedup_lines changed {changed} rows, by {size:,} bytes"
    assert said in summary(data.path) and said in render(Record.open(data.path))

    monkeypatch.setattr(repeats, "SHARDS_PER_RANGE", 3)
    monkeypatch.setattr(repeats, "PASS_KEYS", 20)
    cut = build_in(tmp_path / "cut", config | {"shard_mb": 0.0008}, files)
    assert loaders.load(cut / "lm").version == data.version


def test_the_hook_is_the_last_link_and_only_train_loses_lines(build, tmp_path):
    splits = {"train": ["same\none", "same", "same\ntwo"], "test": ["same\nsame"]}
    config, files = records({"a": splits}, edit=DEDUP, preprocess="h.py:f")
    files["h.py"] = "def f(text, lang):\n    return text.replace('\\n', '|')\n"
    data = loaders.load(build(config, files) / "lm")
    assert (texts(data), texts(data, "test")) == (["same|one", "two"], ["same|same"])
    assert dropped(data.path) == {("a", 2): ("dedup_lines",)}
    assert len(data.make_split(["same", "same"], hook=False)) == 2
    assert (
        "edit.dedup_lines left no text"
        in corpusmill_here("dropped", data.path, cwd=tmp_path).stdout
    )
    preview = corpusmill_here("preview", cwd=tmp_path).stdout
    assert "edit.dedup_lines changed 2 rows, by 9 bytes" in preview and "en: same\n" in preview


def test_the_report_has_examples_of_rows_that_then_got_a_context(build):
    train = [{"text": f"same\nrow {n}", "doc": "a"} for n in range(2)]
    splits = {"train": train, "test": [{"text": "other", "doc": "b"}]}
    config, files = records({"a": splits}, edit=DEDUP, context={"by": "doc"})
    config["corpora"]["a"]["fields"] = {"doc": "doc"}
    data = loaders.load(build(config, files) / "lm")
    assert texts(data) == ["same\nrow 0", "same\nrow 0 row 1"]
    assert "- same" in render(Record.open(data.path))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (DEDUP, "`edit.dedup_lines` edits only text, and these rows have a source"),
        ({"dedup_line": True}, "Did you mean 'dedup_lines'"),
        ({"dedup_lines": {"min_char": 1}}, "Did you mean 'min_chars'"),
    ],
)
def test_an_edit_that_cannot_be_meant_is_refused(tmp_path, edit, message):
    write(tmp_path, phrases(edit=edit))
    assert message in corpusmill_here("build", cwd=tmp_path).stderr
