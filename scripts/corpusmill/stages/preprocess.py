"""A shard's rows after the user's hook. A row that it drops is null in every column."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.readers import lines_before
from corpusmill.receipts import Findings
from corpusmill.stages.hook_files import copy_hook
from corpusmill.stages.shards import padding, read_shard, verdicts, write_blocks
from corpusmill.stages.tasks import HeldOut, Preprocess
from corpusmill.stages.unlisted import watching
from loaders.errors import InputError
from loaders.hook import HOOK_ROLE, Hook, load_hook
from loaders.rows import Array


def run(task: Preprocess, output: Path, threads: int) -> Findings:
    original = task.hook.files[HOOK_ROLE].checked()
    with TemporaryDirectory(output.name, ".", output.parent) as scratch:
        # With `files`, it runs from a copy, so that it finds just what the artifact will hold.
        with_files = len(task.hook.files) > 1
        path = copy_hook(task.hook, Path(scratch).absolute()) if with_files else original
        try:
            with watching(original) as watch:
                hook = load_hook(path, task.function, with_files=with_files)
                _write(task, hook, output)
                watch.note_imports(hook)
        except InputError as error:
            message = str(error).replace(str(path), str(original))
            raise InputError(message.replace(str(path.parent), str(original.parent))) from None
    return watch.findings()


def _write(task: Preprocess, hook: Hook, output: Path) -> None:
    names = ["text"] if len(task.text.columns) == 1 else ["source", "target", "prompt"]
    schema = pa.schema([(name, pa.large_string()) for name in names])
    if not task.held_out:
        blocks = _blocks(task, hook, len(names), [task.split], ~padding(task.text))
    elif "split" in hook.extras:
        blocks = _blocks(task, hook, len(names), task.held_out.splits, _destinations(task.held_out))
    else:
        blocks = _as_in_train(task.held_out)
    write_blocks(output, schema, blocks)


def _destinations(held_out: HeldOut) -> Array:
    destination = verdicts(held_out.kept)[1]
    return np.asarray(destination * (destination <= len(held_out.splits)))


def _as_in_train(held_out: HeldOut) -> Iterator[list[pa.Array]]:
    """A hook that is not told the split has nothing new to say."""
    leaves, start = _destinations(held_out) > 0, 0
    for block in read_shard(held_out.prepared).to_batches():
        rows, start = leaves[start : start + len(block)], start + len(block)
        taken = pa.array(np.arange(len(block)), mask=~rows)
        yield [pc.take(column, taken) for column in block.columns]


def _blocks(
    task: Preprocess, hook: Hook, width: int, splits: Sequence[str], numbers: Array
) -> Iterator[list[pa.Array]]:
    """`numbers` has each row's position in `splits`, from 1. The hook does not see a row with 0."""
    langs, start = task.text.columns, 0
    for block in read_shard(task.text).to_batches():
        own, start = numbers[start : start + len(block)], start + len(block)
        rows, columns = np.flatnonzero(own), [[None] * len(block) for _ in range(width)]
        texts = zip(*(block[lang].take(rows).to_pylist() for lang in langs), strict=True)
        for row, number, row_texts in zip(rows.tolist(), own[rows].tolist(), texts, strict=True):
            try:
                result = hook.apply(row_texts, langs, splits[number - 1], task.corpus)
                values = (*result.texts, result.prompt) if result else ()
                for column, value in zip(columns, values, strict=False):
                    column[row] = None if value is None else value.encode()  # type: ignore[assignment]
            except (InputError, UnicodeEncodeError) as error:
                cure = "" if isinstance(error, InputError) else ". Return valid text from the hook."
                raise InputError(f"{_place(task, block, row)}: {error}{cure}") from None
        yield [pa.array(column, pa.large_string()) for column in columns]


def _place(task: Preprocess, block: pa.RecordBatch, row: int) -> str:
    origin = task.origin
    files = origin.sources[block[".file"][row].as_py()].checked()
    line = block[".line"][row].as_py() + lines_before(origin.corpus, files, origin.part)
    return f"{files.get('data') or files[task.text.columns[0]]}, line {line}"
