"""Several ranks of staged_rank.py, and the most room that their stage took."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def room_taken(folder):
    """Files that are listed at one moment and still there at the next, so never one too many."""
    paths = [Path(root, name) for root, _, names in os.walk(folder) for name in names]
    sizes = {}
    for path in paths:
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_blocks * 512
    return sum(size for path, size in sizes.items() if path.exists())


def run_ranks(reference, folder, stage_mb, options, ranks, fatal_step=0, state=None):
    """The batches' digests in the order of the steps, the peak, and the state of a killed run."""
    logs, runs = [folder / f"rank{rank}" for rank in range(ranks)], []
    for rank, log in enumerate(logs):
        own = json.dumps(options | {"rank": rank, "world_size": ranks})
        words = [
            reference,
            folder / "stage",
            stage_mb,
            own,
            log,
            fatal_step,
            *filter(None, [state]),
        ]
        script = Path(__file__).with_name("staged_rank.py")
        runs.append(subprocess.Popen([sys.executable, script, *map(str, words)]))
    peak = 0
    while any(run.poll() is None for run in runs):
        peak = max(peak, room_taken(folder / "stage"))
        time.sleep(0.02)
    assert [run.returncode for run in runs] == [-9 if fatal_step else 0] * ranks
    steps = zip(*(log.read_text().split() for log in logs), strict=True)
    state = Path(f"{logs[0]}.state").read_text() if fatal_step else None
    return [digest for step in steps for digest in step], peak, state
