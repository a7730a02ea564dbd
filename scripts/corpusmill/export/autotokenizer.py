"""A folder that `AutoTokenizer` loads, with an artifact's ids, special tokens and chat template.

An artifact keeps a pretrained tokenizer's files as they came. They may leave the special tokens to
a class, or name a class that overrules them, and they know nothing of the artifact's tags.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from corpusmill.export.tokenizer_json import write_tokenizer_json
from corpusmill.export.tokenizers import StoredTokenizer, check_numbering
from corpusmill.store.record import Record
from corpusmill.tokenizers import layouts
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE
from loaders.text.engines import SENTENCEPIECE, VOCAB


def write_tokenizer(record: Record, out: Path) -> list[str]:
    stored = [StoredTokenizer(record, columns) for columns in record.vocabularies().values()]
    for tokenizer in stored:
        if tokenizer.engine.settings.library == "words":
            raise InputError(
                f"`transformers` has no class for the `word` tokenizer of {record.title}. Use "
                "loaders.load(...).tokenizers, or build with another type of tokenizer."
            )
        check_numbering(record, tokenizer.tokenizer.path, "`transformers`")
    if all(tokenizer.class_name == layouts.MARIAN for tokenizer in stored):
        return _write_marian(stored[0], stored[-1], out)
    notes = []
    for tokenizer in stored:
        folder = out / tokenizer.columns[0] if len(stored) > 1 else out
        folder.mkdir(exist_ok=True)
        try:
            notes += _write(tokenizer, folder)
        except InputError as error:
            raise InputError(f"The tokenizer of {record.title} is not exported: {error}") from None
    if len(stored) > 1:
        notes.append("Each side has its own tokenizer, in the folders source and target.")
    return notes


def _write(stored: StoredTokenizer, out: Path) -> list[str]:
    if stored.template:
        (out / CHAT_TEMPLATE).write_bytes(stored.template.encode())
    if new_tokens := stored.engine.files.get(layouts.NEW_TOKENS):
        (out / layouts.NEW_TOKENS).write_bytes(new_tokens)
    if stored.class_name == layouts.MARIAN:
        return _write_marian(stored, stored, out)
    if stored.class_name == layouts.M2M_100:
        return _write_m2m(stored, out)
    return write_tokenizer_json(stored, out)


def _write_marian(source: StoredTokenizer, target: StoredTokenizer, out: Path) -> list[str]:
    for stored, name in zip((source, target), layouts.SIDE_MODELS.values(), strict=True):
        (out / name).write_bytes(stored.engine.files[SENTENCEPIECE])
    _write_vocab(out / VOCAB, source.tokens)
    config = source.config() | {"tokenizer_class": layouts.MARIAN}
    config["separate_vocabs"] = source.tokens != target.tokens
    if config["separate_vocabs"]:
        _write_vocab(out / layouts.TARGET_VOCAB, target.tokens)
        config.pop("additional_special_tokens")  # they would have the source's ids on both sides
    else:
        config |= _with_added(source, [id for id in source.special if id >= source.pieces])
    layouts.write_config(out, config)
    return _normal_form(source)


def _write_m2m(stored: StoredTokenizer, out: Path) -> list[str]:
    """Its class numbers the languages from the end of vocab.json on."""
    in_text = stored.symbols - set(stored.special.values())
    if new := [x for x in stored.tokens[min(stored.languages) :] if x in in_text]:
        raise InputError(
            f"{layouts.M2M_100} would cut the text around the new symbol {new[0]!r} in another "
            "way. Build without `symbols`."
        )
    (out / layouts.FAIRSEQ_MODEL).write_bytes(stored.engine.files[SENTENCEPIECE])
    _write_vocab(out / VOCAB, stored.tokens[: min(stored.languages)])
    added = _with_added(stored, range(min(stored.languages), len(stored.tokens)))
    layouts.write_config(out, stored.config() | {"tokenizer_class": layouts.M2M_100} | added)
    return _normal_form(stored)


def _with_added(stored: StoredTokenizer, ids: Sequence[int]) -> dict[str, Any]:
    flags = {"special": True, "normalized": False}
    return {"added_tokens_decoder": {id: {"content": stored.tokens[id], **flags} for id in ids}}


def _write_vocab(path: Path, tokens: Sequence[str]) -> None:
    path.write_text(json.dumps({token: id for id, token in enumerate(tokens)}), "ascii")


def _normal_form(stored: StoredTokenizer) -> list[str]:
    if not (form := stored.engine.settings.normalize):
        return []
    return [f"{stored.class_name} cannot do `clean.normalize`. Give it text in {form}."]
