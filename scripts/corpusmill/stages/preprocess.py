"""A shard's rows after the user's hook. A row that it drops is null in every column."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corpusmill.stages.shards import read_shard, write_blocks
from corpusmill.stages.tasks import Preprocess
from loaders.errors import InputError
from loaders.hook import Hook, load_hook


def run(task: Preprocess, output: Path, threads: int) -> None:
    hook = load_hook(task.hook.files["hook"].checked(), task.function)
    names = ["text"] if len(task.text.columns) == 1 else ["source", "target", "prompt"]
    schema = pa.schema([(name, pa.large_string()) for name in names])
    write_blocks(output, schema, _blocks(task, hook, len(names)))


def _blocks(task: Preprocess, hook: Hook, width: int) -> Iterator[list[pa.Array]]:
    langs = task.text.columns
    for block in read_shard(task.text).to_batches():
        columns: list[list[bytes | None]] = [[] for _ in range(width)]
        for row, texts in enumerate(zip(*(block[lang].to_pylist() for lang in langs), strict=True)):
            try:
                result = hook.apply(texts, langs, task.split, task.corpus)
                values = (*result.texts, result.prompt) if result else (None,) * width
                for column, value in zip(columns, values, strict=False):
                    column.append(None if value is None else value.encode())
            except (InputError, UnicodeEncodeError) as error:
                name = task.names[block[".file"][row].as_py()]
                cure = "" if isinstance(error, InputError) else ". Return valid text from the hook."
                raise InputError(f"{name}, line {block['.line'][row]}: {error}{cure}") from None
        yield [pa.array(column, pa.large_string()) for column in columns]
