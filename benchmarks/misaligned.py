"""Training with and without the `alignment` rule

Multi30k, German to English, with 30% of the training targets shifted by a line.
examples/translate.py trains for the same steps on all rows, and on the best 70% by `alignment`.
"""

import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import inputs
from benchmarks.options import ROOT, Options
from benchmarks.project import Config, Project
from benchmarks.results import Result, report
from benchmarks.rule_inputs import lines, shifted
from benchmarks.timing import run

STEPS, SHIFTED = 1500, 0.3


def measure(options: Options) -> Iterator[Result]:
    data, steps = options.data / "multi30k", options.scaled(STEPS)
    targets, moved = shifted(lines(data / "train.en.gz"), SHIFTED)
    english = inputs.write(inputs.folder(options) / "train.en", targets, "lines")
    train = {"de": str(data / "train.de.gz"), "en": str(english)}
    splits = {"train": train, "test": str(data / "test_2016_flickr")}
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": splits}
    tokenizer = {"type": "sentencepiece", "vocab_size": 8000}

    def trained(name: str, keep: Config) -> Result:
        project = Project(options.scratch / name)
        project.build(corpus, tokenizer, pairs=[["de", "en"]], clean={"keep": keep})
        command = ["env", "OMP_NUM_THREADS=1", sys.executable, ROOT / "examples/translate.py"]
        said = run([*command, "store/d", "--steps", steps, "--bf16"], project.folder).output
        kept = project.artifact()["train"].to_arrow()["line"].to_numpy() - 1
        note = f"{len(kept):,} pairs, of which {moved[kept].sum():,} are shifted"
        bleu = float(re.findall(r"BLEU = ([\d.]+)", said)[0])
        return Result(f"{steps:,} steps {name} the rule", "BLEU", bleu, note=note)

    with ThreadPoolExecutor() as pool:
        yield from pool.map(trained, ("without", "with"), ({}, {"alignment": {"top": 1 - SHIFTED}}))


if __name__ == "__main__":
    report("misaligned", __doc__, measure)
