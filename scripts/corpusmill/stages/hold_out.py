"""Choose the rows that leave train: for each pair, those with the smallest content hashes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from corpusmill.stages.deduplicate import ROW_BITS
from corpusmill.stages.mask import own_rows
from corpusmill.stages.shards import in_train, read_arrays, write_arrays
from corpusmill.stages.tasks import HoldOut
from loaders.errors import InputError
from loaders.rows import Array


def run(task: HoldOut, output: Path, threads: int) -> None:
    candidates = _candidates(task)
    places, destinations = [], []
    taken = np.empty(0, np.uint64)  # by an earlier split, in any direction
    for destination, (split, rows) in enumerate(task.rows, 1):
        chosen = []
        for langs, (hashes, place) in candidates.items():
            free = np.flatnonzero(~np.isin(hashes, taken))[:rows]
            if len(free) < rows:
                raise InputError(
                    f"holdout.{split} asks for {rows:,} rows of {'-'.join(langs)}, but train has "
                    f"only {len(free):,} distinct ones left. Lower it."
                )
            chosen.append(hashes[free])
            places.append(place[free])
            destinations.append(np.full(rows, destination, np.uint8))
        taken = np.concatenate([taken, *chosen])
    order = np.argsort(np.concatenate(places))
    held = {"place": np.concatenate(places)[order]}
    held["destination"] = np.concatenate(destinations)[order]
    parts = defaultdict(list)
    for shard in np.unique(held["place"] >> ROW_BITS).tolist():
        for name, array in read_arrays(task.shards[shard].clean).items():
            if name.startswith(("row.", "sentence.")):
                parts[name].append(array[own_rows(held["place"], shard)[1]])
    write_arrays(output, held | {name: np.concatenate(part) for name, part in parts.items()})


def _candidates(task: HoldOut) -> dict[tuple[str, ...], tuple[Array, Array]]:
    """By pair: enough of its smallest distinct hashes, ascending, and where each first stands."""
    enough = sum(rows for _, rows in task.rows) * len(set(task.langs))
    best = dict.fromkeys(task.langs, (np.empty(0, np.uint64), np.empty(0, np.int64)))
    for shard, langs in enumerate(task.langs):
        hashes, places = best[langs]
        new = read_arrays(task.shards[shard].clean)["row.read"]
        rows = np.flatnonzero(new < hashes[-1]) if len(hashes) == enough else np.arange(len(new))
        rows = rows[in_train(task.shards[shard])[rows]]
        hashes, first = np.unique(np.concatenate([hashes, new[rows]]), return_index=True)
        places = np.concatenate([places, rows + (shard << ROW_BITS)])[first]
        best[langs] = hashes[:enough], places[:enough]
    return best
