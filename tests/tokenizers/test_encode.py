"""Each fast path against the plain one."""

import gzip
import random
import sys
import unicodedata

import pyarrow as pa
import pytest

import loaders
from corpusmill.tokenizers import encode
from corpusmill.tokenizers.bytelevel import ByteLevel
from loaders.engines import open_engine
from tests.building import build_in, hub, phrases, sample

SYMBOLS = ["<formal>", "\n", "s>>"]
TOKENIZERS = {
    "bpe": {"type": "sentencepiece", "vocab_size": 500},
    "bytelevel": {"type": "bytelevel", "vocab_size": 500},
    "word": {"type": "word", "lowercase": True},
    "gpt2": {"type": "pretrained", "path": "openai-community/gpt2"},
    "roberta": {"type": "pretrained", "path": "FacebookAI/roberta-base"},
    "bert": {"type": "pretrained", "path": "google-bert/bert-base-uncased"},
}
FRAGMENTS = [
    *" \t\n\r\0\x1c\x85\xa0\u2028\u3000\u0301\u200d▁\ufdd0\uffff\ufeffΣİ，²😀\u088f\U00010940",
    *["  ", "der", "Bäcker", "'s", "'LL", "12", "...", "中文", "<s>", "</s>", "<unk>", "<mask>"],
    *["<|endoftext|>", "[SEP]", "<0x41>", "a" * 120, *SYMBOLS, " ", " ", " "],
]


def engine_of(folder, name, symbols=()):
    if path := TOKENIZERS[name].get("path"):
        hub(path)
    store = build_in(folder, phrases(tokenizer=TOKENIZERS[name], symbols=symbols))
    files = loaders.load(store / "mt").tokenizers["source"].path.iterdir()
    return open_engine({file.name: file.read_bytes() for file in files})


def assert_exact(engine, blocks):
    blocks = [pa.array(rows, pa.large_string()) for rows in blocks]
    encoder = encode.encoder(engine, 10**9)
    for texts in blocks:
        fast = encoder(texts, "de")
        plain = encode.plain(engine, "de", texts)
        assert len(fast) == len(texts)
        if (fast.values.tolist(), fast.offsets.tolist()) != (
            plain.values.tolist(),
            plain.offsets.tolist(),
        ):
            rows = [r for r in range(len(texts)) if fast[r].tolist() != plain[r].tolist()]
            pytest.fail(f"{len(rows)} rows differ, such as {texts[rows[0]].as_py()!r}")


@pytest.mark.parametrize("symbols", [[], SYMBOLS])
@pytest.mark.parametrize("name", TOKENIZERS)
def test_the_fast_path_is_taken_and_exact_on_awkward_text(tmp_path, monkeypatch, name, symbols):
    engine, calls = engine_of(tmp_path, name, symbols), []
    for owner, function in ((encode, "by_word"), (ByteLevel, "__call__")):
        real = getattr(owner, function)
        monkeypatch.setattr(owner, function, lambda *a, real=real: calls.append(1) or real(*a))
    rng = random.Random(0)
    rows = ["".join(rng.choices(FRAGMENTS, k=rng.randrange(7))) for _ in range(4000)]
    assert_exact(engine, [rows[:3000], [""], [], ["", " ", ""], rows[3000:]])
    assert calls


@pytest.mark.parametrize("name", ["bpe", "bytelevel", "word"])
@pytest.mark.parametrize("symbol", ["Der Bäcker", "    ", "\n\n", " "])
def test_a_symbol_with_white_space_changes_no_other_id(tmp_path, name, symbol):
    rows = [*sample("train.de"), f"a{symbol}b {symbol} c"]
    assert_exact(engine_of(tmp_path, name, [symbol]), [rows])


def test_gigatoken_is_exact_on_every_character(tmp_path):
    codes = [c for c in range(0x34000) if unicodedata.category(chr(c)) != "Cs"]
    codes += range(0x34000, sys.maxunicode, 499)
    # "'s" is one token only after a letter, a digit or white space, so it shows the class.
    rows = [f"{chr(c)}'s{chr(c)}1  {chr(c)}" for c in codes]
    assert_exact(engine_of(tmp_path, "gpt2"), [rows])


@pytest.mark.parametrize("name", ["bpe", "gpt2", "bert"])
def test_the_fast_path_is_exact_on_real_text(shared, tmp_path, name):
    """A part of each file. `make bench` compares the whole of them, for GPT-2."""
    data, blocks = shared / "data", []
    for pattern in ("ntrex/*.txt", "wmt-opennmt/*.txt", "paracrawl-v3/sorted*", "tatoeba/cmn.txt"):
        blocks += [p.read_bytes().decode().split("\n")[:400] for p in sorted(data.glob(pattern))]
    blocks += [[p.read_text("utf-8")[:20_000]] for p in sorted(data.glob("books/*"))]
    blocks += [gzip.decompress((data / "multi30k/val.cs.gz").read_bytes()).decode().split("\n")]
    assert_exact(engine_of(tmp_path, name), blocks)
