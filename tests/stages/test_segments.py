"""Building in segments: the same rows for any shards, and little that is new for a new file."""

import gzip
import json
import os
import random
import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import loaders
from corpusmill.cli import main
from corpusmill.errors import DamageError
from corpusmill.execution.inputs import InputChecker
from corpusmill.formatting import size
from corpusmill.keys import inputs_read_whole
from corpusmill.locks import lock_work
from corpusmill.planning import digests, graph
from corpusmill.planning.freeze import plan_config
from corpusmill.shards import reduction, sorted_table
from corpusmill.shards.cuts import CutCandidates
from corpusmill.stages import publish
from corpusmill.store.room import room_taken
from loaders import InputError
from tests.building import (
    build_in,
    corpusmill,
    lines,
    rot,
    run_plan,
    single,
    slow,
    stage_name,
    write,
)
from tests.segmented import WORD, corpora, segment_path, sentences

HOOK = """
def f(source, target, source_lang, target_lang, split):
    number = int(source.split()[0][4:])
    if number % 13:
        return None if number % 50 == 1 else source, target + split, "w1" if number < 9 else None
"""
RULES = {
    "preprocess": "h.py:f",
    "holdout": {"more": 7},
    "clean": {"dedup": True, "max_chars": 45},
    "filter": {"max_len": 11},
    "source_prefix": "<{source_lang}>",
    "dictionary": {"min_count": 1},
    "special_ids": {},
}


def rich(segment_mb, **top):
    config, files = corpora({"deu": 900, "fra": 300}, segment_mb, pairs=True, **RULES)
    return config | top, files | {"h.py": HOOK}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folders = (build_in(tmp_path_factory.mktemp("s"), *rich(mb)) / "d" for mb in (None, 0.004))
    return tuple(map(loaders.load, folders))


def said(capsys, *words):
    assert main(list(map(str, words))) == 0
    return capsys.readouterr().out


def test_segments_hold_the_same_rows_whatever_their_size(both):
    whole, cut = both
    assert len(cut.manifest["segments"]["splits/train"]["files"]) > 15
    assert cut.manifest["splits"] == whole.manifest["splits"] and list(cut) == list(whole)
    for name, split in whole.items():
        rng = np.random.default_rng(0)
        for view in (
            slice(None),
            slice(3, -2),
            slice(None, None, -2),
            rng.integers(len(split), size=40),
            [],
        ):
            assert cut[name][view].to_arrow().equals(split[view].to_arrow())
            assert np.array_equal(cut[name][view].classes, split[view].classes)
    for ours, theirs in zip(cut["train"], whole["train"], strict=True):
        assert str(ours) == str(theirs)
    french = [data["train"].select(corpus="fra") for data in both]
    assert np.array_equal(*(view.classes for view in french))


@pytest.mark.slow
def test_every_command_says_and_exports_the_same(both, tmp_path, capsys, monkeypatch):
    results = []
    for number, data in enumerate(both):
        out, own = tmp_path / str(number), {}
        dropped = json.loads(said(capsys, "dropped", data.path, "--json"))
        own["dropped"] = [{k: v for k, v in row.items() if "file" not in k} for row in dropped]
        said(capsys, "export", data.path, "--format", "fairseq", "--all-tokens", "--out", out / "f")
        own["fairseq"] = {path.name: path.read_bytes() for path in (out / "f").iterdir()}
        said(capsys, "export", data.path, "--format", "parquet", "--out", out / "p")
        own["parquet"] = pq.read_table(out / "p/data/train").to_pylist()
        said(capsys, "report", data.path, "--out", out / "page.html")
        own["report"] = (out / "page.html").read_text().split('id="dropped"')[0].count("<svg")
        assert "is intact" in said(capsys, "verify", data.path)
        results.append(own)
    assert results[0] == results[1] and len({row["reason"] for row in results[0]["dropped"]}) > 2
    assert "splits/train: " in said(capsys, "show", both[1].path)
    assert "segment_mb was 64.0" in said(capsys, "diff", both[0].path, both[1].path)
    monkeypatch.chdir(tmp_path)
    assert "confirmed" in said(capsys, "rebuild", both[1].path)


def test_the_megatron_export_is_the_same(tmp_path, capsys):
    exported = []
    for mb in (None, 0.002):
        store = build_in(tmp_path / str(mb), *corpora({"aa": 300, "bb": 50}, mb))
        said(capsys, "export", store / "d", "--format", "megatron", "--out", store / "m")
        exported.append({path.name: path.read_bytes() for path in store.glob("m/*_document.*")})
    assert exported[0] == exported[1] and len(exported[0]) == 4


