"""`corpusmill search`: the rows that hold a text, and blocking them."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.formatting import counted, json_array_lines, printable
from corpusmill.matching.blocklist import add_to_block_list, check_block_list
from corpusmill.removal.blocking import block_lines
from corpusmill.removal.finding import FoundRow, VersionSearch
from corpusmill.store.record import Record
from loaders.views.search import check_text


def search(
    record: Record, text: str, *, as_json: bool, limit: int | None, block: Path | None
) -> Iterator[str]:
    """With `as_json`, the lines are those of one array, and the rest goes to standard error."""
    check_text(text)
    if block:
        check_block_list(block)
    searching, counts = VersionSearch(record, text), Counter[str]()
    rows: Iterable[FoundRow] = searching.rows()
    blocked = []
    if block and (rows := list(rows)):  # before anything is printed, as a closed pipe would end it
        blocked = list(_blocked(record, text, rows, block))
    shown = _first_rows(rows, limit, counts)
    if as_json:
        yield from json_array_lines(_fields(record, row) for row in shown)
    else:
        for row in shown:
            yield from _lines(_fields(record, row), _fate(row))
    ending = [*_summary(record, counts, limit), *searching.notes, *blocked]
    if as_json:
        print(*map(printable, ending), sep="\n", file=sys.stderr)
    else:
        yield from ending


def _first_rows(
    rows: Iterable[FoundRow], limit: int | None, counts: Counter[str]
) -> Iterator[FoundRow]:
    """Yield up to `limit` rows, and count all of them by their fate."""
    for number, row in enumerate(rows):
        counts[_fate(row)] += 1
        if limit is None or number < limit:
            yield row


def _fate(row: FoundRow) -> str:
    if row.reason != KEPT:
        return f"dropped as {row.reason}"
    return f"in {row.split}" if row.index is not None else f"in {row.split} without these words"


def _fields(record: Record, row: FoundRow) -> dict[str, Any]:
    group = record.manifest.groups[row.origin.group]
    return {
        "split": row.split,
        "reason": None if row.reason == KEPT else row.reason,
        "index": row.index,
        "corpus": group.corpus,
        "file": record.origin(group.corpus, row.origin.file, group.langs[row.side]),
        "line": row.origin.line,
        "side": record.manifest.columns[row.side],
        "start": row.start,
        "char": row.char,
        "context": row.context or None,
    }


def _lines(fields: dict[str, Any], fate: str) -> Iterator[str]:
    if fields["index"] is not None:
        fate = f"{fields['split']}[{fields['index']}], from token {fields['start']:,}"
    yield f"{fields['file']}:{fields['line']} ({fields['corpus']}): {fate}"
    if fields["context"]:
        yield f"  {fields['context']}"


def _summary(record: Record, counts: Counter[str], limit: int | None) -> Iterator[str]:
    if not counts:
        yield f"No row of {record.title} holds that text."
        return
    if limit is not None and counts.total() > limit:
        yield f"and {counts.total() - limit:,} more, which --limit or --json shows"
    by_fate = ", ".join(f"{rows:,} {fate}" for fate, rows in counts.items())
    yield f"{record.title}: {counted(counts.total(), 'row')} with that text: {by_fate}."


def _blocked(record: Record, text: str, found: list[FoundRow], path: Path) -> Iterator[str]:
    added = add_to_block_list(path, block_lines(record, text, found))
    yield f"Blocked {counted(len(found), 'row')}: {path} has {counted(added, 'new line')}."
    yield (
        f"To remove them, name that file under `clean.block` in every dataset, build, and run "
        f"`corpusmill purge {path}`."
    )
