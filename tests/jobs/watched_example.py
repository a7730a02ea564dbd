"""Run an example unchanged, noting the rows it trains on. The last rank may die at a step."""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

from loaders.runtime.loader import Loader

log, fatal_step, example = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
forever = Loader.forever


def watched(loader):
    loader._with_index = True
    log.mkdir(exist_ok=True)
    with (log / f"{rank}.jsonl").open("w", buffering=1) as file:
        for step, batch in enumerate(forever(loader), 1):
            if step == fatal_step and rank == ranks - 1:
                os.kill(os.getpid(), signal.SIGKILL)
            batch.pop("source_index", None)
            state = loader.state_dict()
            epoch = state["epoch"] - state["ended"]
            print(json.dumps({"epoch": epoch, "rows": batch.pop("index").tolist()}), file=file)
            yield batch


Loader.forever = watched
sys.argv, sys.path[0] = sys.argv[3:], str(example.parent)
runpy.run_path(str(example), run_name="__main__")