def test_the_safetensors_library_reads_a_segment(both):
    whole, cut = both
    arrays = load_file(cut.path / cut.manifest["segments"]["splits/train"]["files"][0])
    assert (
        arrays["target.ids"][: arrays["target.ids.offsets"][1]].tolist()
        == whole["train"][0]["target"].tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shard_mb", "packed"), [slow(0.0007, False), (0.011, False), (0.005, True)]
)
def test_the_version_is_the_same_for_any_shards_and_compression(
    both, tmp_path, monkeypatch, shard_mb, packed
):
    monkeypatch.setattr(reduction, "FAN_IN", 5)
    monkeypatch.setattr("corpusmill.matching.repeats.SHARDS_PER_RANGE", 30)
    config, files = rich(0.004, shard_mb=shard_mb)
    if packed:
        files = {
            f"{k}.gz" if "/" in k else k: gzip.compress(v.encode()) if "/" in k else v
            for k, v in files.items()
        }
    assert loaders.load(build_in(tmp_path, config, files) / "d").version == both[1].version


@pytest.mark.slow
def test_the_real_command_gives_that_version_after_a_round_of_hashing(both, tmp_path):
    code = "from corpusmill.planning import digests as d; d.MUCH_BYTES = 0; d.SETTLED_SECONDS = -1"
    config, files = rich(0.004, shard_mb=0.02)
    write(
        tmp_path,
        config,
        files
        | {"site/sitecustomize.py": f"import sys\nif sys.orig_argv[-1] == 'build':\n    {code}\n"},
    )
    run = corpusmill(
        "build", cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path}/site:{os.getenv('PYTHONPATH', '')}"}
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.split()[0] == "hash_inputs"
    assert loaders.load(tmp_path / "store/d").version == both[1].version


def test_planning_reads_no_input_that_jobs_have_hashed(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "MUCH_BYTES", 100)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(digests, "digest", lambda *_: pytest.fail("planning hashed it"))
    plan = plan_config(write(tmp_path, *rich(0.004, shard_mb=0.0002)))
    assert (
        plan.waiting == ("d",)
        and set(rules := run_plan(plan)) == {"hash_inputs"}
        and len(rules) > 3
    )
    assert "publish" in {task.rule for task in plan_config(tmp_path / "config.yaml").pending()}


@pytest.mark.parametrize("seed", range(10))
def test_cuts_are_local_minima_and_keep_segments_near_their_size(seed):
    rng = np.random.default_rng(seed)
    sizes, hashes = (
        rng.integers(16, 60, 3000),
        rng.integers(2**63, size=3000, dtype=np.uint64) * np.uint64(2),
    )
    if seed % 2:  # a stretch of equal rows, which all are candidates or none is
        sizes[1000:2000], hashes[1000:2000] = 30, 0 if seed % 4 == 1 else 2**63
    whole = CutCandidates.of(sizes, hashes, 2000)
    edges = [0, *sorted(rng.integers(3000, size=9)), 3000]
    parts = [CutCandidates.of(sizes[a:b], hashes[a:b], 2000) for a, b in pairwise(edges)]
    assert CutCandidates.joined(parts) == whole
    ranked = list(zip(whole.priorities, whole.positions, strict=True))
    lowest = [
        x
        for own, x in ranked
        if all((own, x) <= other for other in ranked if abs(other[1] - x) <= 1000)
    ]
    cuts = whole.cuts(2000)
    assert {x for x in lowest if 1000 <= x <= whole.size - 1000} <= set(cuts)
    assert (cuts[0], cuts[-1]) == (0, sizes.sum()) and 1000 <= min(np.diff(cuts)) <= max(
        np.diff(cuts)
    ) <= 3000


@pytest.fixture
def crawl(tmp_path, demo):
    """40 files under a fixed tokenizer, built once."""
    model = {"type": "pretrained", "path": loaders.load(demo / "store/mlm").tokenizers["text"].path}
    config = single(model, clean={"dedup": True}, segment_mb=0.004) | {"shard_mb": 0.012}
    config["corpora"]["text"]["splits"] = {"train": "raw/*"}
    files = {f"raw/{n}": lines(sentences(f"f{n}x", 150)) for n in range(10, 50)}
    return loaders.load(build_in(tmp_path, config, files) / "lm")


