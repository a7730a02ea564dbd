"""An artifact of any release opens whole."""

import pytest

import loaders
from corpusmill.cli import main
from tests.stored.reading import contents
from tests.stored.recorded import FOLDERS, recorded


def with_keys_of(records, expected):
    """Leave out what later releases have added to the records."""
    return [
        {key: record[key] for key in wanted}
        for record, wanted in zip(records, expected, strict=True)
    ]


@pytest.mark.parametrize(("store", "name", "expected"), recorded("contents"))
def test_rows_tokenizers_and_dropped_records_read_back(store, name, expected):
    found = contents(store / name)
    assert found["version"] == expected["version"]
    assert found["splits"].keys() == expected["splits"].keys()
    for split, rows in expected["splits"].items():
        assert with_keys_of(found["splits"][split], rows) == rows
    assert found["tokenizers"] == expected["tokenizers"]
    assert with_keys_of(found["dropped"], expected["dropped"]) == expected["dropped"]
    assert main(["verify", str(store / name)]) == 0


@pytest.mark.parametrize("name", ["cleaned", "cleaned_segments"])
def test_a_stored_hook_runs_with_its_files(name):
    data = loaders.load(FOLDERS[1] / "store" / name)
    prepared = data.prepare("die Kinder", hook=True, fields={"url": "page0"})
    assert data.tokenizers["source"].decode(prepared.source) == "diE KindEr"


def test_a_stored_chat_template_frames_a_new_conversation():
    data = loaders.load(FOLDERS[1] / "store/chats")
    prompt = data.prepare([{"role": "user", "content": "w1 w2"}]).source
    tokens = [data.tokenizers["text"].dictionary[token] for token in prompt]
    assert tokens == ["<user>", "w1", "w2", "<end>", "<assistant>"]


@pytest.mark.parametrize("name", ["cleaned", "cleaned_segments", "chats_segments"])
def test_the_commands_read_an_artifact_of_format_2(tmp_path, name):
    store = FOLDERS[1] / "store"
    reference = str(store / name)
    assert main(["show", reference]) == 0
    assert main(["diff", reference, str(store / "pairs")]) == 0
    assert main(["report", reference, "--out", str(tmp_path / "report.html")]) == 0
    assert main(["export", reference, "--format", "parquet", "--out", str(tmp_path / "out")]) == 0
    assert (tmp_path / "report.html").is_file() and list((tmp_path / "out").rglob("*.parquet"))
