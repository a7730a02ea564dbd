"""New text, made into rows as the build makes them, without files. No torch here."""

import json
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from blake3 import blake3

from loaders.errors import InputError
from loaders.format.columns import SCALAR_TYPES, Ragged, Scalars, python_values
from loaders.format.manifest import Group
from loaders.format.rows import Rows, classify
from loaders.format.schema import LOSS, PROMPT, TARGET, TEXT, ColumnSpec, Schema
from loaders.text.conversation import ARGUMENTS
from loaders.text.conversation_forms import read_conversation, read_messages
from loaders.text.hook import Hook
from loaders.text.pair_template import PairTemplate
from loaders.text.prefixes import group_of_pair
from loaders.text.white_space import WhiteSpace, as_read
from loaders.tokenizer import Tokenizer
from loaders.views.selection import choices, fitting_groups

_PYTHON_TYPES: dict[str | None, type] = {
    "text": str,
    "number": numbers.Real,
    "integer": numbers.Integral,
}


@dataclass(frozen=True)
class NewText:
    """The user's lists, as the corpus's reader would have given them."""

    schema: Schema
    texts: dict[str, list[str]]  # by side
    fields: dict[str, list[Any]]

    @classmethod
    def of(
        cls,
        schema: Schema,
        source: Iterable[Any],
        target: Iterable[str] | None,
        fields: Mapping[str, Iterable[Any]],
        white_space: WhiteSpace,
    ) -> "NewText":
        if schema.is_chat:
            source = [_conversation(number, given) for number, given in enumerate(source)]
        first = _strings(schema.sides[0], source)
        texts = {schema.sides[0]: first}
        if schema.is_pair:
            texts[TARGET] = [""] * len(first) if target is None else _strings(TARGET, target)
            if (targets := len(texts[TARGET])) != len(first):
                raise InputError(
                    f"source has {len(first):,} rows and target has {targets:,}. Give one target "
                    "for each source."
                )
        elif target is not None:
            raise InputError(
                "This dataset has one column of text. Give one list of strings, not two."
            )
        texts = {
            side: [as_read(text, white_space) for text in column] for side, column in texts.items()
        }
        specs = schema.of_kind("field")
        if unknown := [name for name in fields if name not in specs]:
            raise InputError(
                f"This dataset has no field {unknown[0]!r}. It has: {[*specs] or 'none'}."
            )
        values = {
            name: _checked(spec, fields.get(name), len(first)) for name, spec in specs.items()
        }
        return cls(schema, texts, values)


def choose_group(
    groups: Sequence[Group], pair: Sequence[str] | None, corpus: str | None, hook: Hook | None
) -> Group:
    """Return the group whose languages and tags new text takes. All that fit must agree."""
    fitting = [groups[number] for number in fitting_groups(groups, pair, corpus)]
    by_corpus = hook is not None and "corpus" in hook.extras
    if len({(g.langs, g.prefixes, g.texts, by_corpus and g.corpus) for g in fitting}) > 1:
        raise InputError(
            f"This dataset's rows differ in languages, in tags or for the hook. Say which the text "
            f"is like: {choices(fitting)}."
        )
    return fitting[0]


def untrained_groups(
    groups: Sequence[Group],
    pair: tuple[str, ...],
    corpus: str | None,
    recipe: Mapping[str, Any],
    tokenizers: Sequence[Tokenizer],
) -> list[Group]:
    """Return each corpus's group for a direction that the dataset lacks, but has the tags of."""
    found = []
    for name in dict.fromkeys(g.corpus for g in groups if corpus in (None, g.corpus)):
        settings = recipe["corpora"][name], recipe["dataset"]
        found.append(new := group_of_pair(name, pair, *settings))
        for side, lang in enumerate(pair):
            other = group_of_pair(name, ("", pair[1]) if side == 0 else (pair[0], ""), *settings)
            is_named = replace(other, langs=pair) != new
            if not is_named and all(group.langs[side] != lang for group in groups):
                return []  # nothing would tell the model of that language
        for side, tokenizer in enumerate(tokenizers):
            trained = {tag for group in groups for tag in group.prefixes[side]}
            for tag in (tag for tag in new.prefixes[side] if tag not in trained):
                dictionary = tokenizer.dictionary
                if tag not in dictionary or dictionary.index(tag) not in tokenizer.special_ids:
                    raise InputError(
                        f"{pair=} needs the tag {tag!r}, which the vocabulary does not have. Name "
                        f"the language as the model does, or choose from: {choices(groups)}."
                    )
    return found


