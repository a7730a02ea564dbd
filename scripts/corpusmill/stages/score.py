"""A shard's rows through the user's function, a block at a time: a number for each."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import normalized, string, to_numpy
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Unkeyed
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.cache import once_a_job, until_the_job_ends
from corpusmill.shards.receipts import Findings
from corpusmill.shards.scores import write_scores
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import FIELD_TYPES, TextShard, field_column
from corpusmill.store.hook_files import as_original, copy_hook
from corpusmill.store.unlisted import Watch, watching
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import FieldType, prefixed
from loaders.text.engines import NormalForm
from loaders.text.hook import HOOK_ROLE, load_hook

BLOCK_ROWS, BLOCK_BYTES = 4096, 2**22


class ScoreTask(Task):
    key: Unkeyed[str]  # in the config
    sides: tuple[str, ...]
    langs: tuple[str, ...]  # by side
    fields: dict[str, FieldType]
    text: TextShard  # as read
    prepared: TextShard  # after the hook
    normalize: NormalForm | None
    files: InputFiles
    copy_at: str | None  # of a second file with the same text, which may find others beside it
    function: str
    origin: Unkeyed[TextOrigin]

    rule = "score"
    cost = Cost(1, 0)  # the user's model

    def run(self, output: Path, threads: int) -> Findings:
        scorer = _scorer(self.key, self.files.model_dump_json(), self.function)
        with scorer.running():
            write_scores(output, _blocks(self, scorer))
        return scorer.watch.findings()


class _Scorer:
    """The user's file is run once for all of a job's tasks, and with it whatever it loads."""

    def __init__(self, key: str, files: InputFiles, function: str) -> None:
        self._original = self._path = files.files[HOOK_ROLE].checked()
        self.watch = Watch(files, key)
        if with_files := len(files.files) > 1:
            scratch = TemporaryDirectory(prefix=".", dir=Path("score").absolute())
            self._path = copy_hook(files, Path(until_the_job_ends.enter_context(scratch)))
        with self.running():
            self.hook = load_hook(self._path, function, with_files=with_files, key=key)
            self.watch.note_imports(self.hook)

    @contextmanager
    def running(self) -> Iterator[None]:
        with as_original(self._path, self._original), watching(self.watch):
            yield


@once_a_job
def _scorer(key: str, files: str, function: str) -> _Scorer:
    return _Scorer(key, InputFiles.model_validate_json(files), function)


def _blocks(task: ScoreTask, scorer: _Scorer) -> Iterator[Array]:
    is_row = task.text.readable()
    for (span, read), (_, texts) in zip(task.text.batches(), task.prepared.blocks(), strict=True):
        table, scores = _table(task, read, texts), np.full(len(read), np.nan)
        # A row that an edit or the hook has dropped is null on every side.
        is_dropped = np.all([to_numpy(column.is_null()) for column in texts], 0)
        every = np.flatnonzero(is_row[span] & ~is_dropped)
        count = max(-(-len(every) // BLOCK_ROWS), -(-table.nbytes // BLOCK_BYTES))
        for rows in filter(len, np.array_split(every, max(count, 1))):
            try:
                scores[rows] = _numbers(scorer.hook.call(table.take(rows)), len(rows))
            except InputError as error:
                first, last = (task.origin.of_row(task.text, span.start + rows[n]) for n in (0, -1))
                last = last.removeprefix(f"{first.rpartition(', ')[0]}, ")
                where = f"{first} to {last}" if len(rows) > 1 else first
                raise InputError(f"{where}: {task.key} ({task.function}): {error}") from None
        yield scores


def _table(task: ScoreTask, read: pa.RecordBatch, texts: list[pa.Array]) -> pa.Table:
    columns = {
        x: normalized(column, task.normalize) for x, column in zip(task.sides, texts, strict=True)
    }
    for side, lang in zip(task.sides, task.langs, strict=True):
        columns[prefixed(side, "lang")] = pa.repeat(string(lang), len(read))
    for name, type in task.fields.items():
        is_read = field_column(name) in read.schema.names  # another corpus may have it
        columns[name] = (
            read[field_column(name)] if is_read else pa.nulls(len(read), FIELD_TYPES[type])
        )
    return pa.table(columns)


def _numbers(result: Any, rows: int) -> Array:
    """From a list, or an array of NumPy, Arrow, pandas or torch."""
    listed = result
    if hasattr(result, "isna") and hasattr(result, "to_numpy"):  # pandas has a null of its own
        listed = result.to_numpy(object, na_value=None)
    listed = listed.to_pylist() if hasattr(listed, "to_pylist") else listed
    listed = listed.tolist() if hasattr(listed, "tolist") else listed
    cure = "Return one number for each row of the table, or None where there is none."
    if not isinstance(listed, list | tuple):
        raise InputError(f"it returned {result!r:.60} for {rows:,} rows. {cure}")
    if len(listed) != rows:
        raise InputError(f"it returned {len(listed):,} results for {rows:,} rows. {cure}")
    for kind in set(map(type, listed)):
        if not issubclass(kind, numbers.Real | np.bool_ | None):
            wrong = next(value for value in listed if type(value) is kind)
            raise InputError(f"it returned {wrong!r:.60} for a row. {cure}")
    try:
        return np.array(listed, np.float64)
    except OverflowError:
        raise InputError("it returned a number too large for a float. Scale it down.") from None
