"""Configs with rules across rows, and the record of what they dropped."""

import json
import random

from corpusmill.store.record import Record
from loaders.format.reference import resolve
from loaders.format.segments import open_dropped
from tests.building import lines

WORD = {"type": "word"}


def records(corpora, top=None, **dataset):
    """The config and the files for {corpus: {split: [text or record]}}, with a dataset `lm`."""
    config, files = {}, {}
    for name, splits in corpora.items():
        paths = {split: f"{name}.{split}.jsonl" for split in splits}
        config[name] = {"format": "jsonl", "columns": {"en": "text"}, "splits": paths}
        for split, rows in splits.items():
            every = (row if isinstance(row, dict) else {"text": row} for row in rows)
            files[paths[split]] = lines(map(json.dumps, every))
    own = {"corpora": list(corpora), "lang": "en", "tokenizer": WORD, "keep_text": True, **dataset}
    return {"corpora": config, "datasets": {"lm": own}, **(top or {})}, files


def dropped(reference):
    """By corpus and line of train: the reason, and the file and line that it matches."""
    record, found = Record.open(resolve(reference)), {}
    manifest = record.manifest
    for own in open_dropped(record.folder, manifest, "train"):
        for row, line in enumerate(own.line.tolist()):
            verdict = (manifest.reasons[own.reason[row]],)
            if own.matched and own.matched.line[row]:
                corpus, lang = manifest.match_sources[own.matched.source[row]]
                path = record.origin(corpus, own.matched.file[row], lang)
                verdict += path.rpartition("/")[2], own.matched.line[row]
            found[manifest.groups[own.group[row]].corpus, line] = verdict
    return found


def pages(count, words, seed=0):
    """Lists of words, of which no two pages share a run."""
    rng = random.Random(seed)
    return [[f"w{rng.randrange(3000)}" for _ in range(words)] for _ in range(count)]
