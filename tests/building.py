"""Building in tests: in this process for speed, or by the real command."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from corpusmill.job import run_job
from corpusmill.planning.freeze import plan_config

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
SAMPLE = ROOT / "sample"


def write(folder, config=None, files=None):
    """Write the files and config.yaml (JSON is YAML), and return the latter's path."""
    contents = dict(files or {})
    if config is not None:
        contents["config.yaml"] = json.dumps(config, default=str, ensure_ascii=False)
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "config.yaml"


def run_plan(plan, threads=1):
    """Run the jobs that Snakemake would, and return their rules."""
    pending = plan.pending()
    with chdir(plan.work):
        for job in pending:
            run_job(plan.path, job.rule, job.key, threads)
    return [job.rule for job in pending]


def build_in(folder, config, files=None):
    """Build in this process, and return the store."""
    plan = plan_config(write(folder, config, files))
    run_plan(plan)
    return plan.store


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
