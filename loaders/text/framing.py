"""The special ids that `transformers` puts around a text, read from the stored files alone."""

import json
from collections.abc import Iterator
from typing import Any

from loaders.text.engines import LANGUAGE_TAG, SENTENCEPIECE, TOKENIZER_JSON, Settings
from loaders.tokenizer import Tokenizer, read_piece_ids

IdsAround = tuple[tuple[int, ...], tuple[int, ...]]  # those before a text, and those after it


def model_framing(tokenizer: Tokenizer) -> IdsAround:
    """Return the stored ids before and after a text.

    A language tag is not among them: rows bring theirs.
    A tokenizer that was trained here has BOS and EOS.
    """
    settings = Settings.read(tokenizer.path)
    if settings.library == "tokenizers":
        return _from_template(tokenizer, settings)
    bos = () if tokenizer.bos_id is None else (tokenizer.bos_id,)
    if settings.library == "sentencepiece+vocab":  # OPUS-MT, M2M-100, mBART-50
        return (), (tokenizer.eos_id,)
    if bos and settings.library == "sentencepiece" and _is_like_llama(tokenizer):
        return bos, ()
    return bos, (tokenizer.eos_id,)


def starts_with_bos(tokenizer: Tokenizer) -> bool:
    """Return whether a causal model's texts start with BOS, as they do for Llama but not GPT-2.

    None is to be added where `symbols` names BOS, as the text then places it.
    """
    bos = tokenizer.bos_id
    if bos is None or bos not in model_framing(tokenizer)[0]:
        return False
    symbols = Settings.read(tokenizer.path).symbols
    return not (symbols and bos != tokenizer.eos_id and tokenizer.dictionary[bos] in symbols)


def _is_like_llama(tokenizer: Tokenizer) -> bool:
    """A bare model file does not say how it is framed. Those of causal models fall back on bytes.

    So do ours, which differ in having a denormalizer.
    """
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString((tokenizer.path / SENTENCEPIECE).read_bytes())
    return bool(model.trainer_spec.byte_fallback) and not model.HasField("denormalizer_spec")


def _from_template(tokenizer: Tokenizer, settings: Settings) -> IdsAround:
    text = (tokenizer.path / TOKENIZER_JSON).read_text("utf-8")
    # The library wrote this file, so the key comes before the vocabulary, which is slow to parse.
    key = '"post_processor":'
    processor, _ = json.JSONDecoder().raw_decode(text, text.index(key) + len(key))
    ids, roles = read_piece_ids(tokenizer.path), settings.special_ids
    # A multilingual tokenizer that was saved without a language has the unknown token for a tag.
    no_language = {roles.unk} - {roles.bos, roles.eos}
    before, after = list[int](), list[int]()
    for heads, tails in _wrappings(processor):
        head, tail = (
            [
                int(ids[piece])
                for token, piece in tokens
                if not LANGUAGE_TAG.fullmatch(token) and piece not in no_language
            ]
            for tokens in (heads, tails)
        )
        before, after = head + before, after + tail
    return tuple(before), tuple(after)


def _wrappings(processor: Any) -> Iterator[tuple[list[tuple[str, int]], list[tuple[str, int]]]]:
    """Yield the tokens and piece ids that each step puts around a text, innermost first."""
    match processor:
        case {"type": "Sequence", "processors": steps}:
            for step in steps:
                yield from _wrappings(step)
        case {"cls": [first, first_id], "sep": [last, last_id]}:
            yield [(first, first_id)], [(last, last_id)]
        case {"single": template, "special_tokens": special}:
            around: tuple[list[tuple[str, int]], list[tuple[str, int]]] = ([], [])
            side = 0
            for item in template:
                if "Sequence" in item:
                    side = 1
                else:
                    entry = special[item["SpecialToken"]["id"]]
                    around[side].extend(zip(entry["tokens"], entry["ids"], strict=True))
            yield around
