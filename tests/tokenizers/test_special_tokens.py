"""Special tokens in text, which `symbols` gives their ids, and in what `decode` writes."""

import json
import random

import pyarrow as pa
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

import loaders
from corpusmill.tokenizers.encode import encoder, plain
from loaders import InputError
from loaders.text.engines import open_engine
from tests.building import lines, sample, single, warnings_in
from tests.chats import IM, chat_config, jsonl, model_files
from tests.curating import records

MODEL = {"type": "pretrained", "path": "./model"}
TRAINED = [
    {"type": "sentencepiece", "vocab_size": 300},
    {"type": "bytelevel", "vocab_size": 280},
    {"type": "word"},
]
TEXTS = [text for text in sample("train.en") if text][:40]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def chatml_model(strips=False):
    """As SmolLM2 has it, the markers are also BOS and EOS."""
    roles = {"bos_token": IM[0], "eos_token": IM[1], "tokenizer_class": "PreTrainedTokenizerFast"}
    files = model_files("smollm2", CHATML, strips)
    return files | {"model/tokenizer_config.json": json.dumps(roles)}


def stored(data):
    return [row["text"].tolist() for row in data["train"]]


def engine_of(tokenizer):
    return open_engine({file.name: file.read_bytes() for file in tokenizer.path.iterdir()})


@pytest.mark.parametrize("strips", [False, True])
def test_text_in_chatml_is_refused_until_symbols_gives_it_the_models_ids(build, strips):
    texts = [f"<|im_start|>user\n{text} <|im_end|>\n" for text in TEXTS]
    config, files = records({"c": {"train": texts}}, tokenizer=MODEL)
    with pytest.raises(InputError, match=r"40 of 40 .*c.train.jsonl, line 1\)") as refusal:
        build(config, files | chatml_model(strips))
    assert f"`symbols: {json.dumps(IM)}`" in str(refusal.value)
    config["datasets"]["lm"]["symbols"] = IM
    data = loaders.load(build(config) / "lm")
    theirs = Tokenizer.from_str(chatml_model(strips)["model/tokenizer.json"])
    rows = [[*row, data.tokenizers["text"].eos_id] for row in stored(data)]
    assert rows == [theirs.encode(text.rstrip()).ids for text in texts]
    assert len(data.tokenizers["text"]) == theirs.get_vocab_size()
    assert [row["text"].tolist() for row in data.make_split(texts)] == stored(data)


@pytest.mark.parametrize("config", [*TRAINED, MODEL])
def test_a_text_that_ends_with_eos_gets_no_second_one(build, config):
    eos = {"word": "<eos>", "pretrained": IM[1]}.get(config["type"], "</s>")
    texts = [f"{text}{eos} Yes.{eos * (number % 2)}" for number, text in enumerate(TEXTS)]
    store = build(single(config, symbols=eos), chatml_model() | {"train.txt": lines(texts)})
    data = loaders.load(store / "lm")
    for split in data["train"], data.make_split(texts):
        (batch,) = loaders.CausalLoader(split, batch_size=len(texts))
        counts = (batch["labels"] == data.tokenizers["text"].eos_id).sum(1)
        assert counts.tolist() == [2] * len(texts)


def test_the_new_pad_id_of_a_tokenizer_that_pads_with_eos_is_not_decoded(build):
    data = loaders.load(build(single(MODEL), chatml_model() | {"train.txt": "A cook\n"}) / "lm")
    tokenizer, (ids,) = data.tokenizers["text"], stored(data)
    assert tokenizer.decode([*ids, tokenizer.eos_id, len(tokenizer)]) == "A cook"
    with pytest.raises(InputError, match="is not an id"):
        tokenizer.decode([len(tokenizer) + 1])


def test_a_few_rows_that_mention_a_special_token_keep_it_as_text(tmp_path):
    texts = ["It ends in <|im_end|>.", "So does this: <|im_end|>", "Not this.", "Nor this."]
    (warning,) = warnings_in(tmp_path, single(MODEL), chatml_model() | {"train.txt": lines(texts)})
    assert "2 of 4 sampled" in warning
    data = loaders.load(tmp_path / "store/lm")
    assert not any(data.tokenizers["text"].eos_id in row for row in stored(data))


@pytest.mark.parametrize("dictionary", [None, {"min_count": 1}])
@pytest.mark.parametrize("config", TRAINED)
def test_a_tokenizer_that_is_trained_here_reads_its_eos_from_text(build, config, dictionary):
    eos = "<eos>" if config["type"] == "word" else "</s>"
    texts = [f"{text} {eos} Yes." for text in TEXTS]
    with pytest.raises(InputError, match=f'`symbols: \\["{eos}"\\]`'):
        build(single(config, dictionary=dictionary), {"train.txt": lines(texts)})
    data = loaders.load(build(single(config, dictionary=dictionary, symbols=eos)) / "lm")
    tokenizer = data.tokenizers["text"]
    assert [row.count(tokenizer.eos_id) for row in stored(data)] == [1] * len(texts)
    assert stored(data) == list(map(tokenizer.encode, texts))
    assert data["train"].to_arrow()["text"].to_pylist() == texts
    if "vocab_size" in config and not dictionary:
        assert len(tokenizer) == config["vocab_size"]