@pytest.mark.slow
@pytest.mark.parametrize("name", [slow("00"), "30x", slow("99")])
def test_a_new_file_writes_only_its_neighbours_again(crawl, tmp_path, monkeypatch, name, capsys):
    ran, check = (
        Counter(),
        InputChecker.check,
    )  # a task that takes an earlier output checks no input
    monkeypatch.setattr(
        InputChecker, "check", lambda x, task: ran.update([task.rule]) or check(x, task)
    )
    before = room_taken([tmp_path / "store"])
    repeats = sentences("f20x", 150)[:2]
    planned = Counter(
        run_plan(
            plan_config(
                write(tmp_path, None, {f"raw/{name}": lines(sentences("new", 60) + repeats)})
            )
        )
    )
    new = loaders.load(tmp_path / "store/lm")
    old_files, new_files = (
        set(x.manifest["segments"]["splits/train"]["files"]) for x in (crawl, new)
    )
    assert len(old_files) > 50 and len(new_files - old_files) <= 5
    assert planned["segment"] > 20 and ran["segment"] <= 7 and ran["filter"] <= 4
    assert room_taken([tmp_path / "store"]) < 1.2 * before
    assert "Versions share files" in said(capsys, "list", tmp_path / "store")

    shutil.copytree(tmp_path / "raw", tmp_path / "fresh/raw")
    shutil.copy(tmp_path / "config.yaml", tmp_path / "fresh")
    assert loaders.load(build_in(tmp_path / "fresh", None) / "lm").version == new.version
    assert new["train"].to_pandas()["file"].is_monotonic_increasing

    taken = room_taken([tmp_path / "store"])
    words = "gc", "--config", tmp_path / "config.yaml", "--artifacts", "--force"
    promised = said(capsys, *words)
    assert said(capsys, *words, "--yes").startswith("Freed")
    assert (
        f"Would free {size(taken - room_taken([tmp_path / 'store']))}: lm@{crawl.version}"
        in promised
    )
    assert not plan_config(tmp_path / "config.yaml").pending()
    assert "is intact" in said(capsys, "verify", new.path) and "Nothing to free" in said(
        capsys, *words
    )


@pytest.mark.slow
def test_a_damaged_segment_is_cured_as_the_message_says(crawl, tmp_path, capsys):
    file = crawl.path / crawl.manifest["segments"]["splits/train"]["files"][3]
    file.chmod(0o644)
    rot(file)
    assert main(["verify", str(crawl.path)]) == 1 and "delete its folder" in capsys.readouterr().err
    shutil.rmtree(crawl.path)
    assert "is intact" in said(capsys, "verify", build_in(tmp_path, None) / "lm")


@pytest.mark.slow
def test_a_task_that_is_taken_over_writes_a_rotten_segment_again(crawl, tmp_path, capsys):
    file = crawl.path / (name := crawl.manifest["segments"]["splits/train"]["files"][3])
    file.chmod(0o644)
    rot(file)
    new = loaders.load(build_in(tmp_path, None, {"raw/99": "new\n"}) / "lm")
    assert name in new.manifest["files"] and "is intact" in said(capsys, "verify", new.path)


@pytest.mark.parametrize("damage", [os.utime, lambda path: os.truncate(path, 100)])
def test_a_changed_segment_whose_task_stays_gets_into_no_new_version(tmp_path, capsys, damage):
    config = single(WORD, ("train", "valid"), segment_mb=0.004, clean={"drop_eval_overlap": False})
    config["shard_mb"] = 0.012
    files = {"train.txt": lines(sentences("a", 900)), "valid.txt": "w1\n"}
    old = loaders.load(build_in(tmp_path, config, files) / "lm")
    file = old.path / (name := old.manifest["segments"]["splits/train"]["files"][1])
    file.chmod(0o644)
    rot(file)
    damage(file)
    new = loaders.load(build_in(tmp_path, None, {"valid.txt": "w2\n"}) / "lm")
    assert name in new.manifest["files"] and "is intact" in said(capsys, "verify", new.path)


@pytest.mark.slow
def test_a_segment_that_was_only_touched_is_read_once_and_not_written_again(crawl, tmp_path):
    file = next((crawl.path / "segments").iterdir())
    written = file.stat().st_mtime_ns
    os.utime(file)
    assert not plan_config(tmp_path / "config.yaml").pending()
    assert file.stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_damaged_header_is_refused_and_gives_no_empty_rows(crawl):
    file = crawl.path / crawl.manifest["segments"]["splits/train"]["files"][0]
    file.chmod(0o644)
    file.write_bytes(file.read_bytes().replace(b'offsets":{', b'offsats":{', 1))
    with pytest.raises(InputError, match="safetensors is damaged: its digest is not"):
        crawl["train"][0]
    with pytest.raises(InputError, match="safetensors is damaged: the digest of its head"):
        crawl["train"].rows.segments.tables([0])


