"""Builds through sbatch. They submit jobs, so they run only where CORPUSMILL_SLURM is set."""

import os
import subprocess

import pytest

import loaders
from tests.building import SAMPLE, build_in, command, corpusmill, phrases, single, write
from tests.workflow.test_crashes import WAITING_HOOK, wait_for

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("CORPUSMILL_SLURM"), reason="set CORPUSMILL_SLURM=1 to submit to SLURM"
    ),
    pytest.mark.xdist_group("slurm"),
]


def submitted(folder):
    """The id, state and memory of each SLURM job that this folder's build submitted."""
    queue = ["squeue", "--me", "--states=all", "--noheader", "--sort=i", "--format=%i %T %m %Z"]
    rows = [row.split(" ", 3) for row in subprocess.check_output(queue, text=True).splitlines()]
    return [row[:3] for row in rows if row[3].startswith(str(folder))]


def test_a_sharded_build_gives_the_workstations_version(tmp_path):
    config = phrases(clean={"dedup": True})
    config["corpora"]["phrases"]["splits"] = {"train": SAMPLE / "train"}
    expected = loaders.load(build_in(tmp_path / "workstation", config) / "mt").version
    write(tmp_path, config | {"shard_mb": 0.015})
    run = corpusmill("build", "--slurm", "--cores", 2, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert loaders.load(tmp_path / "store/mt").version == expected
    assert len(list((tmp_path / "work/tokenize").iterdir())) == 4
    states = [state for _, state, _ in submitted(tmp_path)]
    assert set(states) == {"COMPLETED"}
    assert len(states) < len(list(tmp_path.glob("work/logs/*/*"))) / 2, "shards share SLURM jobs"


def test_a_cancelled_job_is_retried_with_more_memory_from_the_frozen_plan(tmp_path):
    config = single({"type": "word"}, preprocess="h.py:f")
    files = {"train.txt": "a b\n", "h.py": WAITING_HOOK}
    expected = loaders.load(build_in(tmp_path / "calm", config, files | {"go": ""}) / "lm").version
    words = command("snakemake", "-s", SAMPLE.parent / "Snakefile", "--cores", 2)
    words += ["--workflow-profile", "slurm", "--configfile", write(tmp_path, config, files)]
    with subprocess.Popen(words, cwd=tmp_path) as run:
        try:
            wait_for((tmp_path / "started").exists)
            (tmp_path / "config.yaml").write_text("broken: [")
            subprocess.run(["scancel", submitted(tmp_path)[0][0]], check=True)
            wait_for(lambda: len(submitted(tmp_path)) == 2)
        finally:
            (tmp_path / "go").touch()
        assert run.wait(300) == 0
    first, second = submitted(tmp_path)
    assert (first[1], second[1]) == ("CANCELLED", "COMPLETED")
    assert int(second[2].rstrip("M")) == 2 * int(first[2].rstrip("M"))
    assert loaders.load(tmp_path / "store/lm").version == expected
