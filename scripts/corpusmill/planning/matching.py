"""The tasks of the rules that name the row which a dropped one matches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.cleaning.signatures import band_size
from corpusmill.config.base import TRAIN
from corpusmill.config.clean import NearDedup
from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import in_rounds
from corpusmill.planning.plan import JobSetup
from corpusmill.planning.scatter import Shard
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles
from corpusmill.stages.connect import ConnectTask
from corpusmill.stages.find_overlap import FindOverlapTask
from corpusmill.stages.index_eval import EvalShard, IndexEvalTask
from corpusmill.stages.match import MatchTask
from corpusmill.stages.number_lines import NumberedShard, NumberLinesTask
from corpusmill.stages.sign import SignTask

SHARDS_PER_MATCH, SHARDS_PER_CONNECT = 16, 128
_KERNELS = JobSetup(200, worth_mb=8)


@dataclass(frozen=True)
class Matching:
    graph: Graph
    recipe: Recipe
    shards: Sequence[Shard]  # the dataset's, then those of the corpora that are only compared with
    prepared: Sequence[TextShard]  # the text of the dataset's shards after the hook

    @property
    def train(self) -> list[int]:
        return [number for number, shard in enumerate(self.shards) if shard.split == TRAIN]

    @property
    def sources(self) -> tuple[tuple[str, str], ...]:
        """Each corpus, with the language of the file that a match names."""
        return tuple(sorted({(shard.corpus, shard.text.columns[0]) for shard in self.shards}))

    def starts(self, cleans: Sequence[str]) -> str:
        sources = {source: number for number, source in enumerate(self.sources)}
        shards = (
            NumberedShard(
                clean=clean,
                source=sources[shard.corpus, shard.text.columns[0]],
                first_file=shard.first_file,
                continues=shard.origin.part.index > 0,
            )
            for shard, clean in zip(self.shards, cleans, strict=True)
        )
        return self.graph.add("number_lines", NumberLinesTask(shards=tuple(shards)), 0)

    def overlaps(self, held_out: str | None = None) -> dict[int, str]:
        """By train shard: with the other splits, or else with the rows that are held out."""
        rule = self.recipe.dataset.overlap
        is_exact = rule.match == "exact"
        # A held-out row matches only whole, as it shares its corpus's boilerplate with the others.
        n = rule.n if rule.match == "ngram" and not held_out else None
        in_train = {number: position for position, number in enumerate(self.train)}

        def index(numbers: Sequence[int], indexes: Sequence[str], is_last: bool) -> str:
            shards = []
            for x in numbers:
                text, hooked = self._overlap_texts(x)
                shards.append(
                    EvalShard(text=text, hooked=hooked, number=x, in_train=in_train.get(x))
                )
            task = IndexEvalTask(
                shards=tuple(shards),
                indexes=tuple(indexes),
                held_out=held_out,
                is_exact=is_exact,
                n=n,
            )
            size = sum(self.shards[x].size for x in numbers)
            return self.graph.add("index_eval", task, size // 64 if held_out else size)

        numbers = [x for x in range(len(self.shards)) if (x in in_train) == bool(held_out)]
        if not (numbers and in_train):
            return {}
        indexed, found = in_rounds(numbers, index), {}
        setup = _KERNELS if n else None
        for x in in_train:
            text, hooked = self._overlap_texts(x)
            task = FindOverlapTask(text=text, hooked=hooked, index=indexed, is_exact=is_exact)
            found[x] = self.graph.add("find_overlap", task, self.shards[x].size, setup=setup)
        return found

    def clusters(self, rule: NearDedup, verdicts: Sequence[VerdictFiles]) -> dict[int, str]:
        """By train shard: the output that links its rows to the first rows of their clusters."""
        train, signed = self.train, {}
        for x in train:
            task = SignTask(
                text=self.shards[x].text,
                prepared=self._compared(x, self.prepared[x]),
                verdicts=verdicts[x],
                n=rule.n,
                band_size=band_size(rule.threshold),
            )
            signed[x] = self.graph.add("sign", task, self.shards[x].size, setup=_KERNELS)
        count = math.ceil(len(train) / SHARDS_PER_MATCH)
        size = sum(self.shards[x].size for x in train) // max(count, 1)
        tasks = (
            MatchTask(shards=signed, threshold=rule.threshold, index=index, count=count)
            for index in range(count)
        )
        return self._connected(tuple(self.graph.add("match", task, size) for task in tasks))

    def _connected(self, links: tuple[str, ...]) -> dict[int, str]:
        train = self.train
        runs = [train[x : x + SHARDS_PER_CONNECT] for x in range(0, len(train), SHARDS_PER_CONNECT)]

        def connect(run: list[int], links: Sequence[str], finished: Sequence[str] = ()) -> str:
            task = ConnectTask(
                first=run[0], last=run[-1], links=tuple(links), finished=tuple(finished)
            )
            return self.graph.add("connect", task, sum(self.shards[x].size for x in run))

        joined: list[str] = []
        for run in reversed(runs):
            joined.insert(0, connect(run, [*links, *joined]))
        finished = joined[:1]
        for run, own in zip(runs[1:], joined[1:], strict=True):
            finished.append(connect(run, [own], finished))
        return {x: own for run, own in zip(runs, finished, strict=True) for x in run}

    def _overlap_texts(self, number: int) -> tuple[ComparedText, ComparedText | None]:
        """Return a shard's compared sides as read, and after the hook if that runs on it."""
        dataset, read = self.recipe.dataset, self.shards[number].text
        if number >= len(self.prepared):
            return self._compared(number, read), None
        hooked = self.prepared[number]
        if dataset.overlap.side in dataset.columns:
            side = dataset.columns.index(dataset.overlap.side)
            read, hooked = (text.column(text.columns[side]) for text in (read, hooked))
        is_changed = hooked != read
        return self._compared(number, read), self._compared(number, hooked) if is_changed else None

    def _compared(self, number: int, text: TextShard) -> ComparedText:
        shard = self.shards[number]
        return ComparedText(
            text=text,
            normalize=self.recipe.dataset.clean.normalize,
            is_chat=self.recipe.corpora[shard.corpus].is_chat,
        )
