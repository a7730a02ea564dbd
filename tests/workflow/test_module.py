"""Our workflow within a user's: as a module, beside their rules, and in their report."""

import base64
import json
import re
import shutil
import subprocess
import zipfile
from graphlib import TopologicalSorter

import pytest
import torch

import loaders
from corpusmill import SNAKEFILE
from corpusmill.config.load import validated
from corpusmill.execution.made_inputs import files_of_config
from corpusmill.execution.schedule import schedule
from corpusmill.planning.freeze import plan_config
from tests.building import ROOT, build_in, command, corpusmill, phrases, single, write
from tests.chats import chat_config

WORD = {"type": "word"}
HOST = """
from corpusmill import SNAKEFILE

configfile: "config.yaml"

module corpusmill:
    snakefile: SNAKEFILE
    config: CONFIG

use rule * from corpusmill as mill_*

rule all:
    default_target: True
    input: "out/lm.txt", corpusmill.reports

rule train:
    input: corpusmill.dataset("{name}")
    output: "out/{name}.txt"
    shell: "echo {input} >> trained; echo {input} > {output}"
"""
PREPARE = """
rule prepare:
    input: "source.txt"
    output: OUTPUT
    shell: "sort {input} > {output}"
"""


def snakemake(folder, *options, status=0):
    """What it said, and the rules that it ran."""
    words = command("snakemake", "--cores", 2, "--scheduler", "greedy", *options)
    run = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    said = run.stdout + run.stderr
    assert (run.returncode, "Traceback" in said) == (status, False), said
    return said, re.findall(r"^ *(?:local)?rule (\w+):", said, re.MULTILINE)


def host(folder, config, files, settings="config", more=""):
    write(folder, config, files | {"Snakefile": HOST.replace("CONFIG", settings) + more})


def trained(folder):
    return (folder / "trained").read_text().split()


@pytest.mark.slow
def test_the_example_prepares_builds_and_trains_and_reruns_only_for_a_new_version(tmp_path):
    folder = shutil.copytree(ROOT / "examples/workflow", tmp_path / "project")
    said, rules = snakemake(folder, "--config", "lr=0.3")
    assert rules[0] == "prepare" and rules[-2:] == ["train", "all"] and "1 duplicate" in said
    model = torch.load(folder / "results/model.pt")
    assert (model["version"], model["lr"]) == (loaders.load(folder / "store/story").version, 0.3)
    assert not list((folder / "work").glob("**/model.pt"))
    assert "Nothing to be done" in snakemake(folder, "--config", "lr=0.3")[0]

    # Other bytes, and other keys, but the same rows.
    (folder / "story.txt").write_text((folder / "story.txt").read_text() + "\n\n")
    _, rules = snakemake(folder, "--config", "lr=0.3")
    assert "corpusmill_publish" in rules and "train" not in rules

    said, _ = snakemake(folder, "--config", "lr=0.3", "--report", "report.zip")
    assert "Missing metadata" not in said
    with zipfile.ZipFile(folder / "report.zip") as report:
        (page,) = (name for name in report.namelist() if "story-" in name)
        assert f"story@{model['version']}" in report.read(page).decode()


@pytest.mark.slow
def test_a_training_rule_follows_the_version_there_and_back(tmp_path):
    config = single(WORD) | {"lr": 1}
    after = 'rule score:\n    input: "out/lm.txt"\n    output: touch("score")\n'
    host(tmp_path, config, {"train.txt": "a\nb c\n"}, more=after)
    snakemake(tmp_path, "score")
    shutil.rmtree(tmp_path / "work")
    assert snakemake(tmp_path, "score")[1][-1] == "mill_publish"
    (first,) = trained(tmp_path)
    assert loaders.load(tmp_path / first).version == loaders.load(tmp_path / "store/lm").version

    write(tmp_path, single(WORD, filter={"max_len": 1}))
    assert "mill_tokenize" not in snakemake(tmp_path, "-n")[1]
    assert snakemake(tmp_path, "score")[1][-2:] == ["train", "score"]
    write(tmp_path, config)
    assert snakemake(tmp_path, "out/lm.txt")[1] == ["mill_publish", "train"]
    assert trained(tmp_path)[::2] == [first, first] and trained(tmp_path)[1] != first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("named", "output"),
    [("raw/a.txt", 'temp("raw/{name}.txt")'), ("raw/*.txt", '"raw/a.txt"')],
    ids=["temporary", "glob"],
)
def test_a_raw_file_is_made_first_when_it_is_missing_or_out_of_date(tmp_path, named, output):
    config = single(WORD)
    config["corpora"]["text"]["splits"]["train"] = named
    host(tmp_path, config, {"source.txt": "a\n"}, more=PREPARE.replace("OUTPUT", output))
    assert snakemake(tmp_path, "-n")[1][0] == "prepare"
    snakemake(tmp_path)
    (tmp_path / "source.txt").write_text("a\nb\n")
    snakemake(tmp_path, "out/lm.txt")
    assert [len(loaders.load(tmp_path / x)["train"]) for x in trained(tmp_path)] == [1, 2]
    (tmp_path / "raw/a.txt").unlink(missing_ok=True)
    config["datasets"]["lm"]["keep_text"] = True
    write(tmp_path, config)
    snakemake(tmp_path, "out/lm.txt")
    assert len(trained(tmp_path)) == 3


