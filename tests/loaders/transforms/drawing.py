"""Small artifacts for the tests of transforms, and ways to read what a loader draws."""

import tempfile
from functools import cache
from pathlib import Path

import loaders
from tests.building import SAMPLE, build_in, hub, phrases
from tests.pretrained import without_comparing

FIM = ["<fim_prefix>", "<fim_middle>", "<fim_suffix>"]
SENTINELS = [f"<extra_id_{number}>" for number in range(6)]
OWN = {
    "bpe": {"type": "sentencepiece", "model": "bpe", "vocab_size": 500},
    "unigram": {"type": "sentencepiece", "model": "unigram", "vocab_size": 430},
    "bytelevel": {"type": "bytelevel", "vocab_size": 500},
}
HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "t5": "google-t5/t5-small",
    "bart": "facebook/bart-large-cnn",
    "xlmr": "FacebookAI/xlm-roberta-base",
}

_HOME = tempfile.TemporaryDirectory()


def tokenizer_keys(name):
    if name in HUB:
        hub(HUB[name])
        return {"tokenizer": {"type": "pretrained", "path": HUB[name]}}
    return {"tokenizer": OWN[name], "special_ids": {"mask": 4}}


def built(config, name, files=None):
    with without_comparing():
        return loaders.load(build_in(Path(tempfile.mkdtemp(dir=_HOME.name)), config, files) / name)


@cache
def pairs(name):
    """The sample's phrases. Under a tokenizer of our own, both sides start with a tag."""
    keys = tokenizer_keys(name)
    if name in OWN:
        keys |= {"source_prefix": "<from:{source_lang}>", "target_prefix": "<to:{target_lang}>"}
    return built(phrases(**keys), "mt")


@cache
def texts(name):
    """Four stories, and then the German phrases."""
    corpora = {
        "stories": {"format": "documents", "lang": "en", "splits": {"train": SAMPLE / "stories"}},
        "lines": {"format": "lines", "lang": "en", "splits": {"train": SAMPLE / "train.de"}},
    }
    symbols = FIM + ([*SENTINELS, "<en>"] if name in OWN else [])
    dataset = {"corpora": list(corpora), "lang": "en", "symbols": symbols, **tokenizer_keys(name)}
    return built({"corpora": corpora, "datasets": {"lm": dataset}}, "lm")


def pair_rows(batches):
    """Return each row as its index, its source and its target, without EOS."""
    return [
        (index, source[: source_len - 1], target[: max(target_len - 1, 0)])
        for batch in batches
        for index, source, source_len, target, target_len in zip(
            *(batch[x].tolist() for x in ("index", "source", "source_len", "target", "target_len")),
            strict=True,
        )
        if index >= 0
    ]


def drawn_pairs(view, **options):
    """Return an epoch's rows in the order of the view, by default with no limit on their room."""
    pad_id = len(next(iter(view.tokenizers.values())))
    options = options or {"batch_size": 200, "shuffle": False}
    loader = loaders.PairLoader(view, with_index=True, pad_id=pad_id, prefetch=0, **options)
    return sorted(pair_rows(loader), key=lambda row: row[0])


def drawn_texts(view, side="source"):
    column = 1 if side == "source" else 2
    return [view.tokenizers[side].decode(row[column]) for row in drawn_pairs(view)]


def distance(ours, theirs):
    """Return the total variation distance between two Counters."""
    totals = ours.total(), theirs.total()
    return sum(abs(ours[x] / totals[0] - theirs[x] / totals[1]) for x in ours | theirs) / 2
