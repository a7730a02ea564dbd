"""A version is the hash of what the manifest stores, whatever fields a release knows."""

import json
from dataclasses import dataclass, field, replace

import pytest
from blake3 import blake3

from benchmarks.synthetic import synthetic_artifact
from loaders import InputError
from loaders.format.manifest import MANIFEST, Group, Manifest, read_document


@dataclass(frozen=True)
class LaterManifest(Manifest):
    later: tuple[int, ...] = ()
    kinds: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LaterGroup(Group):
    weight: float | None = None


@pytest.fixture
def folder(tmp_path):
    return synthetic_artifact(tmp_path, 10)


def test_new_fields_leave_an_older_version_as_it_is(folder, monkeypatch):
    monkeypatch.setattr("loaders.format.manifest.Group", LaterGroup)
    later = LaterManifest.read(folder)
    assert later.groups[0].weight is None
    assert later.version == folder.name


def test_every_field_is_stored_and_hashed(folder, tmp_path):
    later = replace(LaterManifest.read(folder), later=(4, 6))
    later.write(tmp_path, {})
    assert LaterManifest.read(tmp_path) == later
    content = read_document(tmp_path)
    del content["version"], content["recipe"]
    assert content["later"] == [4, 6] and content["kinds"] == {}
    hashed = blake3(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())
    assert Manifest.read(tmp_path).version == later.version == hashed.hexdigest()[:16]
    assert later.version != folder.name


@pytest.mark.parametrize("edit", [{"hook": "f"}, {"later": [1]}])
def test_an_edited_or_added_key_is_noticed(folder, tmp_path, edit):
    (tmp_path / MANIFEST).write_text(json.dumps(read_document(folder) | edit))
    with pytest.raises(InputError, match="was changed after it was published"):
        Manifest.read(tmp_path)
