"""Whatever happened to a project, a build gives what a build from nothing gives."""

import errno
import fcntl
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import loaders
from corpusmill.cli import main
from corpusmill.errors import DamageError
from corpusmill.planning import digests
from corpusmill.planning.freeze import plan_config
from corpusmill.shards import receipts
from corpusmill.store.unlisted import Watch
from corpusmill.store.verify import verify
from tests.building import (
    build_in,
    command,
    corpusmill,
    corpusmill_here,
    decoded,
    lines,
    phrases,
    rot,
    run_plan,
    sample,
    single,
    slow,
    write,
)

WORD = {"type": "word"}
BLOCKING = """
from pathlib import Path

BLOCKED = Path(__file__).with_name("blocked.txt").read_text().split()

def f(text, lang):
    return None if set(text.split()) & set(BLOCKED) else text
"""
LISTING = """
import os

BLOCKED = os.listdir(os.path.dirname(__file__) + "/blocked")

def f(text, lang):
    return None if text in BLOCKED else text
"""


def rows(folder):
    return [text for (text,) in decoded(loaders.load(folder / "store/lm"), "train")]


def build_until_whole(folder):
    """Build as `corpusmill build` does, in this process. Return the rule of each task."""
    for _ in range(50):
        try:
            run_plan(plan := plan_config(folder / "config.yaml"))
            return [task.rule for task in plan.pending()]
        except DamageError:
            continue
    pytest.fail("the damage was never mended")


def test_a_link_that_moves_between_two_files_of_one_size_and_time_is_noticed(tmp_path, monkeypatch):
    def stat(path, real=Path.stat, **options):
        status = real(path, **options)
        if path.name != "train.txt":
            return status
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_mtime_ns": 1, "st_ctime_ns": 1, "st_ctime": 1})

    monkeypatch.setattr(Path, "stat", stat)  # as if both were written in one tick of the clock
    write(tmp_path, single(WORD), {"a": "a\n", "b": "b\n"})
    for name in "ab":
        (tmp_path / "train.txt").unlink(missing_ok=True)
        (tmp_path / "train.txt").symlink_to(name)
        build_in(tmp_path, None)
        assert rows(tmp_path) == [name]


def test_an_edit_of_a_file_that_the_hook_reads_reruns_the_hook_on_every_shard(tmp_path):
    hook = {"function": "h.py:f", "files": "blocked.txt"}
    config = single(WORD, preprocess=hook) | {"shard_mb": 0.0001}
    config["corpora"]["text"]["splits"] = {"train": "raw/*"}
    files = {"raw/1": "a\nb\n" + "z" * 99, "h.py": BLOCKING, "blocked.txt": "a"}
    build_in(tmp_path, config, files)
    assert rows(tmp_path) == ["b", "z" * 99]
    plan = plan_config(write(tmp_path, None, {"blocked.txt": "b", "raw/2": "a\nb\n"}))
    run_plan(plan)
    assert rows(tmp_path) == ["a", "z" * 99, "a"]
    assert plan.warnings() == []
    assert not plan_config(tmp_path / "config.yaml").pending()


def test_a_copy_of_a_project_follows_its_own_folders(tmp_path):
    files = {"train.txt": "a\nb\nc\n", "h.py": LISTING, "blocked/a": ""}
    build_in(tmp_path / "old", single(WORD, preprocess="h.py:f"), files)
    build_in(shutil.copytree(tmp_path / "old", tmp_path / "new"), None, {"blocked/b": ""})
    assert rows(tmp_path / "new") == ["c"]


def test_two_hooks_of_one_text_each_follow_their_own_folders(build, tmp_path):
    config = single(WORD, preprocess="x/h.py:f")
    config["datasets"]["other"] = config["datasets"]["lm"] | {"preprocess": "y/h.py:f"}
    files = {"x/h.py": LISTING, "y/h.py": LISTING, "x/blocked/a": "", "y/blocked/b": ""}
    store = build(config, files | {"train.txt": "a\nb\n"})
    assert (rows(tmp_path), decoded(loaders.load(store / "other"), "train")) == (["b"], [("a",)])


READING = {
    "another working folder": (
        "BLOCKED = ''\nwith contextlib.chdir(here), contextlib.suppress(OSError):\n"
        "    BLOCKED = open('list').read()",
        "list",
    ),
    "a glob": ("BLOCKED = [path.read_text() for path in here.glob('lists/*')]", "lists/new"),
    "a file that was missing": (
        "BLOCKED = ''\nwith contextlib.suppress(OSError):\n    BLOCKED = (here / 'no').read_text()",
        "no",
    ),
}


def reading(code):
    hook = f"import contextlib, pathlib\nhere = pathlib.Path(__file__).parent\n{code}\n"
    return hook + "def f(text, lang):\n    return None if text in BLOCKED else text\n"


