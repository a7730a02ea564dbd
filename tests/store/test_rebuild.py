import gzip
import json
import shutil

import pytest

import loaders
from corpusmill.cli import main, rebuild
from tests.building import ROOT, build_in, corpusmill, hub, run_plan, single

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


def test_a_hub_tokenizer_is_fetched_again_by_its_revision(tmp_path, in_process):
    hub(name := "google-bert/bert-base-uncased")
    project(tmp_path, {"type": "pretrained", "path": name})
    shutil.rmtree(tmp_path / "work")
    assert main(["rebuild", "store/lm"]) == 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sample", "sized the tokenizer's sample by the rows read"),
        ("holdout", "gave held-out rows what the hook did to them as rows of train"),
        ("tags", "kept a row that had no token but its tags"),
        ("streams", "read only the first streams"),
    ],
)
def test_a_corrected_result_is_named_as_the_cause(in_process, capsys, name, cause):
    """These manifests were written by 0.1.0. A rebuild needs no other file of an artifact."""
    folder = ROOT / "tests/released/corrected"
    assert main(["rebuild", str(folder / name), "--inputs", str(folder / "inputs")]) == 1
    said = capsys.readouterr().err
    assert (cause in said, said.count("That is corrected")) == (True, 1), said
    assert "Install the recorded versions" not in said
