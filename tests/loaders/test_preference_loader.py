"""PreferenceLoader against TRL. tests/loaders/test_runs.py has its resumes, ranks and mixes."""

import json
import random
from itertools import pairwise

import pytest
import torch

import loaders
from loaders import InputError, Mix, PreferenceLoader
from tests.building import build_in, hub, sample
from tests.chats import conversations, jsonl, model_files
from tests.loaders.making import plain, texts
from tests.preferences import pair_votes, votes

MATRICES = "input_ids", "attention_mask", "completion_mask"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def records(count):
    rng = random.Random(0)
    every = [record["messages"] for record in conversations(count + 1)]
    return [
        {"prompt": one[:-1], "chosen": one[-1:], "rejected": other[-1:], "n": rng.random()}
        for one, other in pairwise(every)
    ]


def chats_in(folder, family, count):
    config = votes({"fields": {"n": {"from": "n", "type": "number"}}}, chat={"learn": "last"})
    files = {"train.jsonl": jsonl(records(count)), **model_files(family)}
    return loaders.load(build_in(folder, config, files) / "dpo")["train"]


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return chats_in(tmp_path_factory.mktemp("votes"), "qwen2_5", 30)


def assert_as_trl(split, rows, model, tmp_path, max_len=None):
    """Compare an epoch with what TRL's trainer makes of the same records, tokenizing included."""
    trl = pytest.importorskip("trl")
    import datasets
    import transformers

    # Not AutoTokenizer, whose class for SmolLM2 overrules how the model's file splits digits.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model)
    tokenizer.pad_token_id = split.tokenizers["rejected"].pad_id
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "vocab_size": len(tokenizer)}
    model, reference = (
        transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)) for _ in "ab"
    )
    lines = split.to_pandas()["line"].tolist()
    trainer = trl.DPOTrainer(
        model,
        reference,
        trl.DPOConfig(tmp_path, max_length=max_len, pad_to_multiple_of=8, use_cpu=True, bf16=False),
        train_dataset=datasets.Dataset.from_list(
            [rows[line - 1] | {"index": index} for index, line in enumerate(lines)]
        ),
        processing_class=tokenizer,
    )
    theirs = {row["index"]: row for row in trainer.train_dataset}
    options = {"max_len": max_len, "overlong": max_len and "truncate", "pad_to_multiple_of": 8}
    for batch in PreferenceLoader(split, batch_size=4, with_index=True, **options):
        expected = trainer.data_collator([theirs.pop(index) for index in batch["index"].tolist()])
        for key in MATRICES:
            assert batch[key].dtype == expected[key].dtype and torch.equal(
                batch[key], expected[key]
            )
    assert not theirs


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3", "llama3", "gemma3"])
def test_conversations_give_the_batches_of_trl(tmp_path, family):
    assert_as_trl(chats_in(tmp_path, family, 60), records(60), tmp_path / "model", tmp_path)


def without_comparison(monkeypatch):
    """The build's own comparison with transformers starts a process, and has tests of its own."""
    monkeypatch.setattr("corpusmill.planning.engines.transformers_version", lambda: None)


def as_message(message):
    """Return one of either real file as TRL wants it."""
    if "from" in message:
        roles = {"human": "user", "gpt": "assistant", "system": "system"}
        return {"role": roles[message["from"]], "content": message["value"]}
    return {"role": message["role"], "content": "".join(x["value"] for x in message["content"])}


@pytest.mark.filterwarnings("ignore:.*have no label within")
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "max_len"), [("dpo_zh_demo.json", 1024), ("v1_dpo_demo.jsonl", None)]
)
def test_real_preferences_give_the_batches_of_trl(shared, tmp_path, name, max_len, monkeypatch):
    hub(SMOL)
    without_comparison(monkeypatch)
    text = (path := shared / "more-data/chats" / name).read_text("utf-8")
    if name.endswith(".json"):
        corpus = {"format": "json", "messages": "conversations"}
        rows = [
            {"prompt": x["conversations"], "chosen": [x["chosen"]], "rejected": [x["rejected"]]}
            for x in json.loads(text)
        ]
    else:
        corpus = {"messages": None, "chosen": "chosen_messages", "rejected": "rejected_messages"}
        found = map(json.loads, text.splitlines())
        rows = [{key: x[corpus[key]] for key in ("chosen", "rejected")} for x in found]
    rows = [{key: list(map(as_message, value)) for key, value in row.items()} for row in rows]
    tokenizer = {"type": "pretrained", "path": SMOL}
    config = votes(corpus | {"splits": {"train": path}}, tokenizer=tokenizer)
    split = loaders.load(build_in(tmp_path, config) / "dpo")["train"]
    assert len(split) == sum(row["chosen"] != row["rejected"] for row in rows)
    assert_as_trl(split, rows, SMOL, tmp_path, max_len)


