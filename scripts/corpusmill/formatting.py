"""Counts, sizes, tables and other people's text, as a terminal should show them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

# Controls, line separators, lone surrogates (from a file name that is not UTF-8), and the
# embeddings and overrides that would reorder whatever follows them on the line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with each character that a terminal would obey spelled as an escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """A share that is not 0 or 1 never rounds to either."""
    if 0 < share < 0.0001 or 0.9999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.{1 if 0.01 <= share <= 0.99 else 2}%}"


def size(count: int) -> str:
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:.1f} {unit}"
    return f"{count} B"


def table(rows: Sequence[Sequence[str | int]]) -> list[str]:
    """Aligned lines. A column that holds a number is aligned to the right."""
    columns = []
    for column in zip(*rows, strict=True):
        cells = [printable(cell) if isinstance(cell, str) else f"{cell:,}" for cell in column]
        align = str.rjust if any(isinstance(cell, int) for cell in column) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def setting(value: object) -> str:
    """A config value as it would be written in config.yaml."""
    if isinstance(value, str) and re.fullmatch(r"[\w./@:+-]+", value):
        return value
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    return json.dumps(value, ensure_ascii=False)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def and_more(count: int) -> str:
    """Return the end of a list that leaves out so many items, or nothing if it is whole."""
    return f" and {count:,} more" if count > 0 else ""


def file_and_line(file: str, line: int) -> str:
    """Return "train.txt:7", or the file alone for line 0, which stands for one that is unknown."""
    return f"{file}:{line}" if line else file


def json_array_lines(items: Iterable[object]) -> Iterator[str]:
    """Yield one JSON array with an item on each line, so that it streams."""
    yield "["
    held = None  # until it is known whether a comma follows it
    for item in items:
        if held is not None:
            yield f"{held},"
        held = json.dumps(item)
    if held is not None:
        yield held
    yield "]"
