"""Configs of preference data, and a way to read its batches."""

import loaders

TEMPLATE = "{source_lang} {source} {target_lang} {target}"


def question(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def votes(corpus=None, **dataset):
    """Of conversations in train.jsonl and the folder `model`, with a dataset `dpo`."""
    places = {"messages": "prompt", "chosen": "chosen", "rejected": "rejected"}
    usual = {"format": "jsonl", "lang": "en", **places, "splits": {"train": "train.jsonl"}}
    settings = {"tokenizer": {"type": "pretrained", "path": "./model"}, "chat": True}
    return {
        "corpora": {"votes": usual | (corpus or {})},
        "datasets": {"dpo": {"corpora": ["votes"], "lang": "en", **settings, **dataset}},
    }


def pair_votes(format="jsonl", corpus=None, **dataset):
    """Likewise of pairs, in a file with the columns `source`, `good` and `bad`."""
    places = {"columns": {"en": "source", "de": "good"}, "rejected": "bad"}
    usual = {"format": format, **places, "splits": {"train": f"train.{format}"}}
    settings = {"pairs": [["en", "de"]], "tokenizer": {"type": "word"}, "template": TEMPLATE}
    return {
        "corpora": {"votes": usual | (corpus or {})},
        "datasets": {"dpo": {"corpora": ["votes"], **settings, **dataset}},
    }


def completions(split):
    """Return, by row, the text under `completion_mask` of each answer."""
    decode = split.tokenizers["rejected"].decode
    return [
        tuple(
            decode(ids[mask == 1], keep_special=True)
            for ids, mask in zip(batch["input_ids"], batch["completion_mask"], strict=True)
        )
        for batch in loaders.PreferenceLoader(split, batch_size=1, shuffle=False, prefetch=0)
    ]
