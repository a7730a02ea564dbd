"""The largest clusters of near-duplicates, from the rows that the dropped ones match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from corpusmill.cleaning.verdicts import NEAR_DUPLICATE
from corpusmill.report.runs import StoredRun
from corpusmill.report.shown import ShownRow
from corpusmill.shards.links import packed_places
from loaders.format.columns import Array
from loaders.format.rows import Dropped


@dataclass(frozen=True)
class Cluster:
    dropped: int
    first: ShownRow | None  # the row that the others match
    copies: list[ShownRow]


def largest_clusters(runs: Sequence[StoredRun], count: int, copies: int) -> Iterator[Cluster]:
    """`runs` are those of all splits, as a cluster's first row may have been held out."""
    found: dict[tuple[str, tuple[str, ...]], list[tuple[StoredRun, Array, Array]]] = {}
    for run in runs:
        for corpus, rows, places in _matched(run):
            found.setdefault((corpus, run.group.langs), []).append((run, rows, places))
    sizes = []
    for key, parts in found.items():
        places, counts = np.unique(np.concatenate([x for *_, x in parts]), return_counts=True)
        largest = np.argsort(-counts, kind="stable")[:count]
        sizes += [(int(counts[n]), key, places[n]) for n in largest]
    for size, key, place in sorted(sizes, key=lambda cluster: -cluster[0])[:count]:
        members = (
            run.shown(x) for run, rows, matched in found[key] for x in rows[matched == place]
        )
        firsts = _rows_at([x for x in runs if (x.group.corpus, x.group.langs) == key], place)
        yield Cluster(size, next(firsts, None), list(islice(members, copies)))


def _matched(run: StoredRun) -> Iterator[tuple[str, Array, Array]]:
    """By corpus: the run's near-duplicates, and the places of the rows that they match."""
    codes, reasons = run.verdicts()
    matched = run.stored.matched if isinstance(run.stored, Dropped) else None
    if matched and NEAR_DUPLICATE in reasons:
        rows = np.flatnonzero(codes == reasons.index(NEAR_DUPLICATE))
        sources, files, lines = (run.part_of(x)[rows] for x in vars(matched).values())
        for source in np.unique(sources).tolist():
            is_of_source = sources == source
            corpus, _ = run.record.manifest.match_sources[source]
            yield (
                corpus,
                rows[is_of_source],
                packed_places(files[is_of_source], lines[is_of_source]),
            )


def _rows_at(runs: Sequence[StoredRun], place: int) -> Iterator[ShownRow]:
    for run in runs:
        yield from map(run.shown, np.flatnonzero(run.places == place).tolist())
