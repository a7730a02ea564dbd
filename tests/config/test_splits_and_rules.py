"""Configs under which a rule would silently judge nothing, or rows would count twice."""

import pytest

import loaders
from corpusmill.config.load import validated
from corpusmill.planning.freeze import plan_config
from loaders import InputError
from tests.building import single, write
from tests.curating import records

WORD = {"type": "word"}


@pytest.mark.parametrize(
    "name", ["train_sft", "Training", "TRAIN", "train2", "sftTrain", "pretrain", "trainval"]
)
def test_a_split_that_is_named_like_train_is_refused_and_both_cures_work(name):
    with pytest.raises(InputError, match=f"splits.{name}: .*Name it `train`, or .*`{name}_eval`"):
        validated(single(WORD, [name]), "config")
    validated(single(WORD, ["train", f"{name}_eval"]), "config")


@pytest.mark.parametrize("name", ["test_sft", "constrained", "trains", "untrained", "train-dev"])
def test_other_names_are_evaluation_splits(name):
    assert name in validated(single(WORD, ["train", name]), "config").corpora["text"].splits


def test_a_hub_split_is_told_how_to_become_train():
    config = single(WORD)
    corpus = {"format": "huggingface", "name": "a/b", "columns": {"en": "text"}}
    config["corpora"]["text"] = corpus | {"splits": {"train_sft": "train_sft"}}
    with pytest.raises(InputError, match=r"Write `splits: \{train: \[train_sft\]\}`"):
        validated(config, "config")


@pytest.mark.parametrize(
    ("dataset", "corpus", "key"),
    [
        ({"clean": {"dedup": {}}}, None, "datasets.lm.clean.dedup"),
        ({"clean": {"drop_eval_overlap": {"match": "loose"}}}, None, "clean.drop_eval_overlap"),
        ({"filter": {"max_len": 9}}, None, "datasets.lm.filter.max_len"),
        ({}, {"min_chars": 2}, "corpora.text.clean.min_chars"),
    ],
)
def test_a_rule_without_train_is_refused(dataset, corpus, key):
    config = single(WORD, ["all"], **dataset)
    config["corpora"]["text"]["clean"] = corpus
    with pytest.raises(InputError, match=f"{key} judges only the split `train`.*Rename"):
        validated(config, "config")
    config["corpora"]["text"]["splits"] = {"train": "all.txt"}
    validated(config, "config")


def test_what_holds_for_every_split_or_is_off_needs_no_train():
    clean = {"normalize": "NFC", "drop_eval_overlap": False}
    config = single(WORD, ["test"], clean=clean, filter={"max_unknown_share": 1})
    config["corpora"]["text"]["clean"] = {"language": False, "keep": {"x": None}}
    assert validated(config, "config").datasets["lm"].clean.normalize == "NFC"


@pytest.mark.parametrize("again", ["raw/a.txt", "raw/*.txt", "raw/../raw/a.txt", "link.txt"])
def test_a_file_that_a_split_finds_twice_is_refused(tmp_path, again):
    config = single(WORD)
    config["corpora"]["text"]["splits"]["train"] = ["raw/a.txt", again]
    write(tmp_path, config, {"raw/a.txt": "a\n", "raw/b.txt": "a\n"})
    (tmp_path / "link.txt").symlink_to("raw/a.txt")
    with pytest.raises(InputError, match=r"text\.splits\.train: .*\.txt is found twice"):
        plan_config(tmp_path / "config.yaml")
    config["corpora"]["text"]["splits"]["train"] = "raw/*.txt"
    assert plan_config(write(tmp_path, config)).pending()


def test_keep_and_select_both_refuse_a_corpus_without_the_field_and_the_cures_work(build):
    rated = [{"text": "kind", "toxic": 0}, {"text": "rude", "toxic": 1}]
    corpora = {"rated": {"train": rated}, "plain": {"train": ["other"]}, "exam": {"test": ["q"]}}
    condition = {"toxic": {"max": 0}}
    config, files = records(corpora, clean={"keep": condition})
    config["corpora"]["rated"]["fields"] = {"toxic": {"from": "toxic", "type": "number"}}
    with pytest.raises(InputError, match=r"'plain' has no field.*\{keep: \{toxic: null\}\}"):
        build(config, files)
    config["corpora"]["plain"]["clean"] = {"keep": {"toxic": None}}
    train = loaders.load(build(config) / "lm")["train"]
    assert list(train.to_pandas().text) == ["kind", "other"]

    with pytest.raises(InputError, match=r"rows of 'plain' do not have.*corpus=\['rated'\], where"):
        train.select(where=condition)
    assert len(train.select(corpus=["rated"], where=condition)) == 1
    assert len(train[[0]].select(where=condition)) == 1


def test_a_tokenizer_that_is_left_no_text_names_the_rule_that_took_it(build):
    rated = [{"text": "kind", "toxic": 0}, {"text": "mild", "toxic": 0}]
    config, files = records({"rated": {"train": rated}}, clean={"keep": {"toxic": {"max": 0}}})
    config["corpora"]["rated"]["fields"] = {"toxic": {"from": "toxik", "type": "number"}}
    with pytest.raises(InputError, match=r"no text.*2 for toxic.*field is taken from\.$"):
        build(config, files)
