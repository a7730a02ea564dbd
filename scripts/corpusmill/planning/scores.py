"""The tasks that run the user's scores. No verdict enters one, so no rule makes it run again."""

from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.scatter import Shard
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import JobSetup
from corpusmill.stages.score import ScoreTask
from loaders.text.hook import HOOK_ROLE

_MODEL_MB = 4000  # a guess at a user's, where the config does not say


def plan_score(graph: Graph, recipe: Recipe, name: str, shard: DatasetShard, source: Shard) -> str:
    dataset, key = recipe.dataset, f"scores.{name}"
    config, files = dataset.scores[name], recipe.resources[key]
    task = ScoreTask(
        key=key,
        sides=shard.schema.sides,
        langs=shard.langs,
        fields=dataset.field_types(recipe.corpora),
        text=shard.read,
        prepared=shard.prepared,
        normalize=shard.normalize,
        files=files,
        copy_at=graph.copy_at(files.files[HOOK_ROLE]),
        function=config.name,
        origin=source.origin,
    )
    setup = JobSetup(
        config.mem_mb or _MODEL_MB, gpus=config.gpu, threads=config.threads, minutes=config.runtime
    )
    path = files.files[HOOK_ROLE].path
    return graph.add(task, shard.size, setup=setup, affinity=config.name, hook=path)
