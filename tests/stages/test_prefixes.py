import pytest
from transformers import AutoTokenizer

import loaders
from loaders import InputError
from tests.building import hub, parallel, phrases, sample

ROWS = [{"de": "ein hund", "en": "a dog", "fr": "un chien"}, {"de": "ja", "en": "yes", "fr": "oui"}]


def words(data, column, ids):
    return [data.tokenizers[column].dictionary[id] for id in ids]


@pytest.mark.slow
def test_a_text_prefix_is_tokenized_with_the_row(build):
    hub(name := "google-t5/t5-small")
    config = phrases(
        tokenizer={"type": "pretrained", "path": name},
        source_prefix={"text": "translate {source_lang} to {target_lang}: "},
        lang_names={"de": "German", "en": "English"},
    )
    data, theirs = loaders.load(build(config) / "mt"), AutoTokenizer.from_pretrained(name)
    assert len(data.tokenizers["source"]) == len(theirs)
    for row, text in zip(data["test"], sample("test.de"), strict=True):
        wanted = theirs(f"translate German to English: {text}").input_ids[:-1]
        assert row["source"].tolist() == wanted == data.prepare(text).source


@pytest.mark.parametrize("hook", [None, "hook.py:same"])
def test_tags_and_text_start_the_target_and_its_prompt(build, hook):
    own = {"target_prefix": ["<{target_lang}>", {"text": "answer : "}], "preprocess": hook}
    config, files = parallel({"c": {"train": ROWS}}, [["de", "en"]], **own)
    files["hook.py"] = "def same(source, target, a, b):\n    return source, target\n"
    data = loaders.load(build(config, files) / "mt")
    row = data["train"][0]
    assert words(data, "target", row["target"]) == ["<en>", "answer", ":", "a", "dog"]
    assert (
        row["prompt"].tolist()
        == row["target"][:3].tolist()
        == data.prepare("ja", hook=False).prompt
    )


def test_all_pairs_are_every_direction_that_a_corpus_supplies(build):
    config, files = parallel({"a": {"train": ROWS}, "b": {"train": ROWS}}, "all")
    config["corpora"]["b"]["pairs"] = [["fr", "de"]]
    groups = loaders.load(build(config, files) / "mt")["train"].groups
    assert [f"{group.corpus} {'-'.join(group.langs)}" for group in groups] == [
        *("a de-en", "a de-fr", "a en-de", "a en-fr", "a fr-de", "a fr-en", "b fr-de")
    ]


def test_prepare_takes_a_direction_that_was_not_trained_if_its_tags_exist(build):
    own = {"source_prefix": ["<from:{source_lang}>", "<to:{target_lang}>"]}
    config, files = parallel({"c": {"train": ROWS}}, [["de", "en"], ["en", "fr"]], **own)
    data = loaders.load(build(config, files) / "mt")
    source = data.prepare("ja", pair=("de", "fr")).source
    assert words(data, "source", source) == ["<from:de>", "<to:fr>", "ja"]
    with pytest.raises(InputError, match="needs the tag '<from:fr>'"):
        data.prepare("oui", pair=("fr", "en"))


def test_prepare_refuses_a_language_that_nothing_names(build):
    data = loaders.load(build(*parallel({"c": {"train": ROWS}}, [["de", "en"]])) / "mt")
    for pair in (("de", "cs"), ("en", "de")):
        with pytest.raises(InputError, match="Choose from"):
            data.prepare("ja", pair=pair)
