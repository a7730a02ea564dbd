"""Scores, clusters and matched rows, in the report and in `corpusmill dropped`."""

import json
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.report import page, runs, scores
from corpusmill.report.scores import distributions, numeric_conditions
from corpusmill.store.record import Record
from loaders.format.reference import resolve
from tests.building import build_in, lines
from tests.store.running import WORDS, run


def text(seed):
    return " ".join(f"w{word}" for word in random.Random(seed).sample(range(500), 100))


# Line n has the grade n, but for the last few.
TEXTS = [text(n) for n in range(1, 101)]
COPIES = [f"{TEXTS[49]} <b>{n}" for n in range(3)] + [f"{TEXTS[29]} again"]
ROWS = [
    *({"text": own, "grade": n} for n, own in enumerate(TEXTS, 1)),
    *({"text": own, "grade": 50} for own in COPIES),
    {"text": "no grade"},
    {"text": "THE QUESTION, of the test!", "grade": 50},
]


@pytest.fixture(scope="module", params=[{}, {"segment_mb": 0.01}], ids=["one segment", "many"])
def record(request, tmp_path_factory):
    corpus = {
        "format": "jsonl",
        "columns": {"en": "text"},
        "fields": {"grade": {"from": "grade", "type": "integer"}},
        "clean": {"keep": {"grade": {"min": 11, "max": 90}}},
        "splits": {"train": "train.jsonl", "test": "test.jsonl"},
    }
    clean = {
        "keep": {"grade": {"min": 99}},
        "near_dedup": True,
        "drop_eval_overlap": {"match": "loose"},
    }
    dataset = {"corpora": ["web"], "lang": "en", "tokenizer": WORDS, "clean": clean}
    test = [{"text": "Another one", "grade": 1}, {"text": "The question of the test"}]
    files = {
        "train.jsonl": lines(map(json.dumps, ROWS)),
        "test.jsonl": lines(map(json.dumps, test)),
    }
    config = {"corpora": {"web": corpus}, "datasets": {"lm": dataset | request.param}}
    return Record.open(resolve(build_in(tmp_path_factory.mktemp("scores"), config, files) / "lm"))


@pytest.mark.parametrize("run_rows", [7, 1000])
def test_a_distribution_has_every_row_and_those_next_to_each_threshold(
    record, run_rows, monkeypatch
):
    monkeypatch.setattr(runs, "RUN_ROWS", run_rows)
    own = runs.stored_runs(record, ["train"])
    conditions = numeric_conditions(record.recipe, record.manifest.row_schema)
    (found,) = distributions(own, conditions, 2)
    assert (found.condition, found.rows, found.nulls) == ("min: 11, max: 90", 106, 1)
    assert (found.counts.sum(), found.failed.sum(), found.percentiles[50]) == (105, 20, 50)
    assert (found.label(2), found.fates(2)) == ("10 to 15", (1, 0, 4))
    assert (found.label(10), found.fates(10)) == ("50 to 55", (0, 5, 5))
    sides = [[[row.line for row in x] for x in (t.below, t.above)] for t in found.thresholds]
    assert sides == [[[9, 10], [11, 12]], [[89, 90], [91, 92]]]
    assert TEXTS[10].startswith(found.thresholds[0].above[0].sides[0].excerpt()[:-1])


def test_the_largest_clusters_come_with_their_first_rows(record):
    found = [(x.dropped, x.first.line, [y.line for y in x.copies]) for x in page._clusters(record)]
    assert found == [(3, 50, [101, 102]), (1, 30, [104])]


def test_the_page_shows_both(record):
    html = page.render(record)
    assert html.count('<tr class="lost">') == 2 * 3 + 3
    assert html.count('<tr class="kept">') == 2 * 3 + 2
    assert "10 to 15: 5 rows, 1 dropped as grade, 4 kept" in html
    assert html.count('class="other"') == 1
    assert "fails clean.keep.grade" in html
    assert re.search(r"matches <code[^>]*><bdi>test.jsonl</bdi>:2<", html)


def test_dropped_names_the_row_that_each_one_matches(record):
    found = {
        row["line"]: (row["match_corpus"], row["match_file"].rpartition("/")[2], row["match_line"])
        for row in json.loads(run("dropped", record.folder, "--json"))
        if "match_line" in row
    }
    assert found == {
        **dict.fromkeys([101, 102, 103], ("web", "train.jsonl", 50)),
        104: ("web", "train.jsonl", 30),
        106: ("web", "test.jsonl", 2),
    }
    assert re.search(r"\n    matches test.jsonl:2 \(web\)\n", run("dropped", record.folder))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2), st.booleans())
def test_any_range_gets_few_bins_that_rise(ends, is_whole):
    edges = scores._edges(*sorted(ends), is_whole)
    assert 2 <= len(edges) <= scores.BINS + 3
    assert (np.diff(edges) > 0).all()


def test_a_percentile_is_short_and_has_no_needless_exponent():
    found = map(scores.rounded, [14_083.0, 0.276_44, -0.0, 1e300])
    assert list(found) == ["14,083", "0.2764", "0", "1e+300"]
