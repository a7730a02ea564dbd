"""Who may use a store's files, whatever their builder's umask, and what reaches the disk."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from loaders.format.reference import resolve
from tests.store.running import config, files, run

SEGMENTED = {"segment_mb": 0.0005}


@contextmanager
def umask(value):
    before = os.umask(value)
    try:
        yield
    finally:
        os.umask(before)


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in folder.rglob("*") if path.is_file()}


def inodes(folder):
    return {path.stat().st_ino for path in folder.rglob("*.safetensors")}


def test_a_umask_takes_nothing_from_the_group_of_a_shared_store(build, tmp_path):
    (store := tmp_path / "store").mkdir()
    store.chmod(0o2770)
    with umask(0o077):
        build(config(**SEGMENTED), files())
        run("tag", store / "mt", "v1")
        assert os.umask(0o077) == 0o077
    for path in store.rglob("*"):
        mode = path.stat().st_mode
        assert (mode >> 3 & 7, mode & 7) == (mode >> 6 & 7, 0), path
    assert (tmp_path / "work/segment").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_store_that_no_group_shares_follows_the_umask(build, tmp_path, mode):
    (store := tmp_path / "store").mkdir()
    store.chmod(mode)
    with umask(0o077):
        build(config(), files())
    assert {path.stat().st_mode & 0o077 for path in store.rglob("*")} == {0}


def test_a_hard_link_carries_no_mode_from_one_version_to_another(build):
    folders = []
    for number, mask in enumerate([0o077, 0o022, 0o022, 0o077]):
        settings = config(**SEGMENTED)
        settings["datasets"] = {f"mt{number}": settings["datasets"]["mt"]}
        with umask(mask):
            folders.append(resolve(build(settings, files()) / f"mt{number}"))
    assert list(map(modes, folders)) == [{0o400}, {0o444}, {0o444}, {0o400}]
    assert inodes(folders[1]) == inodes(folders[2]) != set()
    assert "is intact" in run("verify", folders[3])


def test_a_version_is_on_the_disk_before_a_pointer_that_names_it(build, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    dataset = build(config(), files()) / "mt"
    folder = resolve(dataset)
    order = synced.index((dataset / "last").stat().st_ino)
    before = {path.stat().st_ino for path in (dataset, folder, *folder.rglob("*"))}
    assert before <= set(synced[:order]) and synced[order + 1] == dataset.stat().st_ino
    synced.clear()
    run("tag", dataset, "v1")
    assert synced == [(dataset / name).stat().st_ino for name in ("tags/v1", "tags", ".")]


AS_A_MEMBER = """
import os, pathlib, sys
import loaders
from tests.building import build_in
from tests.store.running import config, files, run

def use(folder, store):
    build_in(folder, config(segment_mb=0.0005, keep_text=user % 2 == 0) | {"store": store}, files())
    run("tag", store / "mt", "newest", "--force")
    assert loaders.load(store / "mt").tokenizers
    return run("gc", "--config", folder / "config.yaml", "--artifacts", "--force", "--yes")

user, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
use(folder / "imports", folder / "imports/store")  # Python itself may be closed to other users
os.setgroups([60000]), os.setgid(user), os.setuid(user), os.umask(0o077)
print(use(folder, folder.parent / "store"))
"""


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_members_of_a_group_build_tag_and_collect_in_one_store():
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders admit no other user
        Path(name).chmod(0o755)
        (store := Path(name, "store")).mkdir()
        shutil.chown(store, group=60000)
        store.chmod(0o2770)
        for user in (60001, 60002):
            (folder := Path(name, str(user))).mkdir()
            shutil.chown(folder, user)
            command = [sys.executable, "-c", AS_A_MEMBER, str(user), folder]
            said = subprocess.check_output(command, text=True)
        assert ": mt@" in said and f"{store / 'mt'} is left alone" not in said
        assert "is intact" in run("verify", store / "mt@newest")
