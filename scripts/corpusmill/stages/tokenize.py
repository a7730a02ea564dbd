"""Every row of a shard, dropped or not, as piece ids. A null text stays null."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corpusmill.arrays import to_lists, to_numpy
from corpusmill.stages.shards import read_file_notes, read_files, runs, write_blocks
from corpusmill.stages.tasks import Tokenize
from corpusmill.tokenizers.encode import encoder
from loaders.engines import open_engine
from loaders.rows import Ragged, narrowest


def run(task: Tokenize, output: Path, threads: int) -> None:
    engines = {file: open_engine(read_files(file)) for file in set(task.engines)}
    dtypes = [narrowest(read_file_notes(file)["pieces"] - 1) for file in task.engines]
    sides = list(zip(task.engines, task.langs, strict=True))
    size = sum(texts.nbytes for part in runs(task.text) for _, block in part for texts in block)
    encoders = {file: encoder(engine, size) for file, engine in engines.items()}

    def column(number: int, blocks: list[pa.Array]) -> Iterator[pa.Array]:
        file, lang = sides[number]
        for texts in blocks:
            ids = encoders[file](texts.fill_null(""), lang)
            rows = Ragged(ids.values.astype(dtypes[number], copy=False), ids.offsets)
            yield to_lists(rows, to_numpy(texts.is_null()) if texts.null_count else None)

    def blocks() -> Iterator[tuple[pa.Array, ...]]:
        for part in runs(task.text):
            columns = [column(n, [block[n] for _, block in part]) for n in range(len(sides))]
            yield from zip(*columns, strict=True)

    types = [pa.large_list(pa.from_numpy_dtype(dtype)) for dtype in dtypes]
    write_blocks(output, pa.schema([(str(n), type) for n, type in enumerate(types)]), blocks())
