"""A hook with files: where they are stored, and how it finds them."""

import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import loaders
from loaders import InputError
from loaders.format.manifest import Manifest, Stored, digest
from loaders.text.hook import load_hook, stored_names
from tests.building import build_in, single, write

MAIN = """
import json
from pathlib import Path

import rules

def f(text, lang):
    import tools.late
    from hook import SUFFIX

    blocked = json.loads(Path(__file__).with_name("manifest.json").read_text())
    return None if text in blocked else f"{rules.Rule().word} {tools.late.word()} {SUFFIX}"
"""
RULES = """
from dataclasses import dataclass

@dataclass
class Rule:
    word: "str" = {word!r}
"""


def lay_out(folder, word, main=MAIN):
    """Store a hook and its files as an artifact does, and return their names."""
    roles = {
        "hook": main,
        "hook/hook.py": "SUFFIX = 'c'",
        "hook/json/data.txt": "a folder without code hides no module",
        "hook/manifest.json": '["blocked"]',
        "hook/rules.py": RULES.format(word=word),
        "hook/tools/late.py": "from . import inner\ndef word():\n    return inner.Rule().word\n",
        "hook/tools/inner.py": "from rules import Rule",
    }
    names = stored_names(roles)
    write(folder, files={names[role]: content for role, content in roles.items()})
    return names


def loaded(folder, word, main=MAIN):
    return load_hook(folder / lay_out(folder, word, main)["hook"], "f", with_files=True)


def run(hook):
    return hook.apply({"text": "x"}, ["en"], "test", "c", {})["text"]


def test_a_hook_without_files_is_stored_as_one_with_files_is():
    assert stored_names(["hook"]) == {"hook": "hook/__hook__.py"}


def test_modules_of_one_name_stay_apart_and_leave_no_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setitem(sys.modules, "rules", programs_own := SimpleNamespace())
    first, second = loaded(tmp_path / "1", "a"), loaded(tmp_path / "2", "b")
    assert [run(first), run(second), run(first)] == ["a a c", "b b c", "a a c"]
    assert run(loaded(tmp_path / "1", "z")) == "z z c"
    assert sys.modules["rules"] is programs_own and "hook" not in sys.modules
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import absent", r"__hook__.py, line 2: .*list it in `preprocess.files`"),
        ("open('rules.py')", r"__hook__.py, line 2: .*Path\(__file__\).parent / NAME"),
        ("import tools.late as m; m.inner = 0; m.word()", "late.py, line 3: .*AttributeError"),
    ],
)
def test_a_fault_names_the_users_file_its_line_and_the_cure(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        run(loaded(tmp_path, "a", f"def f(text, lang):\n    {line}\n"))


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hook")
    built = loaders.load(build_in(folder, single({"type": "word"}), {"train.txt": "a b c"}) / "lm")
    copy = shutil.copytree(built.path, folder / "copy", copy_function=shutil.copyfile)
    names = lay_out(copy, "b").values()
    files = {name: Stored((copy / name).stat().st_size, digest(copy / name)) for name in names}
    manifest = Manifest.read(copy)
    replace(manifest, hook="f", files=manifest.files | files).write(copy, built.manifest["recipe"])
    return copy


def test_new_text_goes_through_the_stored_hook_and_its_files(artifact):
    data = loaders.load(artifact)
    expected = data.tokenizers["text"].encode("b b c")
    assert data.prepare("x", hook=True).source == expected
    split = data.make_split(["blocked", "x"], hook=True)
    assert [row["text"].tolist() for row in split] == [expected]
    with pytest.raises(InputError, match=r"hook/__hook__\.py"):
        data.prepare("x")


@pytest.mark.parametrize("name", ["__hook__.py", "manifest.json", "tools/late.py"])
def test_a_hook_is_not_run_if_any_of_its_files_was_edited(artifact, tmp_path, name):
    path = shutil.copytree(artifact, tmp_path / "copy") / "hook" / name
    path.write_text(path.read_text().swapcase())
    with pytest.raises(InputError, match=f"{name} is damaged"):
        loaders.load(tmp_path / "copy").prepare("x", hook=True)
