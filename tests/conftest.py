import os
import subprocess
from functools import partial
from unittest.mock import patch

import pytest

from corpusmill.cli.init import init
from tests import building, s3
from tests.building import SHARED, build_in

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def pytest_addoption(parser):
    parser.addoption(
        "--regenerate-golden", action="store_true", help="rewrite tests/golden/values.json"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests of the real corpora and of S3 as slow. SLURM's go first, as they wait longest."""
    for item in items:
        if {"shared", "s3_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.name != "test_slurm.py")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    building.is_slow_test = item.get_closest_marker("slow") is not None


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Syncing takes a quarter of a small build. Commands that run as processes still do it."""
    with patch("os.fsync", lambda descriptor: None):
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real corpora in ../shared")
    return SHARED


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    if not s3.is_installed():
        pytest.skip("needs SeaweedFS, whose command is `weed`")
    with s3.seaweed(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def build(tmp_path):
    """build(config, files) builds in tmp_path and returns the store."""
    return partial(build_in, tmp_path)


@pytest.fixture
def small_disk():
    """small_disk(folder) mounts 4 MB there."""
    mounted = []

    def mount(folder):
        folder.mkdir(exist_ok=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]).returncode:
            pytest.skip("needs the right to mount a small file system")
        mounted.append(folder)

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A folder with the demo built."""
    folder = tmp_path_factory.mktemp("demo")
    init(folder)
    build_in(folder, None)
    return folder


@pytest.fixture(scope="session")
def multi30k(shared, tmp_path_factory):
    """The reference of Multi30k, de to en, with a BPE of 8,000."""
    names = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
    splits = {split: shared / "data/multi30k" / name for split, name in names.items()}
    config = {
        "corpora": {"multi30k": {"format": "parallel", "langs": ["de", "en"], "splits": splits}},
        "datasets": {
            "mt": {
                "corpora": ["multi30k"],
                "pairs": [["de", "en"]],
                "tokenizer": {"type": "sentencepiece", "model": "bpe", "vocab_size": 8000},
            }
        },
    }
    return build_in(tmp_path_factory.mktemp("multi30k"), config) / "mt"
