"""Cutting JSON into the texts of its rows, without holding more than one of them."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn

from corpusmill.readers import limits
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.records import ITSELF, list_index

Value = tuple[int, str]  # the line on which a value starts, and its JSON

_SPACE = re.compile(r"[ \t\r\n]*")
_CUT_SHORT = "If the file is cut short, fetch it again."
_UNFINISHED = 16  # what ends this near the end of what is read may be a word that was cut
_skip = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


class JsonStream:
    """A cursor in JSON that comes as pieces of UTF-8, or as one `text` that starts on `line`."""

    def __init__(
        self, path: Path, chunks: Iterator[bytes] | None = None, text: str = "", line: int = 1
    ) -> None:
        self._path, self._chunks = path, chunks or iter(())
        self._text, self._at, self.line = text, 0, line

    def peek(self) -> str:
        """The next character but for white space, or nothing at the end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Value:
        """Pass over the next value, and return it."""
        is_word = self.peek() not in ("{", "[", '"')
        while True:
            try:
                end = _skip(self._text, self._at)[1]
            except RecursionError:
                raise limits.too_deep(self.where) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - _UNFINISHED or "Unterminated" in error.msg
                if is_cut and self._more():
                    continue
                self._move(error.pos)
                cure = _CUT_SHORT if is_cut else "Correct it."
                self.refuse(f"not valid JSON at {self.excerpt} ({error.msg})", cure)
            if is_word and end > len(self._text) - _UNFINISHED and self._more():
                continue
            value = self.line, self._text[self._at : end]
            self._move(end)
            return value

    def rows(self, records: str, of_objects: bool) -> Iterator[Value]:
        """The items of the lists to which the dotted path `records` leads from the next value.

        With `of_objects`, a list is no row, and so its own items are.
        """
        return self._rows("" if records == ITSELF else records, of_objects, 0)

    @property
    def where(self) -> str:
        return f"{self._path}, line {self.line}"

    @property
    def excerpt(self) -> str:
        return repr(self._text[self._at : self._at + 20])

    def refuse(self, fault: str, cure: str, cause: Cause = Cause.JSON) -> NoReturn:
        raise RowError(f"{self.where}: {fault}. {cure}", cause) from None

    def _rows(self, path: str, of_objects: bool, depth: int) -> Iterator[Value]:
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep(self.where)
        opening = self.peek()
        name, _, rest = path.partition(".")
        if opening not in ("[", "{"):
            if (found := self.value()[1]) != "null":
                fault = f"`records` leads to {found:.40}, where a list or an object should be"
                self.refuse(fault, "Correct `records`, or give null for no rows.", Cause.RECORD)
        elif not path:
            for _ in self._members():
                if of_objects and self.peek() == "[":
                    yield from self._rows("", of_objects, depth + 1)
                else:
                    yield self.value()
        elif opening == "{":
            yield from self._rows_of_object(path, of_objects, depth + 1)
        elif (index := list_index(name)) is None:
            for _ in self._members():
                yield from self._rows(path, of_objects, depth + 1)
        elif item := self._item(index):
            yield from self._within(item)._rows(rest, of_objects, depth + 1)

    def _rows_of_object(self, path: str, of_objects: bool, depth: int) -> Iterator[Value]:
        """An object that lacks the path's next key, and holds only objects, is a list of them."""
        line, is_found = self.line, False
        keys: list[str] = []
        held: list[Value] = []
        room = limits.MAX_ROW_BYTES
        for key in self._members():
            if f"{path}.".startswith(f"{key}."):  # a key may have dots of its own
                is_found = True
                yield from self._rows(path[len(key) + 1 :], of_objects, depth)
                continue
            keys.append(key)
            value = self.value()
            room -= len(value[1])
            if room >= 0 and value[1].startswith("{"):
                held.append(value)
        if is_found:
            return
        if not keys or len(held) < len(keys):
            known = ", ".join(repr(key[:40]) for key in keys[:12]) or "none"
            cure = "Correct `records`, or give the object this key (null for no rows)."
            if room < 0:
                cure = (
                    "Correct `records`. If each value has it, they are too large: use JSON Lines."
                )
            raise RowError(
                f"{self._path}, line {line}: no key {path!r}; the keys there are {known}. {cure}"
            )
        for value in held:
            yield from self._within(value)._rows(path, of_objects, depth)

    def _item(self, index: int) -> Value | None:
        """Pass over the next list, and return the item at `index` if there is one."""
        items = (self.value() for _ in self._members())
        if index < 0:
            last = deque(items, maxlen=-index)
            return last[0] if len(last) == -index else None
        item = next(islice(items, index, None), None)
        deque(items, maxlen=0)
        return item

    def _within(self, value: Value) -> "JsonStream":
        return JsonStream(self._path, line=value[0], text=value[1])

    def _members(self) -> Iterator[str]:
        """Stop before each value of the next list or object, and give its key if it has one."""
        is_object = self.peek() == "{"
        closing = "}" if is_object else "]"
        self._at += 1
        is_first = True
        while self.peek() != closing:
            if not is_first:
                self._take(",")
            key, is_first = "", False
            if is_object:
                self._expect('"')
                key = json.loads(self.value()[1], strict=False)
                self._take(":")
            yield key
        self._at += 1

    def _expect(self, sign: str) -> None:
        if not (found := self.peek()):
            self.refuse("the JSON ends here", _CUT_SHORT)
        if found != sign:
            self.refuse(f"{self.excerpt} stands where {sign!r} should", "Correct the JSON.")

    def _take(self, sign: str) -> None:
        self._expect(sign)
        self._at += 1

    def _more(self) -> bool:
        """Read at least as much again as is held, so that a long value is parsed few times."""
        parts, size = [self._text[self._at :]], 0
        if len(parts[0]) > limits.MAX_ROW_BYTES:
            raise limits.too_large(self.where, "Split it, or name the rows in it with `records`.")
        while size <= len(parts[0]) and (chunk := next(self._chunks, b"")):
            parts.append(chunk.decode(errors="surrogatepass"))
            size += len(parts[-1])
        if size:
            self._text, self._at = "".join(parts), 0
        return size > 0

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to
