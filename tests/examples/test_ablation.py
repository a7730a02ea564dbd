"""The sweep in examples/ablation/, by Snakemake itself."""

import csv
import json
import shutil

import pytest

from tests.building import ROOT, SAMPLE
from tests.workflow.test_module import snakemake


@pytest.mark.slow
def test_all_arms_are_scored_on_the_same_tokens_and_none_leaks(tmp_path):
    folder = shutil.copytree(ROOT / "examples/ablation", tmp_path / "examples/ablation")
    shutil.copytree(SAMPLE, tmp_path / "sample")
    snakemake(folder, "--config", "steps=5")
    loose, strict = csv.DictReader((folder / "results/arms.csv").read_text().splitlines())
    assert int(loose["train rows"]) > int(strict["train rows"])
    assert (folder / "logs/compare.log").read_text() == ""
    scores = [json.loads(path.read_text()) for path in sorted(folder.glob("results/*.json"))]
    assert scores[0]["tokens"] == scores[1]["tokens"] and scores[0]["loss"] != scores[1]["loss"]
