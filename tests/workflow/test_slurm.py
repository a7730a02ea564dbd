"""Builds through sbatch. They submit jobs, so they run only where CORPUSMILL_SLURM is set."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import loaders
from corpusmill.execution.run import BuildRun
from corpusmill.planning.freeze import plan_config
from tests.building import ROOT, SAMPLE, build_in, command, corpusmill, hub, phrases, single, write
from tests.launching import JOBS, records
from tests.workflow.test_crashes import WAITING_HOOK, started, wait_for

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("CORPUSMILL_SLURM"), reason="set CORPUSMILL_SLURM=1 to submit to SLURM"
    ),
    pytest.mark.slow,
]
TEXT = {"train.txt": "a b\n"}
SNAKEMAKE_MB = 200  # the two of its processes that stand around each cluster job


def submitted(folder):
    """The id, state and memory of each SLURM job that this folder's build submitted."""
    queue = ["squeue", "--me", "--states=all", "--noheader", "--sort=i", "--format=%i %T %m %Z"]
    rows = [row.split(" ", 3) for row in subprocess.check_output(queue, text=True).splitlines()]
    return [row[:3] for row in rows if row[3].startswith(str(folder))]


def test_a_sharded_build_gives_the_workstations_version_and_needs_no_retry(tmp_path):
    config = phrases(clean={"dedup": True})
    config["corpora"]["phrases"]["splits"] = {"train": SAMPLE / "train"}
    config["datasets"]["cut"] = config["datasets"]["mt"] | {"segment_mb": 0.005}
    store = build_in(tmp_path / "workstation", config)
    write(tmp_path, config | {"shard_mb": 0.008})
    run = corpusmill("build", "--slurm", "--cores", 2, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    for name in config["datasets"]:
        assert loaders.load(tmp_path / "store" / name).version == loaders.load(store / name).version
    assert len(list(tmp_path.glob("work/logs/clean/*"))) > 1
    assert list(tmp_path.glob("work/logs/count/*"))
    states = [state for _, state, _ in submitted(tmp_path)]
    assert set(states) == {"COMPLETED"}
    assert len(states) < len(list(tmp_path.glob("work/receipts/*"))) / 2, "shards share SLURM jobs"


def test_a_large_tokenizer_gets_the_memory_that_it_needs_at_once(tmp_path):
    hub(name := "FacebookAI/xlm-roberta-base")
    write(tmp_path, single({"type": "pretrained", "path": name}), {"train.txt": "Ein Satz.\n"})
    run = corpusmill("build", "--slurm", "--cores", 2, "--", "--retries", 0, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    # SLURM looks once a second, and could miss a peak that the jobs' own logs have.
    (folder,) = (tmp_path / "work/runs").iterdir()
    for job in BuildRun(folder).jobs.values():
        peak = re.search(r"(\d+) MB at most", (tmp_path / f"work/logs/{job.name}.log").read_text())
        assert int(peak[1]) + SNAKEMAKE_MB < job.needs.mem_mb, job.rule


def test_a_fault_in_the_input_is_submitted_once_and_what_had_finished_is_kept(tmp_path):
    config = single({"type": "word"}, filter={"min_len": 9})
    run = corpusmill("build", "--slurm", "--cores", 2, cwd=write(tmp_path, config, TEXT).parent)
    assert (run.returncode, "ends up empty" in run.stderr) == (1, True), run.stderr
    assert [state for _, state, _ in submitted(tmp_path)] == ["FAILED"]
    pending = plan_config(tmp_path / "config.yaml").pending()
    assert [task.rule for task in pending] == ["sort", "publish"]


def test_sigterm_cancels_the_submitted_jobs(tmp_path):
    write(tmp_path, single({"type": "word"}, preprocess="h.py:f"), TEXT | {"h.py": WAITING_HOOK})
    with started(tmp_path, "--slurm", "--cores", 2) as (run, _):
        wait_for((tmp_path / "started").exists)
        run.terminate()
        assert run.wait(60) == 143
    wait_for(lambda: [state for _, state, _ in submitted(tmp_path)] == ["CANCELLED"], 30)


def test_a_build_asks_sacct_and_retries_a_job_that_was_cancelled_by_someone(tmp_path):
    """The cluster is real. It is said to keep accounts, and squeue answers in sacct's words."""
    accounts = "s|^AccountingStorageType .*|AccountingStorageType = accounting_storage/slurmdbd|"
    answer = 'squeue -h -t all -o "%i|%T" --name "${@: -1}" | sed "s/CANCELLED/& by 0/"'
    tools = {
        "scontrol": f"{shutil.which('scontrol')} \"$@\" | sed '{accounts}'",
        "sacct": f"{answer} | tee --append {tmp_path}/answers",
    }
    for name, script in tools.items():
        write(tmp_path, None, {f"bin/{name}": f"#!/bin/bash\n{script}\n"})
        (tmp_path / "bin" / name).chmod(0o755)
    write(tmp_path, single({"type": "word"}, preprocess="h.py:f"), TEXT | {"h.py": WAITING_HOOK})
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    words = command("corpusmill", "build", "--slurm", "--cores", 2)
    with subprocess.Popen(words, cwd=tmp_path, env=env) as run:
        try:
            wait_for((tmp_path / "started").exists, 240)
            subprocess.run(["scancel", submitted(tmp_path)[0][0]], check=True)
            wait_for(lambda: len(submitted(tmp_path)) == 2, 240)
            (tmp_path / "go").touch()
            assert run.wait(300) == 0
        finally:
            run.terminate()
    assert "CANCELLED by 0" in (tmp_path / "answers").read_text()


def test_the_manuals_training_script_runs_on_two_nodes_and_is_requeued_on_one(tmp_path, demo):
    if len(set(subprocess.check_output(["sinfo", "-hN", "-o%N"], text=True).split())) < 2:
        pytest.skip("needs a SLURM of two nodes")
    (script,) = re.findall(
        r"#!/bin/bash\n.*?(?=```)", (ROOT / "docs/distributed.md").read_text(), re.S
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    example = f"{JOBS}/watched_example.py rows$SLURM_NNODES 0 {ROOT}/examples/translate.py"
    for theirs, ours in {
        "--account=ACCOUNT --partition=PARTITION": "--mem=3000 --output=log --open-mode=append",
        "--gpus-per-node=4 --cpus-per-task=16": "--cpus-per-task=1",
        "--nproc-per-node 4": "--nproc-per-node 1",
        "$(hostname):29500": f"127.0.0.1:{port}",
        "examples/translate.py store/mt@v1": f"{example} {demo}/store/mt --width 32 --layers 1",
        "--steps 100000": "--steps $((SLURM_NNODES > 1 ? 100000 : $(cat steps))) --save-every 2",
        "--stage /dev/shm": "--stage stage --max-tokens 200",
    }.items():
        assert theirs in script
        script = script.replace(theirs, ours)
    write(tmp_path, None, {"train.sh": script, "steps": "0"})
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    job = subprocess.check_output(["sbatch", "--parsable", "train.sh"], cwd=tmp_path, env=env)
    job = job.decode().strip()

    def state():
        return submitted(tmp_path)[0][1]

    try:
        wait_for(lambda: (tmp_path / "mt.pt").exists() or state() == "FAILED", 240)
        subprocess.run(["scontrol", "requeuehold", job], check=True)
        wait_for(lambda: state() in ("PENDING", "REQUEUE_HOLD"))
        saved = torch.load(tmp_path / "mt.pt")
        (tmp_path / "steps").write_text(str(saved["step"] + 150))
        change = ["NumNodes=1-1", "NumTasks=1", "NumCPUs=1", "StartTime=now+2"]
        subprocess.run(["scontrol", "update", f"JobId={job}", *change], check=True)
        subprocess.run(["scontrol", "release", job], check=True)
        wait_for(lambda: state() in ("COMPLETED", "FAILED"), 240)
    finally:
        subprocess.run(["scancel", job])
    log = (tmp_path / "log").read_text()
    assert state() == "COMPLETED" and f"resumed at step {saved['step']}" in log, log
    two, one = records(tmp_path / "rows2"), records(tmp_path / "rows1")
    assert (len(two), len(one)) == (2, 1)
    steps = [step for rank in two for step in rank[: saved["step"]]] + one[0]
    epoch = saved["loader"]["epoch"]
    rows = [row for step in steps if step["epoch"] == epoch for row in step["rows"] if row >= 0]
    assert sorted(rows) == [*range(len(loaders.load(demo / "store/mt")["train"]))]


def test_the_example_workflow_runs_through_sbatch(tmp_path):
    folder = shutil.copytree(ROOT / "examples/workflow", tmp_path / "project")
    words = command("snakemake", "--executor", "slurm", "--jobs", 4, "--cores", 2)
    words += ["--slurm-status-command", "squeue", "--seconds-between-status-checks", "2"]
    subprocess.run(
        [*words, "--slurm-init-seconds-before-status-checks", "2"], cwd=folder, check=True
    )
    assert [state for _, state, _ in submitted(folder)] == ["COMPLETED"] * 3
    model = torch.load(folder / "results/model.pt")
    assert model["version"] == loaders.load(folder / "store/story").version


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
