"""Tokenizers of the `tokenizers` library: training a byte-level BPE, and adapting any other."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from corpusmill.tokenizers.config import ByteLevelConfig
from corpusmill.tokenizers.layouts import Adapted
from corpusmill.tokenizers.roles import SPELLINGS, check_range, owners, place
from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.text.engines import TOKENIZER_JSON, any_of

DEFAULT_IDS = SpecialIds(bos=0, pad=1, eos=2, unk=3, mask=4)

# The trainer's memory grows with a row, and its time with the square of a word. A stretch ends
# where the pre-tokenizer would cut anyway, if there is such a place.
_STRETCH = re.compile(r".{1,4096}(?= \S|\Z)|.{1,4096}", re.DOTALL)

# Older models leave their roles to a class in `transformers`; these are those classes' defaults.
_USUAL_SPELLINGS = {
    "pad": ("[PAD]", "<pad>"),
    "bos": ("[CLS]", "<s>", "<|begin_of_text|>", "<bos>", "<|endoftext|>"),
    "eos": ("[SEP]", "</s>", "<|end_of_text|>", "<eos>", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>", "<|endoftext|>"),
    "mask": ("[MASK]", "<mask>"),
}


def train(
    config: ByteLevelConfig, counts: pa.Table, roles: SpecialIds, symbols: Sequence[str]
) -> dict[str, bytes]:
    """The files of a RoBERTa tokenizer. `counts` holds whole rows."""
    check_range(roles, config.vocab_size)
    special = {id: SPELLINGS[role] for id, role in owners(roles).items()}
    added = [symbol for symbol in symbols if symbol not in special.values()]
    smallest = 256 + len(special) + len(added)
    if config.vocab_size < smallest:
        raise InputError(
            f"vocab_size {config.vocab_size} is too small. The smallest that works is {smallest}."
        )
    learner = _bytelevel(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=config.vocab_size - len(special) - len(added),
        min_frequency=config.min_count,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    learner.train_from_iterator(_texts(counts, symbols), trainer)
    learnt = json.loads(learner.to_str())["model"]
    pieces = sorted(learnt["vocab"], key=learnt["vocab"].get)
    # A symbol keeps its own spelling, unless it is a piece already.
    tokens = place(special, [*pieces, *(s for s in added if s not in learnt["vocab"])])
    largest = len(pieces) + len(special) + len(added)
    if largest < config.vocab_size:
        raise InputError(
            f"vocab_size {config.vocab_size} is too large for this corpus at min_count "
            f"{config.min_count}. The largest that works is {largest}."
        )
    vocab = {token: id for id, token in enumerate(tokens)}
    merges = [(left, right) for left, right in learnt["merges"]]
    tokenizer = _bytelevel(models.BPE(vocab, merges))
    tokenizer.add_special_tokens([x for _, x in sorted(special.items()) if x not in symbols])
    _add_symbols(tokenizer, symbols)
    names = {f"{role}_token": tokens[id] for role, id in roles.by_role().items()}
    bos, eos = names["bos_token"], names["eos_token"]
    tokenizer.post_processor = processors.RobertaProcessing(
        (eos, vocab[eos]), (bos, vocab[bos]), add_prefix_space=False
    )
    settings = {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": False, **names}
    settings |= {"cls_token": bos, "sep_token": eos, "split_special_tokens": True}
    return {
        TOKENIZER_JSON: tokenizer.to_str().encode(),
        "tokenizer_config.json": json.dumps(settings, indent=1).encode(),
        "vocab.json": json.dumps(vocab).encode(),
        "merges.txt": "".join(["#version: 0.2\n", *(f"{a} {b}\n" for a, b in merges)]).encode(),
    }


def _bytelevel(model: Any) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _add_symbols(tokenizer: Tokenizer, symbols: Sequence[str]) -> None:
    is_bytelevel = isinstance(tokenizer.decoder, decoders.ByteLevel)
    alphabet = set(pre_tokenizers.ByteLevel.alphabet())
    for symbol in symbols:
        if is_bytelevel and not symbol.isascii() and symbol in alphabet:
            raise InputError(f"symbols: {symbol!r} is how a byte is spelled. Write <{symbol}>.")
    tokenizer.add_tokens([AddedToken(symbol, normalized=False) for symbol in symbols])


def _texts(counts: pa.Table, symbols: Sequence[str]) -> Iterator[str]:
    """The rows without their symbols, from whose spelling no merge may be learnt."""
    symbol = re.compile(any_of(symbols) or "(?!)")
    for batch in counts.to_batches(10_000):
        for text, count in zip(batch["text"].to_pylist(), batch["count"].to_pylist(), strict=True):
            for part in symbol.split(text):
                yield from (_STRETCH.findall(part) if len(part) > 4096 else [part]) * round(count)


def adapt(files: Mapping[str, Path], symbols: Sequence[str]) -> Adapted:
    contents = {name: path.read_bytes() for name, path in files.items()}
    path, named = files[TOKENIZER_JSON], dict[str, Any]()
    try:
        tokenizer = _loaded(contents[TOKENIZER_JSON], symbols)
        for name in sorted(files.keys() - {TOKENIZER_JSON}):
            path = files[name]
            named |= json.loads(contents[name])
    except Exception as error:  # the library raises nothing narrower
        raise InputError(
            f"{path} is not a tokenizer's file ({error}). Save it with save_pretrained()."
        ) from None
    added = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
    roles = {}
    for role, usual in _USUAL_SPELLINGS.items():
        stated = named.get(f"{role}_token")
        stated = stated["content"] if isinstance(stated, dict) else stated
        if stated and (id := tokenizer.token_to_id(stated)) is not None:
            roles[role] = id
        elif spellings := [spelling for spelling in usual if spelling in added]:
            roles[role] = added[spellings[0]]
    tokenizer.no_padding()
    tokenizer.no_truncation()
    new = [symbol for symbol in symbols if tokenizer.token_to_id(symbol) is None]
    # An added token keeps the model's own rules, such as taking in the space beside it.
    _add_symbols(tokenizer, [symbol for symbol in symbols if symbol not in added])
    contents[TOKENIZER_JSON] = tokenizer.to_str().encode()
    return Adapted(contents, SpecialIds(**roles), new)


def _loaded(content: bytes, symbols: Sequence[str]) -> Tokenizer:
    """Without dropout, and with no symbol left special."""
    # To parse and write a large BPE takes as long as to load it. It has no scores to respell.
    if not symbols and re.search(rb'"dropout":\s*null', content):
        return Tokenizer.from_str(content.decode("utf-8-sig"))
    document = json.loads(content)
    for token in document.get("added_tokens", []):
        token["special"] &= token["content"] not in symbols
    if document["model"].get("dropout"):
        document["model"]["dropout"] = None
    return Tokenizer.from_str(json.dumps(document))
