"""No damaged byte is trained on, and a node reads a file for its digest only once."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import loaders
from loaders.format import checking, manifest, stamps
from loaders.format.manifest import Stored, digest
from tests.building import lines, single
from tests.segmented import WORD, sentences
from tests.stored.recorded import FOLDERS

DAMAGED = "is damaged: its digest is not the manifest's"


def zero_second_half(path):
    """Keep the file's size and time, as a crash or a failing disk does."""
    before, content = path.stat(), path.read_bytes()
    half = len(content) // 2
    path.chmod(0o644)
    path.write_bytes(content[:half] + bytes(len(content) - half))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def built(build, **dataset):
    files = {"train.txt": lines(sentences("a", 300)), "valid.txt": "w1 w2\n"}
    return loaders.load(build(single(WORD, ("train", "valid"), **dataset), files) / "lm").path


def test_zeroed_ids_of_a_flat_split_are_refused_when_it_is_opened(tmp_path):
    folder = shutil.copytree(FOLDERS[0] / "small/words", tmp_path / "words")
    zero_second_half(folder / "splits/train/text.ids.npy")
    data = loaders.load(folder)
    assert len(data["valid"]) == 1
    for _ in range(2):
        with pytest.raises(loaders.InputError, match=f"train/text.ids.npy {DAMAGED}"):
            data["train"]


def test_a_zeroed_segment_is_refused_by_a_loader_and_by_its_rows(build):
    data = loaders.load(built(build, segment_mb=0.002))
    name = data.manifest["segments"]["splits/train"]["files"][-1]
    zero_second_half(data.path / name)
    assert len(data["train"][0]["text"])
    with pytest.raises(loaders.InputError, match=f"{name} {DAMAGED}"):
        data["train"][-1]
    with pytest.raises(loaders.InputError, match=f"{name} {DAMAGED}"):
        list(loaders.PackedLoader(data["train"], batch_size=2, seq_len=16, window_mb=0.01))


def test_a_damaged_tokenizer_is_neither_loaded_nor_reused(build):
    folder = built(build)
    zero_second_half(folder / "tokenizers/shared/piece_ids.npy")
    with pytest.raises(loaders.InputError, match=DAMAGED):
        loaders.load(folder)
    with pytest.raises(loaders.InputError, match=DAMAGED):
        build(single({"type": "artifact", "path": str(folder)}))


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Return a large file, its record, and a list that grows whenever it is hashed."""
    path, hashed = tmp_path / "ids", []
    path.write_bytes(b"ids " * 2**19)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(stamps, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(manifest, "digest", lambda *given: hashed.append(1) or digest(*given))
    return path, Stored(2**21, digest(path)), hashed


def test_a_node_hashes_a_file_once_until_it_changes_or_the_node_restarts(large, monkeypatch):
    path, stored, hashed = large
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(checking.check_once, [path] * 4, [stored] * 4))
    assert len(hashed) == 1
    monkeypatch.setattr(checking, "_boot", lambda: "after a restart")
    checking.check_once(path, stored)
    assert len(hashed) == 2
    stamp = stamps.stamp(path.stat())
    while stamps.stamp(path.stat()) == stamp:  # until the file system's clock has ticked
        zero_second_half(path)
    with pytest.raises(loaders.InputError, match=DAMAGED):
        checking.check_once(path, stored)


def test_no_note_is_kept_of_a_new_file_or_in_a_folder_that_is_not_ours(large, monkeypatch):
    path, stored, hashed = large
    with monkeypatch.context() as patch:
        patch.setattr(stamps, "SETTLED_SECONDS", 60)
        checking.check_once(path, stored)
    checking.check_once(path, stored)
    [notes] = path.parent.glob("corpusmill-checked-*")
    notes.symlink_to(notes.rename(path.parent / "elsewhere"))
    checking.check_once(path, stored)
    assert len(hashed) == 3
