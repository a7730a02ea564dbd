"""The translation models' own layouts, and what a build says of a pretrained tokenizer."""

import json
import shutil
import subprocess

import pyarrow as pa
import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from corpusmill.tokenizers.encode import encoder, plain
from loaders import InputError
from loaders.text.engines import open_engine
from tests.building import hub, lines, parallel, phrases, run_plan, sample, single, slow, write
from tests.curating import records
from tests.pretrained import (
    MADE,
    built,
    model_config,
    model_path,
    their_tokenizer,
    without_comparing,
)

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ODD = ["Zoë zahlt 12 € für 中文", "  zwei   Leerzeichen ", "ﬁ x"]


@pytest.fixture
def warnings_of(tmp_path):
    def warnings_of(config, files=None):
        run_plan(plan := plan_config(write(tmp_path, config, files)))
        return plan.warnings()

    return warnings_of


@pytest.fixture
def advice(warnings_of):
    with without_comparing():
        yield warnings_of


def pretrained(name):
    hub(name)
    return {"type": "pretrained", "path": name}


@pytest.mark.parametrize("name", MADE)
def test_a_translation_model_has_the_ids_and_roles_of_its_class(name):
    theirs, ours = their_tokenizer(name), built(name).tokenizers
    for side, argument, lang in (("source", "text", "de"), ("target", "text_target", "en")):
        texts = [*sample(f"test.{lang}"), ODD[0]]
        wanted = theirs(**{argument: texts}, add_special_tokens=False).input_ids
        assert [ours[side].encode(text) for text in texts] == wanted
    source = ours["source"]
    assert (source.pad_id, source.eos_id) == (theirs.pad_token_id, theirs.eos_token_id)
    assert source.unk_id == theirs.unk_token_id
    vocab = theirs.get_vocab()
    assert {token: source.dictionary.index(token) for token in vocab} == vocab


@pytest.mark.parametrize("name", ["marian-multi", "m2m100", "mbart50"])
def test_such_ids_decode_to_their_text_without_the_tags(name):
    data = built(name)
    for side, lang in (("source", "de"), ("target", "en")):
        tokenizer = data.tokenizers[side]
        rows = zip(data["test"], sample(f"test.{lang}"), strict=True)
        known = [(row[side], text) for row, text in rows if tokenizer.unk_id not in row[side]]
        assert known
        assert [tokenizer.decode(ids) for ids, _ in known] == [text for _, text in known]


