"""Every copy names the row that it matches, and all that decides a verdict is in a key."""

import random

import pytest

import loaders
from corpusmill.config.datasets import Dataset
from corpusmill.planning.freeze import plan_config
from corpusmill.report.page import render
from corpusmill.rules import reasons, registry
from corpusmill.shards import reduction
from corpusmill.store.record import Record
from loaders.format.schema import CONVERSATION, ColumnSpec, Schema
from tests.building import build_in, corpusmill_here, lines, sample, single, stage_name, write
from tests.chats import chat_config, model_files
from tests.curating import WORD, dropped, records


@pytest.mark.parametrize(("shard_mb", "fan_in"), [(64, 64), (0.0001, 2)])
def test_a_duplicate_names_the_first_of_all_its_copies(tmp_path, monkeypatch, shard_mb, fan_in):
    monkeypatch.setattr(reduction, "FAN_IN", fan_in)
    rows = random.Random(0).choices([f"row {n}" for n in range(12)], k=70)
    config = single(WORD, clean={"dedup": True}) | {"shard_mb": shard_mb}
    assert dropped(build_in(tmp_path, config, {"train.txt": lines(rows)}) / "lm") == {
        ("text", line): ("duplicate", "train.txt", rows.index(row) + 1)
        for line, row in enumerate(rows, 1)
        if line != rows.index(row) + 1
    }


def test_the_report_and_the_preview_show_a_duplicates_match(build, tmp_path):
    corpora = {"a": {"train": ["x", "y"]}, "b": {"train": ["y"]}}
    data = loaders.load(build(*records(corpora, clean={"dedup": True})) / "lm")
    assert "a.train.jsonl:2 (a)" in corpusmill_here("preview", cwd=tmp_path).stdout
    assert (
        "a.train.jsonl"
        in render(Record.open(data.path))
        .partition('id="reason-duplicate"')[2]
        .partition("</table>")[0]
    )


def test_a_copy_of_a_held_out_row_names_that_row(build):
    data = loaders.load(
        build(*records({"a": {"train": ["x", "y", "x", "y"]}}, holdout={"valid": 1})) / "lm"
    )
    (line,) = data["valid"].to_pandas()["line"]
    assert dropped(data.path) == {("a", line + 2): ("holdout_duplicate", "a.train.jsonl", line)}


def test_the_order_of_the_rules_is_in_a_key_and_that_of_their_sentences_decides_nothing(
    tmp_path, monkeypatch
):
    config = single(WORD, clean={"drop_control": True, "min_chars": 3})
    files = {"train.txt": "fine\n\x01\nab\n"}
    first = loaders.load(build_in(tmp_path / "first", config, files) / "lm")
    monkeypatch.setattr(reasons, "EXPLANATIONS", dict(reversed(reasons.EXPLANATIONS.items())))
    assert (
        loaders.load(build_in(tmp_path / "second", config, files) / "lm").version == first.version
    )

    monkeypatch.setattr("corpusmill.rules.sections.RULES", registry.RULES[::-1])
    assert dropped(first.path)["text", 2] == ("control",)
    assert dropped(build_in(tmp_path / "first", None) / "lm")["text", 2] == ("min_chars",)


def test_a_setting_that_only_lifts_a_refusal_is_in_the_key_of_that_check(build, tmp_path):
    config = single(WORD, clean={"drop_eval_overlap": {"side": "both"}})
    build(config, {"train.txt": "a\n"})
    assert "inspect" in map(stage_name, plan_config(write(tmp_path, single(WORD))).pending())


def test_a_new_kind_of_row_passes_through_every_stage(build, monkeypatch):
    """Here it is two conversations in one language, which are both read from the same column."""
    columns = [
        spec
        for side in ("first", "second")
        for spec in (
            ColumnSpec(side, "ids", side),
            ColumnSpec(side, "text", role=CONVERSATION),
            ColumnSpec(f"{side}_loss", "spans", side),
        )
    ]
    chats = sample("chats.jsonl")[:8]
    keys = {"clean": {"dedup": True, "near_dedup": True, "min_chars": 2}, "holdout": {"dev": 2}}
    config = chat_config(**keys, chat={"left_out": "drop"})
    files = model_files("smollm2") | {"train.jsonl": lines(chats + chats[:1])}
    one = loaders.load(build(config, files) / "sft").manifest["splits"]
    monkeypatch.setattr(Dataset, "row_kind", Schema(tuple(columns)))
    two = loaders.load(build(config, files) / "sft").manifest
    accounts = [account for split in two["splits"].values() for account in split]
    tokens = sum(account["tokens"]["text"] for split in one.values() for account in split)
    assert [sum(x["tokens"][side] for x in accounts) for side in two["columns"]] == [tokens] * 2
    assert two["splits"]["train"][0]["dropped"]["duplicate"] == 1
    assert "second_loss.spans.npy" in two["segments"]["splits/train"]["arrays"]
