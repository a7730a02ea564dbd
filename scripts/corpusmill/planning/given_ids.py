"""The tasks for a shard whose corpus gives ids. They stand in for those that tokenize text."""

from collections.abc import Mapping

from corpusmill.planning.collect import Graph
from corpusmill.planning.judging import ShardOutcome
from corpusmill.planning.scatter import Shard
from corpusmill.readers.id_rows import IdRows
from corpusmill.shards.text import TextShard
from corpusmill.stages.take_ids import DecodeIdsTask, TakeIdsTask


def plan_taking(graph: Graph, source: Shard, text: TextShard, dictionary: str, size: int) -> str:
    """Return the output that holds the ids of one column."""
    corpus = source.origin.corpus
    assert isinstance(corpus, IdRows)
    task = TakeIdsTask(
        text=text, dictionary=dictionary, has_eos=corpus.has_eos, origin=source.origin
    )
    return graph.add(task, size)


def plan_stored_texts(
    graph: Graph,
    outcome: ShardOutcome,
    ids: Mapping[str, str],
    dictionaries: Mapping[str, str],
    *,
    destinations: int,
    keeps_text: bool,
) -> tuple[TextShard, ...]:
    """Return the shard's text by destination. It is decoded only where the artifact stores it."""
    shard = outcome.shard
    is_all_stored = keeps_text or not shard.is_train
    if not is_all_stored and destinations == 1:
        return (shard.prepared,)
    task = DecodeIdsTask(
        ids={side: ids[side] for side in dictionaries},
        dictionaries=dict(dictionaries),
        held_out=None if is_all_stored else outcome.verdicts,
    )
    file = graph.add(task, shard.size if is_all_stored else 0)
    decoded = TextShard(file=file, columns=tuple(dictionaries))
    return decoded if is_all_stored else shard.prepared, *[decoded] * (destinations - 1)
