"""Tags on a pretrained vocabulary. Each refusal is followed by its cure."""

import json

import pytest
from tokenizers import Tokenizer

import loaders
from loaders import InputError
from tests.building import lines, parallel, warnings_in
from tests.chats import model_files

ROWS = [{"de": "Die Uhr", "en": "The clock"}, {"de": "Ja", "en": "Yes"}]
MODEL = {"type": "pretrained", "path": "./model"}
LANGUAGES = {"source_prefix": "{source_lang}", "target_prefix": "{target_lang}"}


def project(special=(), corpora=("c",), **keys):
    """The config and files of a dataset on a byte-level model with these special tokens."""
    files = model_files("qwen2_5", "unused")
    model = Tokenizer.from_str(files["model/tokenizer.json"])
    model.add_special_tokens(list(special))
    splits = {name: {"train": ROWS} for name in corpora}
    config, texts = parallel(splits, [["de", "en"]], **{"tokenizer": MODEL} | keys)
    return config, texts | files | {"model/tokenizer.json": model.to_str()}


def first_tokens(store):
    data = loaders.load(store / "mt")
    return [data.tokenizers[side].dictionary[data["train"][0][side][0]] for side in data.tokenizers]


def test_a_task_in_words_is_refused_as_a_tag_and_is_text_with_the_cure(build):
    with pytest.raises(InputError, match="no token for the tag 'In English: '") as refusal:
        build(*project(source_prefix="In English: "))
    assert '`{text: "In English: "}`' in str(refusal.value)
    data = loaders.load(build(*project(source_prefix={"text": "In English: "})) / "mt")
    wanted = data.tokenizers["source"].encode("In English: Die Uhr")
    assert data["train"][0]["source"].tolist() == wanted


def test_a_new_tag_under_symbols_grows_the_vocabulary_and_is_not_decoded(build, tmp_path):
    with pytest.raises(InputError, match=r'set `symbols: \["<2en>"\]`'):
        build(*project(target_prefix="<2{target_lang}>"))
    (warning,) = warnings_in(tmp_path, *project(target_prefix="<2{target_lang}>", symbols="<2en>"))
    assert "ids, by `symbols` ('<2en>')" in warning
    data = loaders.load(tmp_path / "store/mt")
    tokenizer, target = data.tokenizers["target"], data["train"][0]["target"]
    assert target[0] == len(tokenizer) - 1
    assert tokenizer.decode(target) == "The clock"
    assert tokenizer.decode(target, keep_special=True) == "<2en>The clock"


@pytest.mark.parametrize("symbols", [[], ["e"]])
def test_an_ordinary_piece_is_refused_as_a_tag(build, symbols):
    with pytest.raises(InputError, match=r"the tag 'e' cannot be told from text.*such as '<e>'"):
        build(*project(source_prefix="e", symbols=symbols))
    assert first_tokens(build(*project(source_prefix="<e>", symbols="<e>")))[0] == "<e>"


@pytest.mark.parametrize(
    "tags", [("deu_Latn", "eng_Latn"), ("de_DE", "en_XX"), ("__de__", "__en__")]
)
def test_a_model_with_language_tags_needs_them_on_both_sides(build, tags):
    named = {"lang_names": dict(zip(("de", "en"), tags, strict=True))}
    both = r'Set `source_prefix: "{source_lang}"` and `target_prefix: "{target_lang}"`'
    with pytest.raises(InputError, match=f"has 2 language tags.*{both}"):
        build(*project(tags))
    with pytest.raises(InputError, match=f"`lang_names`, such as '{tags[0]}'"):
        build(*project(tags, **LANGUAGES))
    with pytest.raises(InputError, match=r'Set `target_prefix: "{target_lang}"`,'):
        build(*project(tags, source_prefix="{source_lang}", **named))
    assert first_tokens(build(*project(tags, **LANGUAGES, **named))) == list(tags)


def test_a_corpus_that_overrides_the_prefix_must_keep_the_language_tag(build):
    keys = {"lang_names": {"de": "de_DE", "en": "en_XX"}, "symbols": "<BT>", **LANGUAGES}
    config, files = project(["de_DE", "en_XX"], ["real", "back"], **keys)
    config["corpora"]["back"]["source_prefix"] = "<BT>"
    with pytest.raises(InputError, match="also in a corpus that has a prefix of its own"):
        build(config, files)
    config["corpora"]["back"]["source_prefix"] = ["{source_lang}", "<BT>"]
    assert len(loaders.load(build(config) / "mt")["train"]) == 4


def test_a_language_that_the_model_lacks_is_listed_under_symbols(build):
    keys = {"lang_names": {"de": "gsw_Latn", "en": "eng_Latn"}, "symbols": "gsw_Latn"}
    with pytest.raises(InputError, match="has 2 language tags"):
        build(*project(["deu_Latn", "eng_Latn"], **keys))
    store = build(*project(["deu_Latn", "eng_Latn"], **keys, **LANGUAGES))
    assert first_tokens(store) == ["gsw_Latn", "eng_Latn"]


def test_text_may_bring_its_own_language_tag(build):
    config, files = project([">>eng<<", ">>fra<<"], symbols=">>eng<<")
    files["c/train.de"] = lines(f">>eng<<{row['de']}" for row in ROWS)
    assert first_tokens(build(config, files))[0] == ">>eng<<"


def test_the_language_tags_of_a_given_dictionary_are_needed_too(build):
    config, files = project(dictionary={"path": "dict.txt"})
    pieces = json.loads(files["model/tokenizer.json"])["model"]["vocab"].keys() - {"<unk>"}
    files["dict.txt"] = lines(f"{x} 1" for x in [*sorted(pieces), "deu_Latn", "eng_Latn"])
    with pytest.raises(InputError, match="has 2 language tags"):
        build(config, files)
    config["datasets"]["mt"] |= LANGUAGES | {"lang_names": {"de": "deu_Latn", "en": "eng_Latn"}}
    assert first_tokens(build(config)) == ["deu_Latn", "eng_Latn"]


def test_a_vocabulary_that_is_numbered_anew_takes_any_tag(tmp_path):
    keys = {"dictionary": {"min_count": 1}, "source_prefix": "<2{target_lang}>"}
    assert warnings_in(tmp_path, *project(["de_DE", "en_XX"], **keys)) == []
