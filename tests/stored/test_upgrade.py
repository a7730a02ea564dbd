"""A project that release 0.2.0 built and trained on follows the changelog, and goes on."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import loaders
from corpusmill.rules.reasons import EXPLANATIONS
from loaders.format.schema import OWN_NAMES
from tests.building import ROOT, SAMPLE, command, corpusmill_here, lines, sample, write

pytestmark = pytest.mark.slow

RELEASE = "44f22c4"
CONFIG = """
corpora:
  news: {format: parallel, langs: [de, en], splits: {train: sample/train, test: sample/test}}
  quotes: {format: tsv, columns: {de: 0, en: 1}, splits: {train: quotes.tsv}}
  table: {format: csv, columns: {de: 0, en: 1}, fields: {blocked: 2}, splits: {train: table.csv}}
  stories: {format: documents, lang: en, splits: {train_lm: sample/stories}}
  twice: {format: lines, lang: en, splits: {train: [sample/train.en, "sample/train.e*"]}}
  nested: {format: jsonl, columns: {en: data.text}, splits: {train: nested.json}}
datasets:
  mt:
    corpora: [news, quotes, table]
    pairs: [[de, en]]
    tokenizer: {type: sentencepiece, vocab_size: 500}
    clean: {keep: {blocked: {in: ["no"]}}}
    segment_mb: null
  prompted:
    corpora: [news]
    pairs: [[de, en]]
    tokenizer: {type: bytelevel, vocab_size: 400}
    preprocess: hooks.py:prompt
    filter: {max_ratio: 9}
  lm: {corpora: [stories, twice, nested], lang: en, tokenizer: {type: bytelevel, vocab_size: 400}}
"""
HOOK = """
def prompt(source, target, source_lang, target_lang):
    return None, f"{source} = {target}", f"{source} ="
"""
# For each step: words of the changelog, words of the refusal without it, and the config's changes.
CONFIG_STEPS = [
    ("Remove `segment_mb: null`", "segment_mb", {"segment_mb: null": ""}),
    ("CSV's quotes needs `quoted`", "quoted", {"format: tsv": "format: tsv, quoted: false"}),
    ("spells the languages needs", "header", {"format: csv": "format: csv, header: false"}),
    ("Rename a split such as `train_sft`", "train_lm", {"train_lm": "train"}),
    ("one split finds twice", "twice", {', "sample/train.e*"': ""}),
    ("one of our new names", "blocked", {"{blocked:": "{hidden:"}),
    (
        "move the prompt to `template`",
        "max_ratio",
        {"preprocess: hooks.py:prompt": 'template: "{source} = {target}"'},
    ),
    (
        "with its rows inside needs `records`",
        "records",
        {"columns: {en: data.text}": "records: data, columns: {en: text}"},
    ),
    (
        "give that corpus `clean: {keep: {NAME:",
        "keep",
        {
            "news: {": "news: {clean: {keep: {FIELD: null}}, ",
            "quotes: {": "quotes: {clean: {keep: {FIELD: null}}, ",
        },
    ),
]
# For each step: words of the changelog, the loader, its options then, and what they now need.
LOADER_STEPS = [
    ("Pass `bos=False`", "lm", "PackedLoader", {"batch_size": 2, "seq_len": 32}, {"bos": False}),
    (
        "Pass `chunk=False`",
        "lm",
        "MaskedLoader",
        {"batch_size": 2, "max_len": 16},
        {"chunk": False},
    ),
    (
        "`WindowLoader` needs `tail`",
        "lm",
        "WindowLoader",
        {"batch_size": 2, "seq_len": 32},
        {"tail": "drop"},
    ),
    (
        '`overlong="truncate"`',
        "mt",
        "PairLoader",
        {"batch_size": 8, "max_len": 16},
        {"overlong": "truncate"},
    ),
    (
        "Pass `cut=True, isolate=False`",
        "mt",
        "PackedLoader",
        {"batch_size": 2, "seq_len": 128, "bos": True},
        {"cut": True, "isolate": False},
    ),
]
TRAINING = """
import json, sys
from itertools import islice
import loaders

runs = {}
for step, dataset, name, options, _ in json.loads(sys.argv[1]):
    train = loaders.load(f"store/{dataset}")["train"]
    loader = getattr(loaders, name)(train, with_index=True, **options)
    batches = iter(loader)
    list(islice(batches, 3))
    runs[step] = loader.state_dict(), sum(len(batch["index"]) for batch in batches)
