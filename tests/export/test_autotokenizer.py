import json
import shutil
import warnings

import pytest
import sentencepiece as spm
from transformers import AutoTokenizer

import loaders
from loaders import InputError
from loaders.text.framing import model_framing
from tests.building import hub, phrases, sample
from tests.chats import chat_config, conversations, jsonl, model_files
from tests.pretrained import (
    built,
    model_config,
    model_path,
    their_prefix,
    their_tokenizer,
    without_comparing,
)
from tests.store.running import run

ODD = ["Zoë zahlt 12 € für 中文 🙂", "  zwei   Leerzeichen ", "a\tb\n\n1", "ﬁ ▁x e\u0301", " ", ""]
TEXTS = [*sample("valid.de"), *sample("test.en"), *ODD]
PIECES = {"type": "sentencepiece", "vocab_size": 400}


@pytest.fixture(autouse=True)
def _quickly():
    with without_comparing(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
        yield


@pytest.fixture
def exported(build, tmp_path):
    """exported(config, files) gives the artifact and the loaded export."""

    def exported(config, files=None):
        data = loaders.load(build(config, files) / next(iter(config["datasets"])))
        export(data, tmp_path / "out")
        return data, AutoTokenizer.from_pretrained(tmp_path / "out")

    return exported


def export(data, out):
    return run("export", data.path, "--format", "tokenizer", "--out", out)


def assert_same(ours, theirs, texts=TEXTS):
    before, after = model_framing(ours)
    assert theirs(texts).input_ids == [[*before, *ours.encode(text), *after] for text in texts]
    for role in ("pad", "bos", "eos", "unk", "mask"):
        assert getattr(theirs, f"{role}_token_id") == getattr(ours, f"{role}_id"), role
    assert len(theirs) == len(ours)


@pytest.mark.parametrize(
    "keys",
    [
        {"tokenizer": PIECES},
        {"tokenizer": PIECES | {"model": "unigram"}, "special_ids": {"mask": 4}},
        {"tokenizer": PIECES | {"normalize": "nmt_nfkc_cf", "vocab_size": 200}},
        {"tokenizer": PIECES, "special_ids": {"bos": 2, "pad": 2}, "clean": {"normalize": "NFKC"}},
        {"tokenizer": {"type": "bytelevel", "vocab_size": 400}},
    ],
)
def test_a_tokenizer_that_was_trained_here_loads_with_our_ids(exported, keys):
    data, theirs = exported(phrases(**keys))
    assert_same(ours := data.tokenizers["source"], theirs)
    for text in TEXTS:
        if ours.unk_id not in (ids := theirs(text).input_ids):
            assert theirs.decode(ids, skip_special_tokens=True) == ours.decode(ids)
    assert ours.eos_id not in theirs("a </s> b", add_special_tokens=False).input_ids or (
        keys["tokenizer"].get("model") == "unigram"  # which has never seen < or >
    )


@pytest.mark.parametrize("type", [PIECES, PIECES | {"model": "unigram"}, {"type": "bytelevel"}])
def test_symbols_tags_and_fillers_have_their_ids(exported, type):
    keys = {"symbols": ["<b>", "<b>x", "\n", "a b"], "dictionary": {"pad_to": 408}}
    config = phrases(tokenizer=type | {"vocab_size": 400}, source_prefix="<2{target_lang}>", **keys)
    data, theirs = exported(config)
    assert_same(data.tokenizers["source"], theirs, [*TEXTS, "<b>ein <b>x<b> a b\nHund<b>"])
    row, text = data["test"][0]["source"].tolist(), sample("test.de")[0]
    assert theirs(f"<2en> {text}", add_special_tokens=False).input_ids == row
    assert theirs.decode([*row, 407], skip_special_tokens=True) == text


@pytest.mark.parametrize("type", [PIECES, {"type": "bytelevel", "vocab_size": 400}])
def test_a_special_token_under_symbols_is_read_from_text(exported, type):
    data, theirs = exported(phrases(tokenizer=type, symbols="</s>"))
    assert_same(data.tokenizers["source"], theirs, [*TEXTS, "ein</s>Hund </s> da"])


def test_a_model_file_like_llamas_gets_bos_alone(exported, tmp_path):
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(sample("train.de")),
        model_prefix=tmp_path / "llama",
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    data, theirs = exported(phrases(tokenizer={"type": "pretrained", "path": "llama.model"}))
    assert_same(data.tokenizers["source"], theirs)
    assert theirs("").input_ids == [1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "google-bert/bert-base-uncased"])
