"""The tasks that give rows their `context`. They follow all rules, so that none judges it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from corpusmill.config.datasets import Context
from corpusmill.planning.collect import Graph
from corpusmill.planning.judging import ShardOutcome
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.table import PlannedShard
from corpusmill.shards.text import TextShard
from corpusmill.stages.context import AddContextTask, DocumentRows, FindTailsTask, JoinTailsTask


def plan_context(
    graph: Graph, context: Context, outcomes: Sequence[ShardOutcome], shards: Sequence[PlannedShard]
) -> Iterator[tuple[TextShard, ...]]:
    """Yield each shard's texts with their context, by destination."""
    both = zip(outcomes, shards, strict=True)
    for _, run in groupby(both, lambda item: (item[1].group, item[1].splits)):
        of_run, planned = zip(*run, strict=True)
        by_destination = (
            _with_context(graph, context, of_run, planned, destination)
            for destination in range(len(planned[0].splits))
        )
        yield from zip(*by_destination, strict=True)


def _with_context(
    graph: Graph,
    context: Context,
    outcomes: Sequence[ShardOutcome],
    shards: Sequence[PlannedShard],
    destination: int,
) -> list[TextShard]:
    """Plan it for one group's shards of one split. Destinations with one text share their tasks."""
    schema = outcomes[0].shard.schema
    if context.by not in schema.of_kind("field"):
        return [shard.files.prepared[destination] for shard in shards]
    every = [
        DocumentRows(
            read=shard.files.text,
            text=shard.files.prepared[destination],
            filtered=shard.files.filtered,
            by=context.by,
            sides=schema.sides,
        )
        for shard in shards
    ]
    tails = [
        graph.add(FindTailsTask(rows=rows, before=context.before, shard=n), outcomes[n].shard.size)
        for n, rows in enumerate(every[:-1])
    ]

    def join(branches: Branches[str]) -> str:
        parts = (*branches.items, *branches.outputs)
        return parts[0] if len(parts) == 1 else graph.add(JoinTailsTask(tails=parts), 0)

    all_tails, texts = reduced(tails, str, join) if tails else None, []
    for number, (rows, outcome) in enumerate(zip(every, outcomes, strict=True)):
        task = AddContextTask(
            rows=rows,
            before=context.before,
            separator=context.separator,
            shard=number,
            tails=all_tails if number else None,
            origin=outcome.source.origin,
        )
        texts.append(TextShard(file=graph.add(task, outcome.shard.size), columns=schema.sides))
    return texts
