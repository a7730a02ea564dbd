"""The real commands, on real Snakemake."""

import re
import subprocess
from graphlib import TopologicalSorter

import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from tests.building import ROOT, build_in, command, corpusmill, parallel, phrases, single, write

WORD = {"type": "word"}


def snakemake(config, *options):
    words = command("snakemake", "--cores", 2, "--configfile", config, *options)
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=600)


def rules_run(run):
    return sorted(re.findall(r"^ *(?:local)?rule (\w+):", run.stdout + run.stderr, re.MULTILINE))


def test_snakemake_and_corpusmill_give_one_version_without_the_demo(shared, multi30k, tmp_path):
    recipe = loaders.load(multi30k).manifest["recipe"]
    config = {"corpora": recipe["corpora"], "datasets": {"mt": recipe["dataset"]}}
    plain, ours = tmp_path / "plain {x}", tmp_path / "ours ä"
    runs = [
        snakemake(write(plain, config)),
        corpusmill("build", "--config", write(ours, config), cwd=ROOT),
    ]
    for folder, run in zip((plain, ours), runs, strict=True):
        assert run.returncode == 0, run.stderr
        assert [path.name for path in (folder / "store").iterdir()] == ["mt"]
        assert re.search(r"train +29,000 +0 +29,000", run.stdout)
        (line,) = re.findall(r"loaders.load\(.*\)", run.stdout)
        assert eval(line).version == loaders.load(multi30k).version
    assert re.search(r"tokenize +3 done", runs[1].stderr)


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
        "publish",
        "sort",
    ]
    assert loaders.load(tmp_path / "store/mt").version == first
    assert rules_run(snakemake(changed)) == ["all", "filter", "publish", "sort"]
    assert rules_run(snakemake(write(tmp_path, phrases()))) == ["all", "point"]
    assert loaders.load(tmp_path / "store/mt").version == first
    assert "Nothing to be done" in corpusmill("build", cwd=tmp_path).stderr


def test_a_named_dataset_is_built_alone_and_a_users_module_shadows_nothing(tmp_path):
    config = single(WORD, preprocess="h.py:f")
    config["datasets"]["other"] = config["datasets"]["lm"] | {"preprocess": "missing.py:f"}
    hook = (
        "import sys\ndef f(text, lang):\n    assert 'torch' not in sys.modules\n    return text\n"
    )
    shadow = "raise SystemExit('shadowed')"
    write(tmp_path, config, {"train.txt": "a\n", "h.py": hook, "work/loaders.py": shadow})
    run = corpusmill("build", "lm", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert [path.name for path in (tmp_path / "store").iterdir()] == ["lm"]
    assert "Did you mean 'lm'" in corpusmill("build", "lmm", cwd=tmp_path).stderr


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


@pytest.mark.parametrize(
    ("fault", "plain"), [*((fault, False) for fault in FAULTS), ("key", True), ("unequal", True)]
)
def test_bad_input_gets_one_message_and_leaves_the_store_as_it_was(tmp_path, fault, plain):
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
    run = snakemake(tmp_path / "config.yaml") if plain else corpusmill("build", cwd=tmp_path)
    (said,) = [line for line in run.stderr.splitlines() if line.startswith("corpusmill: ")]
    assert re.search(message, said)
    assert (run.returncode, store()) == (1, before)
    assert "Traceback" not in run.stdout + run.stderr


def test_every_stage_has_a_rule_and_the_cluster_profile_knows_its_groups(tmp_path):
    rules = "".join(path.read_text() for path in (ROOT / "workflow/rules").iterdir())
    stages = (ROOT / "scripts/corpusmill/stages").glob("*.py")
    runnable = {path.stem for path in stages if "\ndef run(" in path.read_text()}
    assert set(re.findall(r"use rule job as (\w+)", rules)) == runnable
    config = phrases({"shard_mb": 0.001}, holdout={"valid": 2}, clean={"dedup": True})
    groups = {job.group for job in plan_config(write(tmp_path, config)).jobs}
    profile = (ROOT / "workflow/profiles/slurm/config.yaml").read_text()
    assert set(re.findall(r"^  (\w+): \d+$", profile, re.MULTILINE)) <= {"build", *groups}


def test_a_dataset_that_reuses_another_of_the_config_gets_its_current_vocabulary(tmp_path):
    config = single(WORD)
    reusing = config["datasets"]["lm"] | {"tokenizer": {"type": "artifact", "path": "store/lm"}}
    config["datasets"] = {"tuning": reusing, **config["datasets"]}
    for text in ("a", "a b"):
        write(tmp_path, config, {"train.txt": text})
        assert corpusmill("build", cwd=tmp_path).returncode == 0
        tuning = loaders.load(tmp_path / "store/tuning").tokenizers["text"]
        assert tuning.dictionary.tokens[4:] == text.split()


def test_a_job_that_dies_without_a_word_is_reported(tmp_path):
    hook = "import os\ndef f(text, lang):\n    os.kill(os.getpid(), 9)\n"
    write(tmp_path, single(WORD, preprocess="h.py:f"), {"train.txt": "a", "h.py": hook})
    run = corpusmill("build", cwd=tmp_path)
    assert run.returncode == 1
    assert "a job was killed" in run.stderr and "preprocess" in run.stderr


def test_no_two_groups_wait_for_each_other(tmp_path):
    rules = {"holdout": {"valid": 2}, "clean": {"dedup": True, "drop_eval_overlap": True}}
    config = phrases({"shard_mb": 0.001}, preprocess="h.py:f", **rules)
    config["datasets"]["words"] = config["datasets"]["mt"] | {"tokenizer": WORD, "holdout": {}}
    jobs = {job.output: job for job in plan_config(write(tmp_path, config, {"h.py": ""})).jobs}
    groups = TopologicalSorter()
    for job in jobs.values():
        groups.add(job.group, *{jobs[output].group for output in job.inputs} - {job.group})
    assert list(groups.static_order())[-1] == "publish"
