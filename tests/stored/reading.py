"""What a user can read from an artifact, and get from a loader, by documented calls alone.

The recorder runs these functions under a release, and the tests run them under today's code.
"""

import io
import json
from contextlib import redirect_stdout

import loaders
from corpusmill.cli import main

SENTENCES = ["w7 w8 w300", "A dog runs.", "Die Köchin sieht 中."]
SPECIAL_ROLES = ["pad_id", "bos_id", "eos_id", "unk_id", "mask_id"]


def contents(reference):
    """Return an artifact's version, rows, tokenizers and dropped records as plain JSON values."""
    data = loaders.load(reference)
    with redirect_stdout(io.StringIO()) as listing:
        assert main(["dropped", str(reference), "--json"]) == 0
    return {
        "version": data.version,
        "splits": {name: _rows(split) for name, split in data.items()},
        "tokenizers": {name: _vocabulary(found) for name, found in data.tokenizers.items()},
        "dropped": json.loads(listing.getvalue()),
    }


def _rows(split):
    """Return each row's record in the split's table, with the ids that indexing gives."""
    records = split.to_arrow().to_pylist()
    for record, row in zip(records, split, strict=True):
        record["tensors"] = {key: None if ids is None else ids.tolist() for key, ids in row.items()}
    return records


def _vocabulary(tokenizer):
    encoded = [tokenizer.encode(sentence) for sentence in SENTENCES]
    return {
        "tokens": list(tokenizer.dictionary.tokens),
        "roles": {role: getattr(tokenizer, role) for role in SPECIAL_ROLES},
        "special_ids": sorted(tokenizer.special_ids),
        "encoded": encoded,
        "decoded": [tokenizer.decode(ids) for ids in encoded],
    }


def open_source(store, source):
    """Open `dataset` or `dataset/corpus` as a split, or a dict of `Mix` arguments as a mix."""
    if isinstance(source, str):
        dataset, _, corpus = source.partition("/")
        split = loaders.load(store / dataset)["train"]
        return split.select(corpus=corpus) if corpus else split
    arguments = dict(source)
    sources = {name: open_source(store, name) for name in arguments.pop("sources")}
    if "schedule" in arguments:
        arguments["schedule"] = {int(start): x for start, x in arguments["schedule"].items()}
    return loaders.Mix(sources, **arguments)


def make_ranks(store, loader, source, options, world_size):
    """Return the loader of each rank of a job."""
    return [
        getattr(loaders, loader)(
            open_source(store, source), **options, with_index=True, rank=rank, world_size=world_size
        )
        for rank in range(world_size)
    ]


def tokens_in(batches, special_ids):
    """Return the sorted ids of the text in these batches, with any masking undone."""
    found = []
    for batch in batches:
        if "labels" in batch:
            matrices = [batch["labels"].where(batch["labels"] != -100, batch["input_ids"])]
        else:
            matrices = [batch[key] for key in ("source", "target", "tokens") if key in batch]
        for matrix in matrices:
            if "source" in batch and len(matrix) != len(batch["index"]):
                matrix = matrix.T  # The batch is time-major.
            # A spare rank repeats a row under the index -1.
            found += matrix[batch["index"] != -1].flatten().tolist()
    return sorted(token for token in found if token not in special_ids)


def special_ids_of(store, source):
    name = source if isinstance(source, str) else source["sources"][0]
    data = loaders.load(store / name.partition("/")[0])
    return set().union(*(tokenizer.special_ids for tokenizer in data.tokenizers.values()))
