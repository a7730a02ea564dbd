"""A chat dataset's template, and the tasks that apply it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.datasets import Dataset
from corpusmill.config.recipe import Recipe
from corpusmill.files import replacing
from corpusmill.planning.collect import Graph
from corpusmill.planning.files import existing_file
from corpusmill.planning.pretrained import hub_file
from corpusmill.planning.scatter import Shard
from corpusmill.planning.vocabulary import PlannedEngine
from corpusmill.readers import Located
from corpusmill.shards.text import TextShard
from corpusmill.stages.tokenize_chats import TokenizeChatsTask
from corpusmill.store.template import TOOL_USE
from corpusmill.tokenizers.config import ArtifactConfig, PretrainedConfig
from corpusmill.tokenizers.layouts import TOKENIZER_CONFIG
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE

_JOB_MB = 16  # a template takes longer over this much text than a tokenizer takes to load


def locate_template(
    dataset: Dataset, resources: Mapping[str, Located], base: Path, cache: Path
) -> Located:
    """`resources` has the tokenizer's files."""
    if named := dataset.chat_settings.template:
        return Located({CHAT_TEMPLATE: existing_file("chat.template", named, base, cache)})
    ((key, config),) = dataset.tokenizers.items()
    tokenizer = resources[key]
    folder = next(iter(tokenizer.files.values())).parent
    found = {}
    for name in (CHAT_TEMPLATE, TOOL_USE):
        path = (folder.parents[1] if isinstance(config, ArtifactConfig) else folder) / name
        if isinstance(config, PretrainedConfig) and tokenizer.revision and not path.exists():
            _download(config.path, tokenizer.revision, name, path)
        if not (path.is_file() and path.stat().st_size):
            break
        found[name] = path
    if found:
        return Located(found)
    if TOKENIZER_CONFIG not in tokenizer.files:
        raise InputError(
            f"chat: {folder} has no chat template. Name one with `chat: {{template: FILE}}`."
        )
    return Located({TOKENIZER_CONFIG: tokenizer.files[TOKENIZER_CONFIG]})


def _download(model: str, commit: str, name: str, path: Path) -> None:
    """An empty file says that the model has none, so that later builds need no network."""
    found = hub_file(model, name, commit)
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(found.read_bytes() if found else b"")


@dataclass(frozen=True)
class PlannedChat:
    """Stands for an engine, where rows are conversations."""

    recipe: Recipe
    engine: PlannedEngine
    shards: dict[tuple[str, int], Shard]  # by the file and the slice of each text made from it

    def tokenize(self, graph: Graph, text: TextShard, lang: str, size: int, total: int) -> str:
        engine, shard = self.engine, self.shards[text.file, text.index]
        settings = self.recipe.dataset.chat_settings
        task = TokenizeChatsTask(
            name=f"datasets.{self.recipe.name}",
            text=text,
            engine=engine.output,
            template=self.recipe.resources["chat"],
            learn=settings.learn,
            arguments=json.dumps(settings.arguments),
            read=shard.text,
            origin=shard.origin,
            total_bytes=total,
        )
        setup = replace(engine.setup, memory_mb=2 * engine.setup.memory_mb, worth_mb=_JOB_MB)
        return graph.add(task, size, uses=engine.library, setup=setup)
