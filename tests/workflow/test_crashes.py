"""Builds that die, and builds that meet."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from corpusmill.store.verify import verify
from loaders.format.reference import versions
from tests.building import (
    SAMPLE,
    build_in,
    command,
    corpusmill,
    corpusmill_here,
    phrases,
    run_plan,
    single,
    write,
)

# Python runs this in every process of the build. All is written by then, and nothing is visible.
KILLER = """
import os, pathlib, re, signal, sys

def kill(event, args):
    # A stage's output, a receipt, the artifact's folder or the last build: each kind once.
    places = r"^(tokenize|receipts|publish)/[0-9a-f]{24}$|/(mt)/[0-9a-f]{16}$|/(last)$"
    if event == "os.rename" and (found := re.search(places, str(args[1]))):
        mark = pathlib.Path(__file__).with_name(f"killed-{found[found.lastindex]}")
        if not mark.exists():
            mark.touch()
            os.killpg(0, signal.SIGKILL)

sys.addaudithook(kill)
"""
WAITING_HOOK = """
import pathlib, time

def f(text, lang):
    here = pathlib.Path(__file__).parent
    (here / "started").touch()
    for _ in range(1200):
        if (here / "go").exists():
            return text
        time.sleep(0.1)
"""


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


@contextmanager
def started(folder, *options):
    """A build in a process group of its own, with its output in a file."""
    log = folder / f"build{time.monotonic_ns()}.log"
    with log.open("w") as file:
        # A test run in the background would pass on that it ignores Ctrl-C.
        words = ["env", "--default-signal=INT,HUP", *command("corpusmill", "build", *options)]
        run = subprocess.Popen(words, cwd=folder, stdout=file, stderr=file, start_new_session=True)
    try:
        yield run, log
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        run.wait()


@pytest.fixture
def held_up(tmp_path):
    """A project whose build waits in its hook until the file `go` exists."""
    files = {"train.txt": "a b\n", "h.py": WAITING_HOOK}
    write(tmp_path, single({"type": "word"}, preprocess="h.py:f"), files)
    return tmp_path


def with_many_stages():
    config = phrases(
        {"shard_mb": 0.03}, clean={"dedup": True}, holdout={"valid": 3}, preprocess="h.py:f"
    )
    config["datasets"]["mt"]["dictionary"] = {"min_count": 1}
    config["corpora"]["phrases"]["splits"] = {"train": SAMPLE / "train"}
    return config, {"h.py": "def f(s, t, *langs):\n    return s, t\n"}


def test_every_tasks_output_appears_whole_by_one_rename(tmp_path, monkeypatch):
    renamed, replace = {}, Path.replace

    def watched_replace(scratch, path):
        if not Path(path).exists():
            renamed[str(path)] = scratch.read_bytes()
        return replace(scratch, path)

    plan = plan_config(write(tmp_path, *with_many_stages()))
    monkeypatch.setattr(Path, "replace", watched_replace)
    assert len(set(run_plan(plan))) >= 16
    for task in plan.tasks:
        assert renamed[task.output] == (plan.work / task.output).read_bytes(), task.rule


@pytest.mark.slow
def test_a_kill_before_each_kind_of_rename_shows_nothing_and_the_same_command_finishes(tmp_path):
    config, files = with_many_stages()
    files["site/sitecustomize.py"] = KILLER
    expected = loaders.load(build_in(tmp_path / "calm", config, files) / "mt").version
    old = loaders.load(build_in(tmp_path, phrases({"work": "old"})) / "mt")
    training, rows = iter(loaders.PairLoader(old["train"], batch_size=8)), 0
    write(tmp_path, config, files)
    options = {"env": {"PYTHONPATH": str(tmp_path / "site")}, "start_new_session": True}
    while (run := corpusmill("build", cwd=tmp_path, **options)).returncode:
        assert run.returncode == -signal.SIGKILL, run.stderr
        killed = {path.name.removeprefix("killed-") for path in tmp_path.glob("site/killed-*")}
        published = [expected] if "last" in killed else []
        assert versions(tmp_path / "store/mt") == sorted([old.version, *published])
        assert (loaders.load(tmp_path / "store/mt").version == expected) == ("publish" in killed)
        rows += len(next(training)["source"])
    assert killed == {"receipts", "tokenize", "mt", "last", "publish"}
    new = loaders.load(tmp_path / "store/mt")
    assert new.version == expected
    assert verify(new.path) and verify(old.path)
    assert not list((tmp_path / "store/mt").glob(".building-*"))
    assert rows + sum(len(batch["source"]) for batch in training) == len(old["train"])


@pytest.mark.slow
def test_ctrl_c_stops_the_build_quietly_and_it_can_be_run_again(held_up):
    with started(held_up) as (run, log):
        wait_for((held_up / "started").exists)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(60) == 130
    assert "Traceback" not in log.read_text()
    assert not (held_up / "store").exists()
    (held_up / "go").touch()
    assert corpusmill_here("build", cwd=held_up).returncode == 0


@pytest.mark.slow
def test_a_second_build_waits_for_one_that_outlived_its_command(held_up):
    with started(held_up) as (first, _):
        wait_for((held_up / "started").exists)
        first.kill()  # Snakemake and the job live on
        with started(held_up) as (second, log):
            wait_for(lambda: "Waiting for the build" in log.read_text())
            (held_up / "go").touch()
            assert second.wait(120) == 0
    assert "Nothing to be done" in log.read_text()
    assert len(loaders.load(held_up / "store/lm")["train"]) == 1


@pytest.mark.slow
def test_two_builds_at_once_into_one_store_both_finish(held_up):
    (held_up / "other.yaml").write_text(
        '{"work": "w2", ' + (held_up / "config.yaml").read_text()[1:]
    )
    with started(held_up) as (one, _), started(held_up, "--config", "other.yaml") as (two, _):
        wait_for(lambda: len(list(held_up.glob("w*/logs/preprocess/*"))) == 2)
        (held_up / "go").touch()
        assert (one.wait(120), two.wait(120)) == (0, 0)
    (version,) = versions(held_up / "store/lm")
    assert verify(held_up / "store/lm" / version)


@pytest.mark.slow
def test_an_edit_of_the_config_does_not_reach_a_running_build(held_up):
    with started(held_up) as (run, _):
        wait_for((held_up / "started").exists)
        (held_up / "config.yaml").write_text("broken: [")
        (held_up / "go").touch()
        assert run.wait(120) == 0


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["store", "work"])
def test_a_full_disk_is_named_and_the_build_finishes_once_there_is_room(
    tmp_path, small_disk, folder
):
    small_disk(disk := tmp_path / folder)
    old = loaders.load(build_in(tmp_path, single({"type": "word"}), {"train.txt": "a"}) / "lm")
    (disk / "ballast").write_bytes(bytes(3600 * 1024))
    (tmp_path / "train.txt").write_text("a b c d e f g h\n" * 20_000)
    run = corpusmill("build", cwd=tmp_path)
    assert (run.returncode, "is full" in run.stderr) == (1, True), run.stderr
    assert "Traceback" not in run.stderr
    assert versions(tmp_path / "store/lm") == [old.version] and verify(old.path)
    (disk / "ballast").unlink()
    assert corpusmill_here("build", cwd=tmp_path).returncode == 0
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 20_000


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_command_alone_ends_all_of_its_processes(held_up, number):
    with started(held_up) as (run, log):
        wait_for((held_up / "started").exists)
        processes = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(number)
        assert run.wait(60) == 128 + number
        wait_for(lambda: not any(map(is_alive, processes)), 20)
    assert len(processes) >= 4 and "Traceback" not in log.read_text()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
