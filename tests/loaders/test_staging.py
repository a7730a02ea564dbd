import errno
import fcntl
import gc
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import synthetic_artifact
from loaders.artifact import load
from loaders.errors import InputError
from loaders.format import origin
from loaders.format.manifest import Manifest, Stored, check_files
from loaders.views.segment_cache import SegmentCache
from tests.stored.recorded import FOLDERS

# A job: it loads, says so, and ends when its input does. `before` and `after` vary it.
JOB = """
import multiprocessing, os, shutil, sys, time
from loaders.artifact import load
source, stage = sys.argv[1:]
{before}
data = load(source, stage=stage)
{after}
print("loaded", flush=True)
sys.stdin.read()
"""
ANNOUNCE_COPYING = """
copyfile = shutil.copyfile
def announced(old, new):
    copyfile(old, new)
    if old.name == "classes.npy":
        print("copying", flush=True)
        {then}
shutil.copyfile = announced
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return synthetic_artifact(tmp_path_factory.mktemp("store"), 2000)


@pytest.fixture
def stage(tmp_path):
    (tmp_path / "stage").mkdir()
    return tmp_path / "stage"


@pytest.fixture
def job():
    started = []

    def start(source, stage, before="", after="", says="loaded"):
        command = [sys.executable, "-c", JOB.format(before=before, after=after), source, stage]
        process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        started.append(process)
        if says:
            assert process.stdout.readline().strip() == says
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def finish(process):
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    return output


def copies(stage):
    return sorted(stage.glob("*/artifact"))


def is_whole(copy):
    """It has all that is always needed. Segments come when they are read."""
    manifest = Manifest.read(copy)
    check_files(copy, replace(manifest, files=manifest.other_files), digests=True)
    return True


def mapped_files():
    return {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}


def test_a_staged_split_is_the_same_rows_mapped_from_the_copy(source, stage):
    staged = load(source, stage=stage)["train"]
    (name,) = staged.rows.segments.names
    assert not (copies(stage)[0] / name).exists()
    assert len(staged[0]["target"]) and f"{copies(stage)[0]}/{name}" in mapped_files()
    assert staged.fingerprint == load(source)["train"].fingerprint
    assert staged.to_arrow().equals(load(source)["train"].to_arrow())


def test_the_copy_lasts_as_long_as_any_view_and_leaves_nothing(source, stage):
    data = load(source, stage=stage)
    view, tokenizer = data["train"][5:], data.tokenizers["source"]
    del data
    assert is_whole(copies(stage)[0])
    del view
    assert not list(stage.iterdir())
    assert tokenizer.encode("w5") == [5]


def test_an_unpickled_split_is_a_user_and_stages_again_if_it_must(source, stage):
    split = load(source, stage=stage)["train"]
    pickled, expected = pickle.dumps(split), split[7]["source"].tolist()
    twin = pickle.loads(pickled)
    del split
    assert len(copies(stage)) == 1
    del twin
    assert not copies(stage)
    late = pickle.loads(pickled)
    assert len(copies(stage)) == 1 and late[7]["source"].tolist() == expected


def test_one_of_many_processes_copies_and_the_last_removes(source, stage, job):
    slowly = ANNOUNCE_COPYING.format(then="time.sleep(0.5)")
    whole = "assert os.path.exists(data._cache.folder / 'manifest.json')"
    jobs = [job(source, stage, slowly, whole, says=None) for _ in range(4)]
    first_words = [process.stdout.readline().strip() for process in jobs]
    assert sorted(first_words) == ["copying", "loaded", "loaded", "loaded"]
    for process in jobs:
        assert is_whole(*copies(stage))
        finish(process)
    assert not list(stage.iterdir())


def test_users_that_come_and_go_at_once_always_find_a_whole_copy(source, stage, job):
    churn = """
for _ in range(40):
    del data
    data = load(source, stage=stage)
    assert all((data._cache.folder / name).exists() for name in data._manifest.other_files)
