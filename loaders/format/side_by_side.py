"""Transfers in several threads, which hold up neither Ctrl-C nor the end of the program.

A ThreadPoolExecutor would do both, as the interpreter waits for all its tasks before it ends: for
a window that is being read ahead, or for minutes of retries during an outage. No thread outlives a
call here unless it is interrupted, so a forked child inherits no pool.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Return each item's result. After a failure, finish what was begun, and raise the first."""
    if len(items) <= 1:
        return list(map(function, items))
    futures = [Future[Result]() for _ in items]
    waiting = deque(zip(items, futures, strict=True))

    def work() -> None:
        while True:
            try:
                item, future = waiting.popleft()
            except IndexError:
                return
            try:
                future.set_result(function(item))
            except BaseException as error:
                waiting.clear()
                future.set_exception(error)

    workers = [Thread(target=work, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        waiting.clear()
    # Items are begun in order, so a failed one comes before any that was never begun.
    return [future.result() for future in futures]
