"""Small tokenizers of every structure that has a fast path, trained on model-written text."""

import io
import json
import random
from functools import cache

import sentencepiece as spm
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from corpusmill.tokenizers import sentencepiece
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.splits import SPLITS
from loaders.dictionary import SpecialIds
from loaders.text.engines import (
    SENTENCEPIECE,
    SETTINGS,
    TOKENIZER_JSON,
    WORDS,
    Settings,
    open_engine,
)
from tests.building import sample

SPECIALS = ["<unk>", "<s>", "</s>"]
FRAGMENTS = [
    *" \t\n\r\0\x1c\x85\xa0\u2000\u2028\u3000\u200b\u200d▁\ufdd0\uffff\ufeff\ufffd",  # blank
    *"\u0301\u0308\u0323\u0338\u093c\u093e\u0e33\uff9e\u1161\u11a8\u0600\U0001f3fd",  # they combine
    *"ΣİſKﬁ¨´，。²½Ⅷ٣１😀\u088f\U00010940éeकก가\u1100ｶ/.,!'-",
    *["  ", "    ", "\r\n", "\n\n", "der", "Der", "Bäcker", "the", "'s", "'LL", "``", "##"],
    *["1", "12", "2024", "000", "...", "....", "中文", "文", "aaa", "aaaa", "a" * 120, "a", "q"],
    *[*SPECIALS, "<|endoftext|>", "[SEP]", "<mask>", "<0x41>"],
    *["<formal>", "s>>", "<tag>", "New York"],
    *[" "] * 25,
]


def awkward(count, seed=0, longest=9):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(longest))) for _ in range(count)]


def _training_text():
    """Some characters are left out, so that they are unknown."""
    unknown = dict.fromkeys(map(ord, "\0😀½가\u088f\U00010940Ⅷ"))
    rows = [*sample("train.de"), *sample("train.en"), *awkward(1500, seed=99, longest=5)]
    return [row.translate(unknown) for row in rows]


def engine_with(files, library, **settings):
    roles = SpecialIds(unk=0, bos=1, eos=2)
    return open_engine(files | {SETTINGS: Settings(library, roles, **settings).to_bytes()})


def charsmap(**rules):
    spec = spm.SentencePieceNormalizer(**rules).serialized_normalizer_spec()
    return sentencepiece.schema.NormalizerSpec.FromString(spec).precompiled_charsmap


def _bytes(*steps, regex=True, prefix=False):
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=prefix, use_regex=regex)])


def _split(name, behavior="isolated", invert=False):
    return _bytes(pre.Split(Regex(SPLITS[name]), behavior, invert), regex=False)


def _nfkc():
    return norm.Precompiled(charsmap(rule_name="nmt_nfkc"))


def _llama2():
    return norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])


def _one_space():
    steps = [_nfkc(), norm.Strip(left=False), norm.Replace(Regex(" {2,}"), "▁")]
    return norm.Sequence(steps)


def _albert():
    steps = [norm.Replace("``", '"'), norm.NFKD(), norm.StripAccents(), norm.Lowercase(), _nfkc()]
    return norm.Sequence(steps)


def _words_then_metaspace():
    return pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])