"""
    jobs = [job(source, stage, after=churn, says=None) for _ in range(3)]
    assert [finish(process) for process in jobs] == ["loaded\n"] * 3
    assert not list(stage.iterdir())


def test_the_next_use_removes_a_killed_jobs_copy_and_spares_a_living_ones(tmp_path, stage, job):
    killed, living, new = (synthetic_artifact(tmp_path, rows) for rows in (10, 20, 30))
    victim, survivor = job(killed, stage), job(living, stage)
    victim.kill()
    victim.wait()
    assert len(copies(stage)) == 2
    data = load(new, stage=stage)
    assert {Manifest.read(copy).version for copy in copies(stage)} == {living.name, data.version}
    finish(survivor)
    assert len(copies(stage)) == 1


def test_a_waiting_process_takes_over_from_a_copier_that_is_killed(source, stage, job):
    copier = job(source, stage, ANNOUNCE_COPYING.format(then="time.sleep(60)"), says="copying")
    waiter = job(source, stage, "print('starting', flush=True)", says="starting")
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(0.3)
    assert not list(stage.glob("*/artifact/splits/train/classes.npy"))
    copier.kill()
    assert waiter.stdout.readline() == "loaded\n"
    assert is_whole(*copies(stage))
    finish(waiter)
    assert not list(stage.iterdir())


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_keeps_the_copy_after_its_parent_lets_go(source, stage, tmp_path, method):
    script = tmp_path / "parent.py"
    script.write_text("""
import multiprocessing, os, sys
from loaders.artifact import load

def hold(data, pipe):
    pipe.send(data.version)
    pipe.recv()

if __name__ == "__main__":
    source, stage, method = sys.argv[1:]
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context(method)
    worker = context.Process(target=hold, args=(load(source, stage=stage), theirs))
    worker.start()  # which drops the parent's reference to the arguments
    ours.recv()
    print(len(os.listdir(stage)))
    ours.send(None)
    worker.join()
    print(len(os.listdir(stage)))
