"""What a change reruns. tests/workflow checks that Snakemake runs the same jobs."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

import loaders
from corpusmill.planning import code, digests
from corpusmill.planning.freeze import plan_config
from loaders import InputError
from tests.building import ROOT, SAMPLE, phrases, run_plan, single, write


@pytest.fixture
def rerun(tmp_path):
    """rerun(**dataset keys) builds on a copy of the sample, and counts the jobs by rule."""
    shutil.copytree(SAMPLE, tmp_path / "raw")

    def run(raw="raw", extra=None, **dataset):
        config = phrases(**dataset)
        corpus = config["corpora"]["phrases"]
        corpus["splits"] = {split: f"{raw}/{split}" for split in ("train", "test")}
        if extra:
            config["corpora"]["extra"] = corpus | {"splits": {"train": f"{raw}/{extra}"}}
            config["datasets"]["mt"]["corpora"].insert(0, "extra")
        return Counter(run_plan(plan_config(write(tmp_path, config))))

    assert run()["publish"] == 1
    return run


def test_nothing_reruns_after_touching_or_moving_the_inputs(rerun, tmp_path):
    assert not rerun()
    os.utime(tmp_path / "raw/train.de")
    assert not rerun()
    (tmp_path / "raw").rename(tmp_path / "else{where}")
    assert not rerun(raw="else{where}")


def test_nothing_reruns_after_moving_the_whole_project(rerun, tmp_path, tmp_path_factory):
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project")
    assert not plan_config(moved / "config.yaml").pending()


def test_a_changed_filter_reruns_only_filter_sort_and_publish(rerun):
    assert rerun(filter={"max_len": 30}) == {"filter": 1, "sort": 1, "publish": 1}


def test_a_changed_vocabulary_size_neither_reads_nor_counts_again(rerun):
    ran = rerun(tokenizer={"type": "sentencepiece", "vocab_size": 410})
    assert ran["train_tokenizer"] and ran["tokenize"] == 2
    assert not ran.keys() & {"concatenate", "clean", "count_words"}


def test_a_new_corpus_under_a_fixed_tokenizer_tokenizes_only_itself(rerun, tmp_path):
    fixed = {"type": "artifact", "path": f"store/mt@{loaders.load(tmp_path / 'store/mt').version}"}
    rerun(tokenizer=fixed, clean={"dedup": True})
    ran = rerun(tokenizer=fixed, clean={"dedup": True}, extra="valid")
    assert (ran["concatenate"], ran["tokenize"], ran["train_tokenizer"]) == (1, 1, 0)


def test_going_back_only_moves_the_pointer(rerun, tmp_path):
    first = loaders.load(tmp_path / "store/mt").version
    rerun(filter={"max_len": 30})
    for _ in range(2):
        assert loaders.load(tmp_path / "store/mt").version != first
        assert rerun() == {"point": 1}
        assert loaders.load(tmp_path / "store/mt").version == first
        assert not rerun()
        assert rerun(filter={"max_len": 30}) == {"point": 1}


def test_a_deleted_store_is_published_again(rerun, tmp_path):
    shutil.rmtree(tmp_path / "store")
    assert rerun() == {"publish": 1}


def test_an_edit_that_keeps_size_and_time_is_noticed(rerun, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)  # so that the digest cache is in play
    assert not rerun()
    path = tmp_path / "raw/test.en"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"a", b"e", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    ran = rerun()
    assert (ran["concatenate"], ran["tokenize"], ran["train_tokenizer"]) == (1, 1, 0)


def test_an_input_that_changes_during_the_build_is_refused(tmp_path):
    plan = plan_config(write(tmp_path, single({"type": "word"}), {"train.txt": "a\n"}))
    (tmp_path / "train.txt").write_text("b\n")
    with pytest.raises(InputError, match=r"train\.txt changed during the build"):
        run_plan(plan)


def test_an_edited_hook_reruns_with_what_follows_it(rerun, tmp_path):
    for result in ("s, t", "s.lower(), t"):
        (tmp_path / "h.py").write_text(f"def f(s, t, *langs):\n    return {result}\n")
        ran = rerun(preprocess="h.py:f")
        assert (ran["concatenate"], ran["preprocess"], ran["tokenize"], ran["publish"]) == (
            0,
            2,
            2,
            1,
        )


@pytest.mark.parametrize(
    ("file", "first"),
    [
        ("corpusmill/stages/filter.py", "filter"),
        ("corpusmill/tokenizers/numbering.py", "build_dictionary"),
        ("corpusmill/readers/lines.py", "concatenate"),
        ("corpusmill/report/page.py", "None"),
    ],
)
def test_edited_code_reruns_from_the_first_stage_that_imports_it(rerun, tmp_path, file, first):
    shutil.copytree(ROOT / "scripts/corpusmill", tmp_path / "corpusmill")
    with (tmp_path / file).open("a") as source:
        source.write("EDITED = True\n")
    program = (
        "import pathlib, sys; from corpusmill.planning.freeze import plan_config\n"
        "pending = plan_config(pathlib.Path('config.yaml')).pending()\n"
        "print(pending[0].rule if pending else None, {'pyarrow', 'torch'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said == f"{first} set()\n"


def test_another_version_of_a_library_reruns_the_stages_that_use_it(rerun, monkeypatch):
    installed = code.libraries()
    monkeypatch.setattr(code, "libraries", lambda: installed | {"py3langid": "0"})
    monkeypatch.setattr(code, "_scan", code._scan.__wrapped__)
    monkeypatch.setattr("corpusmill.planning.jobs.code_key", code.code_key.__wrapped__)
    ran = rerun()
    assert (ran["concatenate"], ran["clean"]) == (0, 2)


def test_small_documents_share_their_jobs(tmp_path):
    config = single({"type": "word"})
    config["corpora"]["text"] |= {"format": "documents", "splits": {"train": "docs"}}
    plan = plan_config(write(tmp_path, config, {f"docs/{n}.txt": f"word{n}" for n in range(2000)}))
    assert len(run_plan(plan)) == 10
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 2000


def test_the_work_folder_cannot_hold_the_store(tmp_path):
    with pytest.raises(InputError, match="safe to delete"):
        plan_config(write(tmp_path, phrases({"store": "work/store"})))


def test_a_damaged_artifact_is_not_taken_for_done(rerun, tmp_path):
    (loaders.load(tmp_path / "store/mt").path / "splits/train/order.npy").unlink()
    with pytest.raises(InputError, match=r"order\.npy is missing.*delete its folder"):
        rerun()