@pytest.mark.parametrize("way", READING)
def test_a_file_that_appears_where_the_hook_looked_must_be_listed(build, tmp_path, way):
    code, added = READING[way]
    (tmp_path / "lists").mkdir()
    build(single(WORD, preprocess="h.py:f"), {"train.txt": "a\nb\n", "h.py": reading(code)})
    assert not plan_config(tmp_path / "config.yaml").pending()
    with pytest.raises(loaders.InputError, match=f"reads {tmp_path / added}. List that"):
        build(None, {added: "a"})
    build(single(WORD, preprocess={"function": "h.py:f", "files": added}))
    assert rows(tmp_path) == ["b"]


def test_a_library_that_is_installed_anew_reruns_the_hook(build, tmp_path):
    library = "site-packages/words/__init__.py"
    hook = reading(f"BLOCKED = (here / {library!r}).read_text()")
    build(single(WORD, preprocess="h.py:f"), {"train.txt": "a\nb\n", "h.py": hook, library: ""})
    build(None, {library: "a"})
    assert rows(tmp_path) == ["b"]


@pytest.mark.parametrize("when", ["in a task", "between tasks"])
def test_a_librarys_file_that_changes_during_the_build_stops_it(tmp_path, monkeypatch, when):
    def edit():
        (tmp_path / "cache/blocked.txt").write_text("edited")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    hook = reading("BLOCKED = (here / 'cache/blocked.txt').read_text()")
    files = {"train.txt": "a\n", "test.txt": "b\n", "h.py": hook, "cache/blocked.txt": "x"}
    plan = plan_config(write(tmp_path, single(WORD, ["train", "test"], preprocess="h.py:f"), files))
    real = Watch.findings
    edited = {
        "in a task": lambda w: edit() or real(w),
        "between tasks": lambda w: [real(w), edit()][0],
    }
    monkeypatch.setattr(Watch, "findings", edited[when])
    with pytest.raises(loaders.InputError, match=r"blocked\.txt, which the hook reads, changed"):
        run_plan(plan)
    assert not (tmp_path / "store").exists()


def test_a_module_that_the_hook_finds_by_itself_must_be_listed(build, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    hook = "import os, sys\nsys.path.append(os.path.dirname(__file__))\nfrom found_alone import f\n"
    files = {"train.txt": "a", "h.py": hook, "found_alone.py": "f = lambda text, lang: 'one'\n"}
    with pytest.raises(loaders.InputError, match=r"reads .*found_alone\.py\. List that"):
        build(single(WORD, preprocess="h.py:f"), files)
    del sys.modules["found_alone"]
    build(single(WORD, preprocess={"function": "h.py:f", "files": "found_alone.py"}))
    assert rows(tmp_path) == ["one"]


def test_a_hook_with_files_is_stored_and_rebuilt_with_them(tmp_path):
    hook = {"function": "code/h.py:f", "files": ["code/rules.py", "code/blocked.txt"]}
    files = {"code/h.py": "from rules import f\n", "code/rules.py": BLOCKING}
    files |= {"train.txt": "a\nb\n", "code/blocked.txt": "a"}
    data = loaders.load(build_in(tmp_path, single(WORD, preprocess=hook), files) / "lm")
    shutil.rmtree(tmp_path / "code")
    assert (rows(tmp_path), data.prepare("a", hook=True)) == (["b"], None)
    assert "is confirmed" in corpusmill_here("rebuild", "store/lm", cwd=tmp_path).stdout


def test_a_fault_in_a_hook_with_files_names_the_users_own_file(build, tmp_path):
    config = single(WORD, preprocess={"function": "h.py:f", "files": "rules.py"})
    files = {"train.txt": "a", "h.py": "from rules import f", "rules.py": "def f(*_):\n    1 / 0"}
    with pytest.raises(loaders.InputError, match=f"line 1: {tmp_path}/rules.py, line 2: "):
        build(config, files)


DAMAGE = {
    "rot": rot,
    "zero": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: path.write_bytes(b""),
    "delete": Path.unlink,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind if kind == "rot" else slow(kind) for kind in DAMAGE])