def test_an_encoder_keeps_what_only_its_class_knew(exported, name):
    hub(name)
    data, theirs = exported(phrases(tokenizer={"type": "pretrained", "path": name}))
    assert_same(data.tokenizers["source"], theirs)
    model = AutoTokenizer.from_pretrained(name)
    assert model.special_tokens_map.items() <= theirs.special_tokens_map.items()
    arguments = [f"A {model.mask_token} runs.", "Yes"], ["Does it?", "No, it does not."]
    assert theirs(*arguments, padding=True) == model(*arguments, padding=True)
    assert theirs.model_max_length == 512


@pytest.mark.slow
def test_no_class_overrules_the_export_even_beside_the_models_config(exported, tmp_path):
    hub(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    data, theirs = exported(phrases(tokenizer={"type": "pretrained", "path": name}))
    assert_same(data.tokenizers["source"], theirs)
    assert theirs.chat_template == AutoTokenizer.from_pretrained(name).chat_template
    (tmp_path / "out/config.json").write_text('{"model_type": "gpt2"}')
    assert_same(data.tokenizers["source"], AutoTokenizer.from_pretrained(tmp_path / "out"))


@pytest.mark.parametrize("eos", [{}, {"special_ids": {"eos": 502}}])
def test_the_chat_template_gives_the_stored_rows(exported, eos):
    template = (
        "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    records, config = conversations(8), chat_config(chat={"template": "own.jinja"}, **eos)
    files = model_files("qwen2_5", "unused") | {
        "own.jinja": template,
        "train.jsonl": jsonl(records),
    }
    data, theirs = exported(config, files)
    assert theirs.chat_template == template
    wanted = [theirs.apply_chat_template(record["messages"]).input_ids for record in records]
    assert sorted(row["text"].tolist() for row in data["train"]) == sorted(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["marian-multi", "marian-separate", "m2m100", "mbart50", "nllb"])
def test_a_translation_model_is_used_as_before(name, tmp_path):
    export(built(name), tmp_path / "out")
    sources = [their_prefix(name) + text for text in sample("test.de")]
    found, wanted = (
        their_tokenizer(name, path)(sources, text_target=sample("test.en"), padding=True)
        for path in (tmp_path / "out", None)
    )
    assert found == wanted


@pytest.mark.parametrize(
    ("name", "prefix"), [("marian", "<formal>"), ("m2m100", ["{source_lang}", "<formal>"])]
)
def test_a_new_tag_of_a_translation_model_has_its_id(exported, name, prefix):
    data, theirs = exported(model_config(name, source_prefix=prefix, symbols="<formal>"))
    row = data["test"][0]["source"].tolist()[name == "m2m100" :]
    assert theirs(f"<formal> {sample('test.de')[0]}", add_special_tokens=False).input_ids == row


@pytest.mark.slow
def test_a_class_that_would_give_other_ids_is_not_named(build, tmp_path):
    config = model_config("nllb")
    config["datasets"]["mt"]["tokenizer"]["path"] = "model"
    file = shutil.copytree(model_path("nllb"), tmp_path / "model") / "tokenizer.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"normalizer": {"type": "Lowercase"}})
    )
    data = loaders.load(build(config) / "mt")
    assert "NllbTokenizer would give other ids to" in export(data, tmp_path / "out")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert_same(data.tokenizers["source"], theirs)


def test_each_side_gets_a_folder_if_they_differ(build, tmp_path):
    sides = {"source": PIECES, "target": {"type": "bytelevel", "vocab_size": 300}}
    data = loaders.load(build(phrases(tokenizer=sides)) / "mt")
    export(data, tmp_path / "out")
    for side, ours in data.tokenizers.items():
        assert_same(ours, AutoTokenizer.from_pretrained(tmp_path / "out" / side))


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (lambda: phrases(tokenizer={"type": "word"}), "no class for the `word` tokenizer"),
        (lambda: phrases(dictionary={"min_count": 1}), "renumbers them. Remove `dictionary`"),
        (lambda: model_config("m2m100", symbols=["<b>"]), "around the new symbol '<b>'"),
        (
            lambda: phrases(
                tokenizer=PIECES | {"normalize": "nfkc_cf", "vocab_size": 200}, symbols=["<B>"]
            ),
            "no tokenizer.json gives SentencePiece's ids for 'a<B>a",
        ),
    ],
)
def test_what_transformers_would_read_otherwise_is_refused(build, tmp_path, config, reason):
    data = loaders.load(build(config()) / "mt")
    with pytest.raises(InputError, match=reason):
        export(data, tmp_path / "out")
    assert not (tmp_path / "out").exists()
