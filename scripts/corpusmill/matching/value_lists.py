"""A file of values or of hosts, one to a line, as hashes in which a field can be looked up."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import order_of_hashes, text_hashes, to_numpy
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.text import FIELD_TYPES
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import FieldType

ListKind = Literal[FieldType, "hosts"]

_BLOCK_BYTES = 2**22
_MOST_HOST_CHARS = 253
# These are for RE2. A URL may lack its scheme, and may have a login and a port.
_HOST_OF_URL = r"^\s*(?:(?:[\w+.-]+:)?//)?(?:[^/\\?#]*@)?(?P<host>\[[^\]]*\]|[^/\\?#:\s]*)"
_HOST = r"^(?:[^\s/\\?#@:*|^,]+|\[[0-9a-f:.]+\])$"


@dataclass(frozen=True)
class ValueList(ArrayFile):
    kind: ListKind
    high: Array  # uint64 [values], ascending: the first half of each hash
    low: Array  # uint64 [values]

    @classmethod
    def of_file(cls, path: Path, kind: ListKind) -> "ValueList":
        """Read a file, which may be compressed. Blank lines do not count."""
        blocks = [np.empty((0, 2), np.uint64)]
        for numbers, lines in _lines(path):
            if kind == "hosts":
                lines = _listed_hosts(path, numbers, lines)
            elif kind != "text":
                lines = _spelt(_listed_numbers(path, numbers, lines, kind))
            blocks.append(text_hashes(lines))
        hashes = np.concatenate(blocks)
        blocks.clear()
        order = order_of_hashes(hashes[:, 0])
        return cls(kind, hashes[order, 0], hashes[order, 1])

    def has(self, values: pa.Array) -> Array:
        """Return bool [values]. A list of hosts has a URL if it has its host, or one above that."""
        if self.kind != "hosts":
            return self._has_texts(values if self.kind == "text" else _spelt(values))
        hosts = pc.extract_regex(values.fill_null(""), _HOST_OF_URL).field("host")
        hosts = _canonical(pc.utf8_slice_codeunits(hosts, -_MOST_HOST_CHARS))
        found, rows = np.zeros(len(values), bool), np.arange(len(values))
        while len(rows):
            found[rows] |= self._has_texts(hosts)
            parts = pc.split_pattern(hosts, ".", max_splits=1)
            has_parent = to_numpy(parts.value_lengths()) == 2
            rows, hosts = rows[has_parent], parts.filter(has_parent).flatten()[1::2]
        return found

    def _has_texts(self, texts: pa.Array) -> Array:
        high, low = text_hashes(texts).T
        found = np.zeros(len(texts), bool)
        if len(self.high):
            # Two values may share a first half, and so both ends of a run of equal ones are tried.
            for at in self.high.searchsorted(high), self.high.searchsorted(high, "right") - 1:
                at = at.clip(0, len(self.high) - 1)
                found |= (self.high[at] == high) & (self.low[at] == low)
        return found


def _lines(path: Path) -> Iterator[tuple[Array, pa.Array]]:
    """Yield blocks of lines without the white space at their ends, each with their numbers."""
    first = 1
    try:
        with io.BufferedReader(pa.input_stream(path)) as file:
            while block := file.readlines(_BLOCK_BYTES):
                lines = pc.utf8_trim_whitespace(
                    pc.utf8_ltrim(_decoded(path, first, block), "\ufeff")
                )
                filled = np.flatnonzero(to_numpy(pc.binary_length(lines)))
                yield first + filled, lines.take(filled)
                first += len(block)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}. Restore it, or unpack it.") from None


def _decoded(path: Path, first: int, block: list[bytes]) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        lines = pa.array(block, pa.large_binary()).cast(pa.large_string())
        if not pc.any(pc.match_substring_regex(lines, r"\x00|\r[^\r\n]")).as_py():
            return lines
    is_text = (
        line == line.decode(errors="ignore").encode() and not {0, 13} & {*line.rstrip(b"\r\n")}
        for line in block
    )
    raise InputError(
        f"{path}, line {first + list(is_text).index(False)}: this is no line of UTF-8 text. Save "
        "the list as UTF-8, with a line feed after each value."
    )


def _listed_hosts(path: Path, numbers: Array, lines: pa.Array) -> pa.Array:
    is_comment = to_numpy(pc.starts_with(lines, "#"))
    numbers, lines = numbers[~is_comment], lines.filter(~is_comment)
    hosts = _canonical(pc.utf8_ltrim(lines, "*."))  # as other tools write "and its subdomains"
    if len(wrong := np.flatnonzero(~to_numpy(pc.match_substring_regex(hosts, _HOST)))):
        raise InputError(
            f"{path}, line {numbers[wrong[0]]}: {lines[wrong[0]].as_py()!r:.80} is no host. Write "
            "one to a line, as in example.com. For whole URLs, name the list as {file: ...}."
        )
    return hosts


def _canonical(hosts: pa.Array) -> pa.Array:
    """Return hosts in lower case and in ASCII, without a final dot."""
    hosts = pc.utf8_rtrim(pc.utf8_lower(hosts), ".")
    is_foreign = pc.invert(pc.string_is_ascii(hosts))
    encoded = [
        ".".join(
            label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
            for label in host.split(".")
        )
        for host in hosts.filter(is_foreign).to_pylist()
    ]
    return pc.replace_with_mask(hosts, is_foreign, pa.array(encoded, hosts.type))


def _listed_numbers(path: Path, numbers: Array, lines: pa.Array, kind: FieldType) -> pa.Array:
    try:
        return lines.cast(FIELD_TYPES[kind])
    except pa.ArrowInvalid:
        if len(lines) == 1:
            raise InputError(
                f"{path}, line {numbers[0]}: {lines[0].as_py()!r:.80} is not of the field's type, "
                f"{kind}. Correct the line, or the field's `type`."
            ) from None
    halves = slice(len(lines) // 2), slice(len(lines) // 2, None)  # one of them raises
    return pa.concat_arrays([_listed_numbers(path, numbers[x], lines[x], kind) for x in halves])


def _spelt(numbers: pa.Array) -> pa.Array:
    """Return one spelling for each number. Adding 0 turns -0.0 into 0.0."""
    return pc.add(numbers, 0).cast(pa.large_string())