@pytest.mark.slow
def test_a_rule_with_wildcards_makes_a_fields_file_and_is_warned_of_beside_a_glob(tmp_path):
    config = single(WORD, ("train", "valid"))
    config["corpora"]["text"]["fields"] = {"copy": "copy"}
    config["corpora"]["text"]["splits"]["valid"] = "v*.txt"
    rule = 'rule copy:\n    input: "{x}.txt"\n    output: "{x}.copy"\n'
    rule += '    shell: "cp {input} {output}"\n'
    host(tmp_path, config, {"train.txt": "a\n", "v.txt": "b\n", "v.copy": "c\n"}, more=rule)
    said, _ = snakemake(tmp_path)
    assert "the rule copy can make files that fit v*.copy" in said
    assert loaders.load(tmp_path / "store/lm")["train"].to_pandas()["copy"].tolist() == ["a"]


@pytest.mark.slow
def test_a_snakefile_may_include_ours_and_takes_keys_of_its_own(tmp_path):
    rules = f"include: {SNAKEFILE!r}\n" + PREPARE.replace("OUTPUT", '"train.txt"')
    rules += 'assert config["lr"] == 0.1\n'
    write(tmp_path, single(WORD), {"source.txt": "a\n", "Snakefile": rules})
    said, _ = snakemake(tmp_path, "all", "--config", "lr=0.1", "shard_mb=1")
    assert "does not read --config shard_mb" in said
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "config", "message"),
    [
        ("config", single(WORD, filtre={}), "datasets.lm.filtre: unknown key. Did you mean"),
        ('config["ours"]', {"ours": single(WORD) | {"shard_bm": 1}}, "Did you mean 'shard_mb'"),
        ("config", single(WORD, filter={"min_len": 9}), "the split 'train' ends up empty"),
    ],
)
def test_a_fault_gets_one_message_in_a_module_too(tmp_path, settings, config, message):
    host(tmp_path, config, {"train.txt": "a\n"}, settings)
    said, _ = snakemake(tmp_path, status=1)
    (line,) = re.findall("^corpusmill: .*", said, re.MULTILINE)
    assert message in line


@pytest.mark.slow
def test_a_prefix_and_a_changed_rule_leave_a_build_of_two_rounds_as_it_is(tmp_path):
    more = "use rule tokenize from corpusmill as mill_tokenize with:\n    resources: mem_mb=777\n"
    config = single(WORD)
    reusing = config["datasets"]["lm"] | {"tokenizer": {"type": "artifact", "path": "store/first"}}
    config["datasets"] = {"lm": reusing, "first": config["datasets"]["lm"]}
    host(tmp_path, config, {"train.txt": "a\n"}, 'config\n    prefix: "mill"', more)
    said, rules = snakemake(tmp_path)
    assert "mem_mb=777" in said and rules.count("mill_publish") == 2
    assert len(loaders.load(tmp_path / trained(tmp_path)[0])["train"]) == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