def test_words_that_were_replaced_by_unk_get_the_unknown_id(build):
    config = single({"type": "word"}, symbols="<unk>")
    data = loaders.load(build(config, {"train.txt": "a <unk>\n<unk> b\n"}) / "lm")
    assert stored(data) == [[4, 1], [1, 5]]


def test_an_eos_that_is_also_named_the_unknown_token_is_not_unknown(tmp_path):
    roles = json.dumps({"eos_token": "</s>", "unk_token": "</s>"})
    files = chatml_model() | {"model/tokenizer_config.json": roles, "train.txt": "a</s>b\n"}
    assert warnings_in(tmp_path, single(MODEL, symbols="</s>"), files) == []
    (account,) = loaders.load(tmp_path / "store/lm").manifest["splits"]["train"]
    assert (account["tokens"], account["unknown"]) == ({"text": 3}, {"text": 0})


def test_a_tag_that_is_a_common_syllable_is_no_special_token_in_text(tmp_path):
    config, files = single({"type": "word"}), {"train.txt": "then\nwhen\nhen\n"}
    config["corpora"]["text"] = {"format": "tsv", "columns": {"de": 0, "en": 0}}
    config["corpora"]["text"]["splits"] = {"train": "train.txt"}
    config["datasets"]["lm"] |= {"lang": None, "pairs": "all", "source_prefix": "{target_lang}"}
    assert warnings_in(tmp_path, config, files) == []


@pytest.mark.parametrize("config", [*TRAINED[:2], MODEL])
def test_random_text_with_special_tokens_is_exact_on_the_fast_path_and_comes_back(build, config):
    files = chatml_model() | {"train.txt": lines(TEXTS)}
    symbols = IM if config is MODEL else ["<s>", "</s>", "<unk>"]
    tokenizer = loaders.load(build(single(config, symbols=symbols), files) / "lm").tokenizers[
        "text"
    ]
    rng, parts = random.Random(0), [*symbols, " ", "\n", "a", "The", "é", "<", "s>", "<pad>"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(8))) for _ in range(300)]
    engine, column = engine_of(tokenizer), pa.array(texts, pa.large_string())
    fast, slow = encoder(engine, 10**9)(column, None), plain(engine, None, column)
    assert fast.values.tolist() == slow.values.tolist()
    assert fast.offsets.tolist() == slow.offsets.tolist()
    assert [tokenizer.decode(tokenizer.encode(x), keep_special=True) for x in texts] == texts


def test_a_conversation_is_decoded_as_its_template_wrote_it(build):
    turns = [{"role": "user", "content": "A tree?"}, {"role": "assistant", "content": "An elm."}]
    files = chatml_model() | {"train.jsonl": jsonl([{"messages": turns}])}
    data = loaders.load(build(chat_config(), files) / "sft")
    framed = "<|im_start|>user\nA tree?<|im_end|>\n<|im_start|>assistant\nAn elm.<|im_end|>\n"
    tokenizer, (ids,) = data.tokenizers["text"], stored(data)
    assert tokenizer.decode(ids, keep_special=True) == framed
    assert data["train"].to_arrow()["text"].to_pylist() == [framed]
    assert "".join(tokenizer.decode([x], strip=False, keep_special=True) for x in ids) == framed


@pytest.mark.parametrize(
    ("config", "framed"),
    [
        (TRAINED[0], "<s> The cook</s></s>"),
        (TRAINED[1], "<s>The cook</s></s>"),
        (TRAINED[2], "<bos> The cook <eos> <eos>"),
    ],
)
def test_a_special_token_follows_a_word_as_the_tokenizer_would_join_them(build, config, framed):
    store = build(single(config), {"train.txt": lines([*TEXTS, "The cook"])})
    tokenizer = loaders.load(store / "lm").tokenizers["text"]
    ids = [tokenizer.bos_id, *tokenizer.encode("The cook"), tokenizer.eos_id, tokenizer.eos_id]
    assert tokenizer.decode(ids, keep_special=True) == framed


@pytest.mark.parametrize("decoder", [decoders.WordPiece(), None])
def test_a_tokenizer_that_spaces_its_tokens_still_does(build, decoder):
    theirs = Tokenizer(models.WordPiece({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3}))
    theirs.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    theirs.add_special_tokens([AddedToken(token) for token in ("[UNK]", "[CLS]", "[SEP]")])
    if decoder:
        theirs.decoder = decoder
    files = {"model/tokenizer.json": theirs.to_str(), "train.txt": "a\n"}
    ours = loaders.load(build(single(MODEL), files) / "lm").tokenizers["text"]
    wanted = theirs.decode([1, 3, 3, 2], skip_special_tokens=False)
    assert ours.decode([1, 3, 3, 2], keep_special=True) == wanted == "[CLS] a a [SEP]"
