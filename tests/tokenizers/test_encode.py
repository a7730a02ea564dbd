"""Each fast path against the plain one."""

import gzip
import json
import random
import sys
import sysconfig
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers

import loaders
from corpusmill.tokenizers import encode, huggingface
from corpusmill.tokenizers.bytelevel import suits_gigatoken
from corpusmill.tokenizers.fast.document import TokenizerJson
from corpusmill.tokenizers.listing import open_listed
from loaders.text.engines import SENTENCEPIECE, SETTINGS, TOKENIZER_JSON, Settings, open_engine
from tests.building import build_in, hub, phrases, sample, slow
from tests.tokenizers import structures
from tests.tokenizers.structures import BY_WORD, BYTE_LEVEL, NAMES, awkward, engine_of

MUCH_TEXT = 10**9
SYMBOLS = ["<formal>", "\n", "s>>", "New York", "    "]
CONFIGS = {
    "bpe": {"type": "sentencepiece", "vocab_size": 500},
    "unigram": {"type": "sentencepiece", "model": "unigram", "vocab_size": 450},
    "bytelevel": {"type": "bytelevel", "vocab_size": 500},
    "word": {"type": "word", "lowercase": True},
}
HUB = ["EleutherAI/pythia-70m", "google-bert/bert-base-uncased", "google-t5/t5-small"]


def from_the_hub(name, symbols):
    files = {TOKENIZER_JSON: hub(name)}
    return huggingface.adapt(files, *huggingface.load(files, symbols), symbols)


def built_engine(folder, name, symbols=()):
    if name in HUB:
        adapted = from_the_hub(name, symbols)
        files, roles = adapted.files, adapted.roles
        return open_engine(files | {SETTINGS: Settings("tokenizers", roles).to_bytes()})
    store = build_in(folder, phrases(tokenizer=CONFIGS[name], symbols=symbols))
    files = loaders.load(store / "mt").tokenizers["source"].path.iterdir()
    return open_engine({file.name: file.read_bytes() for file in files})


def assert_exact(engine, *blocks):
    assert encode.slow_reason(engine) is None
    encoder = encode.encoder(engine, MUCH_TEXT)
    for rows in blocks:
        texts = pa.array(["sliced off", *rows], pa.large_string())[1:]
        fast, plain = encoder(texts, "de"), encode.plain(engine, "de", texts)
        assert len(fast) == len(texts)
        if not (np.array_equal(fast.values, plain.values) and all(fast.offsets == plain.offsets)):
            wrong = [row for r, row in enumerate(rows) if not np.array_equal(fast[r], plain[r])]
            pytest.fail(f"{len(wrong)} rows differ, such as {min(wrong, key=len)[:200]!a}")


def source_code():
    folder = Path(sysconfig.get_path("stdlib"))
    return [(folder / name).read_text("utf-8")[:8000] for name in ("textwrap.py", "fractions.py")]


@pytest.mark.parametrize("symbols", [[], SYMBOLS], ids=["plain", "symbols"])
@pytest.mark.parametrize("name", NAMES)
def test_every_structure_is_exact_on_awkward_text_and_code(name, symbols):
    rows = awkward(2000)
    blocks = rows[:1500], [""], [], ["", " ", ""], rows[1400:], sample("valid.de"), source_code()
    assert_exact(engine_of(name, symbols), *blocks)


@pytest.mark.parametrize("symbols", [[], SYMBOLS], ids=["plain", "symbols"])
@pytest.mark.parametrize("name", NAMES)
def test_pieces_listed_from_the_file_are_the_librarys(name, symbols):
    engine = engine_of(name, symbols)
    listed = open_listed(engine.files)
    assert (listed.pieces(), listed.control_ids()) == (engine.pieces(), engine.control_ids())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["EleutherAI/pythia-70m", "FacebookAI/roberta-base"])
def test_a_bpe_that_is_loaded_unparsed_is_stored_as_if_it_had_been_parsed(name):
    parsed = Tokenizer.from_str(json.dumps(json.loads(hub(name).read_bytes())))
    files = from_the_hub(name, []).files
    assert files[TOKENIZER_JSON] == parsed.to_str().encode()


