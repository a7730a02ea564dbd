"""The tasks that run the user's hook."""

from corpusmill.planning.collect import Graph
from corpusmill.planning.scatter import Shard
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks


def plan_hook(
    graph: Graph, recipe: Recipe, shard: Shard, corpus: str, held_out: tasks.HeldOut | None = None
) -> tasks.Text:
    """The shard's text as it goes to cleaning and to the tokenizers."""
    dataset = recipe.dataset
    if not dataset.preprocess:
        return shard.text
    hook = recipe.resources["preprocess"]
    own = hook.files["hook"]
    is_copy = graph.hooks.setdefault(own.blake3, own.path) != own.path
    task = tasks.Preprocess(
        text=shard.text,
        hook=hook,
        copy_at=own.path if is_copy else None,
        function=dataset.hook_function,
        split=shard.split,
        corpus=corpus,
        held_out=held_out,
        origin=shard.origin,
    )
    size = shard.size // 16 if held_out else shard.size
    file = graph.add("preprocess", task, size, hook=own.path)
    return tasks.Text(file=file, columns=dataset.columns)
