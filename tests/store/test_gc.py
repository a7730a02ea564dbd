import os
import shutil
import subprocess
import sys
import threading
import time
from gc import collect

import pytest

import loaders
from corpusmill.locks import lock_work
from corpusmill.planning.freeze import plan_config
from corpusmill.store.publish import building
from loaders.format.reference import resolve, versions
from loaders.format.usage import mark_of
from tests.building import build_in, run_plan, write
from tests.store.running import config, files, run


def gc(folder, *options):
    return run("gc", "--config", folder / "config.yaml", *options)


def names(folder):
    return {
        path
        for path in folder.rglob("*")
        if path.is_file() and path.name not in ("digests.json", ".lock")
    }


@pytest.fixture
def three(build):
    """Three versions: one tagged, one without a name, and the last build."""
    folders = [resolve(build(config(filter={"max_len": n}), files()) / "mt") for n in (5, 6, 7)]
    run("tag", folders[0], "v1")
    return folders


def test_nothing_is_deleted_until_it_is_confirmed(three, tmp_path):
    before = names(tmp_path)
    said = gc(tmp_path, "--artifacts")
    assert f"mt@{three[1].name}" in said
    assert "Would free" in said
    assert "Pass --yes" in said
    assert names(tmp_path) == before


def test_gc_without_yes_keeps_the_receipt_of_a_version_that_is_not_the_last(three, tmp_path):
    write(tmp_path, config(filter={"max_len": 5}))
    run_plan(plan_config(tmp_path / "config.yaml"))  # `point`
    (tmp_path / "store/mt/last").write_text(three[2].name)
    shutil.rmtree(three[0])
    before = names(tmp_path)
    gc(tmp_path, "--artifacts")
    assert names(tmp_path) == before


def test_gc_frees_a_full_disk(tmp_path, small_disk):
    small_disk(tmp_path)
    for length in (5, 6):
        build_in(tmp_path, config(filter={"max_len": length}), files())
    (tmp_path / "work/digests.json").unlink(missing_ok=True)
    time.sleep(2)  # so that planning would like to cache the inputs' digests
    with pytest.raises(OSError, match="No space"):
        (tmp_path / "ballast").write_bytes(bytes(2**23))
    assert "Freed" in gc(tmp_path, "--artifacts", "--yes")
    assert shutil.disk_usage(tmp_path).free > 0
    assert not plan_config(tmp_path / "config.yaml").pending()


def test_unused_intermediates_go_and_the_current_ones_stay(three, tmp_path):
    store = names(tmp_path / "store")
    assert "--artifacts would also take 1 version" in gc(tmp_path, "--yes")
    assert names(tmp_path / "store") == store
    assert "Nothing to free." in gc(tmp_path, "--yes")
    plan = plan_config(tmp_path / "config.yaml")
    assert all((plan.work / task.output).exists() for task in plan.tasks)
    filters = {plan.work / task.output for task in plan.tasks if task.rule == "filter"}
    assert set((plan.work / "filter").iterdir()) == filters


def test_a_tagged_version_and_the_last_build_are_never_taken(three, tmp_path, build):
    tagged, unnamed, last = three
    gc(tmp_path, "--artifacts", "--yes")
    assert versions(last.parent) == sorted([tagged.name, last.name])
    assert not list(last.parent.glob(".building-*"))
    assert all("is intact" in run("verify", folder) for folder in (tagged, last))
    assert resolve(build(config(filter={"max_len": 6}), files()) / "mt") == unnamed


def test_a_version_whose_tokenizer_is_reused_stays(three, tmp_path, build):
    settings = config(filter={"max_len": 7})
    reuse = {"type": "artifact", "path": f"store/mt@{three[1].name}"}
    settings["datasets"]["tuned"] = {**settings["datasets"]["mt"], "tokenizer": reuse}
    build(settings)
    gc(tmp_path, "--artifacts", "--yes")
    build(config(filter={"max_len": 7}))  # now only the rebuild of `tuned` needs it
    gc(tmp_path, "--artifacts", "--yes")
    assert len(versions(three[1].parent)) == 3


