"""`corpusmill compare`: any number of artifacts in one table, with a column for each."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from corpusmill.formatting import printable, setting, table
from corpusmill.models import TRAIN
from corpusmill.report import tokens
from corpusmill.report.comparability import objections
from corpusmill.rules.reasons import in_order
from corpusmill.store.record import Record, token_count

_Measure = tuple[str, ...]  # the section, and then what is measured: the parts of its name
_SETTING, _SIZE, _DROPPED, _FIT = _SECTIONS = "setting", "size", "dropped", "fit"
_MOST_CHARS = 40  # of a setting in the text


def comparison(records: Sequence[Record], format: str) -> Iterator[str]:
    measures, notes = _measures(records), objections(records)
    titles = [record.title for record in records]
    named = {" ".join(measure[1:]): values for measure, values in measures.items()}
    if format == "json":
        artifacts = [
            {"artifact": title} | {name: values[number] for name, values in named.items()}
            for number, title in enumerate(titles)
        ]
        yield from json.dumps({"artifacts": artifacts, "notes": notes}, indent=1).splitlines()
    elif format == "csv":
        yield _csv_line(["artifact", *named])
        yield from map(_csv_line, zip(titles, *named.values(), strict=True))
        for note in notes:
            print(printable(note), file=sys.stderr)
    else:
        cells = ([name, *map(_cell, values)] for name, values in named.items())
        yield from table([["", *titles], *cells])
        if len(records) > 1:
            yield from ("", *(notes or [_all_is_well(records[0])]))


def _all_is_well(first: Record) -> str:
    if first.manifest.splits.keys() <= {TRAIN}:
        return "All have the same vocabulary, and none has an evaluation split."
    return "All have the same vocabulary and evaluation rows, of which no train has any."


def _measures(records: Sequence[Record]) -> dict[_Measure, list[Any]]:
    """Return each artifact's value, of the counts that any has and the settings that differ."""
    every = [dict(_of_artifact(record)) for record in records]
    names = dict.fromkeys(measure for measures in every for measure in measures)
    found = {}
    for measure in sorted(names, key=lambda measure: _SECTIONS.index(measure[0])):
        absent = 0 if measure[0] == _DROPPED else None
        values = [measures.get(measure, absent) for measures in every]
        # An older recipe lacks the keys that came later, which were off in its build.
        distinct = {json.dumps(False if value is None else value) for value in values}
        if measure[0] != _SETTING or len(distinct) > 1:
            found[measure] = values
    return found


def _of_artifact(record: Record) -> Iterator[tuple[_Measure, Any]]:
    manifest = record.manifest
    yield from (((_SETTING, key), value) for key, value in record.settings().items())
    for split, accounts in manifest.splits.items():
        yield (_SIZE, split, "rows"), sum(account.kept for account in accounts)
        yield (_SIZE, split, "tokens"), token_count(accounts)
        dropped = Counter[tuple[str, str]]()
        for account in accounts:
            corpus = manifest.groups[account.group].corpus
            dropped.update({(why, corpus): rows for why, rows in account.dropped.items()})
        for reason in in_order(why for why, _ in dropped):
            for (why, corpus), rows in dropped.items():
                if why == reason:
                    yield (_DROPPED, split, "dropped as", why, "from", corpus), rows
    for side in manifest.columns:
        yield (_FIT, side, "vocabulary"), len(record.tokenizer(side))
    for fit in tokens.fits(record, record.main_split):
        rate = fit.per_unit and round(fit.per_unit, 3)
        yield (_FIT, fit.column, fit.lang, "tokens per", fit.unit), rate


def _cell(value: Any) -> str | int:
    if type(value) is int:
        return value
    text = "-" if value is None else setting(value)
    return text if len(text) <= _MOST_CHARS else f"…{text[-_MOST_CHARS:]}"


def _csv_line(values: Sequence[Any]) -> str:
    line = io.StringIO()
    cells = (json.dumps(x) if isinstance(x, list | bool) else x for x in values)
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()
