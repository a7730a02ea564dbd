"""Builds beside their peers: python -m benchmarks.build --peers PYTHON --dir SCRATCH

Medians of whole commands by the wall clock, each from an empty folder on all cores. The two sides
take turns.
"""

import gzip
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from huggingface_hub import hf_hub_download

import loaders
from benchmarks import corpus
from benchmarks.peers.builds import digest
from benchmarks.results import Result, arguments, report
from benchmarks.timing import BUILD, GPT2, empty, project, seconds
from corpusmill.job import run_job
from corpusmill.planning.freeze import plan_config
from corpusmill.tokenizers import encode
from loaders.engines import open_engine
from loaders.rows import Ragged

GENERATED = "generated 200 MB"


def inputs(data: Path, scratch: Path) -> dict[str, tuple[Path, int]]:
    """Each text, with the size of the BPE to train on it."""
    sides = [data / f"multi30k/train.{lang}.gz" for lang in ("de", "en")]
    tatoeba = (data / "tatoeba/cmn.txt").read_text("utf-8").splitlines()
    real = {
        "books": (corpus.paragraphs(data / "books"), 32_000),
        "Multi30k": (
            b"".join(gzip.decompress(p.read_bytes()) for p in sides).decode().split("\n"),
            8000,
        ),
        "Mandarin": ([line.split("\t")[1] for line in tatoeba], 8000),
    }
    texts = {GENERATED: (corpus.generated(data / "books", scratch, 200), 32_000)}
    for name, (rows, size) in real.items():
        texts[name] = (path := scratch / f"{name}.txt"), size
        path.write_text("".join(f"{row.strip()}\n" for row in rows if row.strip()), "utf-8")
    for name, (path, _) in texts.items():
        print(
            f"{name}: {path.stat().st_size:,} bytes, {corpus.distinct_words(path):,} distinct words"
        )
    return texts


def in_turns(ours: Callable[[], float], theirs: Callable[[], float], repeats: int) -> list[float]:
    times = [(ours(), theirs()) for _ in range(repeats)]
    print(f"  ours and theirs: {np.round(times, 2).tolist()}", file=sys.stderr)
    return [statistics.median(side) for side in zip(*times, strict=True)]


def require(equal: bool, what: str) -> None:
    if not equal:
        sys.exit(f"{what} differ, so the times do not compare.")


class Race:
    def __init__(self, peers: Path, scratch: Path, repeats: int) -> None:
        self.python, self.repeats = peers, repeats
        self.ours, self.theirs = scratch / "ours", scratch / "theirs"
        self.gpt2 = hf_hub_download(GPT2, "tokenizer.json")

    def peer(self, *words: Any) -> float:
        command = [self.python, "-m", "benchmarks.peers.builds", *map(str, words)]
        return seconds(command, empty(self.theirs))

    def build(self, text: Path, shard_mb: int = 64, **tokenizer: Any) -> float:
        return seconds(BUILD, project(self.ours, text, shard_mb=shard_mb, tokenizer=tokenizer))

    def stored(self) -> Ragged:
        return loaders.load(self.ours / "store/d")["train"].rows.ids["text"]

    def bpe(self, name: str, text: Path, size: int) -> Result:
        ours, theirs = in_turns(
            partial(self.build, text, type="sentencepiece", vocab_size=size),
            partial(self.peer, "sentencepiece_and_fairseq", text, size),
            self.repeats,
        )
        stored, tokenizer = self.stored(), loaders.load(self.ours / "store/d").tokenizers["text"]
        rows = text.read_text("utf-8").split("\n")[:-1]
        sample = range(0, len(rows), len(rows) // 20_000)
        require(all(stored[n].tolist() == tokenizer.encode(rows[n]) for n in sample), "Rows' ids")
        # Each side trains its own model, so only the number of tokens compares.
        tokens = next(self.theirs.glob("data-bin/*.bin")).stat().st_size // 2 - len(rows)
        note = f"{len(stored.values) / tokens - 1:+.2%} tokens; theirs: "
        note += (self.theirs / "phases").read_text()
        target = 15 if name == GENERATED else None
        work, peer = f"Build, BPE {size:,}, {name}", "SentencePiece, fairseq-preprocess"
        return Result(work, peer, "s", ours, theirs, theirs / ours, target, note)

    def pretrained(self, name: str, text: Path) -> Result:
        ours, theirs = in_turns(
            partial(self.build, text, type="pretrained", path=self.gpt2),
            partial(self.peer, "datasets_map", text, self.gpt2),
            self.repeats,
        )
        files = sorted(self.theirs.glob("out/*.arrow"))
        chunks = (b["input_ids"].flatten() for f in files for b in pa.ipc.open_stream(str(f)))
        require(digest(chunks) == digest([self.stored().values]), "GPT-2's ids")
        target = 6 if name == GENERATED else None
        return Result(
            f"Build, GPT-2, {name}", "datasets.map", "s", ours, theirs, theirs / ours, target
        )

    def stage(self, name: str, text: Path, shard_mb: int = 64) -> Result:
        """In CPU seconds after the imports. Each shard loads the tokenizer and starts cold."""
        self.build(text, shard_mb, type="pretrained", path=self.gpt2)
        plan = plan_config(self.ours / "config.yaml")

        def tokenize() -> float:
            start = time.process_time()
            with chdir(plan.work):
                for job in (job for job in plan.jobs if job.rule == "tokenize"):
                    run_job(plan.path, job.rule, job.key, 1)
            return time.process_time() - start

        def gigatoken() -> float:
            self.peer("gigatoken", text, self.gpt2)
            return float((self.theirs / "seconds").read_text())

        ours, theirs = in_turns(tokenize, gigatoken, self.repeats)
        stored = self.stored()
        require(np.array_equal(np.load(self.theirs / "ids.npy"), stored.values), "gigatoken's ids")
        size, target = text.stat().st_size / 1e6, 0.8 if name == GENERATED else None
        work = f"Tokenize stage, GPT-2, {name}"
        return Result(
            work, "gigatoken, cold", "MB/s", size / ours, size / theirs, theirs / ours, target
        )

    def check_gigatoken(self, data: Path) -> None:
        """Against `tokenizers`, on every text file of the data."""
        folder = loaders.load(self.ours / "store/d").tokenizers["text"].path
        engine = open_engine({path.name: path.read_bytes() for path in folder.iterdir()})
        fast, size = encode.encoder(engine, None), 0
        for path in sorted(filter(Path.is_file, data.rglob("*"))):
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            if path.suffix not in (".bin", ".idx", ".zip"):
                encoding = "latin-1" if "latin1" in path.parent.name else "utf-8"
                rows = content.decode(encoding, "replace").splitlines(keepends=True)
                texts = pa.array(
                    map("".join, np.array_split(np.array(rows, object), 500)), pa.large_string()
                )
                (ours,), plain = fast([texts]), encode.plain(engine, None, texts)
                require(np.array_equal(ours.values, plain.values), f"The ids of {path}")
                size += len(content)
        print(f"The gigatoken path equals tokenizers on all {size:,} bytes of text in {data.name}.")


def main() -> None:
    args = arguments(__doc__)
    race, results = Race(args.peers, args.dir, args.repeats), list[Result]()
    for name, (text, size) in inputs(args.data, args.dir).items():
        results += [race.bpe(name, text, size), race.pretrained(name, text), race.stage(name, text)]
        if name == GENERATED:
            results.append(race.stage(f"{name}, as one shard", text, shard_mb=256))
    race.check_gigatoken(args.data)
    report(results, args.dir / "build.json")


if __name__ == "__main__":
    main()