def test_gc_leaves_the_segments_of_builds_that_run_or_would_go_on(tmp_path, monkeypatch, capsys):
    def pool():
        return set((tmp_path / "store/.segments").glob("*.safetensors"))

    def collected(name):
        return said(capsys, "gc", "--config", tmp_path / name / "config.yaml", "--yes")

    config = single(WORD, segment_mb=0.004) | {"store": tmp_path / "store"}
    monkeypatch.setattr(publish, "building", lambda _: 1 / 0)
    pools = []
    for name in "ab":
        with pytest.raises(ZeroDivisionError):
            build_in(
                tmp_path / name, config, {"train.txt": lines(sentences(name, 300 + len(pools)))}
            )
        pools.append(pool())
    (stray := tmp_path / "store/.segments/stray.safetensors").write_text("of a task that runs")
    with lock_work(tmp_path / "b/work"):
        assert f"a build may be running in {tmp_path / 'b/work'}" in collected("a")
    assert pool() == pools[1] | {stray}
    assert "Freed 19 B: segments of no version" in collected("a") and pool() == pools[1]
    for name in "ab":
        assert [x.rule for x in plan_config(tmp_path / name / "config.yaml").pending()] == [
            "publish"
        ]
    shutil.rmtree(tmp_path / "b/work")
    collected("a")
    assert pool() == pools[0] != pools[1]


@pytest.mark.slow
def test_a_plain_copy_of_the_folder_opens_and_a_deleted_store_is_built_again(crawl, tmp_path):
    copy = shutil.copytree(crawl.path, tmp_path / "copy")
    shutil.rmtree(tmp_path / "store")
    assert len(loaders.load(copy)["train"].to_arrow()) == 6000
    assert loaders.load(build_in(tmp_path, None) / "lm").version == crawl.version
    next((copy / "segments").iterdir()).unlink()
    with pytest.raises(InputError, match="safetensors is missing"):
        loaders.load(copy)


def test_versions_of_a_small_dataset_share_their_equal_segments_too(build):
    files = {"train.txt": "a b\n" * 50, "valid.txt": "a\n"}
    old = loaders.load(build(single(WORD, ("train", "valid")), files) / "lm")
    new = loaders.load(build(None, {"valid.txt": "b\n"}) / "lm")
    assert old.version != new.version and segment_path(old.path).samefile(segment_path(new.path))


def test_a_small_dataset_has_no_jobs_for_its_segments_and_the_version_that_they_give(
    tmp_path, monkeypatch
):
    def built(folder):
        run_plan(plan := plan_config(write(tmp_path / folder, *rich(None))))
        return set(map(stage_name, plan.tasks)), plan.artifacts()["d"].name

    def planned_as_large(*arguments):
        return [replace(shard, size=2**30) for shard in scatter(*arguments)]

    rules, version = built("small")
    scatter = graph.scatter
    monkeypatch.setattr(graph, "scatter", planned_as_large)
    assert not rules & {"cut", "segment"}
    assert built("large") == (rules | {"cut", "segment"}, version)


@pytest.mark.parametrize("seed", range(8))
def test_a_range_of_a_sorted_table_is_right_or_refused_whatever_is_damaged(monkeypatch, seed):
    monkeypatch.setattr(sorted_table, "_BLOCK", 8)
    rng, refused = random.Random(seed), 0
    keys = np.array(sorted(rng.choices(range(300), k=rng.choice([0, 64, 101]))), np.int64)
    for _ in range(200):
        table, (low, high) = (
            sorted_table.SortedTable.of(keys.copy(), keys * 2),
            sorted(rng.choices(range(-5, 305), k=2)),
        )
        if len(keys):
            rng.choice(table.columns)[rng.randrange(len(keys))] = rng.randrange(300)
        try:
            found = table.between(low, high)
        except ValueError:
            refused += 1
            continue
        wanted = keys[(low <= keys) & (keys <= high)]
        assert [own.tolist() for own in found] == [wanted.tolist(), (wanted * 2).tolist()]
    assert 0 < refused < 200 or not len(keys)


def test_damage_in_what_a_range_of_deduplication_reads_is_noticed(crawl, tmp_path):
    for path in (tmp_path / "work/clean").iterdir():
        rot(path)
    with pytest.raises(DamageError):
        run_plan(plan_config(write(tmp_path, None, {"raw/99": "new\n"})))


def test_no_task_but_those_of_the_manifest_reads_more_whole_files_as_the_corpus_grows(tmp_path):
    model = {"type": "sentencepiece", "vocab_size": 400}
    config = single(model, clean={"dedup": True}, holdout={"valid": 2}, segment_mb=0.001) | {
        "shard_mb": 0.0001
    }
    plan = plan_config(write(tmp_path, config, {"train.txt": lines(sentences("a", 2500))}))
    most = Counter()
    for task in plan.tasks:
        own = plan.arguments[task.key]
        most[task.rule] = max(most[task.rule], len(inputs_read_whole(own, own.read_in_part)))
    assert sum(task.rule == "clean" for task in plan.tasks) > 600
    assert {rule for rule, count in most.items() if count > 2 * reduction.FAN_IN} == {"publish"}
