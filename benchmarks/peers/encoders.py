"""The peers' tokenizers: python -m benchmarks.peers.encoders NAME MODEL TEXT SEPARATOR_IN_HEX

Each runs on one core, by its quickest way from a file of rows to ids.npy and lengths.npy in the
current folder. Prints the CPU seconds of loading the tokenizer and of the rest, after the imports.
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

BATCH_ROWS = 1000
Encode = Callable[[str, bytes], tuple[Any, Any]]  # a file and its separator, to ids and lengths


def gigatoken(library: Any, model: str) -> Encode:
    is_json = model.endswith(".json")
    tokenizer = library.Tokenizer(model) if is_json else library.Tokenizer.from_sentencepiece(model)

    def encode(text: str, separator: bytes) -> tuple[Any, Any]:
        source = library.TextFileSource([text], separator=separator)
        rows = tokenizer.encode_files(source, parallel=False).layout
        return np.asarray(rows.content.data), np.diff(rows.offsets.data)

    return encode


def tokie(library: Any, model: str) -> Encode:
    tokenizer = library.Tokenizer.from_json(model)

    def encode(text: str, separator: bytes) -> tuple[Any, Any]:
        ids, offsets = tokenizer.encode_files([text], separator)
        return ids, np.diff(offsets)

    return encode


def tokenizers(library: Any, model: str) -> Encode:
    tokenizer = library.Tokenizer.from_file(model)
    tokenizer.encode_special_tokens = True  # text that spells one stays text, as in a build

    def encode(text: str, separator: bytes) -> tuple[Any, Any]:
        ids, lengths = [], []
        for batch in _batches(text, separator):
            rows = [row.ids for row in tokenizer.encode_batch_fast(batch, add_special_tokens=False)]
            ids.append(np.fromiter(chain.from_iterable(rows), np.uint32))
            lengths += map(len, rows)
        return np.concatenate(ids), lengths

    return encode


def sentencepiece(library: Any, model: str) -> Encode:
    tokenizer = library.SentencePieceProcessor(model, num_threads=1)

    def encode(text: str, separator: bytes) -> tuple[Any, Any]:
        ids, lengths = [], []
        for batch in _batches(text, separator):
            rows = tokenizer.encode(batch, return_type="numpy")
            ids.append(np.concatenate(rows))
            lengths += map(len, rows)
        return np.concatenate(ids), lengths

    return encode


def _batches(text: str, separator: bytes) -> Iterator[list[str]]:
    rows = (
        Path(text).read_bytes().decode().removesuffix(separator.decode()).split(separator.decode())
    )
    return (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))


def measure(name: str, model: str, text: str, separator: str) -> dict[str, Any]:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    library = import_module(name)
    if name == "gigatoken":
        import_module("awkward")  # it would be imported while the clock runs
    gc.disable()
    start = time.process_time()
    try:
        encode = globals()[name](library, model)
    except RuntimeError as error:
        return {"refused": str(error).splitlines()[0]}
    loaded = time.process_time()
    ids, lengths = encode(text, bytes.fromhex(separator))
    np.save("ids.npy", ids)
    np.save("lengths.npy", lengths)
    return {"load": loaded - start, "encode": time.process_time() - loaded}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
