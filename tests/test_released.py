"""The answers in released/ were given by the first release. They are never regenerated."""

import hashlib
import json
import shutil
from itertools import islice
from pathlib import Path

import pytest

import loaders
from tests.building import corpusmill, hub
from tests.released import projects

FOLDER = Path(__file__).parent / "released"
VERSIONS = json.loads((FOLDER / "versions.json").read_text())
STATES = json.loads((FOLDER / "states.json").read_text())


def versions(store):
    return {last.parent.name: loaders.load(last.parent).version for last in store.glob("*/last")}


def digest(batches):
    plain = [{key: value.tolist() for key, value in batch.items()} for batch in batches]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def test_the_demo_keeps_its_versions(demo):
    assert versions(demo / "store") == VERSIONS["demo"]


@pytest.mark.parametrize("project", projects.TOKENIZERS + projects.SHARDED)
def test_a_config_keeps_its_versions(build, project):
    assert versions(build(*project())) == VERSIONS[project.__name__]


@pytest.mark.parametrize("project", projects.SHARDED)
def test_a_config_keeps_its_versions_in_tiny_shards(build, project):
    config, files = project()
    assert versions(build(config | {"shard_mb": 0.002}, files)) == VERSIONS[project.__name__]


@pytest.mark.parametrize("name", projects.HUB)
def test_a_hub_tokenizer_keeps_its_version(build, name):
    hub(name)
    assert versions(build(*projects.from_hub(name))) == VERSIONS[name]


def test_a_released_artifact_rebuilds_from_its_inputs(tmp_path):
    shutil.copytree(FOLDER / "rebuild", tmp_path, dirs_exist_ok=True)
    run = corpusmill("rebuild", "artifact", "--inputs", "inputs", "--store", "new", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert f"mt@{VERSIONS['rebuild']['mt']}: the version is confirmed" in run.stdout
    assert versions(tmp_path / "new") == VERSIONS["rebuild"]


@pytest.mark.parametrize("name", STATES)
def test_a_released_state_resumes_with_the_same_batches(demo, name):
    saved = STATES[name]
    split = loaders.load(demo / "store" / saved["dataset"])["train"]
    loader = getattr(loaders, saved["loader"])(split, **saved["options"])
    loader.load_state_dict(saved["state"])
    assert digest(islice(loader.forever(), saved["batches"])) == saved["digest"]
    assert loader.epoch == saved["last_epoch"]
