"""Every conversation of a shard as piece ids, with the spans of them that a model learns."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corpusmill.arrays import to_lists, to_numpy
from corpusmill.config.recipe import File
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.origin import TextOrigin
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.store.template import template_source
from corpusmill.tokenizers.encode import Encoder, encoder, slow_reason
from loaders.errors import InputError
from loaders.format.columns import Ragged, narrowest
from loaders.text.chat import ChatFormat, FramedRows
from loaders.text.chat_template import TODAY

_WARNINGS = {
    "spelled": "{count} conversations spell a special token. It stays text, where `transformers` "
    "would take it for the token. If they were framed already, give the bare messages.",
    "left_out": "the chat template leaves out {count} messages or tool calls. Drop their "
    "conversations with `preprocess`, or name a template that writes them.",
    "printed": "{count} messages have a list of parts as their content, and the chat template "
    "writes it with its brackets and keys. Join each list's texts with `preprocess`.",
}


class TokenizeChatsTask(Task):
    name: Unkeyed[str]
    text: TextShard  # one column
    engine: Output
    template: File
    is_config: bool  # the template is within a tokenizer_config.json
    read: Unkeyed[TextShard]  # for messages
    origin: Unkeyed[TextOrigin]
    total_bytes: Unkeyed[int]  # of all such tasks


def run(task: TokenizeChatsTask, output: Path, threads: int) -> Findings:
    engine, notes = TokenizerFile.read(task.engine), Counter[str]()
    dtype = narrowest(engine.size - 1)
    try:
        chat, encode = _loaded(task.engine, task.template, task.is_config, task.total_bytes)
    except InputError as error:
        raise InputError(f"{task.name}.chat, from {task.template.path}: {error}") from None

    def blocks() -> Iterator[tuple[pa.Array, pa.Array]]:
        for own, (texts,) in task.text.blocks():
            rows = FramedRows(notes=notes)
            for row, text in enumerate(texts.to_pylist(), own.start):
                try:
                    chat.add(rows, text or "")
                except InputError as error:
                    raise InputError(f"{task.origin.of_row(task.read, row)}: {error}") from None
            ids, loss = chat.encode(rows, lambda x: encode(pa.array(x, pa.large_string()), None))
            absent = to_numpy(texts.is_null()) if texts.null_count else None
            yield to_lists(Ragged(ids.values.astype(dtype), ids.offsets), absent), to_lists(loss)

    IdsFile.write_with_loss(output, dtype, blocks(), engine.unknown)
    warnings = []
    if why_slow := slow_reason(chat.engine):
        warnings.append(
            f"{task.name}.tokenizer takes the slow path, as {why_slow}. Use more cores."
        )
    if chat.template.asks_the_date:
        warnings.append(
            f"{task.name}: the chat template asks for today's date, and gets {TODAY:%d %B %Y}, so "
            "that the version does not depend on the day. For another, write it in a copy of the "
            "template, and name that with `chat: {template: FILE}`."
        )
    counted = {f"{task.name}: {_WARNINGS[note]}": count for note, count in notes.items() if count}
    return Findings(warnings, counted=counted)


@once_a_job
def _loaded(engine: str, template: File, is_config: bool, size: int) -> tuple[ChatFormat, Encoder]:
    chat = ChatFormat(TokenizerFile.files(engine), template_source(template, is_config))
    chat.check()
    return chat, encoder(chat.engine, size)
