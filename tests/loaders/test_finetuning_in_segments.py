"""Whole packed rows, chunks, pairs and conversations, over a split in segments."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import loaders
from loaders import CausalLoader, InputError, MaskedLoader, PackedLoader, PairLoader
from tests.building import build_in
from tests.chats import chat_config, conversations, jsonl, model_files
from tests.loaders.making import plain
from tests.segmented import corpora

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WHOLE = {"batch_size": 3, "cut": False, "isolate": True}
pytestmark = pytest.mark.filterwarnings("ignore:.*have no label")
CUT = {"cut": True, "isolate": False}
CHUNKS = {"max_len": 6, "chunk": True}
CASES = {
    "whole texts": ("text", PackedLoader, {"seq_len": 9, "bos": True, **WHOLE}),
    "whole pairs": ("pair", PackedLoader, {"seq_len": 40, **WHOLE}),
    "whole chats": ("chat", PackedLoader, {"seq_len": 400, **WHOLE}),
    "cut texts": ("text", PackedLoader, {"batch_size": 30, "seq_len": 1, "bos": True}),
    "cut pairs": ("pair", PackedLoader, {"batch_size": 70, "seq_len": 1, **CUT}),
    "cut chats": ("chat", PackedLoader, {"batch_size": 500, "seq_len": 1, **CUT}),
    "short chats": ("chat", PackedLoader, {"seq_len": 60, "overlong": "truncate", **WHOLE}),
    "short pairs": ("pair", CausalLoader, {"max_tokens": 60, "max_len": 12, "overlong": "drop"}),
    "causal chunks": ("text", CausalLoader, {"batch_size": 16, "max_len": 4}),
    "chats": ("chat", CausalLoader, {"max_tokens": 900}),
    "pairs": ("pair", CausalLoader, {"batch_size": 16}),
    "seq2seq": ("pair", PairLoader, {"max_tokens": 200, "style": "transformers"}),
    "chunks": ("text", MaskedLoader, {"batch_size": 16, **CHUNKS}),
    "chunks by length": ("text", MaskedLoader, {"max_tokens": 90, **CHUNKS}),
}
VIEWS = {
    "whole": lambda split: split,
    "slice": lambda split: split[17:-40],
    "listed": lambda split: split[np.random.default_rng(0).integers(len(split), size=100)],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """By kind of row, and whether it has segments."""

    def built(kind, mb):
        if kind == "chat":
            files = model_files("smollm2", TEMPLATE) | {"train.jsonl": jsonl(conversations(150))}
            config, name = chat_config(**({"segment_mb": mb} if mb else {})), "sft"
        else:
            (config, files), name = corpora({"deu": 600, "fra": 200}, mb, kind == "pair"), "d"
        return loaders.load(build_in(tmp_path_factory.mktemp(kind), config, files) / name)["train"]

    return {(x, bool(mb)): built(x, mb) for x in ("text", "pair", "chat") for mb in (None, 0.004)}


def make(data, name, view="whole", segments=True, **more):
    rows, kind, options = CASES[name]
    return kind(VIEWS[view](data[rows, segments]), window_mb=0.02, **options | more)


def labels(batches):
    return Counter(id for b in batches for id in b["labels"][b["labels"] != -100].tolist())


@pytest.mark.parametrize("view, shuffle", [("whole", True), ("slice", False), ("listed", True)])
@pytest.mark.parametrize("name", CASES)
def test_an_epoch_has_the_labels_of_a_split_in_one_piece(data, name, view, shuffle):
    loader = make(data, name, view, shuffle=shuffle)
    assert len(loader._run.sources[0].first.windows) > 1
    steps, batches = len(loader), list(loader)
    assert labels(batches) == labels(make(data, name, view, segments=False))
    assert len(batches) == steps
    if size := CASES[name][2].get("batch_size"):
        assert {len(batch["labels"]) for batch in batches[:-1]} == {size}


@pytest.mark.parametrize("name", CASES)
def test_a_state_goes_on_exactly_on_two_ranks(data, name):
    whole, stopped = list(map(plain, make(data, name))), make(data, name)
    taken = len(list(islice(stopped, len(whole) * 2 // 3)))
    for rank in (0, 1):
        resumed = make(data, name, rank=rank, world_size=2)
        resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
        rest = list(map(plain, resumed))[:-1]  # the last step may be split
        assert rest and rest == whole[taken + rank :: 2][: len(rest)]


@pytest.mark.parametrize(
    "name, change",
    [
        ("whole texts", {"cut": True}),
        ("whole texts", {"bos": False}),
        ("whole texts", {"isolate": False}),
        ("chats", {"max_rows": 3}),
        ("chats", {"pad_to_multiple_of": 8}),
        ("seq2seq", {"style": None}),
        ("chunks", {"chunk": False}),
        ("chunks", {"whole_words": True}),
    ],
)
def test_a_state_of_other_options_is_refused(data, name, change):
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        make(data, name, **change).load_state_dict(make(data, name).state_dict())


def test_fields_follow_each_document_and_are_null_on_padding(data):
    split = data["text", True].select(corpus="deu")
    for batch in PackedLoader(split, seq_len=13, bos=False, with_fields=["n", "note"], **WHOLE):
        is_text = batch["input_ids"] != split.tokenizers["text"].pad_id
        assert (batch["n"] != -100).equal(is_text)
        firsts = is_text & (batch["position_ids"] == 0)
        assert list(map(len, batch["note"])) == firsts.sum(1).tolist()
        words = [split.tokenizers["text"].dictionary[id] for id in batch["input_ids"][firsts]]
        assert words == [f"deut{n}" for n in batch["n"][firsts].tolist()]
