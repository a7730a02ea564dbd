"""Conversations

Seconds by the wall clock on all cores, from JSON Lines to ids and labels with SmolLM2's tokenizer
and template. Ours is the whole command, and TRL's is without its imports; it runs once. A
conversation has two to six messages, each a row of the generated prose.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Project
from benchmarks.results import Result, report
from benchmarks.timing import medians, run_peer


def conversations(options: Options, size: int) -> Path:
    rng, path = random.Random(0), inputs.folder(options) / "chats.jsonl"
    rows = iter(inputs.lines(inputs.prose(options)))
    with path.open("wb") as file:
        while file.tell() < size:
            roles = ("user", "assistant") * rng.randint(1, 3)
            messages = [{"role": role, "content": next(rows)} for role in roles]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")
    return path


def measure(options: Options) -> Iterator[Result]:
    path = conversations(options, options.mb * 10**6 // 2)
    model, project = inputs.model_file(options, "SmolLM2").parent, Project(options.scratch / "ours")
    splits = {"train": str(path)}
    corpus = {"format": "jsonl", "lang": "en", "messages": "messages", "splits": splits}
    tokenizer = {"type": "pretrained", "path": str(model)}
    (ours,) = medians(options.repeats, lambda: project.build(corpus, tokenizer, chat=True).seconds)
    theirs = float(run_peer(options, "trl_chats", path, model).output.split()[-1])
    is_equal = np.array_equal(np.load(options.scratch / "theirs/ids.npy"), project.ids().values)
    note = "equal ids" if is_equal else "**the ids differ**"
    work = f"{options.mb / 2:g} MB of chats to an artifact"
    yield Result(work, "s", ours, "TRL's SFTTrainer", theirs, 10, note)


if __name__ == "__main__":
    report("chats", __doc__, measure)