FALLBACK = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
# By a model that has the structure: its kind, normalizer, pre-tokenizer and options.
BYTE_LEVEL = {
    "gpt2": lambda: ("BPE", None, _bytes(), {}),
    "pythia": lambda: ("BPE", norm.NFC(), _bytes(), {}),
    "smollm2": lambda: ("BPE", None, _bytes(pre.Digits(True)), {"all_bytes": False}),
    "llama3": lambda: ("BPE", None, _split("Llama 3"), {"ignore_merges": True}),
    "olmo2": lambda: ("BPE", None, _split("Llama 3", "removed", invert=True), {}),
    "qwen2": lambda: ("BPE", norm.NFC(), _split("Qwen 2"), {}),
    "qwen3.5": lambda: ("BPE", norm.NFC(), _split("Qwen 3.5"), {}),
    "gpt4o": lambda: ("BPE", None, _split("GPT-4o"), {"ignore_merges": True}),
    "nemo": lambda: ("BPE", None, _split("Mistral NeMo"), {"ignore_merges": True}),
}
BY_WORD = {
    "two-digits": lambda: ("BPE", None, Pattern(name="gpt2", digits=2).pre_tokenizer(), {}),
    "three-digits": lambda: ("BPE", None, Pattern(name="gpt2", digits=3).pre_tokenizer(), {}),
    "gpt4-two-digits": lambda: ("BPE", None, Pattern(name="gpt4", digits=2).pre_tokenizer(), {}),
    "prefix-space": lambda: ("BPE", norm.NFKC(), _bytes(prefix=True), {"all_bytes": False}),
    "llama2": lambda: ("BPE", _llama2(), None, FALLBACK),
    "mistral": lambda: ("BPE", None, pre.Metaspace(prepend_scheme="first", split=False), FALLBACK),
    "gemma": lambda: (
        "BPE",
        norm.Replace(" ", "▁"),
        pre.Split(" ", "merged_with_previous"),
        FALLBACK,
    ),
    "nllb": lambda: ("BPE", _one_space(), pre.Metaspace(), FALLBACK | {"byte_fallback": False}),
    "gpt1": lambda: (
        "BPE",
        norm.BertNormalizer(),
        pre.BertPreTokenizer(),
        {"end_of_word_suffix": "</w>", "unk_token": "<unk>"},
    ),
    "bert": lambda: ("WordPiece", norm.BertNormalizer(), pre.BertPreTokenizer(), {}),
    "t5": lambda: ("Unigram", _nfkc(), _words_then_metaspace(), {}),
    "mbart": lambda: ("Unigram", _one_space(), pre.Metaspace(prepend_scheme="first"), {}),
    "albert": lambda: ("Unigram", _albert(), _words_then_metaspace(), {"byte_fallback": True}),
    "word-level": lambda: ("WordLevel", norm.Lowercase(), pre.Whitespace(), {}),
}
RAW = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
SENTENCEPIECE_MODELS = {
    "sp-mistral": RAW
    | {"model_type": "bpe", "byte_fallback": True, "allow_whitespace_only_pieces": True},
    "sp-gemma": RAW | {"model_type": "bpe", "byte_fallback": True, "add_dummy_prefix": False},
    "sp-phrases": RAW | {"model_type": "bpe", "split_by_whitespace": False},
    "sp-bpe-nfkc": {"model_type": "bpe"},
    "sp-unigram": RAW | {"model_type": "unigram", "byte_fallback": True},
    "sp-unigram-nfkc": {"model_type": "unigram", "normalization_rule_name": "nmt_nfkc_cf"},
}
NAMES = [*BYTE_LEVEL, *BY_WORD, *SENTENCEPIECE_MODELS, "words"]


def train_json(kind, normalizer, splitter, options):
    options, common = dict(options), {"special_tokens": SPECIALS, "show_progress": False}
    has_all_bytes = options.pop("all_bytes", "ByteLevel" in str(splitter))
    alphabet = pre.ByteLevel.alphabet() if has_all_bytes else []
    suffix = {key: options[key] for key in options.keys() & {"end_of_word_suffix"}}
    trainer = {
        "BPE": trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, **common, **suffix),
        "Unigram": trainers.UnigramTrainer(vocab_size=600, unk_token="<unk>", **common),
        "WordPiece": trainers.WordPieceTrainer(vocab_size=900, **common),
        "WordLevel": trainers.WordLevelTrainer(vocab_size=900, **common),
    }[kind]
    tokenizer = Tokenizer(getattr(models, kind)())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.train_from_iterator(_training_text(), trainer)
    document = json.loads(tokenizer.to_str())
    model = document["model"]
    model |= options | ({"unk_token": "<unk>"} if kind.startswith("Word") else {})
    extra = [f"<0x{byte:02X}>" for byte in range(256)] if options.get("byte_fallback") else []
    if options.get("ignore_merges"):  # words that no merge makes
        model["merges"] = model["merges"][:-200]
    for piece in extra:
        if kind == "Unigram":
            model["vocab"].append([piece, -20.0])
        else:
            model["vocab"].setdefault(piece, len(model["vocab"]))
    return json.dumps(document)


def train_sentencepiece(**options):
    written = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(_training_text()),
        model_writer=written,
        vocab_size=900,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return written.getvalue()


@cache
def _trained(name):
    if name in SENTENCEPIECE_MODELS:
        return train_sentencepiece(**SENTENCEPIECE_MODELS[name])
    return train_json(*(BYTE_LEVEL | BY_WORD)[name]())


def json_engine(content, tokens=()):
    tokenizer = Tokenizer.from_str(content)
    tokenizer.add_tokens(list(tokens))
    return engine_with({TOKENIZER_JSON: tokenizer.to_str().encode()}, "tokenizers")


def engine_of(name, symbols=(), **flags):
    """`flags` are those of an AddedToken."""
    if name == "words":
        words = dict.fromkeys([*SPECIALS, *symbols, *" ".join(_training_text()).lower().split()])
        files = {WORDS: json.dumps(list(words)).encode()}
        options = {"splitter": "whitespace", "lowercase": True, "normalize": "NFKC"}
        return engine_with(files, "words", symbols=tuple(symbols), **options)
    if name in SENTENCEPIECE_MODELS:
        content = sentencepiece.adapt(_trained(name), name, symbols).files[SENTENCEPIECE]
        return engine_with({SENTENCEPIECE: content}, "sentencepiece")
    flags = {"normalized": False} | flags
    return json_engine(_trained(name), [AddedToken(symbol, **flags) for symbol in symbols])
