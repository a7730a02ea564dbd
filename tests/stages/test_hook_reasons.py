"""A hook that says why it drops a row."""

import pytest

import loaders
from tests.building import build_in, corpusmill_here, write
from tests.curating import dropped, records

HOOK = """\
def f(text, lang, split):
    if text == "none":
        return None
    if text.startswith("Buy"):
        return {"drop": "spam"}
    return {"drop": "empty"} if split == "valid" and text.endswith("a") else text
"""


def test_its_reason_is_recorded_and_explained_and_its_row_is_not_quoted(tmp_path):
    rows = ["Buy now", "none", *(f"{n} {'ab'[n % 2]}" for n in range(12)), "Buy more"]
    config, files = records({"a": {"train": rows}}, preprocess="h.py:f", holdout={"valid": 7})
    data = loaders.load(build_in(tmp_path, config, files | {"h.py": HOOK}) / "lm")
    assert dropped(data.path) == {
        ("a", 1): ("hook:spam",),
        ("a", 2): ("hook",),
        ("a", 15): ("hook:spam",),
    }
    (valid,) = data.manifest["splits"]["valid"]
    assert valid["dropped"] == {"hook:empty": 7 - len(data["valid"])}
    assert data.prepare("Buy it", hook=True) is None
    listing = corpusmill_here("dropped", data.path, "--reason", "hook:spam", cwd=tmp_path).stdout
    assert "hook:spam: 2 rows. The preprocess hook gave this reason." in listing
    assert "(the hook left no text)" in listing and "Buy" not in listing
    store = build_in(tmp_path, config | {"shard_mb": 0.0002, "store": "other"})
    assert loaders.load(store / "lm").version == data.version


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("f'about {text}'", "line 1: The hook in"),
        ("True", 'return just {"drop": NAME}'),
        ("text", "line 101: The hook has given more than 100 reasons"),
    ],
)
def test_a_reason_that_is_no_name_of_a_kind_of_row_is_refused(tmp_path, reason, message):
    config, files = records({"a": {"train": [f"r{n}" for n in range(101)]}}, preprocess="h.py:f")
    write(tmp_path, config, files | {"h.py": f"f = lambda text, _: {{'drop': {reason}}}"})
    assert message in corpusmill_here("build", cwd=tmp_path).stderr
