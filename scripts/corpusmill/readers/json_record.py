"""One JSON record, through Python's parser. This defines what a record means."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from corpusmill.readers import limits
from corpusmill.readers.conversations import LIST_OF_MESSAGES, conversations_of
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.records import ITSELF, ChatPlaces, RecordFormat, list_index
from loaders.errors import InputError
from loaders.format.schema import FieldType

_ONE_A_LINE = (
    "JSON Lines has one whole object on each line; for an array, or an object over several lines, "
    "use `format: json`."
)
_NO_OBJECT = (
    "If this is the text, name it `.`, as in {en: .}; the items of a list are '0', '1' and so on. "
    "For a list of rows, use `format: json`, or with one on each line set `records: .`."
)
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
_parse_values = json.JSONDecoder(strict=False).decode  # a tool's arguments keep their numbers


@dataclass(frozen=True)
class RecordPlaces:
    """Dotted paths into a record."""

    texts: tuple[str, ...]  # each must be there, and may be a list of strings
    fields: tuple[str, ...] = ()  # each is one value as it is spelt, or null
    messages: ChatPlaces | None = None  # of conversations. `texts` are then the reader's columns
    needs_object: bool = True
    beside_messages: tuple[str, ...] = ()  # keys that a record may have
    field_types: tuple[FieldType, ...] = ()
    config_keys: tuple[tuple[str, str], ...] = ()  # each place of a text, and the key that names it

    @property
    def empty_row(self) -> list[bytes | None]:
        return [b""] * (len(self.texts) + len(self.fields))

    @classmethod
    def of(cls, corpus: RecordFormat, langs: Sequence[str]) -> "RecordPlaces":
        texts = corpus.text_places(langs)
        return cls(
            texts=tuple(langs if corpus.is_chat else texts),
            fields=tuple(corpus.places(langs)[len(texts) :]),
            messages=corpus.chat_places,
            needs_object=corpus.needs_object,
            beside_messages=tuple(corpus.keys_beside_messages),
            field_types=tuple(field.type for field in corpus.fields.values()),
            config_keys=tuple((place, corpus.key_of(place)) for place in texts),
        )


def record_texts(line: str, wanted: RecordPlaces, where: str) -> list[bytes | None]:
    """The UTF-8 of all that is wanted of a record, such as a stripped line that is not blank."""
    try:
        if wanted.messages:
            if wanted.needs_object and LIST_OF_MESSAGES.match(line):
                raise InputError("this is a list of messages, under no key. Set `messages: .`.")
            record = checked_record(line, _parse_values, wanted.needs_object)
            keys = wanted.beside_messages if isinstance(record, dict) else ()
            beside = {key: record[key] for key in keys if key in record}
            find = partial(_part, record, wanted)
            texts = conversations_of(wanted.messages, wanted.texts, find, beside)
            record = _parse(line) if wanted.fields else None
        else:
            record = checked_record(line, _parse, wanted.needs_object)
            texts = [_text(_part(record, wanted, place), place) for place in wanted.texts]
        values = [_spelt(_value_at(record, place)) for place in wanted.fields]
        return [None if text is None else text.encode() for text in (*texts, *values)]
    except RecursionError:
        raise limits.too_deep(where) from None
    except json.JSONDecodeError as error:
        raise RowError(
            f"{where}: not valid JSON at column {error.colno} ({error.msg}). {_ONE_A_LINE}",
            Cause.JSON,
        ) from None
    except UnicodeEncodeError as error:
        raise RowError(
            f"{where}: {error.object[error.start]!a} is half of a surrogate "
            "pair, and not a character. Mend or remove the escape.",
            Cause.SURROGATE,
        ) from None
    except ValueError as error:  # ours, or Python's limit on the digits of a number
        cause = Cause.RECORD if line.startswith("{") else Cause.JSON
        raise RowError(f"{where}: {error}", cause) from None


def checked_record(line: str, parse: Callable[[str], Any], needs_object: bool = True) -> Any:
    if needs_object and not line.startswith("{"):
        cure = _NO_OBJECT if _is_json(line) else _ONE_A_LINE
        raise InputError(f"starts with {line[:20]!r}, not with an object. {cure}")
    if len(line) > MAX_COMMAS and line.count(",") > MAX_COMMAS:
        raise InputError(f"over the limit of {MAX_COMMAS:,} commas in a row. Split the row.")
    record = parse(line)
    if len(line) > 2 * limits.MAX_DEPTH and line.count("{") + line.count("[") > limits.MAX_DEPTH:
        _check_depth(record)
    return record


def _is_json(line: str) -> bool:
    try:
        _parse_values(line)
    except ValueError:
        return False
    return True


def _part(record: Any, wanted: RecordPlaces, place: str) -> Any:
    try:
        return _find(record, place, place)
    except InputError as error:
        key = dict(wanted.config_keys).get(place, "columns")
        raise InputError(str(error).replace("`columns`", f"`{key}`")) from None


def _value_at(record: Any, place: str) -> Any:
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


def _check_depth(record: Any) -> None:
    """Hold to the stated limit; the parser's own depends on the Python that runs it."""
    level = [record] if isinstance(record, dict | list) else []
    for _ in range(limits.MAX_DEPTH):
        inside = (x for outer in level for x in (outer.values() if type(outer) is dict else outer))
        level = [x for x in inside if isinstance(x, dict | list)]
        if not level:
            return
    raise RecursionError


def _find(record: Any, path: str, field: str, may_lack: bool = False) -> Any:
    if record is None or record is _TWICE or path == ITSELF:
        return record
    if isinstance(record, list):
        key, _, rest = path.partition(".")
        if (index := list_index(key)) is None:
            return [_find(item, path, field, may_lack) for item in record]
        item = record[index] if -len(record) <= index < len(record) else None
        return _find(item, rest, field, may_lack) if rest else item
    if not isinstance(record, dict):
        raise InputError(f"{field!r} leads into text, not an object. Correct the config.")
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
    if value is None or value != value:  # pandas writes NaN for an empty cell
        return ""
    if isinstance(value, list):
        return "\n".join([_text(item, field) for item in value])
    if value is _TWICE:
        raise InputError(f"{field!r} is given twice, with different values. Remove one.")
    if isinstance(value, dict):
        inner = f"{field}.{next(iter(value), 'text')[:40]}"
        chats = ""
        if value.keys() & {"role", "from"}:
            chats = f" For conversations, replace `columns` with `lang` and `messages: {field}`."
        if value.keys() >= {"role", "content"}:
            inner = f"{field}.content"
        raise InputError(
            f"{field!r} holds an object. In `columns`, name its text, as in {inner}.{chats}"
        )
    raise InputError(f"{field!r} is {json.dumps(value)}, which is not text. Use a string or null.")
