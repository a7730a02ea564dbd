"""Warnings about tags and symbols that a pretrained model would not understand."""

import re
from collections.abc import Sequence

from corpusmill.formatting import counted
from loaders.dictionary import Dictionary
from loaders.text.engines import LANGUAGE_TAG

_SHOWN = 5
_BRACKETED = re.compile(r"<.+>|\[.+\]")  # a piece so spelled was put there to be a tag
_AS_TEXT = "For text that the model should read, write {text: ...} in place of the tag."


def grown_by_symbols(symbols: Sequence[str], size: int) -> str:
    cause = f"`symbols` ({_listed(symbols)})"
    return f"{_grown(size, len(symbols), cause)} Leave out the symbols that you can do without."


def grown_by_tags(tags: Sequence[str], size: int, languages: Sequence[str]) -> str:
    cause = f"{counted(len(tags), 'tag')} ({_listed(tags)})"
    return f"{_grown(size, len(tags), cause)} {_AS_TEXT} {_language_cure(tags, languages)}"


def grown_by_fillers(fillers: int, size: int) -> str:
    return f"{_grown(size, fillers, '`pad_to`')} Leave it out, unless that is the model's size."


def _grown(size: int, added: int, cause: str) -> str:
    return (
        f"the pretrained vocabulary grows from {size:,} to {size + added:,} ids, by {cause}. The "
        "model has not learnt the new ids, and may need resize_token_embeddings()."
    )


def ordinary_tags(
    tags: Sequence[str], dictionary: Dictionary, control: set[int], symbols: Sequence[str]
) -> list[str]:
    """Of tags that have their ids."""
    found = [
        tag
        for tag in tags
        if dictionary.index(tag) not in control
        and tag not in symbols
        and not (_BRACKETED.fullmatch(tag) or LANGUAGE_TAG.fullmatch(tag))
    ]
    if not found:
        return []
    cure = _language_cure(found, language_tags(dictionary, control))
    return [
        f"{counted(len(found), 'tag')} ({_listed(found)}) cannot be told from text, as each is "
        f"an ordinary piece of the vocabulary. {cure} {_AS_TEXT}"
    ]


def missing_languages(untagged: Sequence[str], known: Sequence[str]) -> list[str]:
    """Of the sides that have no tag, for a model with these language tags."""
    if len(known) < 2:
        return []
    if known[0].startswith(">>"):  # OPUS-MT
        wanted = {"source": '"{target_lang}"'}
    else:
        wanted = {"source": '"{source_lang}"', "target": '"{target_lang}"'}
    keys = [f"`{side}_prefix: {wanted[side]}`" for side in untagged if side in wanted]
    if not keys:
        return []
    return [
        f"the model has {len(known):,} language tags, such as {known[0]!r}, but rows start with "
        f"none. Set {' and '.join(keys)}, and name the tags under `lang_names`."
    ]


def language_tags(dictionary: Dictionary, control: set[int]) -> list[str]:
    return [dictionary[id] for id in sorted(control) if LANGUAGE_TAG.fullmatch(dictionary[id])]


def _language_cure(tags: Sequence[str], known: Sequence[str]) -> str:
    near = [tag for tag in known if tag.strip("_>")[:2] in {own.strip("_<>")[:2] for own in tags}]
    examples = f", such as {_listed(near or known[:1])}" if known else ""
    return f"For a language, give its tag under `lang_names`{examples}."


def _listed(tokens: Sequence[str]) -> str:
    return ", ".join(map(repr, tokens[:_SHOWN])) + ", ..." * (len(tokens) > _SHOWN)
