import gzip
import json
import re
import shutil

import pytest

import loaders
from corpusmill.cli import main, rebuild
from tests.building import ROOT, build_in, corpusmill, decoded, hub, run_plan, single, write
from tests.stored.project import whole_project

FILES = {
    "train.txt.gz": gzip.compress(b"a b\nc\n"),
    "h.py": "import os\ndef f(text, lang):\n    return text + os.environ.get('MOOD', '')\n",
}


def project(folder, tokenizer=None):
    config = single(tokenizer or {"type": "word"}, preprocess="h.py:f")
    config["corpora"]["text"]["splits"] = {"train": "train.txt.gz"}
    return loaders.load(build_in(folder, config, FILES) / "lm")


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rebuild, "execute", lambda plan, *_: bool(run_plan(plan)))


@pytest.mark.slow
def test_an_artifact_alone_rebuilds_from_inputs_that_moved_and_were_renamed(tmp_path):
    data = project(tmp_path / "old")
    shutil.copytree(data.path, tmp_path / "paper")
    (tmp_path / "raw").mkdir()
    (tmp_path / "old/train.txt.gz").rename(tmp_path / "raw/renamed")
    shutil.rmtree(tmp_path / "old")
    run = corpusmill("rebuild", "paper", "--inputs", "raw", "--store", "new", cwd=tmp_path)
    assert f"lm@{data.version}: the version is confirmed" in run.stdout, run.stderr
    assert loaders.load(tmp_path / "new/lm").version == data.version
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "paper", "raw"]


def test_a_changed_input_is_named(tmp_path, in_process, capsys):
    project(tmp_path)
    (tmp_path / "train.txt.gz").write_bytes(gzip.compress(b"a b\nd\n"))
    assert main(["rebuild", "store/lm"]) == 1
    assert "train.txt.gz has changed" in capsys.readouterr().err


def test_another_result_names_the_library_that_differs(tmp_path, in_process, capsys, monkeypatch):
    data = project(tmp_path)
    data.manifest["recipe"]["libraries"]["sentencepiece"] = "0.1.0"
    (data.path / "manifest.json").unlink()
    (data.path / "manifest.json").write_text(json.dumps(data.manifest))
    monkeypatch.setenv("MOOD", " x")
    assert main(["rebuild", "store/lm"]) == 1
    assert "sentencepiece was 0.1.0 and is" in capsys.readouterr().err


@pytest.mark.slow
def test_a_hub_tokenizer_is_fetched_again_by_its_revision(tmp_path, in_process):
    hub(name := "google-bert/bert-base-uncased")
    project(tmp_path, {"type": "pretrained", "path": name})
    shutil.rmtree(tmp_path / "work")
    assert main(["rebuild", "store/lm"]) == 0


@pytest.mark.parametrize("layout", [{}, {"segment_mb": 0.0001}])
def test_the_rows_that_differ_are_named(tmp_path, in_process, capsys, monkeypatch, layout):
    hook = "import json, os\nf = lambda text, lang: json.loads(os.environ['MOOD']).get(text, text)"
    files = {"train.txt": "a b\nb a\na\nb\na a a\n", "h.py": hook}
    monkeypatch.setenv("MOOD", json.dumps({"a": None}))
    build_in(tmp_path, single({"type": "word"}, preprocess="h.py:f", **layout), files)
    monkeypatch.setenv("MOOD", json.dumps({"b a": "b b", "b": None}))
    assert main(["rebuild", "store/lm"]) == 1
    assert capsys.readouterr().err.splitlines()[1:4] == [
        "  train, text en: 1 row only in the artifact: train.txt:4",
        "  train, text en: 1 row only in the rebuild: train.txt:3",
        "  train, text en: 1 row with other ids or fields: train.txt:2",
    ]


def test_an_artifact_of_format_1_is_confirmed_by_its_rows(tmp_path, in_process, capsys):
    folder = ROOT / "tests/stored/rebuild"
    words = ["rebuild", folder / "artifact", "--inputs", folder / "inputs", "--store", "new"]
    assert main(list(map(str, words))) == 0
    old, new = loaders.load(folder / "artifact"), loaders.load("new/mt")
    said = capsys.readouterr().out
    assert f"mt@{old.version}: its rows and vocabulary are confirmed" in said
    assert f"the version {new.version}" in said
    assert decoded(new, "train") == decoded(old, "train")


@pytest.mark.parametrize("name", ["cleaned", "cleaned_segments", "chats", "pairs", "text"])
def test_an_artifact_of_format_2_is_confirmed_by_its_rows(tmp_path, in_process, capsys, name):
    write(tmp_path, *whole_project())
    assert main(["rebuild", str(ROOT / "tests/stored/format2/store" / name)]) == 0
    assert "its rows and vocabulary are confirmed" in capsys.readouterr().out


def test_what_a_release_built_and_today_is_refused_is_rebuilt(tmp_path, in_process, capsys):
    folder = ROOT / "tests/stored/former_defaults"
    assert main(["rebuild", str(folder / "refused"), "--inputs", str(folder / "inputs")]) == 0
    assert "its rows and vocabulary are confirmed" in capsys.readouterr().out


def test_the_rows_that_a_mended_rule_keeps_are_named(tmp_path, in_process, capsys):
    folder = ROOT / "tests/stored/former_defaults"
    assert main(["rebuild", str(folder / "numbers"), "--inputs", str(folder / "inputs")]) == 1
    said = capsys.readouterr().err
    assert re.search(r"1 row only in the rebuild: \S+/weights.txt:2\n", said)
    assert "the changelog lists the rules that have changed" in said


def test_the_stored_warnings_of_a_release_lose_the_rows_that_they_quote(capsys):
    folder = ROOT / "tests/stored/former_defaults/refused"
    assert "Withdrawn" in (folder / "manifest.json").read_text()
    assert main(["show", str(folder)]) == 0
    shown = capsys.readouterr().out
    assert "are dropped as hook, such as /" in shown and "Withdrawn" not in shown
