"""A build with no home and no user's name, and on another system."""

import os
import pwd
import sys
from unittest.mock import patch

import pytest

from corpusmill.user_cache import cache_folder
from tests.building import corpusmill, corpusmill_here, single, write

TEXT = {"train.txt": "a b\n"}
NAMES = "HOME", "USER", "LOGNAME", "LNAME", "USERNAME", "XDG_CACHE_HOME", "HF_HOME"
UNLISTED = """
import pwd
def getpwuid(uid):
    raise KeyError(f"getpwuid(): uid not found: {uid}")
pwd.getpwuid = getpwuid
"""


@pytest.fixture
def bare_environment():
    with patch.dict(os.environ):
        for name in NAMES:
            os.environ.pop(name, None)
        yield


@pytest.mark.slow
def test_snakemake_runs_with_no_writable_home_and_no_name(tmp_path, bare_environment):
    write(tmp_path, single({"type": "word"}), TEXT | {"site/sitecustomize.py": UNLISTED})
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    run = corpusmill("build", cwd=tmp_path, env={"HOME": os.devnull, "PYTHONPATH": path})
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "work/.cache/snakemake").is_dir()


def test_the_caches_move_to_the_work_folder_only_if_they_must(tmp_path, bare_environment):
    write(tmp_path, single({"type": "word"}), TEXT)
    os.environ["HOME"] = str(tmp_path / "home")
    assert corpusmill_here("build", cwd=tmp_path).returncode == 0
    assert cache_folder() == tmp_path / "home/.cache/corpusmill"
    write(tmp_path, None, {"image/.cache/snakemake": "", "image/.cache/huggingface/token": ""})
    os.environ["HOME"] = str(tmp_path / "image")
    assert corpusmill_here("build", cwd=tmp_path).returncode == 0
    assert cache_folder() == tmp_path / "work/.cache/corpusmill"
    assert os.environ["HF_HOME"] == str(tmp_path / "image/.cache/huggingface")


def test_a_uid_without_a_name_gets_one_and_a_home(tmp_path, bare_environment, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert corpusmill_here("list", tmp_path, cwd=tmp_path).returncode == 0
    assert (os.environ["USER"], os.environ["HOME"]) == (str(os.getuid()), "/")


@pytest.mark.parametrize("words", [["build"], ["rebuild", "store/lm"], ["preview"], ["gc"]])
def test_on_macos_a_build_says_that_it_needs_linux(tmp_path, monkeypatch, words):
    monkeypatch.setattr(sys, "platform", "darwin")
    run = corpusmill_here(*words, cwd=tmp_path)
    assert run.returncode == 1 and "needs Linux, and this is macOS" in run.stderr
