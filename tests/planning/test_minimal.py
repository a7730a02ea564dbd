"""What a change reruns. tests/workflow checks that Snakemake runs the same jobs."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from itertools import permutations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill.planning import code, digests
from corpusmill.planning.freeze import plan_config
from corpusmill.shards.reduction import runs
from loaders import InputError
from loaders.text.engines import SENTENCEPIECE
from tests.building import (
    ROOT,
    SAMPLE,
    build_in,
    decoded,
    lines,
    parallel,
    phrases,
    run_plan,
    single,
    stage_name,
    write,
)
from tests.segmented import column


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
    assert rerun(filter={"max_len": 30}) == {"filter": 1, "inspect": 1, "sort": 1, "publish": 1}


def test_a_changed_vocabulary_size_neither_reads_nor_counts_again(rerun):
    ran = rerun(tokenizer={"type": "sentencepiece", "vocab_size": 410})
    assert ran["train_tokenizer"] and ran["tokenize"] == 4
    assert not ran.keys() & {"concatenate", "clean", "count_words"}


def test_a_new_corpus_under_a_fixed_tokenizer_tokenizes_only_itself(rerun, tmp_path):
    fixed = {"type": "artifact", "path": f"store/mt@{loaders.load(tmp_path / 'store/mt').version}"}
    rerun(tokenizer=fixed, clean={"dedup": True})
    ran = rerun(tokenizer=fixed, clean={"dedup": True}, extra="valid")
    assert (ran["concatenate"], ran["tokenize"], ran["train_tokenizer"]) == (1, 2, 0)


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
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)  # so that the digest cache is in play
    rerun(clean={"drop_eval_overlap": False})  # so that train does not depend on the test set
    path = tmp_path / "raw/test.en"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"a", b"e", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    ran = rerun(clean={"drop_eval_overlap": False})
    assert (ran["concatenate"], ran["tokenize"], ran["train_tokenizer"]) == (1, 2, 0)


def test_an_input_that_changes_during_the_build_is_refused(tmp_path):
    plan = plan_config(write(tmp_path, single({"type": "word"}), {"train.txt": "a\n"}))
    (tmp_path / "train.txt").write_text("b\n")
    with pytest.raises(InputError, match=r"train\.txt changed during the build"):
        run_plan(plan)


def test_an_edited_hook_reruns_with_what_follows_it(rerun, tmp_path):
    for result in ("s, t", "s.lower(), t"):
        (tmp_path / "h.py").write_text(f"def f(s, t, *langs):\n    return {result}\n")
        ran = rerun(preprocess="h.py:f")
        assert (ran["concatenate"], ran["preprocess"], ran["publish"]) == (0, 2, 1)
        assert ran["tokenize"] == 6, "the source, the target and the prompt of both splits"


CODE, COMMENT = "EDITED = True\n", '# A comment.\n\n"""And a docstring."""\n'


@pytest.fixture
def forget_code(monkeypatch):
    """The digests of the code are worked out anew for each plan."""
    monkeypatch.setattr("corpusmill.planning.collect.code_key", code.code_key.__wrapped__)


@pytest.mark.parametrize(
    ("file", "edit", "first"),
    [
        ("stages/filter.py", CODE, "filter"),
        ("tokenizers/numbering.py", CODE, "build_dictionary"),
        ("tokenizers/sentencepiece.py", CODE, "train_tokenizer"),
        ("tokenizers/config.py", CODE, "train_tokenizer"),
        ("readers/formats/parallel.py", CODE, "concatenate"),
        ("readers/text.py", CODE, "concatenate"),
        ("rules/empty.py", CODE, "clean"),
        ("rules/overlap.py", CODE, "index_eval"),
        ("config/corpora.py", CODE, "concatenate"),
        ("rules/quality.py", CODE, None),
        ("rules/reasons.py", CODE, None),
        ("stages/filter.py", COMMENT, None),
        ("rules/sections.py", COMMENT, None),
        ("rules/sections.py", CODE, None),
        ("cleaning/language.py", CODE, None),
        ("readers/formats/tmx.py", CODE, None),
        ("tokenizers/encode.py", CODE, "tokenize"),
        ("tokenizers/huggingface.py", CODE, None),
        ("report/page.py", CODE, None),
    ],
)
def test_edited_code_reruns_from_the_first_stage_that_runs_it(
    rerun, tmp_path, monkeypatch, forget_code, file, edit, first
):
    original, edited, source = ROOT / "scripts/corpusmill" / file, tmp_path / "new.py", code._source
    edited.write_text(original.read_text() + edit)
    monkeypatch.setattr(code, "_source", lambda m: edited if source(m) == original else source(m))
    pending = plan_config(tmp_path / "config.yaml").pending()
    assert (stage_name(pending[0]) if pending else None) == first


def test_every_module_of_the_fast_paths_is_in_the_key_of_tokenize(monkeypatch):
    scanned, scan = set(), code._scan
    monkeypatch.setattr(code, "_scan", lambda path: scanned.add(path) or scan(path))
    for rule in ("tokenize", "count_words", "train_tokenizer", "build_dictionary"):
        code.code_key.__wrapped__(
            frozenset({f"corpusmill.stages.{rule}", "sentencepiece", "tokenizers"})
        )
    modules = set((ROOT / "scripts/corpusmill/tokenizers").rglob("*.py"))
    others = {
        "__init__.py",
        "conversion.py",
        "overruling.py",
        "transformers_process.py",
    }
    assert {path.name for path in modules - scanned} <= others  # of the export, and of a warning


def test_planning_imports_neither_numba_nor_torch(rerun, tmp_path):
    program = (
        "import pathlib, sys; from corpusmill.planning.freeze import plan_config\n"
        "pending = plan_config(pathlib.Path('config.yaml')).pending()\n"
        "print(pending, {'numba', 'pandas', 'torch'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said == "[] set()\n"


@pytest.mark.parametrize(
    ("library", "keys", "first"),
    [
        ("py3langid", {}, None),
        ("spacy", {}, None),
        ("tokenizers", {}, None),
        ("datasets", {}, None),
        ("sentencepiece", {}, "train_tokenizer"),
        ("py3langid", {"clean": {"language": True}}, "clean"),
        ("spacy", {"tokenizer": {"type": "word", "splitter": "spacy"}}, "count_words"),
        ("gigatoken", {"tokenizer": {"type": "bytelevel", "vocab_size": 300}}, "tokenize"),
    ],
)
def test_another_version_of_a_library_changes_only_the_keys_of_tasks_that_use_it(
    tmp_path, monkeypatch, forget_code, library, keys, first
):
    config, installed = write(tmp_path, phrases(**keys)), code.libraries()
    before = {task.key for task in plan_config(config).tasks}
    monkeypatch.setattr(code, "libraries", lambda: installed | {library: "0"})
    changed = [stage_name(task) for task in plan_config(config).tasks if task.key not in before]
    assert next(iter(changed), None) == first


def test_the_key_of_a_web_archive_has_the_library_that_reads_it(monkeypatch):
    uses, installed = frozenset({"corpusmill.readers.formats.warc"}), code.libraries()
    before = code.code_key.__wrapped__(uses)
    monkeypatch.setattr(code, "libraries", lambda: installed | {"fastwarc": "0"})
    assert code.code_key.__wrapped__(uses) != before


@pytest.mark.parametrize("name", ["00", "35x", "99"])
def test_a_new_file_reruns_only_the_shards_around_it(tmp_path, name):
    config = single({"type": "word"}) | {"shard_mb": 0.001}
    config["corpora"]["text"]["splits"] = {"train": "raw/*"}
    texts = {f"raw/{n}": f"Der Bäcker {n} backt.\n" * 10 for n in range(10, 70)}
    model = loaders.load(build_in(tmp_path / "model", phrases()) / "mt").tokenizers["source"].path
    config["datasets"]["lm"]["tokenizer"] = {"type": "pretrained", "path": model / SENTENCEPIECE}
    first = Counter(run_plan(plan_config(write(tmp_path, config, texts))))
    plan = plan_config(write(tmp_path, None, {f"raw/{name}": "Die Köchin kocht.\n" * 12}))
    ran = Counter(run_plan(plan))
    assert first["tokenize"] >= 12
    assert 1 <= ran["concatenate"] == ran["tokenize"] == ran["filter"] <= 3
    assert not ran["binarize"]
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 612


@pytest.mark.parametrize("seed", range(20))
def test_runs_cover_their_items_and_a_new_item_changes_few_of_them(seed):
    rng = random.Random(seed)
    items = [(str(rng.randrange(10**6)), rng.choice([0, 1, 5, 20, 130])) for _ in range(400)]

    def packed():
        return [tuple(items[run]) for run in runs(*zip(*items, strict=True), 100)]

    before = packed()
    assert [item for run in before for item in run] == items
    assert all(len(run) == 1 or sum(size for _, size in run) <= 100 for run in before)
    items.insert(rng.randrange(401), ("new", 20))
    assert len(set(packed()) - set(before)) <= 3


def test_a_language_is_read_counted_and_tokenized_once_for_all_its_directions(tmp_path):
    langs = ["cs", "de", "en", "fr"]
    rows = [{lang: f"{lang} {n}" for lang in langs} for n in range(5)]
    pairs = [list(pair) for pair in permutations(langs, 2)]
    config, files = parallel({"c": {"train": rows}}, pairs, source_prefix="<{target_lang}>")
    ran = Counter(run_plan(plan_config(write(tmp_path, config, files))))
    assert (ran["concatenate"], ran["count_words"], ran["tokenize"]) == (1, 4, 4)
    assert loaders.load(tmp_path / "store/mt").tokenizers["source"].dictionary.counts[4] == 30


def test_a_new_direction_among_the_same_languages_reads_and_tokenizes_nothing(
    build, tmp_path, demo
):
    rows = [{"de": "a", "en": "b", "fr": "c"}]
    model = {"type": "pretrained", "path": loaders.load(demo / "store/mlm").tokenizers["text"].path}
    config, files = parallel({"c": {"train": rows}}, [["de", "en"], ["en", "fr"]], tokenizer=model)
    build(config, files)
    config["datasets"]["mt"]["pairs"].append(["de", "fr"])
    ran = Counter(run_plan(plan_config(write(tmp_path, config))))
    assert (ran["concatenate"], ran["tokenize"], ran["clean"]) == (0, 0, 1)


def test_a_large_file_that_was_just_written_is_hashed_once(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_LARGE_BYTES", 100)
    monkeypatch.setattr(
        "corpusmill.config.recipe.digest", lambda _: pytest.fail("a task hashed it again")
    )
    config = single({"type": "word"}) | {"shard_mb": 0.0001}
    plan = plan_config(write(tmp_path, config, {"train.txt": "a b\n" * 200}))
    assert run_plan(plan).count("concatenate") == 8


def test_no_stage_has_the_training_library_in_its_key(monkeypatch):
    scanned, scan = set(), code._scan
    monkeypatch.setattr(code, "_scan", lambda path: scanned.add(path.name) or scan(path))
    for path in (ROOT / "scripts/corpusmill/stages").glob("[a-z]*.py"):
        code.code_key.__wrapped__(frozenset({f"corpusmill.stages.{path.stem}"}))
    assert "hook.py" in scanned and not scanned & {"loader.py", "staging.py", "artifact.py"}


@pytest.mark.parametrize("format", ["lines", "tsv", "jsonl", "parquet"])
def test_one_file_is_read_by_many_tasks_and_its_rows_keep_their_lines(tmp_path, format):
    texts = [f"row {n}" if n % 7 else "" for n in range(1, 301)]
    content = {
        "lines": lines(texts),
        "tsv": lines(["n\ttext", *(f"1\t{text}" for text in texts)]),
        "jsonl": lines(json.dumps({"text": text}) for text in texts),
    }
    if format == "parquet":
        pq.write_table(pa.table({"text": texts}), tmp_path / "train.txt", row_group_size=20)
    config = single(
        {"type": "bytelevel", "vocab_size": 264}, preprocess="h.py:f", holdout={"valid": 9}
    )
    if format != "lines":
        config["corpora"]["text"] |= {"format": format, "columns": {"en": "text"}}
        del config["corpora"]["text"]["lang"]
    files = {"train.txt": content[format]} if format in content else {}
    files["h.py"] = "def f(text, lang):\n    return text\n"
    ran = Counter(run_plan(plan_config(write(tmp_path, config | {"shard_mb": 0.0005}, files))))
    assert ran["concatenate"] >= 4
    data, above = loaders.load(tmp_path / "store/lm"), format == "tsv"
    for split in data:
        expected = [(f"row {line - above}",) for line in column(data[split], "line")]
        assert decoded(data, split) == expected
    (tmp_path / "h.py").write_text("def f(text, lang):\n    assert text != 'row 290'\n")
    with pytest.raises(InputError, match=f"train.txt, (line|row) {290 + above}: "):
        run_plan(plan_config(tmp_path / "config.yaml"))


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
    (loaders.load(tmp_path / "store/mt").path / "splits/train/classes.npy").unlink()
    with pytest.raises(InputError, match=r"classes\.npy is missing.*delete its folder"):
        rerun()


def test_a_modules_digest_is_the_same_from_a_cold_warm_damaged_or_unusable_cache(
    tmp_path, monkeypatch
):
    module, scan = tmp_path / "module.py", code._scan.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for source in b"import a", b"import b":
        module.write_bytes(source)
        assert scan(module) == scan(module) == code._parsed(source)
    files = list(tmp_path.glob("cache/corpusmill/code/*"))
    for file in files:
        file.write_bytes(file.read_bytes().replace(b'"b"', b'"c"'))
    assert len(files) == 2 and scan(module)[1] == ["b"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(module))
    assert scan(module) == code._parsed(source)


def test_a_dataset_waits_for_one_that_it_names_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = single({"type": "word"})
    reused = {"type": "artifact", "path": "~/store/lm"}
    config["datasets"]["tuned"] = config["datasets"]["lm"] | {"tokenizer": reused}
    assert plan_config(write(tmp_path, config, {"train.txt": "a b\n"})).waiting == ("tuned",)
