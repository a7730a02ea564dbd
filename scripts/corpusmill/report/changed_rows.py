"""`corpusmill diff --rows`: each row whose fate is not the same in two artifacts.

A row of a file that both read is known by its place. Where a file changed, lines have moved, so its
rows are known by their text.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.arrays import text_hashes
from corpusmill.cleaning.verdicts import KEPT
from corpusmill.formatting import counted
from corpusmill.input_names import recorded_content_name
from corpusmill.report.quoting import Quoter
from corpusmill.report.runs import StoredRun, stored_runs
from corpusmill.report.shown import ShownRow, row_lines
from corpusmill.store.record import Record
from loaders.format.columns import Array
from loaders.format.rows import Rows

_GroupName = tuple[str, tuple[str, ...]]  # its corpus and languages
_Quoters = tuple[Quoter, Quoter]  # of the old artifact and the new
_BLOCK = 4096  # rows whose text is held at once
_ABSENT = "absent"


def changed_rows(old: Record, new: Record, limit: int) -> Iterator[str]:
    counts, shown = Counter[tuple[str, str]](), dict[tuple[str, str], list[ShownRow]]()
    old_runs, new_runs = list(stored_runs(old)), list(stored_runs(new))
    before, after = _unshared(old_runs, new_runs), _unshared(new_runs, old_runs)
    quoters = Quoter(old), Quoter(new)
    for name in before | after:
        runs = before.get(name, []), after.get(name, [])
        for change, count, rows in _changes(*runs, quoters, limit):
            counts[change] += count
            shown[change] = (shown.get(change, []) + rows)[:limit]
    if not counts:
        yield from ("", "Rows: the same")
    for change, count in counts.most_common():
        yield from ("", f"Were {change[0]}, and are now {change[1]}: {counted(count, 'row')}")
        for row in shown[change]:
            yield from row_lines(row)
        if count > limit > 0:
            yield f"  and {count - limit:,} more, which --limit shows"
    for note in (note for quoter in quoters for note in quoter.notes()):
        yield from ("", note)


def _unshared(runs: list[StoredRun], others: list[StoredRun]) -> dict[_GroupName, list[StoredRun]]:
    """Return the runs, but for the segments that `others` have in the same split and group."""

    def place(run: StoredRun) -> tuple[object, ...]:
        return run.stored.segment_name, run.rows, run.split, run.group.corpus, run.group.langs

    spare = Counter(place(run) for run in others if run.stored.segment_name)
    found: dict[_GroupName, list[StoredRun]] = {}
    for run in runs:
        spare[place(run)] -= 1
        if spare[place(run)] < 0:
            found.setdefault((run.group.corpus, run.group.langs), []).append(run)
    return found


def _changes(
    old: list[StoredRun], new: list[StoredRun], quoters: _Quoters, limit: int
) -> Iterator[tuple[tuple[str, str], int, list[ShownRow]]]:
    """Yield each change that adds or removes rows of one group, its count and its first rows."""
    runs, fates = old + new, {_ABSENT: 0}
    starts = np.cumsum([0, *(len(run) for run in runs)])
    codes = np.concatenate([_fates(run, fates) for run in runs])
    keys, is_new = _keys(old, new, quoters, starts), np.arange(starts[-1]) >= starts[len(old)]

    left = np.flatnonzero(_partners(_mixed(keys) + codes, is_new) < 0)
    partners = _partners(keys[left], is_new[left])
    is_first = (partners < 0) | ~is_new[left]
    rows, others = left[is_first], np.where(partners < 0, -1, left[partners])[is_first]
    was = np.where(is_new[rows], 0, codes[rows])
    now = np.where(is_new[rows], codes[rows], np.where(others < 0, 0, codes[others]))
    changes, names = was.astype(np.int64) * len(fates) + now, list(fates)
    for change in np.unique(changes).tolist():
        before, after = (names[code] for code in divmod(change, len(fates)))
        if before.startswith("in ") or after.startswith("in "):
            # A dropped row has its exact text, where a kept one may only be decoded.
            chosen = (others if after.startswith("dropped") else rows)[changes == change]
            numbers = starts.searchsorted(chosen[:limit], "right") - 1
            places = zip(numbers.tolist(), (chosen[:limit] - starts[numbers]).tolist(), strict=True)
            shown = [quoters[n >= len(old)].quoted(runs[n].shown(i)) for n, i in places]
            yield (before, after), len(chosen), shown


def _fates(run: StoredRun, fates: dict[str, int]) -> Array:
    """uint16 [rows]. `fates` numbers them, and gets the new ones."""
    codes, reasons = run.verdicts()
    names = (f"in {run.split}" if why == KEPT else f"dropped as {why}" for why in reasons)
    return np.array([fates.setdefault(name, len(fates)) for name in names], np.uint16)[codes]


def _keys(old: list[StoredRun], new: list[StoredRun], quoters: _Quoters, starts: Array) -> Array:
    """uint64 [rows of all runs]: equal for a row that both artifacts read."""
    runs = old + new
    files = [
        _file_keys(of_artifact[0]) if of_artifact else np.empty(0, np.uint64)
        for of_artifact in (old, new)
    ]
    shared = np.intersect1d(files[0], files[1])
    of_rows = [files[n >= len(old)][run.part_of(run.stored.file)] for n, run in enumerate(runs)]
    keys = np.concatenate(of_rows)
    is_changed = ~np.isin(keys, shared)
    keys ^= _mixed(np.concatenate([run.part_of(run.stored.line) for run in runs]))
    if not (is_changed[: starts[len(old)]].any() and is_changed[starts[len(old)] :].any()):
        return keys  # files only came, or only went
    # Both sides must give the same kind of text for a row.
    decoded = {run.split for run in runs if isinstance(run.stored, Rows) and not run.stored.text}
    if len({run.record.manifest.has_unhooked_text for run in runs}) > 1:
        decoded = {run.split for run in runs}
    for number, (run, start) in enumerate(zip(runs, starts.tolist(), strict=False)):
        rows = np.flatnonzero(is_changed[start : start + len(run)])
        for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
            if isinstance(run.stored, Rows):
                texts = [run.kept_texts(row, run.split in decoded) for row in block.tolist()]
            else:
                found = [quoters[number >= len(old)].quoted(run.shown(x)) for x in block.tolist()]
                # A row without text stays known by its place, and so has no partner.
                block = block[[not row.unquoted for row in found]]
                texts = [[x.text() for x in row.sides] for row in found if not row.unquoted]
            # Many tokenizers do not keep white space.
            keys[start + block] = _hashes(["".join("\0".join(sides).split()) for sides in texts])
    return keys


def _file_keys(run: StoredRun) -> Array:
    """uint64, by file number, from its content."""
    times, names = Counter[str](), []
    for source in run.record.recipe["inputs"][run.group.corpus]:
        name = " ".join(recorded_content_name(source, lang) for lang in run.group.langs)
        times[name] += 1
        names.append(f"{name} {times[name]}")
    return _hashes(names)


def _hashes(texts: list[str]) -> Array:
    return text_hashes(pa.array(texts, pa.large_string()))[:, 0]


def _mixed(numbers: Array) -> Array:
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(mixed ^ mixed >> np.uint64(32))


def _partners(keys: Array, is_new: Array) -> Array:
    """For the nth old row with some key, the nth new row with it, and the other way; or -1.

    The old rows come first.
    """
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    firsts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]][: len(keys)])
    sizes = np.diff(firsts, append=len(keys))
    news = np.add.reduceat(is_new[order], firsts, dtype=np.int64)
    pairs = np.minimum(news, sizes - news)
    olds = np.repeat(firsts - (pairs.cumsum() - pairs), pairs) + np.arange(pairs.sum())
    one, other = order[olds], order[olds + np.repeat(sizes - news, pairs)]
    found = np.full(len(keys), -1)
    found[one], found[other] = other, one
    return found
