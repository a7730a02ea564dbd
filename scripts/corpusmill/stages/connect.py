"""Link each row of some shards straight to the first row of its cluster.

A task sees the links that start in its own shards. Where they join rows of earlier shards, it links
those to each other, for the task of those shards, which runs after it. A second round goes from the
first shards to the last, and follows each link that ends in earlier shards to its end.
"""

from pathlib import Path

import numpy as np

from corpusmill.cleaning.components import lowest_connected
from corpusmill.keys import Output
from corpusmill.shards.near import Links
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from loaders.format.columns import Array

PASS_LINKS = 4_000_000  # wait in memory, beside one for each linked row


class ConnectTask(Task):
    first: int  # of the shards
    last: int
    links: tuple[Output, ...]
    finished: tuple[Output, ...] = ()  # in the second round: of all earlier shards

    read_in_part = frozenset({"links", "finished"})


def run(task: ConnectTask, output: Path, threads: int) -> None:
    parts = [[np.empty(0, np.int64)] * 3]
    for file in task.links:
        for part in Links.read(file).of_shards(task.first, task.last):
            parts.append(part)
            if sum(len(own[0]) for own in parts[1:]) > max(PASS_LINKS, len(parts[0][0])):
                parts = [_to_firsts(parts)]
    later, earlier, places = _to_firsts(parts)
    for table in (table for file in task.finished for table in Links.read(file).tables):
        rows, (_, further, their_places) = table.find(earlier)
        earlier[rows], places[rows] = further, their_places
    Links((SortedTable.of(later, earlier, places),)).write(output)


def _to_firsts(parts: list[list[Array]]) -> list[Array]:
    """Links that make the same clusters: one from each row but the first of each, to that first."""
    later, earlier, places = map(np.concatenate, zip(*parts, strict=True))
    rows, nodes = np.unique(np.concatenate([later, earlier]), return_inverse=True)
    lowest = lowest_connected(len(rows), nodes[: len(later)], nodes[len(later) :])
    by_node = np.zeros(len(rows), np.int64)
    by_node[nodes[len(later) :]] = places
    others = np.flatnonzero(lowest != np.arange(len(rows)))
    return [rows[others], rows[lowest[others]], by_node[lowest[others]]]
