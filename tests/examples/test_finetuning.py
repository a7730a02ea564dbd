"""The examples with their own configs and tokenizers, and small models for the real ones."""

import re
import runpy
import sys

import pytest

from tests.building import ROOT, SAMPLE, build_in, lines, sample
from tests.small_models import shrink_hub_models

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    """Build a config beside these files, run the script, and return its losses and its output."""
    shrink_hub_models(monkeypatch)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(config, files, dataset, script, *arguments):
        files = files | {"config.yaml": (EXAMPLES / config).read_text()}
        store = build_in(tmp_path / "examples", None, files)
        monkeypatch.setattr(sys, "argv", [script, *map(str, [store / dataset, *arguments])])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        output = capsys.readouterr().out
        return map(float, re.findall(r"^(?:before|after):.* loss ([\d.]+)", output, re.M)), output

    return run


def test_t5_learns_and_is_scored_before_and_after(example, tmp_path):
    files = {
        f"multi30k/data/task1/raw/{name}.{lang}": lines(sample(f"valid.{lang}")[rows])
        for name, rows in (("train", slice(6)), ("test_2016_flickr", slice(6, 12)))
        for lang in ("en", "de")
    }
    options = "--steps", 4, "--learning-rate", 0.05, "--max-length", 4, "--out", tmp_path / "out"
    (before, after), output = example("multi30k_t5.yaml", files, "t5", "finetune_t5.py", *options)
    assert after < before - 0.2 and output.count("en-de: BLEU = ") == 2 and "tok:13a" in output
    assert (tmp_path / "out/model.safetensors").is_file()


def test_the_chat_model_learns_and_answers(example):
    files = {f"../sample/{x.name}": x.read_bytes() for x in SAMPLE.glob("chats*")}
    options = "--epochs", 0.1, "--learning-rate", 0.05
    (before, after), output = example("chat.yaml", files, "chat", "finetune_chat.py", *options)
    assert after < before - 0.02 and output.count(", answer ") == 2
