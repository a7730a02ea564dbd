"""The real commands, on real Snakemake."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import loaders
from corpusmill.execution.schedule import schedule
from corpusmill.planning.freeze import plan_config
from tests.building import (
    ROOT,
    build_in,
    command,
    corpusmill,
    corpusmill_here,
    decoded,
    parallel,
    phrases,
    rot,
    single,
    write,
)

WORD = {"type": "word"}


def snakemake(config, *options):
    words = command("snakemake", "--cores", 2, "--configfile", config, *options)
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=600)


def rules_run(run):
    return sorted(re.findall(r"^ *(?:local)?rule (\w+):", run.stdout + run.stderr, re.MULTILINE))


def test_snakemake_and_corpusmill_give_one_version_without_the_demo(shared, multi30k, tmp_path):
    config = json.loads((multi30k.parents[1] / "config.yaml").read_text())
    plain, ours = tmp_path / "plain {x}", tmp_path / "ours ä"
    runs = [
        snakemake(write(plain, config)),
        corpusmill("build", "--config", write(ours, config), cwd=ROOT),
    ]
    for folder, run in zip((plain, ours), runs, strict=True):
        assert run.returncode == 0, run.stderr
        assert [path.name for path in (folder / "store").iterdir()] == ["mt"]
        assert re.search(r"train +29,000 +2 +28,998", run.stdout)  # two overlap the other splits
        (line,) = re.findall(r"loaders.load\(.*\)", run.stdout)
        assert eval(line).version == loaders.load(multi30k).version
    assert re.search(r"tokenize +6 done", runs[1].stderr)


@pytest.mark.slow
def test_snakemake_runs_only_what_changed(tmp_path):
    build_in(tmp_path, phrases())
    first = loaders.load(tmp_path / "store/mt").version
    for path in (tmp_path / "work/concatenate").iterdir():
        path.touch()
    assert rules_run(snakemake(tmp_path / "config.yaml")) == []
    changed = write(tmp_path, phrases(filter={"max_len": 30}))
    assert rules_run(corpusmill("build", "--", "-n", cwd=tmp_path)) == [
        "all",
        "filter",
        "inspect",
        "publish",
        "sort",
    ]
    assert loaders.load(tmp_path / "store/mt").version == first
    assert rules_run(snakemake(changed)) == ["filter", "inspect", "publish", "sort"]
    assert rules_run(snakemake(write(tmp_path, phrases()))) == ["publish"]
    assert loaders.load(tmp_path / "store/mt").version == first
    assert "Nothing to be done" in corpusmill_here("build", cwd=tmp_path).stderr


@pytest.mark.slow
def test_a_named_dataset_is_built_alone_and_a_users_module_shadows_nothing(tmp_path):
    config = single(WORD, preprocess="h.py:f")
    config["datasets"]["other"] = config["datasets"]["lm"] | {"preprocess": "missing.py:f"}
    hook = (
        "import sys\ndef f(text, lang):\n    assert 'torch' not in sys.modules\n    return text\n"
    )
    shadow = "raise SystemExit('shadowed')"
    write(tmp_path, config, {"train.txt": "a\n", "h.py": hook, "work/loaders.py": shadow})
    run = corpusmill("build", "lm", cwd=tmp_path)
    assert run.returncode == 0 and "DeprecationWarning" not in run.stderr, run.stderr
    assert [path.name for path in (tmp_path / "store").iterdir()] == ["lm"]
    assert "Did you mean 'lm'" in corpusmill_here("build", "lmm", cwd=tmp_path).stderr


FAULTS = {
    "missing": ({}, {"c/train.en": None}, r"train\.en"),
    "unequal": ({}, {"c/train.en": "a\nb\nc\n"}, r"train\.de has 2 .*train\.en has 3"),
    "encoding": ({}, {"c/train.de": b"a\n\xe4\n"}, r"train\.de, line 2: .*`encoding"),
    "key": ({"filtre": {}}, {}, "Did you mean 'filter'"),
    "vocabulary": (
        {"tokenizer": {"type": "sentencepiece", "vocab_size": 9000}},
        {},
        r"vocab_size 9000 .* largest that works is \d+",
    ),
    "empty": ({"filter": {"min_len": 9}}, {}, "the split 'train' ends up empty.*2 for min_len"),
}


BUILDS = {
    "here": lambda folder: corpusmill_here("build", cwd=folder),
    "command": lambda folder: corpusmill("build", cwd=folder),
    "snakemake": lambda folder: snakemake(folder / "config.yaml"),
}


@pytest.mark.parametrize(
    ("fault", "way"),
    [
        *((fault, "here") for fault in FAULTS),
        ("empty", "command"),
        pytest.param("key", "snakemake", marks=pytest.mark.slow),
        pytest.param("unequal", "snakemake", marks=pytest.mark.slow),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_store_as_it_was(tmp_path, fault, way):
    def store():
        return {p: p.is_file() and p.read_bytes() for p in (tmp_path / "store").rglob("*")}

    rows = [{"de": "a b", "en": "c"}, {"de": "d", "en": "e"}]
    config, files = parallel({"c": {"train": rows}}, [["de", "en"]])
    build_in(tmp_path, config, files)
    before, (keys, changes, message) = store(), FAULTS[fault]
    # A sound dataset beside the faulty one must not be published either.
    config["datasets"] = {"sound": config["datasets"]["mt"], "mt": config["datasets"]["mt"] | keys}
    write(tmp_path, config, {name: content for name, content in changes.items() if content})
    for name in (name for name, content in changes.items() if content is None):
        (tmp_path / name).unlink()
    run = BUILDS[way](tmp_path)
    (said,) = [line for line in run.stderr.splitlines() if line.startswith("corpusmill: ")]
    assert re.search(message, said)
    assert (run.returncode, store()) == (1, before)
    assert "Traceback" not in run.stdout + run.stderr


def test_a_dataset_that_reuses_another_of_the_config_gets_its_current_vocabulary(tmp_path):
    config = single(WORD)
    reusing = config["datasets"]["lm"] | {"tokenizer": {"type": "artifact", "path": "store/lm"}}
    config["datasets"] = {"tuning": reusing, **config["datasets"]}
    for text in ("a", "a b"):
        write(tmp_path, config, {"train.txt": text})
        assert corpusmill_here("build", cwd=tmp_path).returncode == 0
        tuning = loaders.load(tmp_path / "store/tuning").tokenizers["text"]
        assert tuning.dictionary.tokens[4:] == text.split()


@pytest.mark.slow
def test_a_job_that_dies_without_a_word_is_reported(tmp_path):
    hook = "import os\ndef f(text, lang):\n    os.kill(os.getpid(), 9)\n"
    write(tmp_path, single(WORD, preprocess="h.py:f"), {"train.txt": "a", "h.py": hook})
    run = corpusmill("build", cwd=tmp_path)
    assert run.returncode == 1
    assert "A job of the stage preprocess was killed" in run.stderr


@pytest.mark.slow
def test_a_failure_of_snakemake_itself_is_not_blamed_on_a_job(tmp_path):
    write(tmp_path, single(WORD), {"train.txt": "a"})
    run = corpusmill("build", "--", "--no-such-option", cwd=tmp_path)
    assert (run.returncode, "killed" in run.stderr) == (1, False)
    assert "--no-such-option" in run.stderr and "corpusmill: Snakemake failed" in run.stderr


@pytest.mark.slow
def test_a_dry_run_deletes_nothing(tmp_path):
    for text in ("a", "b"):
        build_in(tmp_path, single(WORD), {"train.txt": text})
    shutil.rmtree(loaders.load(tmp_path / "store/lm").path)
    next((tmp_path / "work/tokenize").iterdir()).write_text("damaged")
    before = set(tmp_path.rglob("*"))
    assert "publish" in rules_run(corpusmill("build", "--", "-n", cwd=tmp_path))
    assert "publish" in rules_run(snakemake(tmp_path / "config.yaml", "-n"))
    assert before <= set(tmp_path.rglob("*"))


@pytest.mark.slow
def test_a_forced_rule_makes_all_that_follows_it_again(tmp_path):
    hook = "import os\ndef f(text, lang):\n    return None if text == os.getenv('BAD') else text\n"
    files = {"train.txt": "a\nb\nc\n", "h.py": hook}
    build_in(tmp_path, single(WORD, preprocess="h.py:f"), files)
    run = corpusmill("build", "--", "-R", "preprocess", cwd=tmp_path, env={"BAD": "a"})
    assert "concatenate" not in rules_run(run) and "loaders.load" in run.stdout
    assert decoded(loaders.load(tmp_path / "store/lm"), "train") == [("b",), ("c",)]

    only = ["--", "-R", "preprocess", "--until", "preprocess"]
    run = corpusmill("build", *only, cwd=tmp_path, env={"BAD": "b"})
    assert (run.returncode, "loaders.load" in run.stdout) == (0, False)
    store = build_in(tmp_path, single(WORD, preprocess="h.py:f", filter={"max_len": 9}))
    assert decoded(loaders.load(store / "lm"), "train") == [("a",), ("c",)]


@pytest.mark.slow
def test_damage_that_only_a_checksum_shows_is_mended_within_the_same_command(tmp_path):
    files = {"train.txt": "a b c\n" * 9000}
    build_in(tmp_path, single(WORD, dictionary={"min_count": 1}), files)
    rot(next((tmp_path / "work/binarize").iterdir()))
    write(tmp_path, single(WORD, dictionary={"min_count": 1}, filter={"max_len": 9}))
    run = corpusmill("build", cwd=tmp_path)
    assert (run.returncode, "was damaged, and is made again" in run.stderr) == (0, True), run.stderr
    assert set(decoded(loaders.load(tmp_path / "store/lm"), "train")) == {("a b c",)}


@pytest.mark.parametrize("cores", [None, 1, 5])
def test_jobs_hold_each_task_once_and_come_after_what_they_wait_for(tmp_path, cores):
    rules = {"holdout": {"valid": 2}, "clean": {"dedup": True, "drop_eval_overlap": True}}
    config = phrases({"shard_mb": 0.001}, preprocess="h.py:f", **rules)
    config["datasets"]["words"] = config["datasets"]["mt"] | {"tokenizer": WORD, "holdout": {}}
    plan = plan_config(write(tmp_path, config, {"h.py": ""}))
    tasks, job_of = {task.key: task for task in plan.tasks}, {}
    for job in (jobs := schedule(plan, cores)):
        own = [tasks.pop(key) for key in job.keys]
        assert {job_of[x] for task in own for x in (*task.inputs, *task.after)} == set(job.inputs)
        job_of |= {task.output: job.name for task in own}
        assert len(own) == 1 or job.rule != "preprocess", "a hook may keep state"
    assert not tasks and len(jobs) < len(plan.tasks) / 3


@pytest.mark.slow
def test_a_build_says_when_its_tokenizer_takes_the_slow_path(tmp_path):
    config = single(WORD)
    config["datasets"]["slow"] = config["datasets"]["lm"] | {
        "tokenizer": WORD | {"splitter": "spacy"}
    }
    build_in(tmp_path, config, {"train.txt": "a b"})
    said = corpusmill_here("build", cwd=tmp_path).stderr
    assert re.findall(r"warning: (\S+) takes the slow path, as spaCy", said) == [
        "datasets.slow.tokenizer"
    ]


@pytest.mark.parametrize(("megabytes", "jobs"), [(40, 1), (60, 2), (200, 4)])
def test_a_fast_tokenizer_gets_another_job_only_for_text_that_is_worth_loading_it(
    tmp_path, megabytes, jobs
):
    plan = plan_config(write(tmp_path, phrases({"shard_mb": 0.002})))
    tokenizing = [task for task in plan.tasks if task.rule == "tokenize"]
    size = megabytes * 2**20 // len(tokenizing)
    plan = replace(plan, tasks=tuple(replace(task, size=size) for task in plan.tasks))
    assert [job.rule for job in schedule(plan, 4)].count("tokenize") == jobs
