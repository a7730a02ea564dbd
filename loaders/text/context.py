"""A dataset's `context`: the earlier rows of a document, put before each side of a row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loaders.format.columns import Array

NO_EARLIER_ROW = -1


def document_names(values: pa.Array) -> pa.Array:
    """Return a field's values as text. A row with a null or an empty one is in no document."""
    names = values.cast(pa.large_string())
    return pc.if_else(pc.equal(names, ""), _text(None), names)


def previous_rows(documents: pa.Array) -> Array:
    """Return int64 [rows]: the last earlier row of the same document, or NO_EARLIER_ROW."""
    numbers = np.asarray(documents.dictionary_encode().indices.fill_null(-1))
    order = numbers.argsort(kind="stable")
    goes_on = (np.diff(numbers[order]) == 0) & (numbers[order[1:]] >= 0)
    previous = np.full(len(numbers), NO_EARLIER_ROW)
    previous[order[1:][goes_on]] = order[:-1][goes_on]
    return previous


def with_context(
    texts: pa.Array, previous: Array, rows: Array, before: int, separator: str
) -> pa.Array:
    """Return the texts of these rows, each after those of up to `before` earlier ones.

    An empty earlier text adds no separator, and a null stays null.
    """
    parts, earlier = [texts.take(rows)], previous[rows]
    while len(parts) <= before and (exists := earlier != NO_EARLIER_ROW).any():
        text = texts.take(pa.array(earlier, mask=~exists)).fill_null("")
        ended = pc.binary_join_element_wise(text, _text(""), _text(separator))
        parts.insert(0, pc.if_else(pc.equal(text, ""), text, ended))
        earlier = np.where(exists, previous[earlier], NO_EARLIER_ROW)
    return pc.binary_join_element_wise(*parts, _text(""))


def new_text_with_context(
    texts: Sequence[str | None], documents: Sequence[object], before: int, separator: str
) -> list[str | None]:
    """Return one side of new rows as the build would tokenize it."""
    names = pa.array([None if x is None else str(x) for x in documents], pa.large_string())
    column, previous = pa.array(texts, pa.large_string()), previous_rows(document_names(names))
    return list(
        with_context(column, previous, np.arange(len(texts)), before, separator).to_pylist()
    )


def _text(value: str | None) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())
