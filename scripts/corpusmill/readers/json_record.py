"""One line of JSON Lines, through Python's parser. This defines what such a line means."""

import json
from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Wanted:
    """Dotted paths into a record."""

    texts: tuple[str, ...]  # each must be there, and may be a list of strings
    fields: tuple[str, ...] = ()  # each is one value as it is spelt, or null


def line_texts(line: str, wanted: Wanted, path: Path, number: int) -> list[bytes | None]:
    """The UTF-8 of all that is wanted of a stripped line that is not blank."""
    try:
        record = checked_record(line, _parse)
        texts = [text_at(record, place) for place in wanted.texts]
        values = [_spelt(value_at(record, place)) for place in wanted.fields]
        return [None if text is None else text.encode() for text in (*texts, *values)]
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


def checked_record(line: str, parse: Callable[[str], Any]) -> Any:
    if not line.startswith("{"):
        raise InputError(f"starts with {line[:20]!r}, not with an object. {_ONE_A_LINE}")
    if len(line) > MAX_COMMAS and line.count(",") > MAX_COMMAS:
        raise InputError(f"over the limit of {MAX_COMMAS:,} commas in a row. Split the row.")
    record = parse(line)
    if len(line) > 2 * limits.MAX_DEPTH and line.count("{") + line.count("[") > limits.MAX_DEPTH:
        _check_depth(record)
    return record


def text_at(record: Any, place: str) -> str:
    return _text(_find(record, place, place), place)


def value_at(record: Any, place: str) -> Any:
    """A single value, or None if the record lacks it."""
    value = _find(record, place, place, may_lack=True)
    if value is _TWICE:
        _text(value, place)
    if isinstance(value, dict | list):
        kind = "an object" if isinstance(value, dict) else "a list"
        raise InputError(f"{place!r} holds {kind}. In `fields`, name a single value.")
    return value


def _spelt(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _check_depth(record: dict[str, Any]) -> None:
    """Hold to the stated limit; the parser's own depends on the Python that runs it."""
    level: list[Any] = [record]
    for _ in range(limits.MAX_DEPTH):
        inside = (x for outer in level for x in (outer.values() if type(outer) is dict else outer))
        level = [x for x in inside if isinstance(x, dict | list)]
        if not level:
            return
    raise RecursionError


def _find(record: Any, path: str, field: str, may_lack: bool = False) -> Any:
    if record is None or record is _TWICE:
        return record
    if not isinstance(record, dict):
        raise InputError(f"{field!r} leads into text or a list, not an object. Correct the config.")
    if path in record:  # a key may have dots of its own
        return record[path]
    key, _, rest = path.partition(".")
    if key not in record and may_lack:
        return None
    if key not in record:
        keys = ", ".join(repr(name[:40]) for name in list(record)[:12]) or "none"
        raise InputError(
            f"no field {field!r}; the keys there are {keys}. "
            "Correct `columns`, or give the row this field (null if it has no text)."
        )
    return _find(record[key], rest, field, may_lack)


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