def test_damage_to_any_file_of_the_work_folder_is_noticed_and_mended(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(receipts, "_CHUNK_BYTES", 1024)
    keys = {"clean": {"dedup": True}, "holdout": {"valid": 3}, "dictionary": {"min_count": 1}}
    config = phrases({"shard_mb": 0.03}, tokenizer=WORD, **keys)
    expected = loaders.load(build_in(tmp_path, config) / "mt").version
    work = tmp_path / "work"
    folders = [path for path in sorted(work.iterdir()) if any(path.glob("*"))]
    assert {"tokenize", "deduplicate", "annotate"} < {folder.name for folder in folders}
    for path in [work / "digests.json", *(min(folder.iterdir()) for folder in folders)]:
        DAMAGE[kind](path)
        shutil.rmtree(tmp_path / "store")
        if kind == "rot":  # it is found when it is read, so all that reads must run
            for task in plan_config(tmp_path / "config.yaml").tasks:
                if f"{path.parent.name}/{path.name}" in task.inputs:
                    receipts.receipt_path(work, task.output).unlink(missing_ok=True)
        ran = build_until_whole(tmp_path)
        assert loaders.load(tmp_path / "store/mt").version == expected
        assert path.parent.name in (*ran, "work", "receipts", "equal", "inspect")  # none reads it


def test_planning_looks_up_no_output_that_does_not_exist(tmp_path, monkeypatch):
    """NFS would go on saying that it is missing after another node has written it."""
    build_in(tmp_path, phrases(tokenizer=WORD))
    config, asked = write(tmp_path, phrases(tokenizer=WORD, filter={"max_len": 30})), []
    for name in ("stat", "open"):
        real = getattr(Path, name)
        monkeypatch.setattr(Path, name, lambda p, *a, f=real, **k: asked.append(p) or f(p, *a, **k))
    pending = {task.key for task in plan_config(config).pending()}
    assert len(pending) == 4 and asked and not pending & {path.name for path in asked}


def test_a_file_system_without_flock_gets_one_message(tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert main(["build", "--config", str(write(tmp_path, phrases()))]) == 1
    assert "must support flock" in capsys.readouterr().err


class Project:
    """One that is edited, forced, killed and damaged at random."""

    def __init__(self, folder, rng):
        self.folder, self.rng, self.texts = folder, rng, sample("train.en")
        self.hook = {"function": "h.py:f", "files": "blocked.txt"}
        self.config = single(WORD, preprocess=self.hook, clean={}) | {"shard_mb": 0.002}
        self.config["corpora"]["text"]["splits"] = {"train": "raw/*"}
        self.dataset = self.config["datasets"]["lm"]
        write(folder, self.config, {"h.py": BLOCKING, "blocked.txt": ""})
        for _ in range(4):
            self.write_a_file()

    def write_a_file(self):
        text = lines(self.rng.choices(self.texts, k=self.rng.choice([20, 60])))
        write(self.folder, None, {f"raw/{self.rng.randrange(12)}": text})

    def remove_a_file(self):
        self.write_a_file()
        if len(files := sorted(self.folder.glob("raw/*"))) > 2:
            self.rng.choice(files).unlink()

    def edit_the_blocklist(self):
        (self.folder / "blocked.txt").write_text(self.rng.choice(self.texts[:50]).split(" ")[-1])

    def edit_the_config(self):
        choices = {
            "filter": [{}, {"max_len": 45}, {"min_len": 9}],
            "clean": [{}, {"dedup": True}, {"drop_eval_overlap": False}],
            "holdout": [{}, {"valid": 2}],
            "dictionary": [None, {"min_count": 2}],
            "tokenizer": [WORD, {"type": "sentencepiece", "vocab_size": 330}],
            "preprocess": [self.hook, self.hook, None],
        }
        for key in self.rng.sample(sorted(choices), 2):
            self.dataset[key] = self.rng.choice(choices[key])
        write(self.folder, self.config | {"shard_mb": self.rng.choice([0.002, 0.002, 64])})

    def damage_some_files(self):
        plan = plan_config(self.folder / "config.yaml")
        outputs = [plan.work / task.output for task in plan.tasks]
        outputs += [receipts.receipt_path(plan.work, task.output) for task in plan.tasks]
        for path in filter(Path.exists, self.rng.sample(outputs, 3)):
            DAMAGE[self.rng.choice(sorted(DAMAGE))](path)
        self.edit_the_config()

    def force_a_rule(self):
        self.edit_the_blocklist()
        rule = self.rng.choice(["concatenate", "preprocess", "clean", "tokenize", "filter"])
        until = self.rng.choice([[], ["--until", rule]])
        run = corpusmill("build", "--", "-R", rule, *until, cwd=self.folder)
        assert run.returncode == 0, run.stderr

    def kill_a_build(self):
        self.write_a_file()
        self.edit_the_blocklist()
        options = {"cwd": self.folder, "stderr": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen(command("corpusmill", "build"), **options) as run:
            for _ in range(self.rng.randrange(1, 5)):
                run.stderr.readline()  # a stage has finished
            os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_edits_forced_reruns_kills_and_damage_end_as_a_build_from_nothing(tmp_path, seed):
    project = Project(tmp_path / "project", rng := random.Random(seed))
    steps = [project.write_a_file, project.remove_a_file, project.edit_the_blocklist] * 3
    steps += [project.edit_the_config, project.damage_some_files] * 5
    steps += [project.force_a_rule, project.kill_a_build] * 2
    for number, step in enumerate(rng.sample(steps, len(steps))):
        step()
        build_until_whole(project.folder)
        ignored = shutil.ignore_patterns("work", "store")
        fresh = shutil.copytree(project.folder, tmp_path / str(number), ignore=ignored)
        built = loaders.load(project.folder / "store/lm")
        assert built.version == loaders.load(build_in(fresh, None) / "lm").version, step.__name__
        assert verify(built.path)
