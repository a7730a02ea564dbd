"""The tasks that run the user's hook."""

from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.scatter import Shard
from corpusmill.shards.text import TextShard
from corpusmill.stages.preprocess import LeavingRows, PreprocessTask
from loaders.format.schema import Schema


def plan_hook(
    graph: Graph, recipe: Recipe, shard: Shard, leaving: LeavingRows | None = None
) -> TextShard:
    """The shard's text as it goes to cleaning and to the tokenizers."""
    dataset = recipe.dataset
    if not dataset.preprocess:
        return shard.text
    hook = recipe.resources["preprocess"]
    own = hook.files["hook"]
    task = PreprocessTask(
        row_schema=Schema.of(
            dataset.columns, dataset.field_types(recipe.corpora), bool(dataset.chat)
        ),
        text=shard.text,
        hook=hook,
        copy_at=graph.copy_at(own),
        function=dataset.hook_function,
        split=shard.split,
        corpus=shard.corpus,
        leaving=leaving,
        origin=shard.origin,
    )
    size = shard.size // 16 if leaving else shard.size
    file = graph.add("preprocess", task, size, hook=own.path)
    return TextShard(file=file, columns=dataset.columns)
