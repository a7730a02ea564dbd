"""Hash input files in parallel, each only if it was written to since it was last hashed."""

import json
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corpusmill.files import replace_text
from corpusmill.recipe import File, stamp
from loaders.errors import InputError
from loaders.manifest import digest

CACHE = "digests.json"

_LARGE_BYTES = 2**26  # one such file keeps every thread busy
# A file this new could be written again within the same tick of its file system's clock.
_SETTLED_SECONDS = 2


def hash_files(paths: Iterable[Path], work: Path) -> dict[Path, File]:
    cache_path = work / CACHE
    cache = json.loads(cache_path.read_bytes()) if cache_path.is_file() else {}
    threads, settled = len(os.sched_getaffinity(0)), time.time() - _SETTLED_SECONDS
    try:
        status = {path: path.stat() for path in paths}
        stamps = {path: stamp(found) for path, found in status.items()}
        digests = {p: old[1] for p in status if (old := cache.get(str(p))) and old[0] == stamps[p]}
        new = [path for path in status if path not in digests]
        digests |= {p: digest(p, threads) for p in new if status[p].st_size >= _LARGE_BYTES}
        small = [path for path in new if path not in digests]
        with ThreadPoolExecutor(threads) as pool:
            shares = [small[start::threads] for start in range(threads)]
            for share in pool.map(lambda share: {path: digest(path) for path in share}, shares):
                digests |= share
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if keep := {str(p): (stamps[p], digests[p]) for p in new if status[p].st_ctime < settled}:
        replace_text(cache_path, json.dumps(cache | keep))
    return {
        path: File(
            path=_nameable(path),
            bytes=found.st_size,
            blake3=digests[path],
            stamp=stamps[path] if found.st_ctime < settled else "",
        )
        for path, found in status.items()
    }


def _nameable(path: Path) -> str:
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        raise InputError(f"The name of {str(path)!a} is not UTF-8. Rename it.") from None