def make_rows(
    new: NewText,
    group: Group,
    tokenizers: Mapping[str, Tokenizer],
    edits: Mapping[str, Any],
    hook: Hook | None,
    context: Mapping[str, Any] | None,
    split: str,
    encode_chats: Callable[[list[str]], tuple[Ragged, Ragged]],
) -> Rows:
    """Edit, hook, frame and tokenize the text. A row's `line` is its place in the lists, from 1."""
    schema, kept = new.schema, dict[int, Mapping[str, str | None]]()
    specs = schema.of_kind("field")
    template = PairTemplate.of(group.template) if group.template else None
    sides, is_emptied = list(new.texts.values()), np.zeros(len(new.texts[schema.sides[0]]), bool)
    if edits:
        from loaders.text.edits.base import edited_new_text

        sides, is_emptied = edited_new_text(edits, sides, group.langs, schema.roles)
    for number, texts in enumerate(zip(*sides, strict=True)):
        if is_emptied[number]:
            continue
        row = dict(zip(schema.sides, texts, strict=True))
        fields = {name: values[number] for name, values in new.fields.items()}
        about = group.langs, split, group.corpus, fields, schema.is_chat
        prepared = hook.apply(row, *about) if hook else row
        if isinstance(prepared, dict):
            kept[number] = prepared
    if context:
        kept = _with_context(kept, new, **context)
    if template:
        kept = {number: template.apply(row) for number, row in kept.items()}

    def encoded(spec: ColumnSpec) -> Ragged:
        side = schema.side_number(spec.name)
        tokenizer, lang = tokenizers[schema.sides[side]], group.langs[side]
        tags = [tokenizer.dictionary.index(tag) for tag in group.prefixes[side]]
        texts = (row.get(spec.name) for row in kept.values())
        prefix = group.texts[side] if group.texts else ""
        if spec.name == PROMPT:
            return Ragged.from_rows(
                tags + _prompt_ids(tokenizer, prefix + (text or ""), lang, new.texts[TARGET][n])
                for n, text in zip(kept, texts, strict=True)
            )
        return Ragged.from_rows(
            None
            if text is None and spec.is_nullable
            else tags + tokenizer.encode_row(prefix + (text or ""), lang)
            for text in texts
        )

    ids, spans = {}, {}
    if schema.is_chat:
        ids[TEXT], spans[LOSS] = encode_chats([row[TEXT] or "" for row in kept.values()])
    else:
        for spec in schema.of_kind("ids").values():
            column = encoded(spec)
            if len(column.values) or not spec.is_optional:
                ids[spec.name] = column
    lengths = [ids[side].lengths(np.arange(len(kept))) for side in schema.sides]
    return Rows(
        schema,
        ids,
        {side: Ragged.from_strings(new.texts[side][n] for n in kept) for side in new.texts},
        {name: _field(specs[name], [new.fields[name][n] for n in kept]) for name in new.fields},
        np.zeros(len(kept), np.int64),
        np.array(list(kept), np.int64) + 1,
        *classify(np.zeros(len(kept), np.int64), lengths),
        spans,
    )


def _with_context(
    rows: Mapping[int, Mapping[str, str | None]], new: NewText, by: str, before: int, separator: str
) -> dict[int, Mapping[str, str | None]]:
    """`rows` are those that the hook has kept, by their number."""
    from loaders.text.context import new_text_with_context

    documents, joined = [new.fields[by][n] for n in rows], {n: dict(x) for n, x in rows.items()}
    for side in new.schema.sides:
        texts = new_text_with_context(
            [x[side] for x in rows.values()], documents, before, separator
        )
        for row, text in zip(joined.values(), texts, strict=True):
            row[side] = text
    return {**joined}


def _prompt_ids(tokenizer: Tokenizer, prompt: str, lang: str, target: str) -> list[int]:
    """Return a prompt's ids. Where no target is given, they are a start that any answer shares.

    A space that ends a prompt is a piece of its own there, but part of an answer's first word.
    """
    ids = tokenizer.encode(prompt, lang)
    if target or not prompt[-1:].isspace():
        return ids
    answered = tokenizer.encode(f"{prompt}a", lang)
    while ids != answered[: len(ids)]:
        ids = ids[:-1]
    return ids


def content_version(rows: Rows, group: Group, artifact_version: str) -> str:
    """Return what tells a loader's saved state that this is the same split."""
    described = {name: value for name, value in asdict(group).items() if value}
    hasher = blake3(json.dumps([artifact_version, described, list(rows.ids)]).encode())
    for ragged in (*rows.ids.values(), *rows.text.values()):
        hasher.update(ragged.offsets.tobytes())
        hasher.update(ragged.values.tobytes())
    hasher.update(rows.classes.tobytes())
    for field in rows.fields.values():
        hasher.update(json.dumps(python_values(field, np.arange(len(rows)))).encode())
    return hasher.hexdigest()[:16]


def chat_record(given: Any, tools: Any = None, arguments: Any = None) -> dict[str, Any]:
    """Return a list of messages, or a record with `messages`, as a record with these added."""
    is_record = isinstance(given, Mapping) and "messages" in given
    added = {"tools": tools, ARGUMENTS: arguments}
    return {
        **(given if is_record else {"messages": given}),
        **{x: y for x, y in added.items() if y},
    }


def _conversation(number: int, given: Any) -> str:
    """Return a row's text, from a list of messages or a record with `messages`."""
    record = chat_record(given)
    try:
        return read_conversation(read_messages(record["messages"]), record).to_text()
    except InputError as error:
        raise InputError(f"Conversation {number + 1}: {error}") from None


def _strings(column: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise InputError(f"{column} must be a list of strings, one a row. Put [ ] around it.")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"{column}[{number}] is {text!r:.80}. Every row must be a string.")
        if half := re.search("[\ud800-\udfff]", text):
            raise InputError(
                f"{column}[{number}] holds {half[0]!a}, a surrogate and not a character. Decode "
                "the text with the encoding it was saved in."
            )
    return texts


def _checked(spec: ColumnSpec, given: Iterable[Any] | None, rows: int) -> list[Any]:
    if given is None:
        return [None] * rows
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    if values is None or len(values) != rows:
        raise InputError(f"The field {spec.name!r} needs a list of {rows:,} values, one a row.")
    values = [None if isinstance(x, float) and math.isnan(x) else x for x in values]
    for value in values:
        if value is not None and not isinstance(value, _PYTHON_TYPES[spec.type]):
            raise InputError(
                f"The field {spec.name!r} has the type {spec.type}, which {value!r:.80} has not. "
                "Give a value of that type, or None."
            )
    return values


def _field(spec: ColumnSpec, values: list[Any]) -> Ragged | Scalars:
    if spec.is_ragged:
        return Ragged.from_strings(values)
    dtype, null = SCALAR_TYPES[spec.type]
    filled = np.array([null if value is None else value for value in values], dtype)
    return Scalars(filled, np.array([value is None for value in values], bool))
