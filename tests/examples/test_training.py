import runpy
import sys
from pathlib import Path

import pytest
import torch

import loaders
from tests.launching import records, torchrun

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = ["--width", "32", "--layers", "1"]


@pytest.fixture
def example(monkeypatch, capsys):
    """Run an example in this process, and return what it printed."""

    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *TINY, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    yield run
    torch.backends.cuda.enable_flash_sdp(True)


def losses(output, kind):
    return [float(line.split()[-1]) for line in output.splitlines() if f"{kind} loss" in line]


@pytest.mark.parametrize(
    ("name", "dataset", "scored"),
    [("translate.py", "mt", "test"), ("masked_lm.py", "mlm", "valid")],
)
def test_an_example_learns_on_the_demo(example, demo, name, dataset, scored):
    options = "--steps", 30, "--save-every", 10, "--learning-rate", 0.01
    output = example(name, demo / "store" / dataset, *options)
    first, _, last = losses(output, "train")
    assert last < first - 0.2
    assert losses(output, scored)[0] < first


def test_minutes_end_a_run(example, demo, tmp_path):
    example("translate.py", demo / "store/mt", "--minutes", 0.005, "--checkpoint", tmp_path / "c")
    assert 0.3 <= torch.load(tmp_path / "c")["seconds"] < 60


def test_hypotheses_come_back_in_file_order_and_follow_their_prompt(example, build, tmp_path):
    # The same source goes to two languages, so only the forced tag can tell them apart.
    lengths = [5, 1, 7, 4, 2, 6]
    lines = {
        lang: [" ".join(f"{lang}{row}{at}" for at in range(n)) for row, n in enumerate(lengths)]
        for lang in ("de", "en", "fr")
    }
    corpus = {"format": "parallel", "langs": [*lines], "splits": {"train": "t", "test": "t"}}
    dataset = {
        "corpora": ["c"],
        "pairs": [["de", "en"], ["de", "fr"]],
        "tokenizer": {"type": "word", "splitter": "whitespace", "min_count": 1},
        "target_prefix": "<to:{target_lang}>",
    }
    files = {f"t.{lang}": "\n".join(rows) for lang, rows in lines.items()}
    store = build({"corpora": {"c": corpus}, "datasets": {"mt": dataset}}, files)
    options = "--steps", 150, "--learning-rate", 0.01, "--hypotheses", tmp_path / "hypotheses"
    output = example("translate.py", store / "mt", *options)
    assert (tmp_path / "hypotheses").read_text().splitlines() == lines["en"] + lines["fr"]
    assert "BLEU = 100.00" in output and "tok:13a" in output


@pytest.mark.parametrize(
    ("name", "dataset", "before", "after"),
    [("translate.py", "mt", 2, 3), ("masked_lm.py", "mlm", 3, 2)],
)
def test_a_killed_job_resumes_on_another_world_size_with_every_row_once(
    example, demo, tmp_path, name, dataset, before, after
):
    reference, stage = demo / "store" / dataset, tmp_path / "stage"
    options = [reference, *TINY, "--max-tokens", 200, "--steps", 30, "--save-every", 2]
    options += ["--checkpoint", tmp_path / "saved.pt"]
    watched = "watched_example.py"

    status, output = torchrun(
        before, watched, tmp_path / "killed", 6, EXAMPLES / name, *options, "--stage", stage
    )
    assert status != 0 and "SIGKILL" in output, output
    saved = torch.load(tmp_path / "saved.pt")
    assert (saved["step"], saved["loader"]["epoch"]) == (4, 0)
    status, output = torchrun(
        after, watched, tmp_path / "resumed", 0, EXAMPLES / name, *options, "--stage", stage
    )
    assert status == 0 and "resumed at step 4" in output, output
    assert not list(stage.iterdir())

    killed, resumed = records(tmp_path / "killed"), records(tmp_path / "resumed")
    assert len(killed) == before and [len(rank) for rank in resumed] == [26] * after
    kept = [rank[:4] for rank in killed] + resumed  # the fifth step's work died with the job
    rows = [row for rank in kept for step in rank if step["epoch"] == 0 for row in step["rows"]]
    assert sorted(row for row in rows if row >= 0) == [
        *range(len(loaders.load(reference)["train"]))
    ]

    # One process, with nothing left to train, scores the same weights as the ranks did.
    alone = example(name, *options)
    scored = "test" if dataset == "mt" else "valid"
    assert losses(alone, scored) == pytest.approx(losses(output, scored), abs=0.002)
    assert all(line in output for line in alone.splitlines() if line.startswith("BLEU"))