@pytest.mark.parametrize("name", [*BYTE_LEVEL, *BY_WORD])
def test_the_structure_decides_on_gigatoken(name):
    document = TokenizerJson(engine_of(name, SYMBOLS).files[TOKENIZER_JSON])
    assert suits_gigatoken(document) == (name in BYTE_LEVEL)


@pytest.mark.parametrize("name", ["gpt2", "qwen2", "llama2", "mistral", "nllb", "bert", "t5"])
def test_added_tokens_are_exact_under_any_flags(name):
    rng, content, fast = random.Random(name), engine_of(name).files[TOKENIZER_JSON].decode(), 0
    for seed in range(8):
        tokens = [
            AddedToken(
                text,
                **{flag: rng.random() < 0.3 for flag in ("lstrip", "rstrip", "single_word")},
                normalized=rng.random() < 0.5,
            )
            for text in rng.sample(["<tag>", "der", "New York", "12", "s>>", "...", "文"], 3)
        ]
        engine = structures.json_engine(content, tokens)
        if encode.slow_reason(engine) is None:
            assert_exact(engine, awkward(600, seed))
            fast += 1
    assert fast >= 3


@pytest.mark.parametrize("name", [*CONFIGS, *map(slow, HUB)])
def test_a_built_tokenizer_is_exact(tmp_path, name):
    assert_exact(built_engine(tmp_path, name, SYMBOLS), awkward(2000), sample("train.de"))


@pytest.mark.parametrize("name", ["gpt2", "sp-mistral", "sp-unigram", "words"])
@pytest.mark.parametrize("symbol", ["Der Bäcker", "\n\n", " ", "r ", " d"])
def test_a_symbol_with_white_space_changes_no_other_id(name, symbol):
    rows = [*sample("valid.de"), f"a{symbol}b {symbol} c", *awkward(300)]
    assert_exact(engine_of(name, [symbol]), rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "smollm2", "llama3", "qwen3.5", "gpt4o"])
def test_gigatoken_classes_characters_as_the_library_does(name):
    """Every character of the scripts that have case, and a sample of the others."""
    codes = [*range(0x3100), *range(0xA640, 0xAC00), *range(0xFB00, 0x10000)]
    codes += [*range(0x3100, 0x20000, 23), *range(0x20000, sys.maxunicode, 1999)]
    characters = [chr(code) for code in codes if unicodedata.category(chr(code)) != "Cs"]
    content = engine_of(name).files[TOKENIZER_JSON]
    assert_exact(every_pair_merges(content), [f"a{c}A {c}1{c}.'{c}" for c in characters])


def every_pair_merges(content):
    """Those ASCII characters merge with any byte, so the ids show where the text was split."""
    document, alphabet = json.loads(content), sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = sorted({pair for a in "aAĠ1.'" for b in alphabet for pair in ((a, b), (b, a))})
    pieces = [*structures.SPECIALS, *alphabet, *map("".join, merges)]
    document["model"] |= {"vocab": {p: id for id, p in enumerate(pieces)}, "merges": merges}
    return structures.json_engine(json.dumps(document))


def test_gigatoken_merges_by_rank_and_not_by_id():
    """As in Llama 3, several merges make one piece."""
    rng, document = random.Random(0), json.loads(engine_of("gpt2").files[TOKENIZER_JSON])
    longer = [f"{n:b}"[1:].translate({48: "a", 49: "b"}) for n in range(4, 64)]
    pieces = [*structures.SPECIALS, *sorted(pre_tokenizers.ByteLevel.alphabet()), *longer]
    merges = [(piece[:at], piece[at:]) for piece in longer for at in range(1, len(piece))]
    rows = ["".join(rng.choices("ab", k=rng.randrange(24))) for _ in range(2000)]
    for order in (merges, rng.sample(merges, len(merges))):
        document["model"] |= {"vocab": {p: id for id, p in enumerate(pieces)}, "merges": order}
        assert_exact(structures.json_engine(json.dumps(document)), rows)


