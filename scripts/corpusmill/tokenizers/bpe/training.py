"""Training a byte-level BPE, and the files under which `transformers` loads it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer, decoders, models, processors

from corpusmill.arrays import to_ragged
from corpusmill.tokenizers.alphabet import ALPHABET, BYTES_IN_ORDER
from corpusmill.tokenizers.bpe.merges import learn_merges
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.config import ByteLevelConfig, SpecialIdsConfig
from corpusmill.tokenizers.counting import WEIGHT_STEPS, whole_counts
from corpusmill.tokenizers.huggingface import add_symbols
from corpusmill.tokenizers.roles import SPELLINGS, assigned, check_range, owners, place
from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.format.columns import Ragged
from loaders.text.engines import TOKENIZER_JSON

_ROBERTA_IDS = SpecialIds(bos=0, pad=1, eos=2, unk=3, mask=4)


def train(
    config: ByteLevelConfig,
    counts: pa.Table,
    special_ids: SpecialIdsConfig,
    symbols: Sequence[str],
    has_two_sides: bool,
) -> tuple[dict[str, bytes], SpecialIds]:
    """Return the tokenizer's files and its roles. `counts` holds the words of its pattern."""
    roles, by_id = _roles(config, special_ids)
    check_range(roles, config.vocab_size)
    others = [*(config.special.extra if config.special else ()), *config.reserved_tokens]
    special = [*(token for _, token in sorted(by_id.items())), *others]
    added = [symbol for symbol in symbols if symbol not in special]
    smallest = len(ALPHABET) + len(special) + len(added)
    if config.vocab_size < smallest:
        raise InputError(
            f"vocab_size {config.vocab_size} is too small. The smallest that works is {smallest}."
        )
    pieces, merges = _learn(counts, config.vocab_size - smallest, config.min_count, set(special))
    if smallest + len(merges) < config.vocab_size:
        raise InputError(
            f"vocab_size {config.vocab_size} is too large for this corpus at min_count "
            f"{config.min_count}. The largest that works is {smallest + len(merges)}."
        )
    # A symbol keeps its own spelling, unless it is a piece already.
    tokens = place(by_id, dict.fromkeys([*pieces, *added, *others]))
    vocab = {token: id for id, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer = Pattern(name=config.pattern, digits=config.digits).pre_tokenizer()
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([token for token in special if token not in symbols])
    add_symbols(tokenizer, symbols)
    names = {role: tokens[id] for role, id in roles.by_role().items()}
    settings: dict[str, Any] = {f"{role}_token": token for role, token in names.items()}
    settings["split_special_tokens"] = True
    if config.special:
        ends_with_eos = has_two_sides or "mask" in names
        tokenizer.post_processor = _framing(names, vocab, ends_with_eos)
    else:
        bos, eos = names["bos"], names["eos"]
        tokenizer.post_processor = processors.RobertaProcessing(
            (eos, vocab[eos]), (bos, vocab[bos]), add_prefix_space=False
        )
        settings |= {"cls_token": bos, "sep_token": eos}
    # RoBERTa's class would put its own pattern and framing in place of the file's.
    is_roberta = config.pattern == "gpt2" and not (config.digits or config.special)
    class_name = "RobertaTokenizer" if is_roberta else "PreTrainedTokenizerFast"
    settings = {"tokenizer_class": class_name, "add_prefix_space": False, **settings}
    return {
        TOKENIZER_JSON: tokenizer.to_str().encode(),
        "tokenizer_config.json": json.dumps(settings, indent=1, sort_keys=True).encode(),
        "vocab.json": json.dumps(vocab).encode(),
        "merges.txt": "".join(["#version: 0.2\n", *(f"{a} {b}\n" for a, b in merges)]).encode(),
    }, roles


def _roles(config: ByteLevelConfig, ids: SpecialIdsConfig) -> tuple[SpecialIds, dict[int, str]]:
    """Return the id of each role, and the token at each of those ids."""
    if not config.special:
        roles = assigned(_ROBERTA_IDS, ids)
        return roles, {id: SPELLINGS[role] for id, role in owners(roles).items()}
    named, given = config.special.by_role(), ids.model_dump(exclude_none=True)
    fixed = {given[role]: token for role, token in named.items() if role in given}
    if any(fixed[id] != named[role] for role, id in given.items() if role in named):
        raise InputError("`special_ids` gives two tokens of `special` one id. Give each its own.")
    if len(set(fixed.values())) < len(fixed):
        raise InputError("`special_ids` gives one token of `special` two ids. Give it one.")
    free = (id for id in range(2 * len(SPELLINGS)) if id not in fixed)
    for token in named.values():
        if token not in fixed.values():
            fixed[next(free)] = token
    if unnamed := [role for role, id in given.items() if id not in fixed]:
        raise InputError(
            f"special_ids.{unnamed[0]} is no special token's id. Add its role to `special`."
        )
    id_of = {token: id for id, token in fixed.items()}
    return SpecialIds(**{role: id_of[token] for role, token in named.items()} | given), fixed


def _learn(
    counts: pa.Table, wanted: int, min_count: int, special: set[str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the pieces, bytes first, and the merges. None spells a special token."""
    words = to_ragged(counts["text"].combine_chunks())
    symbol_of_byte = np.argsort(BYTES_IN_ORDER).astype(np.int32)
    merges = learn_merges(
        Ragged(symbol_of_byte[words.values], words.offsets),
        whole_counts(counts),
        ALPHABET,
        wanted=wanted,
        min_count=min_count * WEIGHT_STEPS,
        is_allowed=lambda spelling: spelling not in special,
    )
    pieces = list(ALPHABET)
    for left, right in merges:
        pieces.append(pieces[left] + pieces[right])
    return pieces, [(pieces[left], pieces[right]) for left, right in merges]


def _framing(names: dict[str, str], vocab: dict[str, int], ends_with_eos: bool) -> Any:
    """A causal model's prompt must not end with EOS. An encoder's text does."""
    # A template would read a colon or a space in a token as its own syntax, so it gets the roles.
    before = ["bos"] if "bos" in names else []
    after = ["eos"] if ends_with_eos else []
    return processors.TemplateProcessing(
        single=[*before, "$A", *after],
        pair=[*before, "$A", *after, *before, "$B:0", *after],
        special_tokens=[
            {"id": role, "ids": [vocab[names[role]]], "tokens": [names[role]]}
            for role in (*before, *after)
        ],
    )
