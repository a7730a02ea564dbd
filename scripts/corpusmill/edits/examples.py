"""What an edit did to a row, as the lines that went and those that came."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.shards.text import EditExample
from loaders.text.edits.base import Edit, TextEdit

ROWS_PER_SHARD, LINES_PER_ROW = 20, 3
_MOST_CHARS = 10_000  # a longer line is no example, as it cannot be cut before it is concealed
_CHARS_BEFORE, _SHOWN_CHARS = 60, 160


def example_of(row: int, side: int, before: str, after: str) -> EditExample | None:
    """Return None where only white space has changed."""
    old, new = (Counter(filter(None, map(str.strip, x.split("\n")))) for x in (before, after))
    removed, added = (
        [x for x in lines if len(x) <= _MOST_CHARS] for lines in (old - new, new - old)
    )
    if not removed:
        return None
    return EditExample(row, side, removed[:LINES_PER_ROW], added[:LINES_PER_ROW])


def concealed(text: str, lang: str, chain: Sequence[Edit]) -> str:
    """Return text from any place in the chain without what a later edit must keep from view.

    Mending may bring an address to light, as in `name&#64;host.org`, so that comes first.
    """
    if not any(edit.is_concealing for edit in chain):
        return text

    lines = edited = pa.array(text.split("\n"), pa.large_string())
    has_secret = pa.repeat(False, len(lines))
    for edit in chain:
        if isinstance(edit, TextEdit) and edit.is_for_all_text:
            before, edited = edited, edit.apply(edited, lang)
            if edit.is_concealing:
                has_secret = pc.or_(has_secret, pc.not_equal(before, edited))
    return "\n".join(pc.if_else(has_secret, edited, lines).to_pylist())


def example_lines(example: EditExample, lang: str, chain: Sequence[Edit]) -> Iterator[str]:
    """Yield lines as a diff has them. One that is long is cut around its first change."""

    def shown(line: str, others: list[str]) -> str:
        same = max((_first_difference(line, other) for other in others), default=0)
        line = concealed(line, lang, chain)
        start = max(min(same - _CHARS_BEFORE, len(line) - _SHOWN_CHARS), 0)
        end = start + _SHOWN_CHARS
        return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"

    added = [shown(line, example.removed) for line in example.added]
    removed = (shown(line, example.added) for line in example.removed)
    yield from (f"- {line}" for line in removed if line not in added)
    yield from (f"+ {line}" for line in added)


def _first_difference(one: str, other: str) -> int:
    places = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(places, min(len(one), len(other)))
