"""A field's values, from how a file spells them to their type."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import BaseCorpus, FieldConfig, HuggingFace, Json, Jsonl, Parquet
from corpusmill.readers.base import Block, side_role
from corpusmill.readers.blocks import sizes
from loaders.errors import InputError
from loaders.format.columns import Array

# What pandas, R, spreadsheets and databases write for a number that is missing.
_NO_NUMBER = r"(?i)^(|-?nan|na|n/a|#n/a|null|none|\\N)$"
_SPELLINGS = {
    "number": r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$",
    "integer": r"(?i)^[-+]?(\d+(\.0*)?|\d+(\.\d*)?e\+?\d+)$",  # pandas writes 3.0, and R 1e+05
}


def null_where(texts: pa.Array, rows: Array) -> pa.Array:
    return pc.if_else(pa.array(rows), pa.scalar(None, texts.type), texts) if rows.any() else texts


def null_if_empty(texts: pa.Array) -> pa.Array:
    """A cell or a line has no other way to say that it has no value."""
    return null_where(texts, sizes(texts) == 0)


def typed(
    blocks: Iterable[Block],
    corpus: BaseCorpus,
    files: Mapping[str, Path],
    lines_before: Callable[[], int],
) -> Iterator[Block]:
    """Blocks whose last texts are the corpus's fields, with those moved to `fields`."""
    for block in blocks:
        first, values = len(block.texts) - len(corpus.fields), []
        for (name, field), spelt in zip(corpus.fields.items(), block.texts[first:], strict=True):
            try:
                values.append(_converted(spelt, field))
            except _WrongTypeError as error:
                path = files.get(side_role(name)) or files["data"]
                line, hint = int(block.lines[error.row]) + lines_before(), ""
                if (
                    line == 1
                    and error.is_word
                    and not isinstance(corpus, Json | Jsonl | Parquet | HuggingFace)
                ):
                    cure = "set `header: true`" if path == files.get("data") else "remove it"
                    hint = f" If this line is a header, {cure}."
                raise InputError(
                    f"{path}, {corpus.unit} {line}: the field {name!r} {error}{hint}"
                ) from None
        yield Block(block.lines, block.texts[:first], tuple(values))


class _WrongTypeError(Exception):
    def __init__(self, texts: pa.Array, row: int, fault: str) -> None:
        super().__init__(f"is {texts[row].as_py()!r:.60}, {fault}")
        self.row, self.is_word = row, not any(map(str.isdigit, texts[row].as_py()))


def _converted(spelt: pa.Array, field: FieldConfig) -> pa.Array:
    if field.type == "text":
        return spelt
    texts = pc.utf8_trim_whitespace(spelt)
    texts = null_where(texts, _matches(texts, _NO_NUMBER))
    for row in np.flatnonzero(~_matches(texts, _SPELLINGS[field.type]))[:1].tolist():
        wanted = "a number such as 0.75" if field.type == "number" else "an integer"
        cure = "Correct the value, or the field's `from` or `type`."
        raise _WrongTypeError(texts, row, f"which is not {wanted}. {cure}")
    if field.type == "number":
        return texts.cast(pa.float64())
    if (floats := ~_matches(texts, "^[^eE]*$")).any():
        values = null_where(texts, ~floats).cast(pa.float64()).fill_null(0).to_numpy()
        for row in np.flatnonzero((abs(values) > 2**53) | (values != np.floor(values)))[
            :1
        ].tolist():
            raise _WrongTypeError(texts, row, "which is no exact integer. Make it a number.")
        exact = pa.array(values.astype(np.int64)).cast(texts.type)
        texts = pc.if_else(pa.array(floats), exact, texts)
    digits = pc.replace_substring_regex(texts, r"^\+|\.0*$", "")
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        every = (text or "0" for text in digits.to_pylist())
        row = next(n for n, x in enumerate(every) if len(x) > 99 or not -(2**63) <= int(x) < 2**63)
        raise _WrongTypeError(texts, row, "past the 64 bits of an integer. Make it text.") from None


def _matches(texts: pa.Array, pattern: str) -> Array:
    """A null matches."""
    found = pc.match_substring_regex(texts, pattern).fill_null(True)
    return np.asarray(found.to_numpy(zero_copy_only=False))
