"""The tasks that rewrite text: the edits in their order, and then the user's hook."""

from collections import defaultdict
from collections.abc import Sequence

from corpusmill.config.recipe import Recipe
from corpusmill.edits.base import EachText, PlannedEdit, ShardEdit
from corpusmill.planning.collect import Graph
from corpusmill.planning.scatter import Shard
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import JobSetup, Task
from corpusmill.shards.text import TextShard
from corpusmill.stages.edit import EditTask
from corpusmill.stages.preprocess import LeavingRows, PreprocessTask
from loaders.text.edits.base import TextEdit
from loaders.text.hook import HOOK_ROLE, PREPROCESS


def plan_edits(graph: Graph, recipe: Recipe, shards: Sequence[DatasetShard]) -> None:
    """Set each shard's `edited`."""
    chain = _Chain(graph)
    for edit in recipe.dataset.edit.chain:
        chosen = [shard for shard in shards if shard.is_train or edit.is_for_all_text]
        if isinstance(edit, PlannedEdit):
            by_shard = edit.plan(chain, chosen)
        else:
            assert isinstance(edit, TextEdit)
            by_shard = [EachText(edit=edit)] * len(chosen)
        for shard, shard_edit in zip(chosen, by_shard, strict=True):
            chain.pending[shard].append((edit.key, shard_edit))
    for shard in shards:
        chain.text(shard)


class _Chain:
    """An `EditingPlan`. Edits that follow each other share a task, until one asks for the text."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.pending = defaultdict[DatasetShard, list[tuple[str, ShardEdit]]](list)

    def add(self, task: Task, size: int, *, setup: JobSetup | None = None) -> str:
        return self._graph.add(task, size, setup=setup)

    def text(self, shard: DatasetShard) -> TextShard:
        if edits := self.pending.pop(shard, None):
            task = EditTask(
                read=shard.read,
                text=shard.edited,
                sides=shard.schema.sides,
                roles=shard.schema.roles,
                langs=shard.langs,
                edits=tuple(edits),
            )
            shard.edited = TextShard(file=self.add(task, shard.size), columns=task.sides)
        return shard.edited


def plan_hook(
    graph: Graph,
    recipe: Recipe,
    shard: DatasetShard,
    source: Shard,
    leaving: LeavingRows | None = None,
) -> TextShard:
    """Return the shard's text as it goes to the rules and to the tokenizers."""
    dataset = recipe.dataset
    if not dataset.preprocess:
        return shard.edited
    hook, schema = recipe.resources[PREPROCESS], dataset.row_kind
    task = PreprocessTask(
        row_schema=schema.with_fields(dataset.field_types(recipe.corpora)),
        langs=shard.langs,
        text=shard.read,
        edited=shard.edited,
        hook=hook,
        copy_at=graph.copy_at(hook.files[HOOK_ROLE]),
        function=dataset.hook_function,
        split=shard.split,
        corpus=shard.corpus,
        leaving=leaving,
        origin=source.origin,
    )
    size = shard.size // 16 if leaving else shard.size
    file = graph.add(task, size, hook=hook.files[HOOK_ROLE].path)
    others = tuple(name for name in schema.of_kind("ids") if name not in schema.sides)
    return TextShard(file=file, columns=schema.sides, others=others)
