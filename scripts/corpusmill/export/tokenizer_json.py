"""An artifact's tokenizer as a tokenizer.json, with a config under which no class changes it."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, normalizers, processors

from corpusmill.export.tokenizers import StoredTokenizer
from corpusmill.tokenizers import layouts
from corpusmill.tokenizers.conversion import Conversion
from corpusmill.tokenizers.overruling import overruling, transformers_version
from loaders.errors import InputError
from loaders.text.engines import TOKENIZER_JSON
from loaders.text.framing import model_framing

_PLAIN = "PreTrainedTokenizerFast"  # the name that transformers 4 knows too


def write_tokenizer_json(stored: StoredTokenizer, out: Path) -> list[str]:
    content = stored.engine.files.get(TOKENIZER_JSON, b"")
    conversion = None if content else Conversion(stored.engine)
    model = conversion.tokenizer() if conversion else Tokenizer.from_buffer(content)
    _complete(model, stored)
    (out / TOKENIZER_JSON).write_bytes(model.to_str().encode())
    notes = []
    if conversion:
        ids = [row.ids for row in model.encode_batch_fast(stored.sample, add_special_tokens=False)]
        if text := _first_difference(stored, ids, conversion):
            raise InputError(
                f"no tokenizer.json gives SentencePiece's ids for {text[:80]!r}. Use "
                "loaders.load(...).tokenizers, or build without the tokenizer's `normalize`."
            )
        if conversion.is_unigram:
            notes.append("Where two cuts of a word are equally good, it may choose the other one.")
    config = _by_framing(model) | stored.config()
    if stored.languages and stored.class_name not in ("", *layouts.PLAIN_CLASSES):
        # Only the model's own class has `src_lang` and `tgt_lang`.
        layouts.write_config(out, config | {"tokenizer_class": stored.class_name})
        if not (reason := _why_not_its_class(stored, out, model, conversion)):
            return notes
        notes.append(f"{reason}, so the folder names {_PLAIN}. Start each text with its tag.")
    layouts.write_config(out, config | {"tokenizer_class": _PLAIN})
    return notes


def _complete(model: Tokenizer, stored: StoredTokenizer) -> None:
    """Give the model `clean.normalize`, the special tokens, tags and fillers, and the framing."""
    if form := stored.engine.settings.normalize:
        steps = [getattr(normalizers, form)(), model.normalizer]
        model.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    added = model.get_added_tokens_decoder()
    # A row's text is tokenized without its tag, so the space after a tag is no part of it.
    new = {id: token for id, token in stored.special.items() if id not in added}
    model.add_special_tokens(
        [AddedToken(x, normalized=False, rstrip=id >= stored.pieces) for id, x in new.items()]
    )
    for id, token in new.items():
        if id >= stored.pieces and model.token_to_id(token) != id:
            raise InputError(
                f"its own ids have gaps, so a tokenizer.json cannot give {token!r} the id {id}. "
                "Build without new tags and `pad_to`."
            )
    before, after = model_framing(stored.tokenizer)
    if model.encode("").ids != [*before, *after]:  # it has no framing, or one language's
        head, tail = ([stored.tokens[id] for id in ids] for ids in (before, after))
        model.post_processor = processors.TemplateProcessing(
            single=[*head, "$A", *tail],
            pair=[*head, "$A", *tail, *head, "$B:0", *tail],
            special_tokens=[(stored.tokens[id], id) for id in sorted({*before, *after})],
        )


def _by_framing(model: Tokenizer) -> dict[str, Any]:
    """What an encoder's class would have added."""
    if len(framing := model.encode("").tokens) != 2:
        return {}
    has_types = any(model.encode("a", "b").type_ids)
    names = ["input_ids", *(["token_type_ids"] if has_types else []), "attention_mask"]
    return {"cls_token": framing[0], "sep_token": framing[1], "model_input_names": names}


def _why_not_its_class(
    stored: StoredTokenizer, out: Path, model: Tokenizer, conversion: Conversion | None
) -> str | None:
    if not transformers_version():
        return f"Without `transformers`, {stored.class_name} cannot be checked"
    theirs = overruling(out)
    if theirs.error:
        return f"{stored.class_name} does not load it ({theirs.error})"
    added = {x["content"]: x["id"] for x in theirs.changes.get("added_tokens", ())}
    if moved := [token for token, id in added.items() if stored.tokens[id : id + 1] != [token]]:
        return f"{stored.class_name} would give {moved[0]!r} another id"
    ids = theirs.encode(model, stored.sample) if theirs.changes else None
    if ids and (text := _first_difference(stored, ids, conversion)):
        return f"{stored.class_name} would give other ids to {text[:80]!r}"
    return None


def _first_difference(
    stored: StoredTokenizer, ids: list[list[int]], conversion: Conversion | None
) -> str | None:
    for text, ours, theirs in zip(
        stored.sample, stored.engine.encode(stored.sample, None), ids, strict=True
    ):
        if list(ours) != theirs and not (conversion and conversion.is_tie(ours, theirs)):
            return text
    return None
