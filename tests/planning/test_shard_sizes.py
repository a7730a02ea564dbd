"""Where shards are cut never shows in an artifact."""

import pytest

from tests import projects
from tests.building import build_in, slow


def versions(store):
    return {last.parent.name: last.read_text() for last in store.glob("*/last")}


@pytest.mark.parametrize("project", [projects.tsv_file, *map(slow, projects.SHARDED)])
def test_tiny_shards_give_the_versions_of_whole_files(tmp_path, project):
    config, files = project()
    whole = versions(build_in(tmp_path / "whole", config, files))
    assert whole.keys() == config["datasets"].keys()
    assert versions(build_in(tmp_path / "tiny", config | {"shard_mb": 0.002}, files)) == whole
