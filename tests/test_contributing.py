"""The rule and the edit that CONTRIBUTING.md shows work as it says."""

import json
import re
import subprocess
import sys
from importlib import import_module

import pyarrow as pa
import pytest

import loaders
from corpusmill.edits.section import Edits
from corpusmill.rules.base import RowTexts
from loaders.text import edits
from loaders.text.conversation import Conversation, Message, ToolCall
from tests.building import ROOT, build_in, parallel, write
from tests.curating import dropped, records

REGISTERED = """
import sys
import corpusmill.rules, loaders.text.edits
for package in corpusmill.rules, loaders.text.edits:
    package.__path__.append(sys.argv[1])
from corpusmill.edits.registry import EDITS
from corpusmill.rules.digits import MaxDigits
from corpusmill.rules.registry import RULES
from loaders.text.edits.straight_quotes import StraightQuotes
EDITS.append(StraightQuotes)
RULES.insert(1, MaxDigits)
from tests.building import corpusmill_here
print(corpusmill_here("build", cwd=sys.argv[1]), corpusmill_here("preview", cwd=sys.argv[1]).stdout)
"""


def example(name):
    page = (ROOT / "CONTRIBUTING.md").read_text()
    return re.search(rf"```py\n(# \S+/{name}\.py\n.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def quotes(tmp_path, monkeypatch):
    """Return the edit's class, as if its file were in place."""
    write(tmp_path, None, {"straight_quotes.py": example("straight_quotes")})
    monkeypatch.setattr(edits, "__path__", [*edits.__path__, str(tmp_path)])
    return import_module("loaders.text.edits.straight_quotes").StraightQuotes


def test_the_rule_judges_each_side():
    exec(example("digits"), names := {})
    columns = [pa.array(["12", "1", None]), pa.array(["", "a", "345"])]
    failures = names["MaxDigits"](setting=1).judge(
        RowTexts(columns, ("de", "en"), ("source", "target"))
    )
    assert failures["max_digits"].tolist() == [True, False, True]


def test_the_edit_changes_every_split_and_new_text_alike(quotes, tmp_path, monkeypatch):
    monkeypatch.setattr(Edits, "chain", [quotes(mark="")])
    train = [{"de": "„a“", "en": "b"}, {"de": "c", "en": "“”"}]
    config = parallel({"c": {"train": train, "test": [{"de": "„c“", "en": "d"}]}}, [["de", "en"]])
    data = loaders.load(build_in(tmp_path, *config) / "mt")
    assert dropped(data.path) == {("c", 2): ("straight_quotes",)}
    assert list(data["test"].to_pandas()["source_text"]) == ["c"]
    assert (
        data.prepare("“a”").source == data.prepare("a").source == list(data["train"][0]["source"])
    )
    assert data.prepare("“”") is None


def test_the_edit_changes_what_a_conversation_says_and_not_its_json(quotes):
    def conversation(text):
        call = ToolCall("say", {"words": [text], "times": 2})
        return Conversation((Message("assistant", text, text, (call,)),)).to_text()

    texts = pa.array([conversation("“a”"), None, ""], pa.large_string())
    edited = quotes().apply_to_side(texts, "en", "conversation").to_pylist()
    assert edited == [conversation('"a"'), None, ""] and json.loads(edited[0])


@pytest.mark.slow
def test_a_file_and_a_line_in_the_registry_are_all_that_either_needs(tmp_path):
    rows = ["“a”", "12345", "1234"]
    keys = {"clean": {"max_digits": 4}, "edit": {"straight_quotes": True}}
    config, files = records({"a": {"train": rows}}, **keys)
    write(tmp_path, config, files | {f"{x}.py": example(x) for x in ("digits", "straight_quotes")})
    said = subprocess.check_output(
        [sys.executable, "-c", REGISTERED, tmp_path], cwd=ROOT, text=True
    )
    assert "max_digits: 1 row. A side has more digits" in said
    assert list(loaders.load(tmp_path / "store/lm")["train"].to_pandas()["text"]) == ['"a"', "1234"]
