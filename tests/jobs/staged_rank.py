"""One rank of a staged epoch, which notes each batch's digest, and may die after a step.

python staged_rank.py REF STAGE STAGE_MB OPTIONS_JSON LOG FATAL_STEP [STATE_JSON]
"""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import loaders


def digest(batch):
    return hashlib.sha1(batch["input_ids"].numpy().tobytes()).hexdigest()


if __name__ == "__main__":
    reference, stage, stage_mb, options, log, fatal_step, *state = sys.argv[1:]
    data = loaders.load(reference, stage, stage_mb=float(stage_mb))
    loader = loaders.PackedLoader(data["train"], **json.loads(options))
    for own in state:
        loader.load_state_dict(json.loads(own))
    with Path(log).open("w", buffering=1) as file:
        for step, batch in enumerate(loader, 1):
            print(digest(batch), file=file)
            if step == int(fatal_step):
                Path(f"{log}.state").write_text(json.dumps(loader.state_dict()))
                os.kill(os.getpid(), signal.SIGKILL)