@pytest.mark.parametrize("name", ["marian", "m2m100"])
def test_the_word_cache_gives_such_ids_too(name):
    folder = built(name).tokenizers["source"].path
    engine = open_engine({file.name: file.read_bytes() for file in folder.iterdir()})
    texts = pa.array([*sample("train.de"), *sample("test.en"), *ODD, ""], pa.large_string())
    fast, slow = encoder(engine, 10**9)(texts, None), plain(engine, None, texts)
    assert fast.values.tolist() == slow.values.tolist()
    assert fast.offsets.tolist() == slow.offsets.tolist()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("marian", {"target.spm": None}, "has no target.spm"),
        ("marian", {"vocab.json": None}, "has no tokenizer.json, nor the files of OPUS-MT"),
        ("marian", {"vocab.json": '{"a": 0, "b": 0}'}, "vocab.json does not give each token an id"),
        ("marian-separate", {"target_vocab.json": None}, "has no target_vocab.json"),
        ("m2m100", {"vocab.json": '{"<s>": 0}'}, "vocab.json has no <pad>"),
        ("m2m100", {"tokenizer_config.json": "{"}, "tokenizer_config.json is not a tokenizer's"),
        ("m2m100", {"sentencepiece.bpe.model": "x"}, "is not a SentencePiece model"),
    ],
)
def test_a_damaged_folder_is_refused(build, tmp_path, name, damage, message):
    folder = shutil.copytree(model_path(name), tmp_path / "model")
    for file, content in damage.items():
        (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(InputError, match=message):
        build(phrases(tokenizer={"type": "pretrained", "path": "model"}))


def test_opus_mt_needs_pairs(build):
    with pytest.raises(InputError, match="a model for each side"):
        build(single({"type": "pretrained", "path": model_path("marian")}), {"train.txt": "a\n"})


def test_a_new_tag_has_one_id_on_both_sides_of_opus_mt(build):
    keys = {"source_prefix": "<a>", "target_prefix": "<b>", "symbols": ["<a>", "<b>"]}
    data = loaders.load(build(model_config("marian", **keys)) / "mt")
    source, target = (tokenizer.dictionary.tokens for tokenizer in data.tokenizers.values())
    assert source == target
    assert source[-2:] == ["<a>", "<b>"]


def test_all_pairs_and_a_direction_that_no_corpus_has(build):
    rows = [{"de": "ein Hund", "en": "a dog"}, {"de": "ja", "en": "yes"}]
    french = [{"fr": "un chien", "en": "a dog"}]
    keys = model_config("nllb", pairs="all")["datasets"]["mt"]
    keys["lang_names"] |= {"fr": "fra_Latn", "nl": "nld_Latn"}
    del keys["corpora"]
    with without_comparing():
        data = loaders.load(
            build(*parallel({"a": {"train": rows}, "b": {"train": french}}, **keys)) / "mt"
        )
    pairs = {"-".join(group.langs) for group in data["train"].groups}
    assert pairs == {"de-en", "en-de", "fr-en", "en-fr"}
    theirs = their_tokenizer("nllb")
    assert len(data.tokenizers["source"]) == len(theirs)
    for lang, tag in (("fr", "fra_Latn"), ("nl", "nld_Latn")):
        sentence = data.prepare("ein Hund", pair=("de", lang))
        assert [*sentence.source, theirs.eos_token_id] == theirs("ein Hund").input_ids
        assert sentence.prompt == [theirs.convert_tokens_to_ids(tag)]


@pytest.mark.parametrize("name", ["marian", "marian-multi", "mbart50", "nllb", "m2m100"])
def test_the_configs_of_the_docs_get_no_warning(advice, name):
    assert advice(model_config(name)) == []


@pytest.mark.parametrize(
    ("name", "keys", "said"),
    [
        ("nllb", {"symbols": ["<formal>", "e"]}, "ids, by `symbols` ('<formal>')."),
        ("m2m100", {"dictionary": {"pad_to": 512}}, "to 512 ids, by `pad_to`"),
    ],
)
def test_ids_that_the_model_has_not_learnt_get_one_warning(advice, name, keys, said):
    (warning,) = advice(model_config(name, **keys))
    assert said in warning


@pytest.mark.parametrize(
    ("name", "keys", "said"),
    [
        slow("t5", {"source_prefix": "translate: "}, 'write `{text: "translate: "}`'),
        ("mbart50", {"lang_names": {"de": "de_DE"}}, "'en' cannot be told.*such as 'en_XX'"),
        ("m2m100", {"lang_names": {"de": "__de__", "en": "en_XX"}}, "no token.*as '__en__'"),
        ("nllb", {"target_prefix": []}, 'Set `target_prefix: "{target_lang}"`'),
        ("marian-multi", {"source_prefix": []}, 'Set `source_prefix: "{target_lang}"`'),
    ],
)
def test_tags_that_a_translation_model_would_not_understand_are_refused(advice, name, keys, said):
    with pytest.raises(InputError, match=said):
        advice(model_config(name, **keys))


def test_a_vocabulary_of_ones_own_may_grow(advice):
    keys = {"source_prefix": "<2{target_lang}>", "symbols": ["<formal>"]}
    assert advice(phrases(**keys)) == []
    assert advice(model_config("marian", dictionary={"min_count": 1}, **keys)) == []


@pytest.mark.parametrize(("name", "token"), [("mbart50-saved", "</s>"), ("m2m100", "__de__")])
def test_symbols_gives_text_the_id_of_a_models_special_token(advice, tmp_path, name, token):
    config, text = single({"type": "pretrained", "path": model_path(name)}), f"The {token} clock"
    with pytest.raises(InputError, match=f"2 of 2 sampled .* special token, such as '{token}'"):
        advice(config, {"train.txt": lines([text, text])})
    config["datasets"]["lm"]["symbols"] = token
    assert [warning for warning in advice(config) if "slow path" not in warning] == []
    theirs = their_tokenizer(name)
    before, after = theirs(["The", "clock"], add_special_tokens=False).input_ids
    wanted = [*before, theirs.convert_tokens_to_ids(token), *after]
    assert loaders.load(tmp_path / "store/lm")["train"][0]["text"].tolist() == wanted


@pytest.mark.slow
def test_chatml_text_gets_the_ids_that_transformers_gives_it(advice, tmp_path):
    from transformers import AutoTokenizer

    text = "<|im_start|>user\nName a tree.<|im_end|>\n<|im_start|>assistant\nAn elm.<|im_end|>\n"
    keys = {"tokenizer": pretrained(SMOL), "symbols": ["<|im_start|>", "<|im_end|>"]}
    assert advice(*records({"c": {"train": [text]}}, **keys)) == []
    data = loaders.load(tmp_path / "store/lm")
    (batch,) = loaders.CausalLoader(data["train"], batch_size=1)
    ids = batch["input_ids"][0].tolist()  # the row ends at its EOS, without the last line break
    assert ids == AutoTokenizer.from_pretrained(SMOL)(text.rstrip()).input_ids
    assert data.tokenizers["text"].decode(ids, keep_special=True) == text.rstrip()


@pytest.mark.slow
def test_a_class_that_overrules_the_file_is_named_and_asked_only_once(warnings_of, monkeypatch):
    from transformers import AutoTokenizer

    config, texts = single(pretrained(SMOL)), ["A dog.", "It costs   12 euros.", "In 1990."]
    (warning,) = warnings_of(config, {"train.txt": lines(texts)})
    assert "GPT2Tokenizer of transformers" in warning
    assert "1 of 3 sampled texts" in warning
    theirs = AutoTokenizer.from_pretrained(SMOL)
    file = type(theirs.backend_tokenizer).from_file(str(hub(SMOL)))
    assert [theirs(x).input_ids == file.encode(x).ids for x in texts] == [True, False, True]
    monkeypatch.delattr(subprocess, "run")
    assert warnings_of(config, {"train.txt": lines(texts[::2])}) == []
    turns = [{"role": "user", "content": "Count:\n\n1"}, {"role": "assistant", "content": "Two."}]
    config["corpora"]["text"] |= {"format": "jsonl", "messages": "messages"}
    config["datasets"]["lm"]["chat"] = True
    (warning,) = warnings_of(config, {"train.txt": json.dumps({"messages": turns})})
    assert "1 of 2 sampled texts" in warning


@pytest.mark.slow
def test_a_sentencepiece_model_is_compared_with_what_its_class_converts_it_to(
    warnings_of, tmp_path
):
    folder = shutil.copytree(model_path("mbart50"), tmp_path / "model")
    texts = [*sample("test.de"), "ein \u00a8\u0301 Hund", "ein\u2581\u2581Hund", "\ufb01\u0301x"]
    config = single({"type": "pretrained", "path": "model"})
    (warning,) = warnings_of(config, {"train.txt": lines(texts)})
    ours, theirs = loaders.load(tmp_path / "store/lm"), their_tokenizer("mbart50", folder)
    wanted = theirs(texts, add_special_tokens=False).input_ids
    count = sum(
        ours.tokenizers["text"].encode(x) != ids for x, ids in zip(texts, wanted, strict=True)
    )
    assert warning.startswith("datasets.lm.tokenizer: MBart50Tokenizer of transformers")
    assert f"to {count} of {len(texts)} sampled texts" in warning


@pytest.mark.slow
@pytest.mark.parametrize("named", ["PreTrainedTokenizerFast", None])
def test_a_file_that_no_class_rebuilds_needs_no_transformers(warnings_of, monkeypatch, named):
    files = {"model/tokenizer.json": hub(SMOL).read_bytes(), "train.txt": "It costs   12.\n"}
    files["model/tokenizer_config.json"] = json.dumps({"tokenizer_class": named})
    monkeypatch.delattr(subprocess, "run")
    assert warnings_of(single({"type": "pretrained", "path": "model"}), files) == []