def test_a_workflow_may_use_conda_for_its_own_rules(tmp_path):
    host(tmp_path, single(WORD), {"train.txt": "a\n"})
    said, _ = snakemake(tmp_path, "--sdm", "conda")
    assert "Creating conda environment" not in said and len(trained(tmp_path)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("plain", [True, False])
def test_the_report_of_a_build_holds_each_datasets_page_and_lands_here(tmp_path, demo, plain):
    folder = shutil.copytree(demo, tmp_path / "demo", symlinks=True)
    if plain:
        said, _ = snakemake(folder, "-s", SNAKEFILE, "--report", "out.html")
    else:
        said = corpusmill("build", "--", "--report", "out.html", cwd=folder).stderr
    assert "Missing metadata" not in said
    pages = re.findall(r"data:text/html;[^,]*base64,([\w+/=]+)", (folder / "out.html").read_text())
    held = "".join(base64.b64decode(page).decode() for page in pages)
    for name in ("mt", "mlm", "long"):
        assert f"{name}@{loaders.load(folder / 'store' / name).version}" in held


@pytest.mark.slow
@pytest.mark.parametrize("fork_server", [True, False])
def test_the_fork_server_can_be_switched_off_and_changes_nothing(tmp_path, fork_server):
    hook = "import json, sys\nprint(json.dumps(sys.orig_argv))\nf = lambda text, lang: text\n"
    config, files = single(WORD, preprocess="h.py:f"), {"train.txt": "a b\n", "h.py": hook}
    expected = loaders.load(build_in(tmp_path / "plain", config, files) / "lm").version
    write(tmp_path, config | {"fork_server": fork_server}, files)
    assert corpusmill("build", "--", "--config", "lr=1", cwd=tmp_path).returncode == 0
    (log,) = tmp_path.glob("work/logs/preprocess/*")
    started_as = json.loads(log.read_text().splitlines()[0])[3]
    assert started_as == f"corpusmill.execution.{'forkserver' if fork_server else 'launch'}"
    assert loaders.load(tmp_path / "store/lm").version == expected


def everything(folder):
    """A config whose builds use every rule."""
    rules = {"clean": {"dedup": True, "drop_eval_overlap": True}, "holdout": {"more": 2}}
    config = phrases({"shard_mb": 0.001}, dictionary={"min_count": 1}, **rules)
    splits = {"train": "news-sentences.txt"}
    config["corpora"]["news"] = {"format": "leipzig", "lang": "de", "splits": splits}
    config["corpora"]["news"]["max_malformed"] = 1
    config["datasets"]["lm"] = {"corpora": ["news"], "lang": "de", "tokenizer": WORD}
    config["datasets"]["hooked"] = config["datasets"]["mt"] | {
        "preprocess": "h.py:f",
        "segment_mb": 0.0001,
    }
    model = {"type": "pretrained", "path": "given.model"}  # it is planned with, but never read
    config["datasets"]["given"] = config["datasets"]["lm"] | {"tokenizer": model}
    clean = {"dedup": True, "near_dedup": True, "drop_eval_overlap": {"match": "ngram"}}
    clean["keep"] = {"mine": {"top": 0.5}, "alignment": {"top": 0.5}}
    for name in ("mt", "hooked"):
        own = {"scores": {"mine": "h.py:g"}, "clean": clean}
        config["datasets"][f"scored_{name}"] = config["datasets"][name] | own
    config["datasets"]["lm"]["edit"] = {"dedup_lines": True}
    files = {"news-sentences.txt": "1\tEin Satz.\n", "h.py": "", "given.model": ""}
    return write(folder, config, files)


def test_each_rule_names_all_that_its_jobs_wait_for_and_the_manual_shows_it(tmp_path):
    jobs = schedule(plan_config(everything(tmp_path)), 2)
    waited = {(name.split("/")[0], job.rule) for job in jobs for name in job.inputs}
    said, _ = snakemake(tmp_path, "-s", SNAKEFILE, "--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', said))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", said)}
    assert waited == {(a, b) for a, b in edges if b not in ("built", "all")} | {
        (x, x) for x, y in waited if x == y
    }

    page = (ROOT / "docs/build.md").read_text().split("## Stages")[1].split("\n## ")[0]
    table = re.findall(r"^\| \[?`(\w+)`.*\|(.*)\|$", page, re.MULTILINE)
    drawn = {(before, rule) for rule, cell in table for before in re.findall(r"\w+", cell)}
    earlier = {b: {a for a, own in drawn if own == b} for _, b in drawn}
    for rule in TopologicalSorter(earlier).static_order():
        earlier[rule] = earlier.get(rule, set())
        earlier[rule] |= {x for before in earlier[rule] for x in earlier[before]}
    assert drawn <= waited
    twice = {"preprocess", "annotate", "fit", "deduplicate", "decide", "count"}
    assert all(a in earlier[b] or a == b or twice & {a, b} for a, b in waited)


@pytest.mark.slow
def test_a_list_that_a_rule_of_ours_reads_is_made_first(tmp_path):
    config = single(WORD, clean={"keep": {"site": {"not_in": {"file": "sites.txt"}}}})
    config["corpora"]["text"]["fields"] = {"site": "site"}
    files = {"train.txt": "a\nb\n", "train.site": "good\nbad\n", "source.txt": "bad\n"}
    host(tmp_path, config, files, more=PREPARE.replace("OUTPUT", '"sites.txt"'))
    snakemake(tmp_path, "out/lm.txt")
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 1


def test_the_files_that_a_users_rule_may_make_include_the_template_and_those_of_rules():
    corpus = {"clean": {"language": {"model": "lid.bin"}}}
    config = chat_config(corpus, chat={"template": "chat.jinja"}, clean={"block": "blocked.txt"})
    named = {names[0] for names in files_of_config(validated(config, "config"))}
    assert named == {"train.jsonl", "./model", "chat.jinja", "blocked.txt", "lid.bin"}
