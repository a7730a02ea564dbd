"""Conversations, and tokenizers with the stock templates that `trl` ships."""

import json
import random
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from loaders.dictionary import SpecialIds
from loaders.text.engines import SETTINGS, TOKENIZER_JSON, Settings
from tests.building import lines, sample

IM = ["<|im_start|>", "<|im_end|>"]
LLAMA = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>", "<|python_tag|>"]
# By template: the special tokens, and the text that comes before a turn and that ends it.
FAMILIES = {
    "llama3": (LLAMA, "assistant<|end_header_id|>\n\n", "<|eot_id|>"),
    "llama3_1": (LLAMA, "assistant<|end_header_id|>\n\n", "<|eot_id|>"),
    "qwen2_5": (IM, "<|im_start|>assistant\n", "<|im_end|>"),
    "qwen3": (IM, "<|im_start|>assistant\n", "<|im_end|>"),
    "gemma3": (["<start_of_turn>", "<end_of_turn>"], "<start_of_turn>model\n", "<end_of_turn>"),
    "mistral": ([], "[/INST]", "</s>"),
    "mistral_v3": (["[INST]", "[/INST]"], "[/INST]", "</s>"),
    "phi4": ([*IM, "<|im_sep|>"], "assistant<|im_sep|>", "<|im_end|>"),
    "phi4_mini": (
        ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"],
        "<|assistant|>",
        "<|end|>",
    ),
    "smollm2": (IM, "<|im_start|>assistant\n", "<|im_end|>"),
}
TOOL = {"name": "weather", "description": "Today's", "parameters": {"type": "object"}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"days": 2, "at": "Köln"}}}
WITH_TOOLS = {
    "messages": [
        {"role": "user", "content": "Is it warm?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "21 degrees"},
        {"role": "assistant", "content": "It is."},
    ],
    "tools": [{"type": "function", "function": TOOL}],
}


@cache
def stock_names():
    try:
        folder = distribution("trl").locate_file("trl/chat_templates")
    except PackageNotFoundError:
        return []
    return sorted(path.stem for path in folder.glob("*.jinja"))


def stock(name):
    if not stock_names():
        pytest.skip("needs the chat templates of the trl package")
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()


def engine_files(library):
    """What `ChatFormat` takes, for a tokenizer of the library."""
    return {
        TOKENIZER_JSON: library.to_str().encode(),
        SETTINGS: Settings("tokenizers", SpecialIds()).to_bytes(),
        "tokenizer_config.json": json.dumps({"bos_token": "<s>", "eos_token": "</s>"}).encode(),
    }


@cache
def trained(spaces_as_marks):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>" if spaces_as_marks else None))
    if spaces_as_marks:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="never")
        alphabet = [chr(code) for code in range(9, 256)]
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, initial_alphabet=alphabet, special_tokens=["<unk>"], show_progress=False
    )
    tokenizer.train_from_iterator(" ".join(sample("train.en")).split(), trainer)
    return tokenizer.to_str()


def model_files(family, template=None, strips=False):
    """A folder `model`, as `save_pretrained` writes it."""
    tokenizer = Tokenizer.from_str(trained(family.startswith("mistral")))
    own = (
        AddedToken(x, lstrip=strips, rstrip=strips, normalized=False) for x in FAMILIES[family][0]
    )
    tokenizer.add_special_tokens(["<s>", "</s>", *own])
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    config = {"bos_token": "<s>", "eos_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast"}
    return {
        "model/tokenizer.json": tokenizer.to_str(),
        "model/tokenizer_config.json": json.dumps(config),
        "model/chat_template.jinja": template or stock(family),
    }


def conversations(count, seed=0, system=True):
    rng, sentences = random.Random(seed), [text for text in sample("train.en") if text.strip()]
    edges = ["", "", "", " ", "\n", "\n\n", "é", '"', "\\"]

    def message(role):
        return {
            "role": role,
            "content": rng.choice(edges) + rng.choice(sentences) + rng.choice(edges),
        }

    return [
        {
            "messages": [message("system")] * (system and rng.random() < 0.4)
            + [message(role) for role in ("user", "assistant") * rng.randint(1, 3)]
        }
        for _ in range(count)
    ]


def jsonl(records):
    return lines(map(json.dumps, records))


def chat_config(corpus=None, **dataset):
    """Of train.jsonl and the folder `model`, with a dataset `sft`."""
    defaults = {"format": "jsonl", "messages": "messages", "splits": {"train": "train.jsonl"}}
    own = {"tokenizer": {"type": "pretrained", "path": "./model"}, "chat": True}
    return {
        "corpora": {"talks": {"lang": "en", **defaults, **(corpus or {})}},
        "datasets": {"sft": {"corpora": ["talks"], "lang": "en", **own, **dataset}},
    }


def learnt(split, row):
    """The ids of each span."""
    frame = split[row : row + 1].to_arrow().to_pylist()[0]
    spans = frame["loss_spans"]
    return [frame["ids"][start:end] for start, end in zip(spans[::2], spans[1::2], strict=True)]
