import math
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import loaders
from loaders.runtime.loader import Loader
from tests.building import SAMPLE, build_in
from tests.launching import records, torchrun

pytestmark = pytest.mark.slow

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
    options += "--max-tokens", 384, "--accumulate", 2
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
        "clean": {"drop_eval_overlap": False},
    }
    files = {f"t.{lang}": "\n".join(rows) for lang, rows in lines.items()}
    store = build({"corpora": {"c": corpus}, "datasets": {"mt": dataset}}, files)
    options = "--steps", 150, "--learning-rate", 0.01, "--hypotheses", tmp_path / "hypotheses"
    output = example("translate.py", store / "mt", *options)
    assert (tmp_path / "hypotheses").read_text().splitlines() == lines["en"] + lines["fr"]
    assert "c de-en: BLEU = 100.00" in output and "c de-fr: BLEU = 100.00" in output
    assert output.count("tok:13a") == 2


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
    scores = [line for line in alone.splitlines() if ": BLEU = " in line]
    assert bool(scores) == (dataset == "mt") and all(line in output for line in scores)


def pretraining(folder, books):
    """examples/pretrain.yaml, built in a copy of the project's folders with a small vocabulary."""
    for name in "scripts", "loaders":
        (folder / name).symlink_to(EXAMPLES.parent / name)
    (folder / "examples/raw/books").mkdir(parents=True)
    for name, book in books.items():
        shutil.copy(book, folder / "examples/raw/books" / name)
    config = yaml.safe_load((EXAMPLES / "pretrain.yaml").read_text())
    config["datasets"]["pretrain"]["tokenizer"]["vocab_size"] = 500
    return build_in(folder / "examples", config) / "pretrain"


@pytest.fixture(scope="module")
def stories_and_code(tmp_path_factory):
    books = {f"{n}.txt": SAMPLE / f"stories/day{day}.txt" for day, n in enumerate([9, 1, 2, 3], 1)}
    return pretraining(tmp_path_factory.mktemp("pretrain"), books)


@pytest.fixture
def books_and_code(shared, tmp_path):
    return pretraining(tmp_path, {x: shared / "data/books" / x for x in ("36-0.txt", "972.txt")})


@pytest.mark.parametrize("data", ["stories_and_code", "books_and_code"])
def test_pretraining_is_stopped_and_goes_on_with_another_mix_and_batch_size(
    example, request, tmp_path, monkeypatch, data
):
    seen, forever, stops = [], Loader.forever, [23, None]

    def watched(loader):
        loader._with_index, stop = True, stops.pop(0)
        for step, batch in enumerate(forever(loader)):
            if step == stop:
                raise KeyboardInterrupt
            seen.append(torch.stack([batch.pop("source_index"), batch.pop("index")], 1))
            yield batch

    monkeypatch.setattr(Loader, "forever", watched)
    options = [request.getfixturevalue(data), "--steps", 40, "--save-every", 10, "--seq-len", 16]
    options += ["--checkpoint", tmp_path / "saved.pt", "--learning-rate", 0.01]
    with pytest.raises(KeyboardInterrupt):
        example("pretrain.py", *options, "--weights", "books=3", "code=1", "--batch-size", 4)
    output = example("pretrain.py", *options, "--weights", "books=1", "code=4", "--batch-size", 30)
    assert "resumed at step 20" in output and "75.0%" in output and "80.0%" in output

    before, after = torch.cat(seen[:20]), torch.cat(seen[23:])  # three steps died with the job
    assert before[:, 0].bincount().tolist() == [60, 20]
    assert after[:, 0].bincount().tolist() == [120, 480]
    assert len(torch.cat([before, after]).unique(dim=0)) == 680
    (books,), (code,) = losses(output, "books: valid"), losses(output, "code: valid")
    assert books != code and max(books, code) < math.log(500) - 0.3  # better than a guess


def test_accumulated_batches_on_two_ranks_train_as_one_large_batch(
    example, stories_and_code, tmp_path
):
    options = [stories_and_code, "--steps", 6, "--save-every", 1, "--weights", "books=1", "code=1"]
    large = example("pretrain.py", *options, "--batch-size", 8)
    options += [*TINY, "--batch-size", 2, "--accumulate", 2]
    watched = "watched_example.py", tmp_path / "rows", 0, EXAMPLES / "pretrain.py"
    status, output = torchrun(2, *watched, *options)
    assert status == 0, output
    assert len(losses(large, "")) == 8
    assert losses(output, "") == pytest.approx(losses(large, ""), abs=0.002)
