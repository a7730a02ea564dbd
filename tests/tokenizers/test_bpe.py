"""A byte-level BPE that is trained here, against the trainer and patterns of `tokenizers`."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import loaders
from corpusmill.shards.counts import WordCounts
from corpusmill.tokenizers import encode
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.bpe.training import train
from corpusmill.tokenizers.bpe.words import count_new_words
from corpusmill.tokenizers.config import ByteLevelConfig, SpecialIdsConfig
from corpusmill.tokenizers.fast import LITTLE_TEXT
from loaders import InputError
from loaders.text.engines import open_engine
from tests.building import corpusmill_here, lines, phrases, sample, single

PATTERNS = [Pattern(name=name, digits=n) for name in ("gpt2", "gpt4") for n in (None, 1, 2, 3)]
PARTS = [
    *"aaabbstmdrevlSTRELé字ſ'''    \t\n\n\r\u00a0\u2028\x85\x1c0123²٣Ⅷ.,!-😀\u0301\0",
    *("'ll", "'Re", "'ve", " the", "12345", "\r\n", "\U0001e4f1", "\U00016d43", "<x>"),
]
NEW_MODEL = {
    "type": "bytelevel",
    "vocab_size": 340,
    "pattern": "gpt4",
    "digits": 1,
    "special": {"eos": "<|end|>", "extra": ["en", "<|tool call:|>"]},
    "reserved": 8,
}


def random_rows(seed, count):
    generator = random.Random(seed)
    return ["".join(generator.choices(PARTS, k=generator.randrange(24))) for _ in range(count)]


def counted(rows, pattern, size, symbols=(), weights=None):
    weights = np.ones(len(rows), np.int64) if weights is None else weights
    return count_new_words([(pa.array(rows, pa.large_string()), weights)], pattern, symbols, size)


def our_merges(rows, pattern, count, size=0):
    config = ByteLevelConfig(
        type="bytelevel", vocab_size=261 + count, pattern=pattern.name, digits=pattern.digits
    )
    counts = WordCounts.of(*counted(rows, pattern, size)).table
    files, _ = train(config, counts, SpecialIdsConfig(), (), has_two_sides=False)
    return json.loads(files["tokenizer.json"])["model"]["merges"]


def library_merges(rows, pattern, count):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pattern.pre_tokenizer()
    trainer = trainers.BpeTrainer(
        vocab_size=256 + count,
        min_frequency=2,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(rows, trainer)
    return json.loads(tokenizer.to_str())["model"]["merges"]


@pytest.mark.parametrize("pattern", PATTERNS, ids=str)
def test_the_kernels_count_the_librarys_words(pattern):
    rows = random_rows(1, 1500)
    weights = np.arange(len(rows)) % 3 + 1
    found = [counted(rows, pattern, size, ["<x>"], weights) for size in (0, LITTLE_TEXT + 1)]
    plain, fast = (dict(zip(words.to_pylist(), n.tolist(), strict=True)) for words, n in found)
    assert fast == plain
    assert not any("x" in word for word in fast)


@pytest.mark.parametrize("seed", range(6))
def test_the_merges_are_the_librarys_down_to_the_last_tie(seed):
    generator = random.Random(seed)
    repeating = ["".join(generator.choices("aab ", k=40)) for _ in range(60)]
    rows, pattern = [*random_rows(seed, 200), *repeating], PATTERNS[seed]
    expected = library_merges(rows, pattern, 10_000)
    assert our_merges(rows, pattern, len(expected)) == expected
    with pytest.raises(InputError, match=f"largest that works is {261 + len(expected)}"):
        our_merges(rows, pattern, len(expected) + 1)


@pytest.mark.parametrize("pattern", [PATTERNS[0], PATTERNS[4]], ids=str)
def test_the_merges_of_real_text_are_the_librarys(shared, pattern):
    paths = [*sorted(shared.glob("data/ntrex/news*")), *sorted(shared.glob("data/books/*.txt"))[:2]]
    rows = [line for path in paths for line in path.read_text("utf-8-sig").splitlines(True)[:700]]
    assert our_merges(rows, pattern, 8000, LITTLE_TEXT + 1) == library_merges(rows, pattern, 8000)


@pytest.fixture
def new_model(build):
    rows = [*sample("train.de"), "<|end|> <|reserved_0|> en 2024"]
    return loaders.load(build(single(NEW_MODEL), {"train.txt": lines(rows)}) / "lm")


def test_special_and_reserved_tokens_are_never_triggered_by_text(new_model):
    tokenizer = new_model.tokenizers["text"]
    tokens = tokenizer.dictionary.tokens
    special = ["<|end|>", "en", "<|tool call:|>", *(f"<|reserved_{n}|>" for n in range(8))]
    assert [tokens[0], *tokens[-10:]] == special
    assert (len(tokens), tokenizer.eos_id, tokenizer.bos_id) == (340, 0, None)
    assert set(tokenizer.special_ids) == {0, *range(330, 340)}
    stored = new_model["train"][-1]["text"].tolist()
    assert set(stored).isdisjoint(tokenizer.special_ids)
    assert tokenizer.decode(stored) == "<|end|> <|reserved_0|> en 2024"
    assert [tokens[id] for id in stored[-4:]] == list("2024")
    batch = next(iter(loaders.CausalLoader(new_model["train"], batch_size=1, shuffle=False)))
    assert batch["input_ids"][0].tolist() == [*new_model["train"][0]["text"].tolist(), 0]


@pytest.mark.slow
def test_transformers_gets_them_as_special_and_gives_the_stored_ids(new_model, tmp_path):
    from transformers import AutoTokenizer

    corpusmill_here("export", "store/lm", "--out", "out", "--format", "tokenizer", cwd=tmp_path)
    for folder in (tmp_path / "out", new_model.tokenizers["text"].path):
        theirs = AutoTokenizer.from_pretrained(folder)
        row = new_model["train"][-1]["text"].tolist()
        assert theirs("<|end|> <|reserved_0|> en 2024").input_ids == row
        assert theirs.decode([0, 330, 339], skip_special_tokens=True) == ""
        assert (theirs.eos_token, theirs.bos_token, len(theirs)) == ("<|end|>", None, 340)


@pytest.mark.parametrize("pattern", PATTERNS, ids=str)
def test_every_pattern_has_a_fast_path_that_is_exact_in_long_numbers(build, pattern):
    rows = [*sample("train.de"), *(f"{7**n} x{3**n}" for n in range(60))]
    config = single(NEW_MODEL | {"pattern": pattern.name, "digits": pattern.digits})
    folder = loaders.load(build(config, {"train.txt": lines(rows)}) / "lm").tokenizers["text"].path
    engine = open_engine({file.name: file.read_bytes() for file in folder.iterdir()})
    assert encode.slow_reason(engine) is None
    texts = pa.array([*rows, *random_rows(2, 500), "a" + "3141592" * 5000], pa.large_string())
    fast = encode.encoder(engine, LITTLE_TEXT + 1)(texts, None)
    assert fast.values.tolist() == encode.plain(engine, None, texts).values.tolist()


def test_pairs_end_with_eos_and_special_ids_places_the_roles(build):
    tokenizer = NEW_MODEL | {"special": {"eos": "<e>", "pad": "<p>"}}
    data = loaders.load(build(phrases(tokenizer=tokenizer, special_ids={"eos": 0})) / "mt")
    assert data.tokenizers["source"].dictionary.tokens[:2] == ["<e>", "<p>"]
    batch = next(iter(loaders.PairLoader(data["train"], batch_size=1, style="transformers")))
    assert batch["input_ids"][0, -1] == batch["labels"][0, -1] == 0


@pytest.mark.parametrize(
    ("special", "ids", "message"),
    [
        ({"eos": "!"}, {}, "how a byte is spelled"),
        ({"eos": "<e>", "extra": "<début>"}, {}, "letters of '<début>' as bytes"),
        (["<e>"], {}, "special: the value should be keys with values"),
        ({"eos": "<e>", "extra": "<e>"}, {}, "there twice"),
        ({"eos": "<e>"}, {"pad": 1}, "special_ids.pad is no special token's id"),
        ({"eos": "<e>", "pad": "<p>"}, {"pad": 1, "eos": 1}, "two tokens of `special` one id"),
    ],
)
def test_special_tokens_that_clash_are_refused(build, special, ids, message):
    config = single(NEW_MODEL | {"special": special}, special_ids=ids)
    with pytest.raises(InputError, match=message):
        build(config, {"train.txt": lines(sample("train.de"))})


def test_code_and_prose_share_a_dataset_under_their_own_languages(build):
    config = single(NEW_MODEL, lang=["en", "code"], clean={"dedup": True}, holdout={"valid": 6})
    config["corpora"]["code"] = {"format": "documents", "lang": "code", "splits": {"train": "*.py"}}
    config["datasets"]["lm"]["corpora"].append("code")
    files = {f"{n}.py": f"def f():\n    return {n}\n" for n in range(20)}
    data = loaders.load(build(config, files | {"train.txt": lines(sample("train.en"))}) / "lm")
    frame = data["train"].to_pandas()
    assert set(zip(frame["corpus"], frame["lang"], strict=True)) == {
        ("text", "en"),
        ("code", "code"),
    }
    assert data.tokenizers["text"].decode(data["train"][-1]["text"]).startswith("def f():\n    ")
    with pytest.raises(InputError, match="no corpus supplies de"):
        build(single(NEW_MODEL, lang=["en", "de"]))
