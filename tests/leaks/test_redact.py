"""What `redact` removes is in nothing that a build shows or hands over.

The pages are model-written.
"""

import re
import shutil

import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from tests.building import build_in, corpusmill_here, run_plan, write
from tests.curating import records
from tests.leaks.searching import found_in

SECRETS = ["zoe", "zoë", "postbox", "93.184.216.34"]
EDITS = {"repair": True, "drop_lines": True, "dedup_lines": True, "redact": ["email", "ip"]}
SHARED_LINE = "Every page says that zoe@postbox.test reads it."


def page(n):
    return (
        f"Menu zoe@postbox.test\nPage {n} is by zoe&#64;postbox.test &amp; friends.\n"
        f"Fish &amp; chips cost {n} pounds.\n{SHARED_LINE}\n"
        f"<|x|> zoÃ«@postbox.test wrote {n} from 93.184.216.34 today."
    )


def project(top=None, **settings):
    train = [
        *map(page, range(6)),
        "Only a menu: zoe&#64;postbox.test",  # `drop_lines` empties it
        SHARED_LINE,  # and `dedup_lines` this one
        f"This page about zoe@postbox.test is {'far ' * 80}too long.\nWithdrawn menu",
    ]
    dataset = {
        "tokenizer": {"type": "bytelevel", "vocab_size": 300},
        "edit": EDITS,
        "holdout": {"test": 1},
        "clean": {"max_chars": 300},
    }
    return records({"web": {"train": train, "valid": [page(99)]}}, top, **dataset | settings)


def said(folder, *words):
    done = corpusmill_here(*words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def report(folder):
    said(folder, "report", "store/lm", "--out", "report.html")
    return (folder / "report.html").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    plan = plan_config(write(folder := tmp_path_factory.mktemp("redacted"), *project()))
    run_plan(plan)
    assert "email@example.com" in "".join(plan.warnings())  # it quotes the row with <|x|>
    return folder


def test_no_byte_that_is_stored_logged_shown_or_exported_has_them(folder, tmp_path):
    shutil.copytree(folder / "store", tmp_path / "store")
    shutil.copytree(folder / "work/logs", tmp_path / "logs")
    commands = [("preview", "--limit", 99), ("build",), ("show", "store/lm")]
    commands += [("dropped", "store/lm"), ("dropped", "store/lm", "--json")]
    commands += [("search", "store/lm", text) for text in ("Menu", "Only a", "This page about")]
    (tmp_path / "said.txt").write_text("".join(said(folder, *words) for words in commands))
    (tmp_path / "report.html").write_text(report(folder))
    said(folder, "export", "store/lm", "--format", "parquet", "--out", tmp_path / "parquet")
    tokenizers = loaders.load(folder / "store/lm").tokenizers.values()
    found = found_in(tmp_path, [*SECRETS, "email@example.com"], tokenizers)
    places = {name.split("/")[0] for name in found.pop("email@example.com")}
    assert places == {"store", "said.txt", "report.html", "parquet"}
    assert found == {}


@pytest.mark.slow
def test_the_preview_and_the_report_show_what_each_edit_did(folder):
    preview, page = said(folder, "preview"), report(folder)
    for line in (
        "- Fish &amp; chips cost 0 pounds.",
        "+ Fish & chips cost 0 pounds.",
        "- Menu email@example.com",
        "- Every page says that email@example.com reads it.",
        "+ Page 0 is by email@example.com & friends.",
    ):
        assert f"    {line}\n" in preview and line.replace("&", "&amp;") in page
    assert "en: Only a menu: email@example.com" in preview
    assert "Withdrawn" not in page  # it is a line of a row that was dropped
    counts = re.findall(r"edit\.(\w+) changed (\d+) rows", page)
    assert counts == [("repair", "8"), ("drop_lines", "8"), ("dedup_lines", "6"), ("redact", "8")]


def test_a_search_for_one_address_names_its_rows_and_shows_no_other(folder):
    found = said(folder, "search", "store/lm", "93.184.216.34")
    assert "7 rows with that text" in found and "postbox" not in found
    assert "Only a menu: email@example.com" in said(folder, "search", "store/lm", "Only a")


def test_new_text_is_mended_and_redacted_as_the_stored_text_was(folder):
    data = loaders.load(folder / "store/lm")
    assert data.prepare(page(99)).source == data["valid"][0]["text"].tolist()


@pytest.mark.slow
def test_the_version_is_the_same_for_any_shards(folder, tmp_path):
    store = build_in(tmp_path, *project({"shard_mb": 0.0005}))
    assert loaders.load(store / "lm").version == loaders.load(folder / "store/lm").version


@pytest.mark.slow
def test_with_a_hook_the_report_has_no_example_from_before_it(tmp_path):
    config, files = project(preprocess="h.py:f", tokenizer={"type": "word"})
    build_in(tmp_path, config, files | {"h.py": "f = lambda text, _: text.replace('Fish', '')"})
    assert "Fish" not in report(tmp_path) and "before the hook" in report(tmp_path)
