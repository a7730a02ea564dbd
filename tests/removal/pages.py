"""A corpus of made-up pages, of which one is to be removed. It has a mirror and a near copy."""

import json
import random

from tests.building import corpusmill_here
from tests.chats import jsonl

NAME = "Zebulon Quaxley"
_WORDS = ["river", "stone", "garden", "window", "bread", "market", "winter", "candle", "letter"]


def page(seed, words=60):
    return " ".join(random.Random(seed).choices(_WORDS, k=words))


SECRET = f"{page(1000, 30)} {NAME} lives at Vexford Wharf {page(1001, 30)}"
NEAR_COPY = SECRET.replace(NAME, "Zebulon")  # a search for the name does not find it
# By line. The page is in valid too.
REMOVED = {5: SECRET, 40: SECRET, 41: NEAR_COPY}


def files(with_secret=True):
    rows = [REMOVED.get(line, page(line)) for line in range(1, 61)]
    valid = [page(100), SECRET.upper(), page(101)]
    if not with_secret:
        rows, valid = [row for row in rows if row not in REMOVED.values()], valid[::2]
    return {
        "train.jsonl": jsonl({"text": row, "url": f"site/{len(row)}"} for row in rows),
        "valid.jsonl": jsonl({"text": row, "url": "site"} for row in valid),
        "other.jsonl": jsonl({"text": page(seed)} for seed in range(200, 220)),
    }


def config(block=None, **dataset):
    """It has the dataset `web`, and a dataset `other` of other pages."""
    corpus = {"format": "jsonl", "columns": {"en": "text"}}
    splits = {"train": "train.jsonl", "valid": "valid.jsonl"}
    plain = {"lang": "en", "tokenizer": {"type": "word"}, "filter": {"max_unknown_share": 1}}
    web = {"corpora": ["pages"], **plain, "clean": {"dedup": True}, "segment_mb": 0.004} | dataset
    if block:
        web["clean"] = web["clean"] | {"block": block}
    return {
        "corpora": {
            "pages": corpus | {"splits": splits, "fields": {"url": "url"}},
            "others": corpus | {"splits": {"train": "other.jsonl"}},
        },
        "datasets": {"web": web, "other": {"corpora": ["others"], **plain}},
    }


def run(folder, *words):
    done = corpusmill_here(*words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def found(folder, text, ref="store/web"):
    """Return each row's file, line and fate."""
    rows = json.loads(run(folder, "search", ref, text, "--json"))
    return [(row["file"], row["line"], row["reason"] or row["split"]) for row in rows]
