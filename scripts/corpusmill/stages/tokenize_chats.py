"""Every conversation of a shard as piece ids, with the spans of them that a model learns."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from corpusmill.arrays import to_lists
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Output, Unkeyed
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.store.template import template_source
from corpusmill.tokenizers.encode import Encoder, encoder, slow_reason
from loaders.errors import InputError
from loaders.format.columns import Ragged, narrowest
from loaders.text.chat import ChatFormat, FramedRows, Learn
from loaders.text.chat_template import TODAY

_SPELLED = (
    "{count} conversations spell a special token. It stays text, where `transformers` would take "
    "it for the token. If they were framed already, give the bare messages."
)


class TokenizeChatsTask(Task):
    name: Unkeyed[str]
    text: TextShard  # one column
    engine: Output
    template: InputFiles
    learn: Learn
    arguments: str  # for the template, as JSON
    read: Unkeyed[TextShard]  # for messages
    origin: Unkeyed[TextOrigin]
    total_bytes: Unkeyed[int]  # of all such tasks

    rule = "tokenize"
    cost = Cost(5, 10)

    def run(self, output: Path, threads: int) -> Findings:
        engine, spelling_rows = TokenizerFile.read(self.engine), []
        dtype = narrowest(engine.size - 1)
        try:
            source = template_source(self.template)
            chat, encode = _loaded(
                self.engine, source, self.learn, self.arguments, self.total_bytes
            )
        except InputError as error:
            paths = " and ".join(file.path for file in self.template.files.values())
            raise InputError(f"{self.name}.chat, from {paths}: {error}") from None

        def blocks() -> Iterator[list[pa.Array]]:
            for block, (texts,) in self.text.blocks():
                rows = FramedRows()
                for row, text in enumerate(texts.to_pylist(), block.start):
                    try:
                        chat.add(rows, text or "")
                    except InputError as error:
                        raise InputError(f"{self.origin.of_row(self.read, row)}: {error}") from None
                ids, loss = chat.encode(
                    rows, lambda x: encode(pa.array(x, pa.large_string()), None)
                )
                spelling_rows.append(rows.spelling_rows)
                pieces = to_lists(Ragged(ids.values.astype(dtype), ids.offsets), nulls_of=texts)
                yield [pieces, to_lists(loss), pa.array(rows.left_out, pa.string())]

        IdsFile.write_with_loss(output, dtype, blocks(), engine.unknown)
        warnings = []
        if why_slow := slow_reason(chat.engine):
            warnings.append(
                f"{self.name}.tokenizer takes the slow path, as {why_slow}. Use more cores."
            )
        if chat.template.asks_the_date:
            warnings.append(
                f"{self.name}: the chat template asks for today's date, and gets "
                f"{TODAY:%d %B %Y}, so that the version does not depend on the day. For another, "
                "write it in a copy of the template, and name that with `chat: {template: FILE}`."
            )
        counted = {f"{self.name}: {_SPELLED}": sum(spelling_rows)} if any(spelling_rows) else {}
        return Findings(warnings, counted=counted)


@once_a_job
def _loaded(
    engine: str, source: str, learn: Learn, arguments: str, size: int
) -> tuple[ChatFormat, Encoder]:
    chat = ChatFormat(TokenizerFile.files(engine), source, learn, json.loads(arguments))
    chat.check()
    return chat, encoder(chat.engine, size)
