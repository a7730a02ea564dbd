import json
import pickle
import shutil
import subprocess
import sys

import pytest

import loaders
from benchmarks.synthetic import synthetic_artifact
from loaders.errors import InputError
from loaders.format.manifest import Manifest
from loaders.format.segments import open_dropped


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return synthetic_artifact(tmp_path_factory.mktemp("store"), 50_000)


@pytest.fixture
def copy(demo, tmp_path):
    return shutil.copytree(loaders.load(demo / "store/mt").path, tmp_path / "copy")


def test_an_artifact_is_a_mapping_of_its_splits(demo):
    data = loaders.load(demo / "store/mt")
    assert list(data) == ["train", "test", "valid"]
    assert data.path == demo / "store/mt" / data.version
    assert data.manifest["version"] == data.version and data.manifest["recipe"]["name"] == "mt"
    assert [split.name for split in data.values()] == list(data)
    assert f"mt@{data.version}: de-en; rows: train {len(data['train'])}, test" in repr(data)
    assert data == loaders.load(f"{demo}/store/mt@{data.version[:6]}")
    assert data != loaders.load(demo / "store/mlm")


def test_a_wrong_split_name_lists_the_right_ones(demo):
    data = loaders.load(demo / "store/mt")
    with pytest.raises(InputError, match=r"no split 'dev'\. It has: train, test, valid\.$"):
        data["dev"]
    assert "dev" not in data and data.get("dev") is None


def test_metadata_is_flat_and_true(demo):
    data = loaders.load(demo / "store/mt")
    metadata = data.metadata
    assert {type(value) for value in metadata.values()} <= {str, int, float, bool}
    assert metadata["version"] == data.version
    assert metadata["vocab_size.target"] == len(data.tokenizers["target"])
    assert metadata["splits.test.rows"] == len(data["test"])
    assert metadata["splits.test.tokens.source"] == sum(len(r["source"]) for r in data["test"])
    read, rows, dropped = (metadata[f"splits.train.{n}"] for n in ("read", "rows", "dropped"))
    assert read == rows + dropped
    assert metadata["settings.tokenizer.model"] == "bpe"
    assert json.loads(metadata["settings.pairs"]) == [["de", "en"]]


def test_metadata_holds_what_a_corpus_says_of_itself(build, shared):
    corpus = {"format": "leipzig", "lang": "de", "max_rows": 50}
    corpus["splits"] = {"train": str(shared / "data/leipzig")}
    tokenizer = {"type": "word", "splitter": "whitespace"}
    dataset = {"corpora": ["news"], "lang": "de", "tokenizer": tokenizer}
    store = build({"corpora": {"news": corpus}, "datasets": {"de": dataset}})
    metadata = loaders.load(store / "de").metadata
    assert {89_061, 485_592} <= {v for k, v in metadata.items() if k.startswith("corpora.news.")}


def test_any_cut_or_missing_file_is_noticed_before_it_is_read(copy):
    for file in [path for path in copy.rglob("*") if path.is_file()]:
        content = file.read_bytes()
        file.unlink()
        if file.name != "manifest.json":  # without which a folder is no artifact at all
            with pytest.raises(InputError, match=f"{file} is missing"):
                loaders.load(copy)
        file.write_bytes(content[:-2] if content else b" ")
        with pytest.raises(InputError, match=str(file)):
            for split in loaders.load(copy).values():
                split.to_arrow()
                list(open_dropped(copy, Manifest.read(copy), split.name))
        file.write_bytes(content)


def test_deleting_an_artifact_spares_the_segments_in_use_and_names_the_loss_for_others(copy):
    data = loaders.load(copy)
    rows = len(list(data["train"]))
    shutil.rmtree(copy)
    assert len(list(data["train"])) == rows
    with pytest.raises(InputError, match="is missing"):
        data["test"]


def test_a_newer_format_is_refused_by_saying_so(copy):
    (copy / "manifest.json").unlink()
    (copy / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        loaders.load(copy)


def test_a_pickled_view_is_small_and_holds_the_same_rows(large, tmp_path):
    for stage in (None, tmp_path):
        train = loaders.load(large, stage=stage)["train"]
        for view in (train, train[9:], train[::-3], train.select(corpus="random")[5::2][1:]):
            assert len(view.classes) and view.fingerprint  # what these cache must not travel
            pickled = pickle.dumps(view)
            twin = pickle.loads(pickled)
            assert len(pickled) < 4096
            assert twin.fingerprint == view.fingerprint
            assert twin[-1]["target"].equal(view[-1]["target"])


def test_a_pickled_split_keeps_its_version_after_a_new_build(build, tmp_path, monkeypatch):
    corpus = {"format": "lines", "lang": "en", "splits": {"train": "text"}}
    tokenizer = {"type": "word", "splitter": "whitespace"}
    dataset = {"corpora": ["c"], "lang": "en", "tokenizer": tokenizer}
    config = {"corpora": {"c": corpus}, "datasets": {"d": dataset}}
    store = build(config, {"text": "a a\n"})
    monkeypatch.chdir(store)
    pickled = pickle.dumps(loaders.load("d")["train"])
    monkeypatch.chdir("/")
    build(config, {"text": "a a\nb b\n"})
    assert (len(pickle.loads(pickled)), len(loaders.load(store / "d")["train"])) == (1, 2)


def test_a_pickled_split_refuses_a_folder_that_now_holds_another_version(copy, large):
    pickled = pickle.dumps(loaders.load(copy)["train"])
    copy.rename(copy.with_name("old"))
    copy.symlink_to(large)
    with pytest.raises(InputError, match=f"now holds version {large.name}"):
        pickle.loads(pickled)


WORKERS = """
import sys
import numpy as np
import psutil
from torch.utils.data import DataLoader, get_worker_info
import loaders

def touch(rows):
    ids = get_worker_info().dataset.rows.ids["source"].gather(np.array([7])).values
    return int(ids.sum()), rows[0]["source"].tolist(), mapping()

def mapping():
    (found,) = (m for m in psutil.Process().memory_maps() if m.path.endswith(".safetensors"))
    return found.path, found.rss, found.private_clean + found.private_dirty

if __name__ == "__main__":
    train = loaders.load(sys.argv[1], stage=sys.argv[2])["train"]
    ids = train.rows.ids["source"].gather(np.array([7])).values
    total = int(ids.sum())
    for method in ("fork", "forkserver", "spawn"):
        options = {"num_workers": 1, "collate_fn": touch, "multiprocessing_context": method}
        loader = DataLoader(train[7:8], **options)
        ((seen, row, (path, resident, private)),) = loader
        assert (seen, row, path) == (total, train[7]["source"].tolist(), mapping()[0])
        assert path.startswith(sys.argv[2]) and resident >= train.rows.segments.sizes[0]
        assert private == 0
        print(method)
"""


@pytest.mark.slow
def test_workers_share_their_parents_pages_however_they_start(large, tmp_path):
    (tmp_path / "job.py").write_text(WORKERS)
    output = subprocess.check_output([sys.executable, tmp_path / "job.py", large, tmp_path / "s"])
    assert output.split() == [b"fork", b"forkserver", b"spawn"]
    assert not list((tmp_path / "s").iterdir())


def test_inference_imports_no_heavy_library(demo):
    code = f"""
import sys, loaders
data = loaders.load({str(demo / "store/mt")!r})
assert data.prepare("Ein Hund.").source and data.metadata
print(sorted({{"torch", "pyarrow", "pandas", "pydantic", "snakemake"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
