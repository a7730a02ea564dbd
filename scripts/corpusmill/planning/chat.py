"""A chat dataset's template, and the tasks that apply it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.datasets import Chat, Dataset
from corpusmill.config.recipe import InputFiles
from corpusmill.config.tokenizers import ArtifactConfig, PretrainedConfig
from corpusmill.files import replacing
from corpusmill.planning.collect import Graph
from corpusmill.planning.resources import hub_file
from corpusmill.planning.scatter import Shard
from corpusmill.planning.vocabulary import PlannedEngine
from corpusmill.readers import Located
from corpusmill.shards.text import TextShard
from corpusmill.stages.tokenize_chats import TokenizeChatsTask
from corpusmill.store.template import TOKENIZER_CONFIG
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE

_JOB_MB = 16  # a template takes longer over this much text than a tokenizer takes to load


def locate_template(dataset: Dataset, resources: Mapping[str, Located], base: Path) -> Located:
    """`resources` has the tokenizer's files."""
    if isinstance(dataset.chat, Chat):
        if not (path := base / Path(dataset.chat.template).expanduser()).is_file():
            raise InputError(
                f"chat.template: there is no file {path}. Paths are relative to the config file."
            )
        return Located({CHAT_TEMPLATE: path})
    ((key, config),) = dataset.tokenizers.items()
    tokenizer = resources[key]
    folder = next(iter(tokenizer.files.values())).parent
    path = (folder.parents[1] if isinstance(config, ArtifactConfig) else folder) / CHAT_TEMPLATE
    if isinstance(config, PretrainedConfig) and tokenizer.revision and not path.exists():
        _download(config.path, tokenizer.revision, path)
    if path.is_file() and path.stat().st_size:
        return Located({CHAT_TEMPLATE: path})
    if TOKENIZER_CONFIG not in tokenizer.files:
        raise InputError(
            f"chat: {folder} has no chat template. Name one with `chat: {{template: FILE}}`."
        )
    return Located({TOKENIZER_CONFIG: tokenizer.files[TOKENIZER_CONFIG]})


def _download(name: str, commit: str, path: Path) -> None:
    """An empty file says that the model has none, so that later builds need no network."""
    found = hub_file(name, path.name, commit)
    with replacing(path) as scratch:
        scratch.write_bytes(found.read_bytes() if found else b"")


@dataclass(frozen=True)
class PlannedChat:
    """Stands for an engine, where rows are conversations."""

    name: str
    engine: PlannedEngine
    template: InputFiles
    shards: dict[tuple[str, int], Shard]  # by the file and the slice of each text made from it

    def tokenize(self, graph: Graph, text: TextShard, lang: str, size: int, total: int) -> str:
        engine, shard = self.engine, self.shards[text.file, text.index]
        ((role, file),) = self.template.files.items()
        task = TokenizeChatsTask(
            name=self.name,
            text=text,
            engine=engine.output,
            template=file,
            is_config=role == TOKENIZER_CONFIG,
            read=shard.text,
            origin=shard.origin,
            total_bytes=total,
        )
        setup = replace(engine.setup, memory_mb=2 * engine.setup.memory_mb, worth_mb=_JOB_MB)
        return graph.add("tokenize_chats", task, size, uses=engine.library, setup=setup)
