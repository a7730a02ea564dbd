"""New text, made into rows as the build makes them, without files. No torch here."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from blake3 import blake3

from loaders.errors import InputError
from loaders.hook import Hook, Prepared
from loaders.manifest import Group, as_stored
from loaders.rows import NO_SOURCE, PROMPT, Ragged, Rows, classify
from loaders.selection import choices, fitting_groups
from loaders.tokenizer import Tokenizer

RECORD_FORMATS = ("jsonl", "parquet", "huggingface")  # their text is taken as it stands


def choose_group(
    groups: Sequence[Group], pair: Sequence[str] | None, corpus: str | None, hook: Hook | None
) -> Group:
    """The group whose languages and tags new text takes: the first, if those that fit agree."""
    fitting = [groups[number] for number in fitting_groups(groups, pair, corpus)]
    by_corpus = hook is not None and "corpus" in hook.extras
    if len({(g.langs, g.prefixes, by_corpus and g.corpus) for g in fitting}) > 1:
        raise InputError(
            f"This dataset's rows differ in languages, in tags or for the hook. Say which the text "
            f"is like: {choices(fitting)}."
        )
    return fitting[0]


def as_read(
    columns: Sequence[str], source: Iterable[str], target: Iterable[str] | None, corpus_format: str
) -> dict[str, list[str]]:
    """The user's lists by column, as the corpus's reader would have given them."""
    texts = {columns[0]: _strings(columns[0], source)}
    rows = len(texts[columns[0]])
    if "target" in columns:
        texts["target"] = [""] * rows if target is None else _strings("target", target)
        if (targets := len(texts["target"])) != rows:
            raise InputError(
                f"source has {rows:,} rows and target has {targets:,}. Give one target for each "
                "source."
            )
    elif target is not None:
        raise InputError("This dataset has one column of text. Give one list of strings, not two.")
    if corpus_format in RECORD_FORMATS:
        return texts
    if corpus_format == "documents":
        return {name: [t.replace("\r\n", "\n") for t in column] for name, column in texts.items()}
    return {name: [text.strip() for text in column] for name, column in texts.items()}


def make_rows(
    texts: Mapping[str, Sequence[str]],
    group: Group,
    tokenizers: Mapping[str, Tokenizer],
    hook: Hook | None,
    split: str,
) -> Rows:
    """`texts` is by column. A row's `line` is its place in the lists, from 1."""
    kept: dict[int, Prepared] = {}
    for number, row in enumerate(zip(*texts.values(), strict=True)):
        prepared = (
            hook.apply(row, group.langs, split, group.corpus) if hook else Prepared(row, None)
        )
        if prepared is not None:
            kept[number] = prepared

    def encoded(side: int, rows: Iterable[str | None]) -> Ragged:
        tokenizer, lang = tokenizers[list(texts)[side]], group.langs[side]
        tags = [tokenizer.dictionary.index(tag) for tag in group.prefixes[side]]
        return Ragged.from_rows([] if r is None else tags + tokenizer.encode(r, lang) for r in rows)

    ids = {
        column: encoded(side, (row.texts[side] for row in kept.values()))
        for side, column in enumerate(texts)
    }
    lengths = [np.diff(column.offsets) for column in ids.values()]
    no_source = np.array([row.texts[0] is None for row in kept.values()], bool)
    lengths[0][no_source] = NO_SOURCE
    if "target" in texts:
        prompts = encoded(1, (row.prompt or "" for row in kept.values()))
        if len(prompts.values):
            ids[PROMPT] = prompts
    classes, order = classify(np.zeros(len(kept), np.int64), lengths)
    return Rows(
        ids=ids,
        text={name: _utf8(column[number] for number in kept) for name, column in texts.items()},
        no_source=no_source if no_source.any() else None,
        file=np.zeros(len(kept), np.int64),
        line=np.array(list(kept), np.int64) + 1,
        classes=classes,
        order=order,
    )


def content_version(rows: Rows, group: Group, artifact_version: str) -> str:
    """What tells a loader's saved state that this is the same split."""
    hasher = blake3(json.dumps([artifact_version, as_stored(group), list(rows.ids)]).encode())
    for ragged in (*rows.ids.values(), *rows.text.values()):
        hasher.update(ragged.offsets.tobytes())
        hasher.update(ragged.values.tobytes())
    hasher.update(rows.classes.tobytes())
    return hasher.hexdigest()[:16]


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


def _utf8(texts: Iterable[str]) -> Ragged:
    rows = [text.encode() for text in texts]
    lengths = np.array([len(row) for row in rows], np.int64)
    return Ragged.from_lengths(np.frombuffer(b"".join(rows), np.uint8), lengths)
