"""`tokenize`, in MB of text per CPU second

Ours is the text's size over the CPU seconds in the logs of all `tokenize` jobs of a default build.
These are each job's own, after the imports that the fork server has done for it. A peer runs in a
new process on one core, and is timed from loading the tokenizer, after its imports, to ids on disk.
Where a peer is timed on every nth row, its encoding time is scaled to the whole text, and its
loading time counts once. The prose's figures are medians, and the others are single runs.
"""

import json
import shutil
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import run_peer
from loaders.format.columns import Ragged

BYTE_LEVEL = {"tokenizers": 30, "gigatoken": 0.8}
TARGETS: dict[str, dict[str, float]] = {
    "Llama 3": BYTE_LEVEL,
    "GPT-2": BYTE_LEVEL,
    "Pythia": BYTE_LEVEL,
    "SmolLM2": BYTE_LEVEL,
    "Mistral": {"gigatoken": 1.5},
    "our BPE": {"gigatoken": 1.5},
    "XLM-R": {"tokie": 1},
    "T5": {"tokie": 1},
    "BERT": {"tokie": 1},
    "our unigram": {"sentencepiece": 2},
}
# One of each family, for the quick run. Our own tokenizers know only English, so they get prose.
FAMILIES = "Llama 3", "SmolLM2", "Mistral", "XLM-R", "BERT", "our unigram"
# The most text that a peer is timed on. gigatoken, whose cache keeps growing, gets all of it.
SAMPLE_MB = {"tokenizers": 4, "tokie": 25, "sentencepiece": 10}


@dataclass(frozen=True)
class Text:
    name: str
    rows: list[str]
    corpus: Config
    separator: bytes  # between the rows of the peers' file
    size: int  # of the rows, each with its separator


def text_of(folder: Path, name: str, rows: list[str], format: str) -> Text:
    corpus = corpus_of(inputs.write(folder / name, rows, format), format)
    size = sum(len(row.encode()) + 1 for row in rows)
    separator = b"\n" if format == "lines" else b"\0"
    return Text(f"{name} ({size / 1e6:.3g} MB)", rows, corpus, separator, size)


@dataclass
class Peer:
    """One peer's runs with one tokenizer on one text."""

    options: Options
    library: str
    model: Path
    text: Text
    times: list[float] = field(default_factory=list)
    note: str = ""

    @property
    def step(self) -> int:
        most = self.options.scaled(SAMPLE_MB.get(self.library, 10**6) * 10**6)
        return max(1, round(self.text.size / most))

    def run(self, project: Project) -> None:
        text, path = self.text, self.options.scratch / "inputs" / f"{self.text.name}-{self.step}"
        if not path.exists():
            path.write_bytes(text.separator.join(row.encode() for row in text.rows[:: self.step]))
        arguments = self.library, self.model, path, text.separator.hex()
        said = json.loads(run_peer(self.options, "encoders", *arguments).output.splitlines()[-1])
        if "refused" in said:
            self.note = f"the peer refuses it ({said['refused']})"
            return
        size = path.stat().st_size + 1
        self.times.append(said["load"] + said["encode"] * text.size / size)
        if not self.note:
            self.note = self.compare(project)
            self.note += f"; the peer on 1 row in {self.step}, {size / 1e6:.3g} MB" * (
                self.step > 1
            )

    def compare(self, project: Project) -> str:
        """Where a peer's ids are not ours, the library says who is right."""
        folder, stored = self.options.scratch / "theirs", project.ids()
        tokenizer = project.artifact().tokenizers["text"]
        ids = np.load(tokenizer.path / "piece_ids.npy")[np.load(folder / "ids.npy")]
        theirs = Ragged.from_lengths(ids, np.load(folder / "lengths.npy").astype(np.int64))
        require(len(stored) == len(self.text.rows), "The numbers of rows read and stored")
        rows = range(0, len(stored), self.step)
        if len(theirs) != len(rows):
            return f"**the peer is not exact**: {len(theirs):,} rows of {len(rows):,}"
        if np.array_equal(theirs.offsets, stored.offsets) and np.array_equal(ids, stored.values):
            return "equal ids"
        other = [row for n, row in enumerate(rows) if not np.array_equal(stored[row], theirs[n])]
        checked = other[:: len(other) // 50 + 1]
        exact = all(stored[n].tolist() == tokenizer.encode(self.text.rows[n]) for n in checked)
        require(exact, "Our ids and the library's")
        if other:
            return f"**the peer is not exact** in {len(other):,} of {len(rows):,} rows"
        return "equal ids"


def race(options: Options, name: str, text: Text, repeats: int, aim: bool) -> Iterator[Result]:
    project, tokenizer = Project(options.scratch / "ours"), inputs.tokenizer(options, name)
    model, times = inputs.model_file(options, name), []
    peers = [Peer(options, library, model, text) for library in TARGETS[name]]
    for repeat in range(repeats):
        if repeat:  # the same jobs again, without the stages around them
            shutil.rmtree(project.folder / "work/tokenize")
            project.run("--", "--until", "tokenize")
        else:
            # T5 and BERT know few Chinese characters.
            project.build(text.corpus, tokenizer, filter={"max_unknown_share": 1})
        times.append(project.cpu_seconds("tokenize"))
        for peer in peers:
            peer.run(project)
    mb, jobs = text.size / 1e6, len(project.jobs("tokenize"))
    spread = f"ours in {jobs} job{'s' * (jobs > 1)}"
    spread += f", {mb / max(times):.3g} to {mb / min(times):.3g}" * (repeats > 1)
    for peer in peers:
        yield Result(
            f"`tokenize`, {name}, {text.name}",
            "MB/s",
            mb / statistics.median(times),
            peer.library,
            mb / statistics.median(peer.times) if peer.times else None,
            TARGETS[name][peer.library] if aim else None,
            f"{peer.note}; {spread}",
        )


def measure(options: Options) -> Iterator[Result]:
    folder = inputs.folder(options)
    prose = text_of(folder, "prose", inputs.lines(inputs.prose(options)), "lines")
    for name in FAMILIES if options.quick else TARGETS:
        yield from race(options, name, prose, 1 if options.quick else options.repeats, True)
    if options.quick:
        return
    for kind, rows, format in (
        ("Chinese", inputs.chinese(options.data), "lines"),
        ("source code", inputs.source_code(), "jsonl"),
    ):
        text = text_of(folder, kind, rows[: options.scaled(len(rows))], format)
        for name in (name for name in TARGETS if name not in inputs.OWN):
            yield from race(options, name, text, 1, False)


if __name__ == "__main__":
    report("tokenizing", __doc__, measure)
