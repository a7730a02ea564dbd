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
    for own in stored:
        if own.engine.settings.library == "words":
            raise InputError(
                f"`transformers` has no class for the `word` tokenizer of {record.title}. Use "
                "loaders.load(...).tokenizers, or build with another type of tokenizer."
            )
        check_numbering(record, own.tokenizer.path, "`transformers`")
    if all(own.class_name == layouts.MARIAN for own in stored):
        return _write_marian(stored[0], stored[-1], out)
    notes = []
    for own in stored:
        folder = out / own.columns[0] if len(stored) > 1 else out
        folder.mkdir(exist_ok=True)
        try:
            notes += _write(own, folder)
        except InputError as error:
            raise InputError(f"The tokenizer of {record.title} is not exported: {error}") from None
    if len(stored) > 1:
        notes.append("Each side has its own tokenizer, in the folders source and target.")
    return notes


def _write(own: StoredTokenizer, out: Path) -> list[str]:
    if own.template:
        (out / CHAT_TEMPLATE).write_bytes(own.template.encode())
    if new_tokens := own.engine.files.get(layouts.NEW_TOKENS):
        (out / layouts.NEW_TOKENS).write_bytes(new_tokens)
    if own.class_name == layouts.MARIAN:
        return _write_marian(own, own, out)
    if own.class_name == layouts.M2M_100:
        return _write_m2m(own, out)
    return write_tokenizer_json(own, out)


def _write_marian(source: StoredTokenizer, target: StoredTokenizer, out: Path) -> list[str]:
    for own, name in zip((source, target), layouts.SIDE_MODELS.values(), strict=True):
        (out / name).write_bytes(own.engine.files[SENTENCEPIECE])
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


def _write_m2m(own: StoredTokenizer, out: Path) -> list[str]:
    """Its class numbers the languages from the end of vocab.json on."""
    in_text = own.symbols - set(own.special.values())
    if new := [x for x in own.tokens[min(own.languages) :] if x in in_text]:
        raise InputError(
            f"{layouts.M2M_100} would cut the text around the new symbol {new[0]!r} in another "
            "way. Build without `symbols`."
        )
    (out / layouts.FAIRSEQ_MODEL).write_bytes(own.engine.files[SENTENCEPIECE])
    _write_vocab(out / VOCAB, own.tokens[: min(own.languages)])
    added = _with_added(own, range(min(own.languages), len(own.tokens)))
    layouts.write_config(out, own.config() | {"tokenizer_class": layouts.M2M_100} | added)
    return _normal_form(own)


def _with_added(own: StoredTokenizer, ids: Sequence[int]) -> dict[str, Any]:
    flags = {"special": True, "normalized": False}
    return {"added_tokens_decoder": {id: {"content": own.tokens[id], **flags} for id in ids}}


def _write_vocab(path: Path, tokens: Sequence[str]) -> None:
    path.write_text(json.dumps({token: id for id, token in enumerate(tokens)}), "ascii")


def _normal_form(own: StoredTokenizer) -> list[str]:
    if not (form := own.engine.settings.normalize):
        return []
    return [f"{own.class_name} cannot do `clean.normalize`. Give it text in {form}."]
