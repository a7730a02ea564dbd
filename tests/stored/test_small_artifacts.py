"""Two artifacts of format 1, so small that their values are spelled out here, open whole."""

import json
from pathlib import Path

import loaders
from corpusmill.cli import main
from tests.building import decoded

FOLDER = Path(__file__).parent / "format1/small"


def test_pairs_open_whole():
    data = loaders.load(FOLDER / "mt")
    assert (data.version, len(data["train"])) == ("d20eb1f2ad757e06", 7)
    assert decoded(data, "train")[-1] == (None, "Say: A clock.")
    (batch,) = loaders.PairLoader(data["test"], max_tokens=64, with_reference=True)
    assert batch["source"].tolist() == [[4, 33, 14, 5, 4, 32, 52, 19, 12, 27, 2]]
    assert batch["target"].tolist() == [[270, 56, 262, 225, 71, 83, 83, 79, 18, 2]]
    assert (batch["prompt"].tolist(), batch["reference"]) == ([[270]], ["The cook."])
    assert data.tokenizers["source"].encode("Die Köchin.") == batch["source"][0, :-1].tolist()
    assert data.prepare("prompt", hook=True).prompt == [270, 55, 69, 93, 30]
    assert data["train"].to_pandas()["line"].tolist() == [1, 2, 3, 4, 5, 6, 9]


def test_one_column_opens_whole():
    data = loaders.load(FOLDER / "words")
    assert {name: len(split) for name, split in data.items()} == {"train": 8, "test": 1, "valid": 1}
    assert (
        data.tokenizers["text"].encode("A clock.") == data["train"][-1]["text"].tolist() == [5, 31]
    )
    assert data.metadata["version"] == "69eaf04dd648c3d4"


def test_the_commands_read_them(tmp_path, capsys):
    mt, words = str(FOLDER / "mt"), str(FOLDER / "words")
    assert main(["dropped", mt, "--json"]) == 0
    dropped = {(row["reason"], row["line"]) for row in json.loads(capsys.readouterr().out)}
    assert dropped == {("duplicate", 7), ("empty", 8)}
    for words_of_command in (
        ["verify", mt],
        ["verify", words],
        ["show", mt],
        ["diff", mt, words],
        ["report", mt, "--out", str(tmp_path / "report.html")],
        ["export", mt, "--format", "parquet", "--out", str(tmp_path / "out")],
    ):
        assert main(words_of_command) == 0
