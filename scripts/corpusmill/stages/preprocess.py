"""A shard's rows after the user's hook: a text for each of the schema's columns of ids."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import string, to_numpy
from corpusmill.cleaning.verdicts import BY_HOOK
from corpusmill.config.recipe import InputFiles
from corpusmill.files import scratch_folder
from corpusmill.keys import Output, Unkeyed
from corpusmill.models import Model
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard, field_column, write_prepared
from corpusmill.shards.verdicts import VERDICTS
from corpusmill.store.hook_files import as_original, copy_hook
from corpusmill.store.unlisted import Watch, watching
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import Schema
from loaders.text.hook import HOOK_ROLE, Hook, NamedDrop, load_hook

MOST_REASONS = 100  # that the hook may name in one shard


class LeavingRows(Model):
    """The rows that `holdout` takes from a shard of train."""

    verdicts: Output
    splits: tuple[str, ...]  # by destination, from 1
    prepared: TextShard  # what the hook made of them as rows of train

    def destinations(self) -> Array:
        destination = VERDICTS.read(self.verdicts).destination
        return np.asarray(destination * (destination <= len(self.splits)))


class PreprocessTask(Task):
    row_schema: Schema
    langs: tuple[str, ...]  # by side
    text: TextShard  # as read
    edited: TextShard
    hook: InputFiles
    copy_at: str | None  # of a second hook with the same text, which may find other files beside it
    function: str
    split: str
    corpus: str
    leaving: LeavingRows | None = None  # only these rows, each as a row of its new split
    origin: Unkeyed[TextOrigin]

    rule = "preprocess"
    cost = Cost(5, 8)  # the user's code

    def run(self, output: Path, threads: int) -> Findings:
        original = self.hook.files[HOOK_ROLE].checked()
        with scratch_folder(output) as scratch:
            # With `files`, it runs from a copy, so that it finds just what the artifact will hold.
            with_files = len(self.hook.files) > 1
            path = copy_hook(self.hook, scratch.absolute()) if with_files else original
            with as_original(path, original), watching(Watch(self.hook)) as watch:
                hook = load_hook(path, self.function, with_files=with_files)
                write_prepared(output, self.row_schema.of_kind("ids"), _prepared(self, hook))
                watch.note_imports(hook)
        return watch.findings()


def _prepared(task: PreprocessTask, hook: Hook) -> Iterator[list[pa.Array]]:
    if not task.leaving:
        is_shown = task.text.readable() & to_numpy(task.edited.reasons().is_null())
        return _blocks(task, hook, [task.split], is_shown)
    if "split" in hook.extras:
        return _blocks(task, hook, task.leaving.splits, task.leaving.destinations())
    return _as_in_train(task.leaving)


def _as_in_train(leaving: LeavingRows) -> Iterator[list[pa.Array]]:
    """A hook that is not told the split has nothing new to say."""
    leaves = leaving.destinations() > 0
    for rows, block in leaving.prepared.batches():
        taken = pa.array(np.arange(len(block)), mask=~leaves[rows])
        yield [pc.take(column, taken) for column in block.columns]


def _blocks(
    task: PreprocessTask, hook: Hook, splits: Sequence[str], numbers: Array
) -> Iterator[list[pa.Array]]:
    """`numbers` has each row's position in `splits`, from 1. The hook does not see a row with 0."""
    schema, langs = task.row_schema, task.langs
    sides, names = schema.sides, schema.of_kind("field") if "fields" in hook.extras else {}
    reasons, names_so_far = task.edited.reasons(), set[str]()
    for (span, block), (_, edited) in zip(task.text.batches(), task.edited.blocks(), strict=True):
        rows = np.flatnonzero(numbers[span])
        columns: dict[str, list[Any]] = {x: [None] * len(block) for x in schema.of_kind("ids")}
        texts = zip(*(side.take(rows).to_pylist() for side in edited), strict=True)
        named = [BY_HOOK] * len(block)
        fields = {name: _field(block, name) for name in names}
        for row, number, read in zip(
            rows.tolist(), numbers[span][rows].tolist(), texts, strict=True
        ):
            try:
                values = {name: column[row] for name, column in fields.items()}
                given = dict(zip(sides, read, strict=True))
                result = hook.apply(
                    given, langs, splits[number - 1], task.corpus, values, schema.is_chat
                )
                if isinstance(result, NamedDrop):
                    named[row] = f"{BY_HOOK}:{result.reason}"
                    _note_reason(result.reason, names_so_far)
                for name, text in result.items() if isinstance(result, dict) else ():
                    columns[name][row] = None if text is None else text.encode()
            except (InputError, UnicodeEncodeError) as error:
                cure = "" if isinstance(error, InputError) else ". Return valid text from the hook."
                where = task.origin.of_row(task.text, span.start + row)
                raise InputError(f"{where}: {error}{cure}") from None
        arrays = [pa.array(column, pa.large_string()) for column in columns.values()]
        is_dropped = np.all([to_numpy(array.is_null()) for array in arrays], 0)
        why = pc.coalesce(reasons[span], pa.array(named, pa.large_string()))
        yield [*arrays, pc.if_else(is_dropped, why, string(None))]


def _note_reason(reason: str, earlier: set[str]) -> None:
    earlier.add(reason)
    if len(earlier) > MOST_REASONS:
        raise InputError(
            f"The hook has given more than {MOST_REASONS} reasons, such as {reason!r}. Name a kind "
            "of row, and not the row itself."
        )


def _field(block: pa.RecordBatch, name: str) -> list[Any]:
    """Another corpus of the dataset may be the one that has it."""
    is_read = field_column(name) in block.schema.names
    return block[field_column(name)].to_pylist() if is_read else [None] * len(block)
