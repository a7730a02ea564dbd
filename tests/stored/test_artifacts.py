"""An artifact of any release opens whole."""

import numpy as np
import pytest

import loaders
from corpusmill.cli import main
from loaders.format.rows import classify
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
    # Reasons are listed in the order of today's rules.
    listed, recorded = (
        sorted(x["dropped"], key=lambda row: row["reason"]) for x in (found, expected)
    )
    assert with_keys_of(listed, recorded) == recorded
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


@pytest.mark.parametrize(("store", "name", "expected"), recorded("contents"))
def test_each_segment_has_one_group_and_orders_its_own_rows(store, name, expected):
    for split in loaders.load(store / name).values():
        parts, rows = split.parts, split.rows
        assert parts.is_whole.all() and parts.counts.sum() == len(expected["splits"][split.name])
        for part, first in enumerate(rows.segments.edges[:-1]):
            stored = first + np.arange(parts.counts[part])
            lengths = [rows.ids[side].lengths(stored) for side in split.columns]
            classes, order = classify(split.group_of(stored), lengths)
            segment = rows.segment(part)
            assert set(classes[:, 0]) == {parts.groups[part]}
            assert parts.classified(part)[0].tolist() == classes.tolist()
            assert rows.order[stored].tolist() == segment.order.tolist() == order.tolist()
            assert segment.line.tolist() == rows.line[stored].tolist()
            assert rows.segments.tokens[part] == sum(x.clip(0).sum() for x in lengths)


def test_the_groups_of_a_flat_split_share_one_window_however_small():
    train = loaders.load(FOLDERS[1] / "store/pairs")["train"]

    def rows(**options):
        loader = loaders.PairLoader(train, max_tokens=64, with_index=True, **options)
        return [batch["index"].tolist() for batch in loader]

    assert train.rows.segment_count > 1
    assert rows(window_mb=0.001) == rows()
