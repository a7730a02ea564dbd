"""The kept rows that are not the same in two artifacts which were built from the same inputs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from corpusmill.arrays import repeats
from corpusmill.formatting import counted
from corpusmill.report.runs import StoredRun, stored_runs
from corpusmill.store.record import Record
from loaders.format.columns import Array, Field, Ragged, Scalars
from loaders.format.rows import Rows

NAMED = 5  # rows of each kind

_PLACE = np.dtype([("file", np.int64), ("line", np.int64), ("repeat", np.int64)])

_GroupName = tuple[str, str, tuple[str, ...]]  # a split, a corpus and its languages


def differing_rows(old: Record, new: Record) -> Iterator[str]:
    """Yield a line for each group and kind of difference, with its count and its first rows."""
    before, after = _kept_runs(old), _kept_runs(new)
    for name in before | after:
        split, corpus, langs = name
        for kind, places in _differences(before.get(name, []), after.get(name, [])).items():
            if len(places):
                first = places[:NAMED].tolist()
                named = [f"{old.origin(corpus, file, langs[0])}:{line}" for file, line, _ in first]
                languages = "-".join(dict.fromkeys(langs))
                yield (
                    f"{split}, {corpus} {languages}: {counted(len(places), 'row')} {kind}: "
                    f"{', '.join(named)}{', ...' if len(places) > NAMED else ''}"
                )


def _kept_runs(record: Record) -> dict[_GroupName, list[StoredRun]]:
    found: dict[_GroupName, list[StoredRun]] = {}
    for run in stored_runs(record):
        if isinstance(run.stored, Rows):
            found.setdefault((run.split, run.group.corpus, run.group.langs), []).append(run)
    return found


def _differences(old: list[StoredRun], new: list[StoredRun]) -> dict[str, Array]:
    """Return the places of one group's rows that differ, by how they do."""
    places, new_places = _places(old), _places(new)
    contents, new_contents = (
        np.concatenate([np.empty(0, np.uint64), *map(_contents, runs)]) for runs in (old, new)
    )
    if np.array_equal(places, new_places) and np.array_equal(contents, new_contents):
        return {}
    shared, at, new_at = np.intersect1d(places, new_places, return_indices=True)
    return {
        "only in the artifact": np.delete(places, at),
        "only in the rebuild": np.delete(new_places, new_at),
        "with other ids or fields": shared[contents[at] != new_contents[new_at]],
    }


def _places(runs: list[StoredRun]) -> Array:
    places = np.empty(sum(map(len, runs)), _PLACE)
    if runs:
        places["file"] = np.concatenate([run.part_of(run.stored.file) for run in runs])
        places["line"] = np.concatenate([run.part_of(run.stored.line) for run in runs])
        places["repeat"] = repeats(places["file"], places["line"])
    return places


def _contents(run: StoredRun) -> Array:
    """Return uint64 [rows]: a hash of each row's ids, loss spans and fields."""
    rows = run.stored
    assert isinstance(rows, Rows)
    total = np.zeros(len(run), np.uint64)
    columns = {**rows.ids, **rows.fields, **{f".{x}": y for x, y in rows.spans.items()}}
    for name, column in columns.items():
        total += _hashes(column, run.rows, xxh3_64_intdigest(name.encode()))
    return total


def _hashes(column: Field, rows: range, seed: int) -> Array:
    """Return uint64 [rows], with 0 for an empty row, as a split may leave out an empty column."""
    if isinstance(column, Scalars):
        column = Ragged(column.values[rows.start :], np.arange(len(rows) + 1), column.missing)
        edges = column.offsets
    else:
        assert isinstance(column, Ragged)
        edges = column.offsets[rows.start : rows.stop + 1]
    hashes = np.array(
        [
            xxh3_64_intdigest(column.values[start:stop].data, seed) if start < stop else 0
            for start, stop in pairwise(edges.tolist())
        ],
        np.uint64,
    )
    if column.missing is not None:
        hashes[column.missing[rows.start : rows.stop]] = seed
    return hashes
