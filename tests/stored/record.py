"""Record what a release stores, and what it reads back. Do this once for each new format.

    PYTHONPATH=RELEASE:RELEASE/scripts python tests/stored/record.py FORMAT

RELEASE is a checkout of the released commit. The project is built in /project, which must not
exist, so that no private path enters the manifests. With `later` for FORMAT, it records
`project.later_runs` on the store of format 2.
"""

import gzip
import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import project
import reading

from tests.building import write

PROJECT = Path("/project")


def record_run(store, loader, stages, world_size, epoch):
    """Make the run, save its state, and let that same run go on to the end of its epoch."""
    state = None
    for stage in stages:
        ranks = reading.make_ranks(store, loader, stage["source"], stage["options"], world_size)
        for rank in ranks:
            if state is None:
                rank.set_epoch(epoch)
            else:
                rank.load_state_dict(state, strict=False)
        loops = [iter(rank) for rank in ranks]
        for loop in loops:
            assert len(list(islice(loop, stage["steps"]))) == stage["steps"]
        state = json.loads(json.dumps(ranks[0].state_dict()))
    assert state["epoch"] == epoch
    rest = [batch for loop in loops for batch in loop]
    return {
        "loader": loader,
        "source": stage["source"],
        "options": stage["options"],
        "world_size": world_size,
        "state": state,
        "tokens_left": reading.tokens_in(rest, reading.special_ids_of(store, stage["source"])),
    }


def write_entries(path, entries):
    path.write_bytes(gzip.compress(json.dumps(entries).encode(), mtime=0))


def record(folder, config, files, runs):
    PROJECT.mkdir()
    try:
        write(PROJECT, config, files)
        subprocess.run([sys.executable, "-P", "-m", "corpusmill", "build"], cwd=PROJECT, check=True)
        store = folder / "store"
        shutil.copytree(PROJECT / "store", store, ignore=shutil.ignore_patterns(".*"))
    finally:
        shutil.rmtree(PROJECT)
    contents = {name: reading.contents(store / name) for name in config["datasets"]}
    write_entries(folder / "contents.json.gz", contents)
    states = {name: record_run(store, **run) for name, run in runs.items()}
    write_entries(folder / "states.json.gz", states)


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format{sys.argv[1]}"
    if sys.argv[1] == "later":
        store, runs = folder.with_name("format2") / "store", project.later_runs()
        states = {name: record_run(store, **run) for name, run in runs.items()}
        write_entries(folder.with_name("later_states.json.gz"), states)
    elif sys.argv[1] == "1":
        record(folder, *project.first_project(), project.first_runs())
    else:
        record(folder, *project.whole_project(), project.all_runs())
