"""Corpora whose rows name themselves, built in few segments and in many."""

import random

from loaders.format.manifest import Manifest
from tests.building import lines

WORD = {"type": "word"}
SIZES = {"deu": 2400, "fra": 900, "ces": 200}


def sentences(name, count, seed=0, longest=12):
    """Each starts with a word of its own."""
    rng = random.Random(f"{name}{seed}")
    words = [f"w{n}" for n in range(40)]
    return [
        " ".join([f"{name}{n}", *rng.choices(words, k=rng.randrange(longest))])
        for n in range(count)
    ]


def column(split, name):
    """One column of a split's table, as a list."""
    return split.to_arrow()[name].to_pylist()


def segment_path(folder, split="train", number=0):
    """The file of one of a split's segments, in an artifact's folder."""
    return folder / Manifest.read(folder).segments[f"splits/{split}"].files[number]


def corpora(sizes, segment_mb=None, pairs=False, **dataset):
    """A config with a dataset `d`, and its files. `sizes` has each corpus's rows."""
    config, files = {}, {}
    for name, count in sizes.items():
        splits = {"train": f"{name}/train", "valid": f"{name}/valid"}
        langs = [name[:2], "en"] if pairs else ["en"]
        config[name] = {"format": "parallel", "langs": langs, "splits": splits}
        config[name]["fields"] = {"n": {"from": "n", "type": "integer"}, "note": "note"}
        for split, rows in (("train", count), ("valid", count // 10 + 1)):
            for seed, lang in enumerate(langs):
                files[f"{name}/{split}.{lang}"] = lines(sentences(name + split[0], rows, seed))
            files[f"{name}/{split}.n"] = lines(range(rows))
            files[f"{name}/{split}.note"] = lines("" if n % 200 else f"ü{n}" for n in range(rows))
    rows = {"pairs": [[name[:2], "en"] for name in sizes]} if pairs else {"lang": "en"}
    own = {"corpora": list(sizes), "tokenizer": WORD, "special_ids": {"mask": 4}, **rows, **dataset}
    own |= {"segment_mb": segment_mb} if segment_mb else {}
    return {"corpora": config, "datasets": {"d": own}}, files
