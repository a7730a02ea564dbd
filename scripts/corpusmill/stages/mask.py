"""Apply the rules that look across shards to one shard of train."""

from pathlib import Path

import numpy as np

from corpusmill.cleaning.reasons import REASONS
from corpusmill.stages.deduplicate import ROW_BITS
from corpusmill.stages.overlap import among, overlapping
from corpusmill.stages.shards import kept_text, read_arrays, read_table, write_arrays
from corpusmill.stages.tasks import Mask
from loaders.rows import Array


def run(task: Mask, output: Path, threads: int) -> None:
    arrays = read_arrays(task.clean)
    reason = arrays["reason"].copy()
    destination = arrays.get("destination", np.zeros_like(reason)).copy()

    def drop(rows: Array, why: str) -> None:
        reason[rows & (reason == 0) & (destination == 0)] = REASONS.index(why)

    for file in task.duplicates:
        for chunk in read_table(file)["place"].chunks:
            reason[own_rows(chunk.to_numpy(), task.shard)[1]] = REASONS.index("duplicate")
    if task.held_out:
        held = read_arrays(task.held_out)
        ours, rows = own_rows(held["place"], task.shard)
        destination[rows] = held["destination"][ours]
        for name in ("row.read", "row.prepared"):
            drop(among(arrays[name], np.sort(held[name])), "holdout_duplicate")
    drop(overlapping(task.clean, task.evaluation), "eval_overlap")
    verdicts = {"reason": reason, "destination": destination}
    sizes = [array for name, array in arrays.items() if name.startswith("bytes.")]
    write_arrays(output, verdicts, kept_text(verdicts, sizes))


def own_rows(places: Array, shard: int) -> tuple[slice, Array]:
    """The part of sorted `places` that lies in a shard, and its rows there."""
    part = slice(*places.searchsorted([shard << ROW_BITS, (shard + 1) << ROW_BITS]))
    return part, places[part] - (shard << ROW_BITS)
