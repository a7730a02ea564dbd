"""Building in tests: in this process for speed, or by the real command."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from corpusmill.cli import main
from corpusmill.execution.job import run_job
from corpusmill.execution.run import BuildRun
from corpusmill.planning.freeze import plan_config

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
SAMPLE = ROOT / "sample"

is_slow_test = False  # conftest.py sets this before each test


def write(folder, config=None, files=None):
    """Write the files and config.yaml (JSON is YAML), and return the latter's path."""
    contents = dict(files or {})
    if config is not None:
        contents["config.yaml"] = json.dumps(config, default=str, ensure_ascii=False)
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "config.yaml"


def stage_name(task):
    """Return "count_words" for a planned `CountWordsTask`."""
    return "_".join(re.findall("[A-Z][a-z]+", task.stage)[:-1]).lower()


def run_plan(plan, threads=1):
    """Run the jobs that Snakemake would, and return the stage of each task."""
    run = BuildRun.create(plan)
    run.schedule(cores=1)
    with chdir(plan.work):
        for job in (job for job in run.jobs.values() if not job.is_done):
            run_job(run, job, threads)
    shutil.rmtree(run.folder)
    return list(map(stage_name, plan.pending()))


def build_in(folder, config, files=None):
    """Build in this process, and return the store."""
    plan = plan_config(write(folder, config, files))
    run_plan(plan)
    return plan.store


def warnings_in(folder, config, files=None):
    """Build in this process, and return what the build ends with."""
    plan = plan_config(write(folder, config, files))
    run_plan(plan)
    return plan.warnings()


def rot(path):
    """Damage the middle of a file as a bad disk would: its size and its time stay."""
    before, content = path.stat(), bytearray(path.read_bytes())
    middle = slice(len(content) // 2, len(content) // 2 + 16_384)
    content[middle] = bytes(byte ^ 1 for byte in content[middle])
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def command(*words):
    return [sys.executable, "-P", "-m", *map(str, words)]


def corpusmill(*words, cwd, env=None, **options):
    """Run the real command."""
    return subprocess.run(
        command("corpusmill", *words),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )


def corpusmill_here(*words, cwd):
    """Run a command in this process, a build's jobs included, and return what `corpusmill` would.

    This saves the seconds that Snakemake takes to start, for tests of something else.
    """

    def execute(plan, *_):
        run_plan(plan)
        return True

    with (
        chdir(cwd),
        patch("corpusmill.cli.build.execute", execute),
        patch("corpusmill.cli.rebuild.execute", execute),
        patch("corpusmill.execution.standby.Standby", nullcontext),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
    ):
        status = main([str(word) for word in words])
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def slow(*values):
    """Mark one case of a parametrized test as slow."""
    return pytest.param(*values, marks=pytest.mark.slow)


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def sample(name):
    return (SAMPLE / name).read_text("utf-8").splitlines()


def phrases(top=None, **dataset):
    """A config for the sample's translation corpus, with a dataset `mt`."""
    splits = {split: str(SAMPLE / split) for split in ("train", "valid", "test")}
    defaults = {
        "corpora": ["phrases"],
        "pairs": [["de", "en"]],
        "tokenizer": {"type": "sentencepiece", "vocab_size": 400},
    }
    return {
        "corpora": {"phrases": {"format": "parallel", "langs": ["de", "en"], "splits": splits}},
        "datasets": {"mt": defaults | dataset},
        **(top or {}),
    }


def single(tokenizer, splits=("train",), **dataset):
    """A config for `lines` files named after their splits, with a dataset `lm`."""
    corpus = {"format": "lines", "lang": "en", "splits": {s: f"{s}.txt" for s in splits}}
    return {
        "corpora": {"text": corpus},
        "datasets": {"lm": {"corpora": ["text"], "lang": "en", "tokenizer": tokenizer, **dataset}},
    }


def parallel(corpora, pairs, **dataset):
    """The config and the files for {corpus: {split: [{lang: text}]}}, with a dataset `mt`."""
    config, files = {}, {}
    for name, splits in corpora.items():
        langs = list(next(iter(splits.values()))[0])
        config[name] = {"format": "parallel", "langs": langs, "splits": {}}
        for split, rows in splits.items():
            config[name]["splits"][split] = f"{name}/{split}"
            files |= {f"{name}/{split}.{x}": lines(row[x] for row in rows) for x in langs}
    defaults = {"corpora": list(corpora), "pairs": pairs, "tokenizer": {"type": "word"}}
    return {"corpora": config, "datasets": {"mt": defaults | dataset}}, files


def decoded(data, split):
    """Each row's text, by column."""
    return [
        tuple(None if row[c] is None else t.decode(row[c]) for c, t in data.tokenizers.items())
        for row in data[split]
    ]


def hub(name):
    """Return the path of that tokenizer from Hugging Face, or skip if it cannot be had."""
    assert is_slow_test, "Mark this test as slow: `make test` needs no network."
    return _downloaded(name)


@cache
def _downloaded(name):
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "tokenizer.json"))
    except OSError:
        pytest.skip(f"needs {name} from Hugging Face")
