"""Apply the rules that look across shards to one shard of train."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from corpusmill.cleaning.reasons import REASONS
from corpusmill.stages.clean import NO_SENTENCE
from corpusmill.stages.deduplicate import ROW_BITS
from corpusmill.stages.shards import read_arrays, read_table, write_arrays
from corpusmill.stages.tasks import Mask
from loaders.rows import Array


def run(task: Mask, output: Path, threads: int) -> None:
    arrays = read_arrays(task.clean)
    reason = arrays["reason"].copy()
    destination = np.zeros_like(reason)

    def drop(rows: Array, why: str) -> None:
        reason[rows & (reason == 0) & (destination == 0)] = REASONS.index(why)

    for file in task.duplicates:
        for chunk in read_table(file)["place"].chunks:
            reason[own_rows(chunk.to_numpy(), task.shard)[1]] = REASONS.index("duplicate")
    evaluation = [side for file in task.evaluation for side in sentences(read_arrays(file))]
    overlaps = _shares(arrays, evaluation)
    drop(overlaps & task.drop_eval_overlap, "eval_overlap")
    if task.held_out:
        held = read_arrays(task.held_out)
        ours, rows = own_rows(held["place"], task.shard)
        destination[rows] = held["destination"][ours]
        for name in ("row.read", "row.prepared"):
            drop(_among(arrays[name], held[name]), "holdout_duplicate")
        overlaps |= _shares(arrays, sentences(held))
        overlaps[rows] = False
        drop(overlaps & task.drop_eval_overlap, "eval_overlap")
    notes = {"eval_overlap": int(overlaps.sum())}
    write_arrays(output, {"reason": reason, "destination": destination}, notes)


def own_rows(places: Array, shard: int) -> tuple[slice, Array]:
    """The part of sorted `places` that lies in a shard, and its rows there."""
    part = slice(*places.searchsorted([shard << ROW_BITS, (shard + 1) << ROW_BITS]))
    return part, places[part] - (shard << ROW_BITS)


def sentences(arrays: Mapping[str, Array]) -> list[Array]:
    return [array for name, array in arrays.items() if name.startswith("sentence.")]


def _shares(arrays: Mapping[str, Array], others: list[Array]) -> Array:
    found = np.zeros(len(arrays["reason"]), bool)
    if others:
        known = np.concatenate(others)
        for side in sentences(arrays):
            found |= _among(side, known[known != NO_SENTENCE])
    return found


def _among(hashes: Array, known: Array) -> Array:
    """np.isin, without sorting the long side."""
    if not len(known):
        return np.zeros(len(hashes), bool)
    known = np.sort(known)
    return np.asarray(known[np.minimum(known.searchsorted(hashes), len(known) - 1)] == hashes)
