"""Checking what a job's tasks read against its checksums, each part once."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

from corpusmill.errors import DamageError
from corpusmill.keys import inputs_read_whole
from corpusmill.models import Model
from corpusmill.shards.receipts import Receipt, receipt_path
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard

_Slice = tuple[str, int, int]  # an output, the slice's index, and of how many


class InputChecker:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._receipts: dict[str, Receipt] = {}
        self._intact: set[_Slice] = set()

    def receipts(self, names: Iterable[str]) -> dict[str, Receipt]:
        found = {}
        for name in names:
            receipt = self._receipts.get(name) or Receipt.read(Path(), name) or _damaged([name])
            found[name] = self._receipts[name] = receipt
        return found

    def check(self, task: Task) -> None:
        values = [value for name, value in vars(task).items() if name not in task.read_in_part]
        slices = {(text.file, text.index, text.count) for text in _text_shards(values)}
        sliced = {file for file, _, _ in slices}
        whole = [
            (name, 0, 1)
            for name in inputs_read_whole(task, task.read_in_part)
            if name not in sliced
        ]
        self._check([*sorted(slices), *whole])

    def check_whole(self, names: Iterable[str]) -> None:
        self._check([(name, 0, 1) for name in dict.fromkeys(names)])

    def _check(self, slices: list[_Slice]) -> None:
        new = [part for part in slices if part not in self._intact]
        receipts = self.receipts(name for name, _, _ in new)
        with ThreadPoolExecutor(self._threads) as pool:
            matches = pool.map(lambda x: receipts[x[0]].checksums.match(Path(x[0]), *x[1:]), new)
            self._intact.update(part for part, match in zip(new, matches, strict=True) if match)
        if damaged := [part[0] for part in new if part not in self._intact]:
            _damaged(damaged)


def _text_shards(value: Any) -> Iterator[TextShard]:
    if isinstance(value, TextShard):
        yield value
    elif isinstance(value, Model | tuple | list):
        for item in vars(value).values() if isinstance(value, Model) else value:
            yield from _text_shards(item)


def _damaged(names: list[str]) -> NoReturn:
    for name in names:
        receipt_path(Path(), name).unlink(missing_ok=True)
    raise DamageError(
        f"{Path(names[0]).absolute()} was damaged after it was written. Build again, which makes "
        "it anew. If that happens again, check the disk."
    )