print(json.dumps(runs))
"""


def upgraded(steps):
    config = CONFIG
    for _, _, changes in steps:
        for old, new in changes.items():
            assert old in config
            config = config.replace(old, new)
    return config.replace("FIELD", "blocked" if "{blocked:" in config else "hidden")


def changelog():
    return " ".join((ROOT / "CHANGELOG.md").read_text().split())


def run_release(code, folder, words):
    environment = os.environ | {"PYTHONPATH": f"{code}{os.pathsep}{code / 'scripts'}"}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rule_names(tree):
    rules = "".join(path.read_text() for path in tree.glob("workflow/rules/*.smk"))
    return set(re.findall(r"^(?:rule|use rule \w+ as) (\w+)", rules, re.MULTILINE))


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """Return a folder with the release's files."""
    code = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE} in the repository's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
    return code


@pytest.fixture(scope="module")
def project(tmp_path_factory, code):
    """Return the project's folder, and each run's state with how many rows it had left."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(SAMPLE, folder / "sample")
    pairs = list(zip(sample("valid.de"), sample("valid.en"), strict=True))
    files = {
        "config.yaml": CONFIG,
        "hooks.py": HOOK,
        "quotes.tsv": lines(f'"{de} ""Ja"""\t"{en} ""Yes"""' for de, en in pairs[:5]),
        "table.csv": "de,en,no\nEin Hund,A dog,no\nEine Katze,A cat,yes\n",
        "nested.json": json.dumps({"data": [{"text": en} for _, en in pairs]}),
    }
    write(folder, None, files)
    run_release(code, folder, command("corpusmill", "build"))
    for dataset in "mt", "lm":
        run_release(code, folder, command("corpusmill", "tag", f"store/{dataset}", "old"))
    runs = run_release(
        code, folder, [sys.executable, "-P", "-c", TRAINING, json.dumps(LOADER_STEPS)]
    )
    return folder, json.loads(runs)


def test_the_changelog_has_each_step_once():
    text = changelog()
    assert [step[0] for step in CONFIG_STEPS + LOADER_STEPS if text.count(step[0]) != 1] == []


def test_the_changelog_gives_each_rule_that_is_gone_one_of_todays(code):
    step = changelog().partition("or `use rule`, write ")[2].partition(". ")[0]
    renamings = [re.findall(r"`(\w+)`", part) for part in step.split(";")]
    assert {new for new, *_ in renamings} <= rule_names(ROOT)
    gone = rule_names(code) - rule_names(ROOT)
    assert sorted(name for _, *old in renamings for name in old) == sorted(gone)


def test_the_changelog_lists_each_name_that_a_field_can_no_longer_have(code):
    script = (
        "from corpusmill.config.corpora import EXPLANATIONS, OWN_NAMES\n"
        "print(*EXPLANATIONS, *OWN_NAMES)"
    )
    taken_then = run_release(code, code, [sys.executable, "-P", "-c", script]).split()
    step = changelog().partition("one of our new names: ")[2].partition(". ")[0]
    assert set(re.findall(r"`(\w+)`", step)) == {*EXPLANATIONS, *OWN_NAMES} - set(taken_then)


@pytest.mark.parametrize("step", CONFIG_STEPS, ids=lambda step: step[1])
def test_a_config_that_lacks_one_step_is_refused_for_it(project, step):
    folder, _ = project
    (folder / "config.yaml").write_text(upgraded(x for x in CONFIG_STEPS if x is not step))
    done = corpusmill_here("build", cwd=folder)
    assert done.returncode == 1 and step[1] in done.stderr


def test_with_all_steps_it_builds_the_same_pairs_beside_the_old_version(project):
    folder, _ = project
    (folder / "config.yaml").write_text(upgraded(CONFIG_STEPS))
    done = corpusmill_here("build", cwd=folder)
    assert done.returncode == 0, done.stderr
    old, new = (loaders.load(folder / f"store/{name}") for name in ("mt@old", "mt"))
    assert old.version != new.version
    columns = ["corpus", "line", "source_text", "target_text"]
    before, after = (data["train"].to_pandas()[columns].values.tolist() for data in (old, new))
    dropped = corpusmill_here("dropped", "store/mt", "--json", cwd=folder).stdout
    gone = {(x["corpus"], x["line"]) for x in json.loads(dropped) if x["reason"] == "eval_overlap"}
    assert [row for row in before if tuple(row[:2]) not in gone] == after
    assert corpusmill_here("verify", "store/mt@old", cwd=folder).returncode == 0


@pytest.mark.parametrize("step", LOADER_STEPS, ids=lambda step: next(iter(step[4])))
def test_a_saved_run_goes_on_with_the_argument_that_its_refusal_names(project, step):
    (folder, runs), (words, dataset, name, options, added) = project, step
    train, (state, rows_left) = loaders.load(folder / f"store/{dataset}@old")["train"], runs[words]
    with pytest.raises(loaders.InputError, match=next(iter(added))):
        getattr(loaders, name)(train, **options).load_state_dict(state)
    loader = getattr(loaders, name)(train, with_index=True, **options, **added)
    loader.load_state_dict(state)
    assert sum(len(batch["index"]) for batch in loader) == rows_left
