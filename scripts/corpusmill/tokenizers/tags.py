"""Tags that a model would not understand. Each check yields its message, with the cure."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from corpusmill.tokenizers.advice import listed
from corpusmill.tokenizers.numbering import Numbered
from loaders.format.schema import SOURCE, TARGET
from loaders.text.engines import LANGUAGE_TAG

_BRACKETED = re.compile(r"<.+>|\[.+\]")  # a piece so spelled was put there to be a tag


def language_tags(numbered: Numbered, symbols: Sequence[str]) -> list[str]:
    """The model's own: tokens that are spelled as such, and that its text is not cut into."""
    dictionary = numbered.dictionary
    is_text = np.zeros(len(dictionary), bool)
    is_text[numbered.piece_ids] = True
    is_text[list(numbered.control_ids)] = False
    is_text[[dictionary.index(symbol) for symbol in symbols if symbol in dictionary]] = False
    roles = dictionary.special_ids.by_role().values()
    tokens = (dictionary[id] for id in np.flatnonzero(~is_text).tolist() if id not in roles)
    return [x for x in tokens if LANGUAGE_TAG.fullmatch(x) and x not in numbered.new_symbols]


def unlearnt_tags(tags: Sequence[str], languages: Sequence[str]) -> Iterator[str]:
    """`tags` are those that neither the pretrained vocabulary nor `symbols` has."""
    if tags:
        yield (
            f"the pretrained vocabulary has no token for {_named(tags)}, so the model would get "
            f"an id that it has never learnt. {_cures(tags, languages)} If a new token is meant, "
            f"set `symbols: {json.dumps(list(tags), ensure_ascii=False)}`."
        )


def ordinary_tags(
    tags: Sequence[str], numbered: Numbered, languages: Sequence[str]
) -> Iterator[str]:
    """`tags` have their ids in `numbered`."""
    found = [
        tag
        for tag in tags
        if numbered.dictionary.index(tag) not in numbered.control_ids
        and not (_BRACKETED.fullmatch(tag) or LANGUAGE_TAG.fullmatch(tag))
    ]
    if found:
        yield (
            f"{_named(found)} cannot be told from text, as the vocabulary has an ordinary piece "
            f"of that spelling. {_cures(found, languages)} If a token of its own is meant, give "
            f"it a spelling such as {f'<{found[0]}>'!r}, and list that under `symbols`."
        )


def missing_languages(
    prefixes: Mapping[str, Sequence[Sequence[str]]], languages: Sequence[str]
) -> Iterator[str]:
    """`prefixes` has, by side, each list of tags that starts some rows."""
    if len(languages) < 2:
        return
    if languages[0].startswith(">>"):  # OPUS-MT
        wanted = {SOURCE: "{target_lang}"}
    else:
        wanted = {SOURCE: "{source_lang}", TARGET: "{target_lang}"}
    keys = [
        f'`{side}_prefix: "{wanted[side]}"`'
        for side, starts in prefixes.items()
        if side in wanted and not all(any(map(LANGUAGE_TAG.fullmatch, tags)) for tags in starts)
    ]
    if keys:
        yield (
            f"the model has {len(languages):,} language tags, such as {languages[0]!r}, but rows "
            f"start with none. Set {' and '.join(keys)}, also in a corpus that has a prefix of "
            "its own, and give each language's tag under `lang_names`. For a language that the "
            "model lacks, spell a tag in the same way and list it under `symbols`."
        )


def _cures(tags: Sequence[str], languages: Sequence[str]) -> str:
    starts = {tag.strip("_<>")[:2] for tag in tags}
    near = [tag for tag in languages if tag.strip("_>")[:2] in starts]
    as_text = json.dumps(tags[0], ensure_ascii=False)
    cures = f"For words that the model should read, write `{{text: {as_text}}}` in its place."
    if languages:
        examples = listed(near or languages[:1])
        return f"For a language, give its tag under `lang_names`, such as {examples}. {cures}"
    return cures


def _named(tags: Sequence[str]) -> str:
    return f"the {'tag' if len(tags) == 1 else 'tags'} {listed(tags)}"