@pytest.mark.slow
def test_pairs_give_the_batches_of_trl(tmp_path, monkeypatch):
    hub(SMOL)
    without_comparison(monkeypatch)
    sides = sample("train.en")[:80], sample("train.de")[:80], sample("train.de")[80:160]
    given = [
        dict(zip(("source", "good", "bad"), row, strict=True)) for row in zip(*sides, strict=True)
    ]
    tokenizer = {"type": "pretrained", "path": SMOL}
    config = pair_votes(tokenizer=tokenizer, template="English: {source}\nGerman: {target}")
    store = build_in(tmp_path, config, {"train.jsonl": jsonl(given)})
    rows = [
        {"prompt": f"English: {x['source']}\nGerman: ", "chosen": x["good"], "rejected": x["bad"]}
        for x in given
    ]
    assert_as_trl(loaders.load(store / "dpo")["train"], rows, SMOL, tmp_path)


def test_a_batch_has_two_rows_and_one_field_for_each_preference(split):
    frame = split.to_pandas()
    options = {"max_tokens": 1024, "with_index": True, "with_fields": ["n"], "accumulate": 1}
    for batch in PreferenceLoader(split, **options):
        rows = frame.iloc[batch["index"].tolist()]
        assert batch["n"].tolist() == pytest.approx(rows["n"].tolist())
        assert batch["input_ids"].numel() <= 1024
        stored = [*rows["chosen_ids"], *rows["rejected_ids"]]
        for ids, mask, expected in zip(
            batch["input_ids"], batch["attention_mask"], stored, strict=True
        ):
            assert ids[mask == 1].tolist() == expected.tolist()
        assert batch["step_tokens"] == batch["completion_mask"].sum()


def test_a_mix_of_two_datasets_keeps_each_preference_together(split, tmp_path):
    other = chats_in(tmp_path, "qwen2_5", 9)
    for batch in PreferenceLoader(Mix({"a": split, "b": other}), batch_size=5, with_index=True):
        for place, (source, index) in enumerate(
            zip(batch["source_index"], batch["index"], strict=True)
        ):
            alone = PreferenceLoader((split, other)[source][[index]], batch_size=1).peek()
            rows, width = [place, place + len(batch["index"])], alone["input_ids"].shape[1]
            assert all(torch.equal(batch[key][rows, :width], alone[key]) for key in MATRICES)
            assert not batch["completion_mask"][rows, width:].any()


def test_a_row_is_overlong_if_either_answer_is(split):
    longer = split.to_pandas()[["chosen_len", "rejected_len"]].max(axis=1)
    limit = int(longer.median())
    with pytest.raises(InputError, match=f"{(longer > limit).sum()} of the 30 rows"):
        PreferenceLoader(split, batch_size=4, max_len=limit)
    loader = PreferenceLoader(split, batch_size=99, max_len=limit, overlong="drop", with_index=True)
    assert sorted(loader.peek()["index"].tolist()) == longer.index[longer <= limit].tolist()


def test_a_rank_without_a_row_gets_a_batch_without_a_completion(split):
    ranks = (
        PreferenceLoader(split[:1], batch_size=1, accumulate=1, rank=rank, world_size=2)
        for rank in (0, 1)
    )
    assert [bool(loader.peek()["completion_mask"].any()) for loader in ranks] == [True, False]


@pytest.mark.slow
def test_workers_give_the_same_batches(split):
    alone, shared = (PreferenceLoader(split, max_tokens=1024, num_workers=n) for n in (0, 2))
    assert list(map(plain, alone)) == list(map(plain, shared))


def test_no_loader_takes_the_other_kind_of_row(split):
    sizes = {"batch_size": 2}
    for kind in loaders.CausalLoader, loaders.MaskedLoader, loaders.PairLoader:
        with pytest.raises(InputError, match="Use PreferenceLoader"):
            kind(split, **sizes)
    for kind in loaders.PackedLoader, loaders.WindowLoader:
        with pytest.raises(InputError, match="Use PreferenceLoader"):
            kind(split, seq_len=64, **sizes)
    with pytest.raises(InputError, match="Give the corpus `rejected`"):
        PreferenceLoader(texts(5), **sizes)