""")
    output = subprocess.check_output([sys.executable, script, source, stage, method], timeout=60)
    assert output.split() == [b"1", b"0"]


def test_a_job_that_ends_with_workers_alive_leaves_nothing(source, stage, job):
    fork = "multiprocessing.get_context('fork')"
    worker = f"{fork}.Process(target=time.sleep, args=(60,), daemon=True).start()"
    finish(job(source, stage, after=worker))
    assert not list(stage.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_users_stage_one_version_in_one_folder(job):
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders admit no other user
        Path(name).chmod(0o1777)
        source, stage = synthetic_artifact(Path(name), 10), Path(name)
        first, second = (job(source, stage, f"os.setuid({uid})") for uid in (60001, 60002))
        homes = [copy.parent.stat() for copy in copies(stage)]
        assert [(s.st_uid, s.st_mode & 0o777) for s in homes] == [(60001, 0o700), (60002, 0o700)]
        first.kill()
        first.wait()
        finish(second)
        assert [copy.stat().st_uid for copy in copies(stage)] == [60001]
        finish(job(source, stage, "os.setuid(60001)"))
        assert not copies(stage)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_folder_of_another_user_is_neither_trusted_nor_removed(source, stage):
    home = stage / f"corpusmill-0-{source.name}"
    home.mkdir()
    os.chown(home, 60001, 60001)
    with pytest.raises(InputError, match="belongs to another user"):
        load(source, stage=stage)
    assert home.is_dir()


def test_too_little_room_is_refused_before_any_copying(source, stage, tmp_path, monkeypatch):
    big = shutil.copytree(source, tmp_path / "big")
    size = shutil.disk_usage(stage).free + 2**36
    with (big / "sparse").open("wb") as file:
        file.truncate(size)
    manifest = Manifest.read(big)
    replace(manifest, files={**manifest.files, "sparse": Stored(size, "")}).write(big, {})
    monkeypatch.setattr(shutil, "copyfile", lambda *_: pytest.fail("copying began"))
    with pytest.raises(InputError, match=rf"takes [\d,]+ bytes, and {stage} has [\d,]+ free"):
        load(big, stage=stage)
    assert not list(stage.iterdir())


def test_room_that_runs_out_midway_is_an_error_and_leaves_nothing(source, stage):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    command = [sys.executable, "-Bc", JOB.format(before=limit, after=""), source, stage]
    result = subprocess.run(command, input="", capture_output=True, text=True)
    assert result.returncode == 1 and "InputError: Cannot stage" in result.stderr
    assert not list(stage.iterdir())


def test_changed_bytes_are_caught_and_blamed_on_their_file(source, stage, tmp_path):
    bad = shutil.copytree(source, tmp_path / "bad")
    for file in (*(bad / "segments").iterdir(), bad / "splits/train/classes.npy"):
        file.write_bytes(file.read_bytes()[:-1] + b"\xff")
        with pytest.raises(InputError, match=f"{file} is damaged"):
            load(bad, stage=stage)["train"][0]
        gc.collect()
        assert not list(stage.iterdir())


@pytest.mark.parametrize("stage_mb", [None, 1])
def test_a_flat_artifact_of_an_earlier_release_is_read_from_the_copy(stage, stage_mb):
    stored = FOLDERS[1] / "store/cleaned"
    staged = load(stored, stage=stage, stage_mb=stage_mb)["train"]
    assert f"{copies(stage)[0]}/splits/train/source.ids.npy" in mapped_files()
    assert staged.to_arrow().equals(load(stored)["train"].to_arrow())


@pytest.mark.parametrize("name", ["../../outside", "/outside"])
def test_a_manifest_cannot_lead_a_copy_out_of_the_stage(source, stage, name):
    manifest = Manifest.read(source)
    manifest = replace(manifest, files={**manifest.files, name: Stored(0, "")})
    with pytest.raises(InputError, match="which is outside the artifact"):
        SegmentCache(origin.ArtifactFolder(source), manifest, stage, None)
    assert not list(stage.iterdir())


def test_a_copy_that_a_cleaner_thinned_is_made_again_without_harming_its_readers(source, stage):
    early = load(source, stage=stage)["train"]
    (copies(stage)[0] / "splits/train/classes.npy").unlink()
    late = load(source, stage=stage)["train"]
    assert is_whole(*copies(stage))
    assert early[-1]["target"].equal(late[-1]["target"])


@pytest.mark.parametrize("gone", [".", "*", "*/artifact", "*/artifact/splits/train/classes.npy"])
def test_a_deleted_copy_is_staged_again_for_the_next_split(source, stage, gone):
    first, second = load(source, stage=stage), load(source, stage=stage)
    (path,) = [stage] if gone == "." else stage.glob(gone)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    for data in (first, second):
        assert data["train"][-1]["target"].equal(load(source)["train"][-1]["target"])
    del first
    assert is_whole(*copies(stage))
    del second, data
    assert not list(stage.iterdir())


def test_users_of_a_deleted_copy_go_on_and_leave_the_new_one_alone(source, stage, job):
    other, early = job(source, stage), load(source, stage=stage)["train"]
    shutil.rmtree(*stage.iterdir())
    workers = pickle.loads(pickle.dumps(early))
    assert early[-1]["target"].equal(workers[-1]["target"])
    finish(other)
    del early
    assert is_whole(*copies(stage))
    del workers
    assert not list(stage.iterdir())


def delete_after(monkeypatch, owner, name, stage, calls):
    """Empty the stage folder after those calls of a function, counted from 0."""
    function, numbers = getattr(owner, name), count()

    def deleting(*arguments, **options):
        result = function(*arguments, **options)
        if next(numbers) in calls:
            for home in stage.iterdir():
                shutil.rmtree(home)
        return result

    monkeypatch.setattr(owner, name, deleting)


@pytest.mark.parametrize("call", range(4))
@pytest.mark.parametrize(
    "step",
    [(fcntl, "flock"), (shutil, "copyfile"), (origin, "digest"), (np, "load")],
    ids=lambda step: step[1],
)
def test_a_copy_may_be_deleted_while_it_is_made_or_opened(source, stage, monkeypatch, step, call):
    expected = load(source)["train"][-1]["target"]
    delete_after(monkeypatch, *step, stage, [call])
    split = load(source, stage=stage)["train"]
    assert split[-1]["target"].equal(expected)
    assert is_whole(*copies(stage)) and copies(stage)[0].parent.stat().st_mode & 0o777 == 0o700
    del split
    assert not list(stage.iterdir())


def test_a_copy_that_never_lasts_is_blamed_on_the_stage(source, stage, monkeypatch):
    delete_after(monkeypatch, shutil, "copyfile", stage, range(1000))
    with pytest.raises(InputError, match=r"keeps deleting the copy\. Give `stage` another"):
        load(source, stage=stage)


def test_a_file_that_the_store_lost_too_is_blamed_on_the_store(source, stage, tmp_path):
    data = load(shutil.copytree(source, tmp_path / "bad"), stage=stage)
    shutil.rmtree(stage)
    (data.path / "splits/train/classes.npy").unlink()
    with pytest.raises(InputError, match=r"bad/splits/train/classes\.npy is missing"):
        data["train"]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_stage_without_flock_is_refused_and_left_empty(source, stage, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(InputError, match=r"has no locks \(flock\)\. Give `stage` a local folder"):
        load(source, stage=stage)
    assert not list(stage.iterdir())


def test_a_stage_that_is_no_folder_is_refused(source, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Give `stage` a local folder"):
        load(source, stage=tmp_path / "file")
