"""Every row of one column of a shard, dropped or not, as piece ids. A null text stays null."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corpusmill.arrays import to_lists, to_numpy
from corpusmill.receipts import Findings
from corpusmill.stages.cache import once_a_job
from corpusmill.stages.shards import read_file_notes, read_files, text_blocks, write_blocks
from corpusmill.stages.tasks import Tokenize
from corpusmill.tokenizers.encode import Encoder, encoder, slow_reason
from loaders.engines import open_engine
from loaders.rows import Ragged, narrowest


def run(task: Tokenize, output: Path, threads: int) -> Findings:
    notes = read_file_notes(task.engine)
    dtype = narrowest(notes["pieces"] - 1)
    encode, why_slow = _loaded(task.engine, task.total_bytes)

    def blocks() -> Iterator[list[pa.Array]]:
        for _, (texts,) in text_blocks(task.text):
            ids = encode(texts.fill_null(""), task.lang)
            rows = Ragged(ids.values.astype(dtype, copy=False), ids.offsets)
            yield [to_lists(rows, to_numpy(texts.is_null()) if texts.null_count else None)]

    schema = pa.schema([("ids", pa.large_list(pa.from_numpy_dtype(dtype)))])
    write_blocks(output, schema, blocks(), notes["unknown"])
    if not why_slow:
        return Findings()
    return Findings(
        [
            f"{task.name} takes the slow path, as {why_slow}. Its ids are right, but tokenizing "
            "takes many times as long. Give the build more cores, or choose another tokenizer."
        ]
    )


@once_a_job
def _loaded(file: str, total_bytes: int) -> tuple[Encoder, str | None]:
    engine = open_engine(read_files(file))
    return encoder(engine, total_bytes), slow_reason(engine)
