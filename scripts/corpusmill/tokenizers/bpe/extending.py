"""More tokens for a pretrained BPE, by going on where its training stopped.

The new merges come after all the old ones, and are learnt on text as the old ones cut it. So each
new token is one that some text gets, and a text is cut as before until a new merge applies.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from corpusmill.arrays import slices, to_ragged
from corpusmill.tokenizers.bpe.merges import GAP, learn_merges
from corpusmill.tokenizers.counting import WEIGHT_STEPS, whole_counts
from corpusmill.tokenizers.fast.vocabulary import BYTE_PIECES
from loaders.dictionary import filler
from loaders.errors import InputError
from loaders.format.columns import Array, Ragged

_MIN_COUNT = 2 * WEIGHT_STEPS
_COVERAGE = 0.9995  # of the characters in the text, which is SentencePiece's default


def extended(tokenizer: Tokenizer, counts: pa.Table, wanted: int) -> tuple[Tokenizer, bytes]:
    """Return it with `wanted` more tokens, and a JSON list of those with their old pieces."""
    document = json.loads(tokenizer.to_str())
    model = document["model"]
    # The library would number added tokens that its model lacks anew, after the new ones.
    model["vocab"] = vocab = tokenizer.get_vocab()
    by_id = {id: token for token, id in vocab.items()}
    tokens = [by_id.get(id, filler(id)) for id in range(max(by_id) + 1)]
    old_size = len(tokens)
    old_pieces = {}
    for character in _missing_characters(counts, model, wanted // 2):
        old_pieces[len(tokens)] = [piece.id for piece in tokenizer.model.tokenize(character)]
        vocab[character] = len(tokens)
        tokens.append(character)
    merges = learn_merges(
        _cut(counts["text"].combine_chunks(), document, tokens),
        whole_counts(counts),
        tokens,
        wanted=wanted - len(old_pieces),
        min_count=_MIN_COUNT,
        is_allowed=_new_spellings(tokens),
    )
    if (found := len(old_pieces) + len(merges)) < wanted:
        cure = f"The largest that works is about {found}." if found else "Leave it out."
        raise InputError(f"extend {wanted} is too large for this corpus. {cure}")
    for left, right in merges:
        old_pieces[len(tokens)] = [*old_pieces.get(left, [left]), *old_pieces.get(right, [right])]
        model["merges"].append([tokens[left], tokens[right]])
        vocab[tokens[left] + tokens[right]] = len(tokens)
        tokens.append(tokens[left] + tokens[right])
    listed = [
        {"id": id, "token": tokens[id], "old_ids": old_pieces[id]}
        for id in range(old_size, len(tokens))
    ]
    lines = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in listed)
    return Tokenizer.from_str(json.dumps(document)), f"[\n{lines}\n]\n".encode()


def _new_spellings(tokens: Sequence[str]) -> Callable[[str], bool]:
    """Return the test of whether a new token may have a spelling.

    A model that came from SentencePiece has no pattern. It was its trainer that kept digits apart,
    and letters from signs, so the new merges must do that too.
    """
    taken = set(tokens)
    is_from_sentencepiece = "▁" in taken

    def is_allowed(spelling: str) -> bool:
        if is_from_sentencepiece:
            kinds = set(map(_kind, spelling.lstrip("▁")))
            if len(kinds) > 1 or "digit" in kinds:
                return False
        return spelling not in taken

    return is_allowed


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LM" or category == "Cf":  # vowel signs and joiners stand within words
        return "letter"
    if category == "Nd":
        return "digit"
    return "space" if character.isspace() else "sign"


def _missing_characters(counts: pa.Table, model: dict[str, Any], most: int) -> list[str]:
    """Return the frequent characters that the model spells in several bytes, or does not know."""
    if not (model["byte_fallback"] or model["unk_token"]):
        return []
    found = Counter[str]()
    for word, count in zip(counts["text"].to_pylist(), whole_counts(counts).tolist(), strict=True):
        for character in word:
            found[character] += count
    lacking = found.keys() - model["vocab"].keys()
    if model["byte_fallback"]:  # a line break, say, has the token of its one byte
        lacking = {character for character in lacking if not character.isascii()}
    missing = sorted(lacking, key=lambda x: (-found[x], x))
    uncovered, allowed = sum(found[x] for x in missing), (1 - _COVERAGE) * found.total()
    chosen = []
    for character in missing[:most]:
        if uncovered <= allowed or found[character] < _MIN_COUNT:
            break
        chosen.append(character)
        uncovered -= found[character]
    return chosen


def _cut(words: pa.Array, document: dict[str, Any], tokens: list[str]) -> Ragged:
    """Return each word's ids, with a GAP for a token that does not spell its own text."""
    model = document["model"]
    bare = Tokenizer(Tokenizer.from_str(json.dumps(document)).model)
    parts = [
        pa.array(
            [row.ids for row in bare.encode_batch_fast(part.to_pylist())], pa.large_list(pa.int32())
        )
        for part in slices(words, 2**20)
    ]
    ids = to_ragged(pa.concat_arrays(parts))
    barred = {token["content"] for token in document["added_tokens"] if token["special"]}
    barred.add(model["unk_token"])
    if model["byte_fallback"]:
        barred.update(BYTE_PIECES)
    is_gap: Array = np.array([token in barred for token in tokens])
    return Ragged(np.where(is_gap[ids.values], GAP, ids.values), ids.offsets)
