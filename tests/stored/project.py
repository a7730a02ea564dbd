"""The small project that is built with each release, and the runs whose states are saved.

In the datasets `text`, `pairs` and `chats` and their segmented twins, no word occurs twice and
each word is one token. So the ids in a batch say exactly which part of the data it holds.
"""

import json
import random
from itertools import count, islice

from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.building import lines, sample

WORDS = 700
MARKERS = ["<unk>", "<s>", "</s>", "<pad>", "<mask>", "<user>", "<assistant>", "<end>"]
TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}> {{ message.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
HOOK = """\
from pathlib import Path

REMOVED = Path(__file__).with_name("removed.txt").read_text().split()


def prepare(source, target, source_lang, target_lang, fields):
    if fields["url"] in REMOVED:
        return None
    return source.replace("e", "E"), target
"""
SCORER = """\
def words(table):
    return [len(text.split()) for text in table["target"].to_pylist()]
"""
UNIQUE = {"type": "pretrained", "path": "./model"}
SEGMENTED = {"segment_mb": 0.0003}


def _model_files():
    vocabulary = MARKERS + [f"w{number}" for number in range(WORDS)]
    tokenizer = Tokenizer(models.WordLevel({x: n for n, x in enumerate(vocabulary)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(MARKERS)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    roles = dict(zip(["unk", "bos", "eos", "pad", "mask"], MARKERS, strict=False))
    settings = {f"{role}_token": token for role, token in roles.items()}
    return {
        "model/tokenizer.json": tokenizer.to_str(),
        "model/tokenizer_config.json": json.dumps(settings),
        "model/chat_template.jinja": TEMPLATE,
    }


def _phrases(seed):
    """Yield phrases of 1 to 9 words, none of which has come before."""
    lengths, numbers = random.Random(seed), count()
    while True:
        yield " ".join(f"w{number}" for number in islice(numbers, lengths.randint(1, 9)))


def first_project():
    """Return the config and files of what every release can build."""
    texts, sides, files, corpora = _phrases(1), _phrases(2), _model_files(), {}
    for name, rows in {"books": 44, "news": 18, "forum": 44, "wiki": 18}.items():
        files[f"{name}.txt"] = lines(islice(texts, rows))
        corpora[name] = {"format": "lines", "lang": "en", "splits": {"train": f"{name}.txt"}}
    for lang, rows in {"de": 46, "fr": 14}.items():
        files |= {f"{lang}en.{side}": lines(islice(sides, rows)) for side in (lang, "en")}
        splits = {"train": f"{lang}en"}
        corpora[f"{lang}en"] = {"format": "parallel", "langs": [lang, "en"], "splits": splits}
    pairs = [["de", "en"], ["fr", "en"]]
    datasets = {
        "text": {"corpora": ["books", "news"], "lang": "en", "tokenizer": UNIQUE},
        "pairs": {"corpora": ["deen", "fren"], "pairs": pairs, "tokenizer": UNIQUE},
    }
    return {"corpora": corpora, "datasets": datasets}, files


def whole_project():
    """Return the first project with segments, chats, fields, scores and a hook added."""
    config, files = first_project()
    corpora, datasets = config["corpora"], config["datasets"]

    phrases = _phrases(3)
    talks = [
        [{"role": role, "content": next(phrases)} for role in ["user", "assistant"] * (1 + n % 2)]
        for n in range(36)
    ]
    files["talks.jsonl"] = lines(json.dumps({"messages": talk}) for talk in talks)
    corpora["talks"] = {"format": "jsonl", "lang": "en", "messages": "messages"}
    corpora["talks"]["splits"] = {"train": "talks.jsonl"}
    datasets["chats"] = {"corpora": ["talks"], "lang": "en", "tokenizer": UNIQUE, "chat": True}

    pairs = zip(sample("train.de")[:24], sample("train.en")[:24], strict=True)
    pages = [
        {"de": de, "en": en, "url": f"page{n}", "stars": n % 5, "rating": n / 4 if n % 3 else None}
        for n, (de, en) in enumerate(pairs)
    ]
    train, test = pages[:21], pages[21:]
    near_copy = pages[2] | {"en": pages[2]["en"].upper()}
    train += [pages[1], near_copy, test[0], pages[3] | {"en": ""}]
    files["crawl.jsonl"] = lines(map(json.dumps, train))
    files["crawl.test.jsonl"] = lines(map(json.dumps, test))
    files |= {"hook.py": HOOK, "removed.txt": "page6\n", "scorer.py": SCORER}
    corpora["crawl"] = {
        "format": "jsonl",
        "columns": {"de": "de", "en": "en"},
        "fields": {
            "url": "url",
            "stars": {"from": "stars", "type": "integer"},
            "rating": {"from": "rating", "type": "number"},
        },
        "splits": {"train": "crawl.jsonl", "test": "crawl.test.jsonl"},
    }
    datasets["cleaned"] = {
        "corpora": ["crawl"],
        "pairs": [["de", "en"]],
        "tokenizer": {
            "source": {"type": "sentencepiece", "vocab_size": 340},
            "target": {"type": "bytelevel", "vocab_size": 300},
        },
        "dictionary": {"source": {"min_count": 1}, "target": {"min_count": 1}},
        "source_prefix": "<to:{target_lang}>",
        "preprocess": {"function": "hook.py:prepare", "files": ["removed.txt"]},
        "scores": {"words": "scorer.py:words"},
        "clean": {
            "dedup": True,
            "near_dedup": True,
            "drop_eval_overlap": {"match": "ngram", "n": 8},
            "keep": {"stars": {"min": 1}},
        },
        "holdout": {"valid": 2},
        "keep_text": True,
    }

    for name in list(datasets):
        datasets[f"{name}_segments"] = datasets[name] | SEGMENTED
    datasets["text_segments"]["corpora"] = ["forum", "wiki"]
    datasets["cleaned_segments"]["segment_mb"] = 0.001
    return config, files


def run(loader, source, *stages, world_size=1, epoch=0):
    """Describe a run. A stage is its options, its steps, and perhaps a source of its own.

    Each stage after the first resumes the one before with `strict=False`.
    """
    described = [
        {"options": options, "steps": steps, "source": other[0] if other else source}
        for options, steps, *other in stages
    ]
    return {"loader": loader, "stages": described, "world_size": world_size, "epoch": epoch}


def mix(weights, **arguments):
    return {"sources": list(weights), "weights": weights, **arguments}


def each_once(weights):
    """Describe a mix that ends when every row has come once."""
    return mix(weights, max_epochs=dict.fromkeys(weights, 1), tokens=10_000)


# For each loader: its dataset, its options, and two changes that follow each other.
LOADERS = {
    "PairLoader": ("pairs", {"max_tokens": 24}, {"max_tokens": 40}, {"batch_size": 3}),
    "MaskedLoader": ("text", {"batch_size": 4}, {"batch_size": 3}, {"max_tokens": 30}),
    "CausalLoader": ("text", {"max_tokens": 30}, {"batch_size": 5}, {"batch_size": 2}),
    "PackedLoader": (
        "text",
        {"batch_size": 2, "seq_len": 12},
        {"batch_size": 3, "seq_len": 12},
        {"batch_size": 2, "seq_len": 16},
    ),
    "WindowLoader": (
        "text",
        {"batch_size": 4, "seq_len": 2},
        {"batch_size": 3, "seq_len": 2},
        {"batch_size": 3, "seq_len": 3},
    ),
}
WINDOWS = {"window_mb": 0.004}
SOURCES = {
    "pairs": {"pairs/deen": 2, "pairs_segments/fren": 1},
    "text": {"text/books": 3, "text/news": 1, "text_segments": 2},
}


def first_runs():
    """Return the runs that every release can make."""
    runs = {
        f"{loader}-plain": run(loader, dataset, (options | {"seed": 5}, 3), epoch=1)
        for loader, (dataset, options, *_) in LOADERS.items()
        if loader != "CausalLoader"
    }
    sampled = {"max_tokens": 24, "temperature": 5, "weights": {"deen": 0.5}}
    runs["PairLoader-sampled"] = run("PairLoader", "pairs", (sampled, 2), world_size=2, epoch=1)
    runs["PairLoader-cut"] = run("PairLoader", "pairs", ({"batch_size": 4, "max_len": 6}, 3))
    runs["MaskedLoader-cut"] = run("MaskedLoader", "text", ({"batch_size": 4, "max_len": 6}, 3))
    by_document = {"batch_size": 4, "seq_len": 2, "sample": "documents"}
    runs["WindowLoader-sampled"] = run("WindowLoader", "text", (by_document, 3))
    return runs


def all_runs():
    runs = first_runs()
    for loader, (dataset, *options) in LOADERS.items():
        stages = [(each, 2) for each in options]
        windowed = [(each | WINDOWS, 2) for each in options]
        segments, mixed = f"{dataset}_segments", each_once(SOURCES[dataset])
        in_steps = options[0] | {"accumulate": 3}
        runs |= {
            f"{loader}-plain": run(loader, dataset, (options[0] | {"seed": 5}, 3), epoch=1),
            f"{loader}-segmented": run(loader, segments, (options[0] | WINDOWS, 6), epoch=1),
            f"{loader}-mixed": run(loader, mixed, (options[0] | WINDOWS, 5)),
            f"{loader}-mid_step": run(loader, dataset, (in_steps, 4), world_size=2),
            f"{loader}-one_change": run(loader, dataset, *stages[:2]),
            f"{loader}-two_changes": run(loader, dataset, *stages),
            f"{loader}-segmented_two_changes": run(loader, segments, *windowed),
            f"{loader}-mixed_two_changes": run(loader, mixed, *windowed),
        }

    sampled = {"max_tokens": 24, "temperature": 5}
    packed = {"batch_size": 2, "seq_len": 16}
    whole = packed | {"cut": False, "isolate": True, "bos": True}
    chunked = {"batch_size": 4, "max_len": 6, "chunk": True}
    shares = {"text/books": 3, "text/news": 1}
    scheduled = mix(shares, schedule={"120": {"text/books": 1, "text/news": 2}}, tokens=600)
    other_shares = each_once({"text/books": 1, "text/news": 2, "text_segments": 1})
    return runs | {
        "PairLoader-sampled_segments": run("PairLoader", "pairs_segments", (sampled | WINDOWS, 5)),
        "PairLoader-new_temperature": run(
            "PairLoader", "pairs", (sampled, 4), (sampled | {"temperature": 2}, 2)
        ),
        "PairLoader-view": run("PairLoader", "pairs/deen", ({"batch_size": 4}, 3)),
        "MaskedLoader-chunked": run("MaskedLoader", "text", (chunked, 4)),
        "CausalLoader-cut": run("CausalLoader", "text", ({"batch_size": 4, "max_len": 6}, 3)),
        "CausalLoader-chats": run("CausalLoader", "chats", ({"max_tokens": 64}, 3)),
        "PackedLoader-chats": run("PackedLoader", "chats_segments", (packed | WINDOWS, 4)),
        "PackedLoader-pairs": run("PackedLoader", "pairs", (packed, 4)),
        "PackedLoader-whole": run("PackedLoader", "text", (whole, 3)),
        "PackedLoader-scheduled": run("PackedLoader", scheduled, (packed, 5)),
        "PackedLoader-new_shares": run(
            "PackedLoader", each_once(shares), (packed, 3), (packed, 3, other_shares)
        ),
        "PackedLoader-split_to_mix": run(
            "PackedLoader", "text", (packed, 3), (packed, 3, each_once({"text": 1}))
        ),
    }


def later_runs():
    """Return more runs on the store of format 2, which were recorded after it."""
    uneven = mix({"text_segments": 3, "text/news": 1}, tokens=450)
    whole = {"batch_size": 1, "seq_len": 12, "cut": False, "isolate": True, "bos": False}
    longer = whole | {"seq_len": 14}
    return {
        "CausalLoader-uneven": run("CausalLoader", uneven, ({"batch_size": 3} | WINDOWS, 4)),
        "MaskedLoader-uneven": run(
            "MaskedLoader", uneven, ({"batch_size": 3, "shuffle": False} | WINDOWS, 4)
        ),
        "PackedLoader-long_chats": run("PackedLoader", "chats_segments", (whole | WINDOWS, 9)),
        "PackedLoader-long_chats_changed": run(
            "PackedLoader", "chats_segments", (whole, 3), (longer, 6)
        ),
    }