DIE_WHILE_PUBLISHING = """
import os, pathlib, signal, sys
from corpusmill.store.publish import building
with building(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half").write_bytes(bytes(5000))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_dead_builds_leftovers_go_and_a_live_ones_stay(build, tmp_path):
    dataset = build(config(), files()).joinpath("new")
    scratch = tmp_path / "work/filter" / f".{'0' * 24}.12345678.tmp"
    scratch.write_text("half")
    with building(dataset) as live:
        subprocess.run([sys.executable, "-c", DIE_WHILE_PUBLISHING, dataset])
        assert "Freed 5.0 kB: left by dead builds" in gc(tmp_path, "--yes")
        assert list(dataset.glob(".building-*")) == [live.parent]
    assert not scratch.exists()


def test_what_a_build_did_not_write_is_left_alone(three, tmp_path):
    others = ["work/notes", "work/filter/notes", f"work/mine/{'a' * 24}", f"store/x/{'a' * 16}/y"]
    for name in others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    gc(tmp_path, "--artifacts", "--yes")
    assert [(tmp_path / name).read_text() for name in others] == ["mine"] * 4


def test_without_the_raw_files_only_the_store_is_tidied(three, tmp_path):
    (tmp_path / "train.de").unlink()
    work = names(tmp_path / "work")
    assert "is left alone" in gc(tmp_path, "--artifacts", "--yes")
    assert names(tmp_path / "work") == work
    assert not three[1].exists()


def test_gc_waits_for_a_running_build(three, tmp_path):
    collector = threading.Thread(target=gc, args=(tmp_path, "--artifacts", "--yes"))
    with lock_work(tmp_path / "work"):
        collector.start()
        collector.join(0.5)
        assert collector.is_alive()
        assert three[1].exists()
    collector.join()
    assert not three[1].exists()


def test_no_version_is_taken_while_another_build_publishes_the_dataset(three, tmp_path):
    with building(three[1].parent):
        gc(tmp_path, "--artifacts", "--yes")
    assert three[1].exists()


def age(folder, days):
    os.utime(mark_of(folder), (time.time() - days * 24 * 3600,) * 2)


def test_a_version_stays_while_it_is_loaded_and_for_a_week_after(three, tmp_path):
    unnamed = three[1]
    view = loaders.load(unnamed)["train"][1:]
    age(unnamed, days=30)  # the run has lasted that long
    assert f"mt@{unnamed.name} stays, as a program has it" in gc(tmp_path, "--artifacts", "--yes")
    del view
    collect()
    assert "it was loaded within a day" in gc(tmp_path, "--artifacts", "--yes")
    age(unnamed, days=6.5)
    assert "would also take" not in gc(tmp_path)
    assert "loaded 6 days ago. --force" in gc(tmp_path, "--artifacts", "--yes")
    age(unnamed, days=7.5)
    gc(tmp_path, "--artifacts", "--yes")
    assert not unnamed.exists() and not mark_of(unnamed).exists()


def test_force_takes_a_loaded_version_and_no_named_one(three, tmp_path):
    mark_of(three[1]).unlink()  # as in the store of an earlier release
    (tmp_path / "link").symlink_to(three[1])
    data = loaders.load(tmp_path / "link")
    assert "a program has it loaded" in gc(tmp_path, "--artifacts", "--yes")
    gc(tmp_path, "--artifacts", "--yes", "--force")
    assert [folder.exists() for folder in three] == [True, False, True]
    with pytest.raises(loaders.InputError, match="is missing"):
        data["train"]


def test_a_dataset_that_cannot_be_read_whole_is_left_alone(three, tmp_path):
    dataset, tagged = three[0].parent, three[0].name

    def assert_left_alone(path, content):
        path.rename(tmp_path / "aside")
        if content is not None:
            path.write_bytes(content)
        said = gc(tmp_path, "--artifacts", "--yes", "--force")
        assert f"{dataset} is left alone" in said and str(path.parent) in said
        assert len(versions(dataset)) == 3
        path.unlink(missing_ok=True)
        (tmp_path / "aside").rename(path)

    for content in (b"", bytes(17), b"\xff\xfe", tagged[:6].encode()):
        assert_left_alone(dataset / "tags/v1", content)
    assert_left_alone(dataset / "tags", b"no folder, so that even root cannot list it")
    assert_left_alone(dataset / "last", b"")
    assert_left_alone(dataset / "last", None)
    assert_left_alone(three[2] / "manifest.json", b'{"format": 99}')
    gc(tmp_path, "--artifacts", "--yes")
    assert len(versions(dataset)) == 2


def test_an_emptied_tag_is_named_and_can_be_set_again(three):
    dataset = three[0].parent
    (dataset / "tags/v1").write_bytes(bytes(17))
    with pytest.raises(loaders.InputError, match="tags/v1 names no version"):
        resolve(f"{dataset}@v1")
    assert resolve(dataset) == three[2]
    run("tag", three[0], "v1")
    assert resolve(f"{dataset}@v1") == three[0]
