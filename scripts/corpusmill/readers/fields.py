"""A field's values, from how a file spells them to their type."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths
from corpusmill.config.corpora import BaseCorpus, FieldConfig
from corpusmill.readers.base import Block, side_role
from corpusmill.readers.faults import Cause, Faults, RowError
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
    return null_where(texts, lengths(texts) == 0)


def typed(
    blocks: Iterable[Block],
    corpus: BaseCorpus,
    files: Mapping[str, Path],
    faults: Faults,
    lines_before: Callable[[], int],
) -> Iterator[Block]:
    """Blocks whose last texts are the corpus's fields, with those moved to `fields`."""

    def report(name: str, lines: Array, row: int, value: str, fault: str) -> None:
        path, hint = files.get(side_role(name)) or files["data"], ""
        line = int(lines[row]) + (0 if faults.are_allowed else lines_before())
        may_have_header = corpus.has_cells or side_role(name) in files
        if line == 1 and may_have_header and not any(map(str.isdigit, value)):
            cure = "set `header: true`" if path == files.get("data") else "remove it"
            hint = f" If this line is a header, {cure}."
        message = (
            f"{path}, {corpus.unit} {line}: the field {name!r} is {value!r:.60}, {fault}{hint}"
        )
        faults.report(path, line, RowError(message, Cause.FIELD))

    for block in blocks:
        first = len(block.texts) - len(corpus.fields)
        values = (
            _converted(spelt, field, partial(report, name, block.lines))
            for (name, field), spelt in zip(corpus.fields.items(), block.texts[first:], strict=True)
        )
        yield Block(block.lines, block.texts[:first], tuple(values))


def _converted(
    spelt: pa.Array, field: FieldConfig, report: Callable[[int, str, str], None]
) -> pa.Array:
    if field.type == "text":
        return spelt
    texts = pc.utf8_trim_whitespace(spelt)
    texts = null_where(texts, _matches(texts, _NO_NUMBER))

    def without(wrong: Array, fault: str) -> pa.Array:
        for row in np.flatnonzero(wrong).tolist():
            report(row, texts[row].as_py(), fault)
        return null_where(texts, wrong)

    wanted = "a number such as 0.75" if field.type == "number" else "an integer"
    cure = "Correct the value, or the field's `from` or `type`."
    texts = without(~_matches(texts, _SPELLINGS[field.type]), f"which is not {wanted}. {cure}")
    if field.type == "number":
        return texts.cast(pa.float64())
    if (floats := ~_matches(texts, "^[^eE]*$")).any():
        values = null_where(texts, ~floats).cast(pa.float64()).fill_null(0).to_numpy()
        inexact = (abs(values) > 2**53) | (values != np.floor(values))
        texts = without(inexact, "which is no exact integer. Make it a number.")
        exact = pa.array(np.where(inexact, 0, values).astype(np.int64)).cast(texts.type)
        texts = pc.if_else(pa.array(floats & ~inexact), exact, texts)
    digits = pc.replace_substring_regex(texts, r"^\+|\.0*$", "")
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        every = (text or "0" for text in digits.to_pylist())
        large = np.array([len(x) > 99 or not -(2**63) <= int(x) < 2**63 for x in every])
        without(large, "past the 64 bits of an integer. Make it text.")
        return null_where(digits, large).cast(pa.int64())


def _matches(texts: pa.Array, pattern: str) -> Array:
    """A null matches."""
    found = pc.match_substring_regex(texts, pattern).fill_null(True)
    return np.asarray(found.to_numpy(zero_copy_only=False))