@pytest.mark.parametrize("name", ["sp-unigram", "sp-unigram-nfkc", "t5"])
def test_unigram_settles_ties_as_the_library_does_in_a_long_row(name):
    """A run of one character has equally good cuts, and the sum so far decides by its rounding."""
    rng = random.Random(0)
    words = [rng.choice("a.0") * rng.randrange(1, 30) for _ in range(200)]
    words += [*awkward(100), *sample("valid.en")]
    rows = [" ".join(rng.choices(words, k=count)) for count in (10, 100, 1000, 12_000)]
    assert_exact(engine_of(name, ["<tag>", "aaa."]), rows)


@pytest.mark.parametrize("name", [*NAMES[::3], *map(slow, NAMES[1::3] + NAMES[2::3])])
def test_long_rows_are_cut_without_a_change(name, monkeypatch):
    monkeypatch.setattr("corpusmill.tokenizers.fast.pipeline.STRETCH", 20)
    monkeypatch.setattr("corpusmill.tokenizers.fast.cache.STRETCH", 20)
    monkeypatch.setattr("corpusmill.tokenizers.bytelevel._STRETCH", 3)
    monkeypatch.setattr("corpusmill.tokenizers.bytelevel._BYTES_PER_CALL", 400)
    rows = awkward(60, longest=400)
    unspaced = [row.replace(" ", "").replace("<tag>", "") for row in rows]
    assert_exact(engine_of(name, ["<tag>"]), rows, unspaced)


@pytest.mark.parametrize("name", ["sp-unigram", "bert"])
def test_a_full_cache_starts_afresh(name, monkeypatch):
    monkeypatch.setattr("corpusmill.tokenizers.fast.cache._MAX_WORDS", 500)
    assert_exact(engine_of(name), *(awkward(300, seed) for seed in range(6)))


def _sentencepiece(**options):
    return structures.engine_with(
        {SENTENCEPIECE: structures.train_sentencepiece(model_type="bpe", **options)},
        "sentencepiece",
    )


def _json(kind="BPE", normalizer=None, splitter=None):
    return structures.json_engine(structures.train_json(kind, normalizer, splitter, {}))


def _across_a_space():
    rules = normalizers.Precompiled(structures.charsmap(norm_map=[("der B", "X")]))
    return _json(normalizer=rules, splitter=pre_tokenizers.Metaspace())


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: _sentencepiece(treat_whitespace_as_suffix=True), "do not start with ▁"),
        (lambda: _json(splitter=pre_tokenizers.Split(Regex(r"\w+ \w+"), "isolated")), "Split"),
        (lambda: _json(normalizer=normalizers.Replace("r B", "X")), "Replace"),
        (lambda: _json("Unigram", splitter=pre_tokenizers.Metaspace(split=False)), "several words"),
        (_across_a_space, "across a space"),
    ],
)
def test_another_structure_gets_the_library_and_a_reason(make, reason):
    engine, rows = make(), sample("valid.de")
    assert reason in encode.slow_reason(engine)
    ids = encode.encoder(engine, MUCH_TEXT)(pa.array(rows, pa.large_string()), None)
    assert [ids[r].tolist() for r in range(len(rows))] == list(engine.encode(rows, None))


@pytest.mark.parametrize("name", ["bpe", "unigram", *HUB])
def test_the_fast_path_is_exact_on_real_text(shared, tmp_path, name):
    """A part of each file. `make bench` compares the whole of them."""
    data, blocks = shared / "data", []
    for pattern in ("ntrex/*.txt", "wmt-opennmt/*.txt", "paracrawl-v3/sorted*", "tatoeba/cmn.txt"):
        blocks += [p.read_bytes().decode().split("\n")[:100] for p in sorted(data.glob(pattern))]
    blocks += [[p.read_text("utf-8")[:8000] for p in sorted(data.glob("books/*"))]]
    blocks += [gzip.decompress((data / "multi30k/val.cs.gz").read_bytes()).decode().split("\n")]
    assert_exact(built_engine(tmp_path, name), *blocks)
