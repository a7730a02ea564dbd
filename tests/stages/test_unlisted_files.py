"""A file that a hook or a score reads must be listed."""

import sqlite3
from contextlib import closing

import pytest

import loaders
from loaders import InputError
from tests.building import decoded, single, warnings_in

WORD = {"type": "word"}
START = "import pathlib, sqlite3\nhere = pathlib.Path(__file__).parent\n"
HOOK = "\ndef f(text, lang):\n    return None if text in BLOCKED else text\n"
SCORE = "\ndef f(table):\n    return [x in BLOCKED for x in table['text'].to_pylist()]\n"
QUERY = "BLOCKED = [x for (x,) in sqlite3.connect({}).execute('select * from blocked')]".format


def block(database, text):
    database.executescript(
        "create table if not exists blocked (text); delete from blocked;"
        f"insert into blocked values ('{text}')"
    )


def rows(store):
    return [text for (text,) in decoded(loaders.load(store / "lm"), "train")]


@pytest.mark.parametrize("key", ["preprocess", "scores"])
@pytest.mark.parametrize("opened", ["here / 'a b.db'", "(here / 'a b.db').as_uri() + '?mode=ro'"])
def test_a_database_must_be_listed_and_then_an_edit_is_noticed(build, tmp_path, key, opened):
    def config(*files):
        function = {"function": "h.py:f", "files": files}
        if key == "preprocess":
            return single(WORD, preprocess=function)
        return single(WORD, scores={"bad": function}, clean={"keep": {"bad": {"max": 0}}})

    code = START + QUERY(f"{opened}, uri=True") + (HOOK if key == "preprocess" else SCORE)
    with closing(sqlite3.connect(tmp_path / "a b.db")) as database:
        block(database, "a")
        with pytest.raises(InputError, match=rf"h\.py reads .*/a b\.db\. List that in `{key}"):
            build(config(), {"train.txt": "a\nb\nc\n", "h.py": code})
        assert rows(build(config("a b.db"))) == ["b", "c"]
        database.execute("pragma journal_mode=wal")
        for text, left in ("b", ["a", "c"]), ("c", ["a", "b"]):  # these edits are in its log alone
            block(database, text)
            assert rows(build(None)) == left


@pytest.mark.parametrize(
    "attach",
    ["'attach ? as other', [name]", "f'ATTACH DATABASE \"{name}\" AS other'"],
)
def test_a_database_that_is_attached_must_be_listed(build, tmp_path, attach):
    with closing(sqlite3.connect(tmp_path / "it's.db")) as database:
        block(database, "a")
    code = (
        f"{START}name = str(here / \"it's.db\")\ndatabase = sqlite3.connect(':memory:')\n"
        f"database.execute({attach})\n"
        f"BLOCKED = [x for (x,) in database.execute('select * from blocked')]{HOOK}"
    )
    with pytest.raises(InputError, match=r"reads .*/it's\.db\. List that"):
        build(single(WORD, preprocess="h.py:f"), {"train.txt": "a\nb\n", "h.py": code})
    listed = {"function": "h.py:f", "files": "it's.db"}
    assert rows(build(single(WORD, preprocess=listed))) == ["b"]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_must_be_listed_in_any_mode_that_reads_it(build, mode):
    code = f"{START}BLOCKED = open(here / 'list', {mode!r}).read(){HOOK}"
    with pytest.raises(InputError, match=r"reads .*/list\. List that"):
        build(single(WORD, preprocess="h.py:f"), {"train.txt": "a\nb\n", "h.py": code, "list": "a"})
    assert rows(build(single(WORD, preprocess={"function": "h.py:f", "files": "list"}))) == ["b"]


def test_a_log_and_a_database_in_memory_need_no_listing(tmp_path):
    code = (
        f"{START}BLOCKED = 'a'\nopen(here / 'log', 'a').close()\nsqlite3.connect(':memory:'){HOOK}"
    )
    files = {"train.txt": "a\nb\n", "h.py": code, "log": "earlier"}
    assert warnings_in(tmp_path, single(WORD, preprocess="h.py:f"), files) == []


def test_a_librarys_cache_is_watched_and_not_refused(build, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    code = f"{START}BLOCKED = open(here / '.cache/model').read(){HOOK}"
    files = {"train.txt": "a\nb\n", "h.py": code, ".cache/model": "a"}
    (warning,) = warnings_in(tmp_path, single(WORD, preprocess="h.py:f"), files)
    assert "reads ~/.cache/model " in warning and rows(tmp_path / "store") == ["b"]
    assert rows(build(None, {".cache/model": "b"})) == ["a"]


def test_an_artifact_does_not_say_where_a_librarys_cache_is(build, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "models"))
    code = f"{START}BLOCKED = open(here / 'models/words').read(){HOOK}"
    files = {"train.txt": "a\nb\n", "h.py": code, "models/words": "a"}
    data = loaders.load(build(single(WORD, preprocess="h.py:f"), files) / "lm")
    (warning,) = data.manifest["recipe"]["warnings"]
    assert warning.startswith("The hook h.py reads $TORCH_HOME/words from")
