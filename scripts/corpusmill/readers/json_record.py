"""One line of JSON Lines, through Python's parser. This defines what such a line means."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from corpusmill.readers import limits
from loaders.errors import InputError

_ONE_A_LINE = "JSON Lines has one whole object on each line; `jq -c '.[]'` makes it from an array."
MAX_COMMAS = 10_000_000  # a parsed value takes many times the memory of its spelling
_TWICE = object()  # stands for the values of a key that an object has more than once


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record.update((key, _TWICE) for key, value in pairs if record[key] != value)
    return record


# Numbers stay as they are spelt. `strict` would refuse a bare tab in a string.
_parse = json.JSONDecoder(
    parse_int=str, parse_float=str, object_pairs_hook=_object, strict=False
).decode


def line_texts(line: str, fields: list[str], path: Path, number: int) -> list[bytes]:
    """The UTF-8 of each field in a stripped line that is not blank."""
    try:
        return field_texts(line, fields, _parse)
    except RecursionError:
        raise limits.too_deep(f"{path}, line {number}") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {number}: not valid JSON at column {error.colno} ({error.msg}). "
            + _ONE_A_LINE
        ) from None
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path}, line {number}: {error.object[error.start]!a} is half of a surrogate "
            "pair, and not a character. Mend or remove the escape."
        ) from None
    except InputError as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def field_texts(line: str, fields: list[str], parse: Callable[[str], Any]) -> list[bytes]:
    if not line.startswith("{"):
        raise InputError(f"starts with {line[:20]!r}, not with an object. {_ONE_A_LINE}")
    if len(line) > MAX_COMMAS and line.count(",") > MAX_COMMAS:
        raise InputError(f"over the limit of {MAX_COMMAS:,} commas in a row. Split the row.")
    record = parse(line)
    if len(line) > 2 * limits.MAX_DEPTH and line.count("{") + line.count("[") > limits.MAX_DEPTH:
        _check_depth(record)
    return [_text(_find(record, field, field), field).encode() for field in fields]


def _check_depth(record: dict[str, Any]) -> None:
    """Hold to the stated limit; the parser's own depends on the Python that runs it."""
    level: list[Any] = [record]
    for _ in range(limits.MAX_DEPTH):
        inside = (x for outer in level for x in (outer.values() if type(outer) is dict else outer))
        level = [x for x in inside if isinstance(x, dict | list)]
        if not level:
            return
    raise RecursionError


def _find(record: Any, path: str, field: str) -> Any:
    if record is None or record is _TWICE:
        return record
    if not isinstance(record, dict):
        raise InputError(f"{field!r} leads into text or a list, not an object. Correct `columns`.")
    if path in record:  # a key may have dots of its own
        return record[path]
    key, _, rest = path.partition(".")
    if key not in record:
        keys = ", ".join(repr(name[:40]) for name in list(record)[:12]) or "none"
        raise InputError(
            f"no field {field!r}; the keys there are {keys}. "
            "Correct `columns`, or give the row this field (null if it has no text)."
        )
    return _find(record[key], rest, field)


def _text(value: Any, field: str) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n".join([_text(item, field) for item in value])
    if value is _TWICE:
        raise InputError(f"{field!r} is given twice, with different values. Remove one.")
    if isinstance(value, dict):
        inner = f"{field}.{next(iter(value), 'text')[:40]}"
        raise InputError(f"{field!r} holds an object. In `columns`, name its text, as in {inner}.")
    raise InputError(f"{field!r} is {json.dumps(value)}, which is not text. Use a string or null.")
