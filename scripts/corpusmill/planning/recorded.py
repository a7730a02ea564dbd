"""Which outputs have receipts. Snakemake's process asks this too, so it imports no config."""

from collections.abc import Sequence
from pathlib import Path

from corpusmill.files import names_in
from corpusmill.planning.plan import PlannedTask
from corpusmill.shards.receipts import RECEIPTS, Receipt, lineage


def recorded_outputs(work: Path, tasks: Sequence[PlannedTask]) -> dict[str, Receipt]:
    """Return those whose receipts fit their inputs' receipts. It looks at no other file."""
    keys, receipts = names_in(work / RECEIPTS), dict[str, Receipt]()
    for task in tasks:
        if task.key in keys and all(output in receipts for output in task.inputs):
            receipt = Receipt.read(work, task.output)
            if receipt and receipt.made_from == lineage(receipts[name] for name in task.inputs):
                receipts[task.output] = receipt
    return receipts
