"""Every row of one column of a shard, dropped or not, as piece ids. A null text stays null."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_lists
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.tokenizers.encode import Encoder, encoder, slow_reason
from loaders.format.columns import Ragged, narrowest
from loaders.text.engines import open_engine


class TokenizeTask(Task):
    name: Unkeyed[str]
    text: TextShard  # one column
    engine: Output
    lang: str
    total_bytes: Unkeyed[int]  # of all such tasks

    rule = "tokenize"
    cost = Cost(5, 10)

    def run(self, output: Path, threads: int) -> Findings:
        engine = TokenizerFile.read(self.engine)
        dtype = narrowest(engine.size - 1)
        encode, final_eos, why_slow = _loaded(self.engine, self.total_bytes)

        def blocks() -> Iterator[pa.Array]:
            for _, (texts,) in self.text.blocks():
                filled = texts.fill_null("")
                if final_eos and not self.text.is_prompt:
                    filled = pc.replace_substring_regex(filled, final_eos, "")
                ids = encode(filled, self.lang)
                rows = Ragged(ids.values.astype(dtype, copy=False), ids.offsets)
                yield to_lists(rows, nulls_of=texts)

        IdsFile.write(output, dtype, blocks(), engine.unknown)
        if not why_slow:
            return Findings()
        return Findings(
            [
                f"{self.name} takes the slow path, as {why_slow}. Its ids are right, but "
                "tokenizing takes many times as long. Give the build more cores, or choose "
                "another tokenizer."
            ]
        )


@once_a_job
def _loaded(file: str, total_bytes: int) -> tuple[Encoder, str | None, str | None]:
    engine = open_engine(TokenizerFile.files(file))
    return encoder(engine, total_bytes), engine.final_eos, slow_reason(engine)
