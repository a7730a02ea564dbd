"""For each language: the share of its kept rows that trains the tokenizer, and their weight."""

from collections import Counter
from pathlib import Path

from corpusmill.keys import Output
from corpusmill.shards.counts import SampleRates
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import STAYING
from corpusmill.tokenizers.counting import WEIGHT_STEPS

MAX_WEIGHT = 1000


class SampleTask(Task):
    verdicts: tuple[Output, ...]  # by shard: its last verdicts
    langs: tuple[tuple[str | None, ...], ...]  # by shard and side; None for another tokenizer's
    temperature: float
    bytes: float

    rule = "count"
    read_in_part = frozenset({"verdicts"})

    def run(self, output: Path, threads: int) -> None:
        rows, size = Counter[str](), Counter[str]()
        for verdicts, langs in zip(self.verdicts, self.langs, strict=True):
            shard = STAYING.read(verdicts)
            for lang, column_bytes in zip(langs, shard.bytes, strict=True):
                if lang:
                    rows[lang] += shard.rows
                    size[lang] += column_bytes
        # A language with n rows should count as n^(1/temperature) of them.
        relative = {lang: max(n, 1) / max(*rows.values(), 1) for lang, n in sorted(rows.items())}
        boost = {lang: max(n ** (1 / self.temperature - 1), 1e-12) for lang, n in relative.items()}
        scale = self.bytes / max(sum(size[lang] * boost[lang] for lang in boost), 1)
        share = {lang: min(1.0, scale * boost[lang]) for lang in boost}
        weight = {lang: boost[lang] / share[lang] for lang in boost}
        least = min(weight.values())
        rounded = {
            lang: round(WEIGHT_STEPS * min(weight[lang] / least, MAX_WEIGHT)) / WEIGHT_STEPS
            for lang in boost
        }
        SampleRates(share, rounded).write(output)
