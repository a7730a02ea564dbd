"""Building a rank's batches ahead of the loop, in a thread or in worker processes."""

import atexit
from collections import deque
from queue import SimpleQueue
from threading import Event, Lock, Thread

import torch
from torch.utils.data import DataLoader

from loaders.batches.builder import Arrays
from loaders.runtime.rank_epoch import Chunks, RankEpoch

_PATIENCE_SECONDS = 5  # for the chunk that is being built when its loop ends
_RESTING_SECONDS = 0.02  # of the thread, after the loop was back before it had begun
_HANDING_SECONDS = 1e-4  # more than a loop takes for a batch if it does nothing else


def feed(rest: RankEpoch, num_workers: int, prefetch: int) -> Chunks:
    """Yield the chunks in order. Closing the generator ends its thread or its workers."""
    ahead = -(-prefetch // rest.chunk_steps)
    if num_workers:
        return _from_workers(rest, num_workers, max(ahead, 1))
    return _from_thread(rest, ahead) if prefetch else rest.built()


def _from_thread(rest: RankEpoch, ahead: int) -> Chunks:
    """Yield chunks, of which a thread builds up to `ahead` while the loop is busy.

    Two busy threads take twice as long as one, as they pass the GIL to and fro. So the thread first
    pauses for as long as a loop without work would need for the last chunk. A loop that is back by
    then builds the next one itself. An executor would keep the program alive after Ctrl-C for as
    long as a transfer stalls.
    """
    chunks, building, is_awaited, has_ended = rest.built(), Lock(), Event(), Event()
    built: deque[list[Arrays] | BaseException | None] = deque()
    pauses: SimpleQueue[float | None] = SimpleQueue()  # one for each chunk taken; None at the end

    def build_ahead() -> None:
        while (pause := pauses.get()) is not None:
            if is_awaited.wait(pause):
                # Even to wake for each chunk would slow such a loop. Only the last pause counts.
                has_ended.wait(_RESTING_SECONDS)
                while pauses.qsize() > 1:
                    pauses.get()
                continue
            while len(built) < ahead and not is_awaited.is_set():
                with building:
                    try:
                        built.append(next(chunks, None))
                    except BaseException as error:
                        built.append(error)
        with building:
            chunks.close()

    def take() -> list[Arrays] | None:
        is_awaited.set()
        if not built:
            with building:  # the thread may be in the middle of this very chunk
                if not built:
                    return next(chunks, None)
        if isinstance(batches := built.popleft(), BaseException):
            raise batches
        return batches

    def end() -> None:
        has_ended.set()
        is_awaited.set()
        pauses.put(None)
        thread.join(_PATIENCE_SECONDS)

    thread = Thread(target=build_ahead, name="corpusmill-prefetch", daemon=True)
    thread.start()
    atexit.register(end)
    try:
        while (batches := take()) is not None:
            is_awaited.clear()
            pauses.put(len(batches) * _HANDING_SECONDS)
            yield batches
    finally:
        if not has_ended.is_set():  # or else the program is ending, and its modules may be gone
            atexit.unregister(end)
            end()


def _from_workers(rest: RankEpoch, workers: int, ahead: int) -> Chunks:
    # Arrays travel by pipe, not in shared memory, so kill -9 leaves nothing behind. A generator
    # of its own keeps DataLoader from drawing on the one that seeds the user's dropout.
    stock = DataLoader(
        rest,
        batch_size=None,
        num_workers=workers,
        prefetch_factor=ahead,
        collate_fn=list,
        generator=torch.Generator("cpu"),
    )
    with torch.device("cpu"):  # DataLoader draws its seed into a tensor on the default device
        chunks = iter(stock)
    try:
        yield from chunks
    finally:
        # Left to its __del__, the workers would live as long as any traceback that holds it.
        chunks._shutdown_workers()  # type: ignore[attr-defined]
