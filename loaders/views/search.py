"""The rows of a split whose ids spell a text. There is no index: each search reads every id."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loaders.errors import InputError
from loaders.format.columns import Array, Ragged
from loaders.format.rows import Rows
from loaders.format.side_by_side import side_by_side
from loaders.text.spellings import BROKEN, spellings
from loaders.tokenizer import Tokenizer
from loaders.views.sieve import Sieve
from loaders.views.view import View

_BLOCK = 1 << 20  # ids whose places are in memory at once
_SAMPLE = 1 << 16  # ids
_AROUND = 60  # characters on each side of a hit
_MOST_THREADS = 32
# A decoder may write these for other bytes than their own, so a sieve does not look for them.
_DOUBTFUL = re.compile(f"[{BROKEN}\u2581]")


class Hit(NamedTuple):
    """A row that holds the text. The last five are of the first side that does."""

    position: int  # in the view
    group: int
    file: int
    line: int
    side: int
    start: int  # the id in which the text first starts, counted over the row's sides in turn
    char: int  # where it starts in the side's decoded text
    times: int
    context: str


def check_text(text: object) -> None:
    if not isinstance(text, str) or not text:
        raise InputError(f"Give the text to search for as a string that is not empty: {text!r:.80}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{text!r:.80} is not valid Unicode. Give the text as UTF-8.") from None


def context(text: str, start: int, size: int) -> str:
    """Return the `size` characters from `start` on, with some of those around them."""
    first, end = max(start - _AROUND, 0), start + size + _AROUND
    before, after = "…" if first else "", "…" if end < len(text) else ""
    return f"{before}{text[first:end]}{after}"


class _Wanted:
    """The text, as the rows of one tokenizer and language can hold it."""

    def __init__(self, text: str, tokenizer: Tokenizer, lang: str) -> None:
        self._tokenizer, self._lock = tokenizer, Lock()
        self._sieves: list[Sieve] | None = None
        # A tokenizer that changes case, accents or spacing has done so to the rows too.
        core = text.strip()
        ids = tokenizer.encode(core, lang)
        self.is_unknown = tokenizer.unk_id in ids and tokenizer.unk_id != tokenizer.eos_id
        changed = tokenizer.decode(ids, keep_special=True).strip()
        self._forms = [text]
        if changed and changed != core and not self.is_unknown:
            self._forms.append(text.replace(core, changed))
        self._pattern = re.compile("|".join(map(re.escape, self._forms)))

    @cached_property
    def _spellings(self) -> pa.Array:
        return pc.replace_substring(spellings(self._tokenizer), b" ", b"")

    @cached_property
    def _lengths(self) -> Array:
        return np.asarray(pc.binary_length(self._spellings).to_numpy())

    def candidates(self, column: Ragged) -> Array:
        """Return, ascending, the rows that hold the text and perhaps a few others."""
        stretches = (_DOUBTFUL.split(form.replace(" ", "")) for form in self._forms)
        needles = {max(parts, key=len).encode() for parts in stretches}
        if b"" in needles:
            return np.arange(len(column))
        first, end = column.offsets[[0, -1]].tolist()
        if first == end:
            return np.empty(0, np.int64)
        with self._lock:
            if self._sieves is None:
                sample = column.values[first : end : (end - first) // _SAMPLE + 1]
                self._sieves = [Sieve(needle, self._spellings, sample) for needle in needles]
        rows = []
        for start in range(first, end, _BLOCK):
            for sieve in self._sieves:
                places = sieve.places(column.values, start, min(start + _BLOCK, end))
                rows.append(np.unique(column.offsets.searchsorted(places, "right") - 1))
        return np.unique(np.concatenate(rows))

    def within(self, ids: Array) -> tuple[int, int, int, str] | None:
        """Return the last four fields of a `Hit` in these ids, if there is one."""
        text = self._tokenizer.decode(ids, keep_special=True)
        matches = self._pattern.finditer(text)
        if not (match := next(matches, None)):
            return None
        bytes_before = len(text[: match.start()].replace(" ", "").encode())
        start = int(self._lengths[ids].cumsum().searchsorted(bytes_before, "right"))
        times, around = 1 + sum(1 for _ in matches), context(text, match.start(), len(match[0]))
        return min(start, len(ids) - 1), match.start(), times, around


class TextSearch:
    def __init__(self, view: View, text: str) -> None:
        check_text(text)
        self._view, self._text = view, text
        self._wanted: dict[tuple[int, str], _Wanted] = {}  # by side and language
        for group in np.unique(view.parts.groups).tolist():
            for side, lang in enumerate(view.groups[group].langs):
                if (side, lang) not in self._wanted:
                    tokenizer = view.tokenizers[view.columns[side]]
                    self._wanted[side, lang] = _Wanted(text, tokenizer, lang)

    @property
    def doubt(self) -> str | None:
        """What to tell a user who gets no hit, if the text may still have been in a row."""
        if not (self._wanted and all(wanted.is_unknown for wanted in self._wanted.values())):
            return None
        return (
            f"The tokenizer has no token for a part of {self._text!r:.80}, so a row that had this "
            "text has the unknown id there. Search for the other words."
        )

    def hits(self, threads: int | None = None) -> Iterator[Hit]:
        """Yield them in the order of the stored rows. Each thread maps one segment at a time."""
        parts = range(len(self._view.parts))
        if self._view.rows.segments.source.room is not None:
            threads = 1  # a stage may have room for no more
        threads = threads or min(_cores(), _MOST_THREADS)
        for first in parts[:: 4 * threads]:
            for hits in side_by_side(self._in_part, parts[first : first + 4 * threads], threads):
                yield from hits

    def _in_part(self, part: int) -> list[Hit]:
        parts = self._view.parts
        number, group = int(parts.segments[part]), int(parts.groups[part])
        segment = self._view.rows.segment(number)
        hits: dict[int, Hit] = {}  # by position
        for name, column in segment.ids.items():
            side = segment.schema.side_number(name)
            wanted = self._wanted[side, self._view.groups[group].langs[side]]
            tags = len(self._view.groups[group].prefixes[side])
            for position, row in self._in_view(part, wanted.candidates(column)):
                if position not in hits and (found := wanted.within(column[row][tags:])):
                    start = _ids_before(segment, row, side) + tags + found[0]
                    origin = group, int(segment.file[row]), int(segment.line[row])
                    hits[position] = Hit(position, *origin, side, start, *found[1:])
        return [hits[position] for position in sorted(hits)]

    def _in_view(self, part: int, rows: Array) -> Iterator[tuple[int, int]]:
        """Yield the view's positions of these rows of a segment, each with its row."""
        if not len(rows):
            return
        view, parts = self._view, self._view.parts
        positions = parts.all_positions(part)
        every = view.stored(positions) - view.rows.segments.edges[parts.segments[part]]
        chosen = np.isin(every, rows)
        yield from zip(positions[chosen].tolist(), every[chosen].tolist(), strict=True)


def _cores() -> int:
    """Only Linux says which of the machine's cores a process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _ids_before(segment: Rows, row: int, side: int) -> int:
    return sum(len(segment.ids[name][row]) for name in segment.schema.sides[:side])


def hits_table(view: View, hits: Sequence[Hit]) -> pa.Table:
    """Return the hits in the view's order, with names in place of numbers."""
    records = []
    for hit in sorted(hits):
        group = view.groups[hit.group]
        file = view.file_path(group.corpus, hit.file, group.langs[hit.side])
        names = {"corpus": group.corpus, "file": file, "side": view.columns[hit.side]}
        records.append(hit._asdict() | names | {"index": hit.position})
    columns = "index", "corpus", "file", "line", "side", "start", "char", "times", "context"
    texts = "corpus", "file", "side", "context"
    schema = pa.schema((x, pa.large_string() if x in texts else pa.int64()) for x in columns)
    return pa.Table.from_pylist(records, schema)
