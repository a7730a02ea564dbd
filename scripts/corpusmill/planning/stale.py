"""Which outputs in the work folder can be used as they are."""

import os
from collections.abc import Sequence
from pathlib import Path

from corpusmill.planning.digests import hash_files
from corpusmill.planning.plan import PlannedTask
from corpusmill.planning.recorded import recorded_outputs
from corpusmill.shards.receipts import Receipt, state_of


def current_outputs(work: Path, store: Path, tasks: Sequence[PlannedTask]) -> dict[str, Receipt]:
    """Return the outputs that are whole, and were made from inputs that are current too."""
    receipts = recorded_outputs(work, tasks)
    unlisted = {Path(name) for receipt in receipts.values() for name in receipt.findings.unlisted}
    hashed = hash_files((p for p in unlisted if os.access(p, os.R_OK) and p.is_file()), work)
    states = {
        str(path): state_of(path, lambda p: hashed[p].blake3 if p in hashed else "")
        for path in unlisted
    }
    current: dict[str, Receipt] = {}
    for task in tasks:
        receipt = receipts.get(task.output)
        if (
            receipt
            and all(output in current for output in task.inputs)
            and receipt.findings.hook in ("", task.hook)
            and all(states[name] == was for name, was in receipt.findings.unlisted.items())
            and receipt.findings.is_stored(store)
            and receipt.checksums.match_quickly(work / task.output)
        ):
            current[task.output] = receipt
    return current
