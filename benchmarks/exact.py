"""The fast paths against the libraries

Each tokenizer's ids are compared with its library's on every text file of the data folder and on
Python's standard library. Rows keep their line ends: runs of 1, 2, 4 and up to 64 lines in turn.
The figure is the MB of text on which they are equal.
"""

import gzip
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice, takewhile
from multiprocessing import get_context

import numpy as np
import pyarrow as pa

from benchmarks import inputs
from benchmarks.builds import CORES
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import empty
from corpusmill.tokenizers import encode
from loaders.text.engines import open_engine

LARGE = 10**10  # bytes: an encoder for this much takes the fastest path that it has


def texts(options: Options) -> Iterator[tuple[str, str]]:
    """Each with its name."""
    for path in sorted(filter(lambda path: path.is_file(), options.data.rglob("*"))):
        if path.suffix not in (".bin", ".idx", ".zip"):
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            encoding = "latin-1" if "latin1" in path.parent.name else "utf-8"
            yield str(path), content.decode(encoding, "replace")
    yield "the standard library", "\n".join(inputs.source_code())


def rows_of(text: str) -> pa.Array:
    lines = iter(text.splitlines(keepends=True))
    runs = ("".join(islice(lines, 2**power)) for power in cycle(range(7)))
    return pa.array(takewhile(bool, runs), pa.large_string())


def compare(options: Options, name: str) -> Result:
    folder = empty(options.scratch / "exact" / name)
    project, sample = Project(folder / "project"), inputs.write(folder / "a", ["A row."], "lines")
    project.build(corpus_of(sample), inputs.tokenizer(options, name))
    files = project.artifact().tokenizers["text"].path.iterdir()
    engine, size = open_engine({path.name: path.read_bytes() for path in files}), 0
    fast = encode.encoder(engine, LARGE)
    for source, text in texts(options):
        rows = rows_of(text := text[: options.scaled(len(text))])
        ours, plain = fast(rows, None), encode.plain(engine, None, rows)
        equal = all(map(np.array_equal, (ours.values, ours.offsets), (plain.values, plain.offsets)))
        require(equal, f"{name}'s ids on {source}")
        size += len(text.encode())
    slow = encode.slow_reason(engine)
    return Result(name, "MB", size / 1e6, note=f"**the slow path**: {slow}" if slow else "equal")


def measure(options: Options) -> Iterator[Result]:
    for name in inputs.TOKENIZERS:
        inputs.model_file(options, name)  # made here, one at a time
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        yield from pool.map(partial(compare, options), inputs.TOKENIZERS)


if __name__ == "__main__":
    report("exact", __doc__, measure)
