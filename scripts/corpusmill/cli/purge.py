"""`corpusmill purge`: list all that holds a blocked row, and delete it."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from corpusmill.errors import explain
from corpusmill.formatting import and_more, counted, indented
from corpusmill.locks import lock_work
from corpusmill.planning.plan import DOWNLOADS
from corpusmill.remote.copies import discard
from corpusmill.removal.holdings import BlockedRows, Holdings, RawRow
from corpusmill.removal.intermediates import Intermediates
from corpusmill.removal.stores import PurgedStore, StoredVersion, opened_store
from corpusmill.store.keeping import delete_paths, versions_read_by
from loaders.errors import InputError
from loaders.format.manifest import POOL
from loaders.format.reference import LAST, TAGS

_MOST_LINES = 10  # that are named of one raw file


@dataclass
class _Findings:
    versions: dict[StoredVersion, Holdings] = field(default_factory=dict)  # that hold a row
    segments: set[str] = field(default_factory=set)  # of the pool
    intermediates: list[Intermediates] = field(default_factory=list)
    downloads: set[Path] = field(default_factory=set)
    raw: set[RawRow] = field(default_factory=set)
    searched: int = 0  # versions
    notes: list[str] = field(default_factory=list)  # on what could not be searched in full
    failures: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        """These are the files of the work folders that hold a row."""
        outputs = (found.work / output for found in self.intermediates for output in found.holding)
        return [*sorted(outputs), *sorted(self.downloads)]


def purge(block_list: Path, place: str, *, delete: bool) -> Iterator[str]:
    if not block_list.is_file():
        raise InputError(f"There is no file {block_list}. `corpusmill search --block` writes one.")
    blocked = BlockedRows(block_list)
    with opened_store(place) as store, ExitStack() as locks:
        for work in store.work_folders() if delete else ():
            locks.enter_context(lock_work(work))  # so no build adds to what is found
        found = _findings(store, blocked)
        lines = list(_listing(store, found))
        if delete:  # before anything is printed, as a closed pipe would end this
            store.delete(found.segments, found.versions)
            for copy in found.downloads:
                discard(copy)
            delete_paths(path for of_work in found.intermediates for path in of_work.files())
    yield from lines
    yield _outcome(found, place, delete)
    yield from _raw_files(found.raw)
    yield from found.notes
    if found.failures:
        raise InputError("\n".join(found.failures))


def _findings(store: PurgedStore, blocked: BlockedRows) -> _Findings:
    found, listed, staying = _Findings(), set[str](), set[str]()
    built_on: dict[StoredVersion, set[str]] = {}  # of each version that stays
    for version in store.versions():
        try:
            record = store.record(version)
            holdings = blocked.holdings(record)
        except (InputError, OSError) as error:
            found.failures.append(f"{version} was not searched: {explain(error, 'It') or error}")
            continue
        found.searched += 1
        found.raw |= holdings.raw
        listed |= record.manifest.files.keys()
        if holdings.rows:
            found.versions[version] = holdings
            found.segments |= holdings.segments
        else:
            staying |= record.manifest.files.keys()
            built_on[version] = versions_read_by(record.recipe)
            if holdings.has_taught_vocabulary:
                found.notes.append(
                    f"{version} stays, as it dropped its blocked rows, but its vocabulary learnt "
                    "from them first. If their words must go too, delete that version."
                )
        if holdings.doubt:
            found.notes.append(f"{version} may still hold a blocked row: {holdings.doubt}.")
    found.notes += (
        f"{version} stays, but was built on {gone}, and so cannot be rebuilt. If it took that "
        "vocabulary and the words of a blocked row must go too, delete that version."
        for version, bases in built_on.items()
        for gone in found.versions
        if gone.version in bases
    )
    found.segments = (found.segments & store.pooled()) - staying
    if not found.failures:
        unlisted = (f"{POOL}/{Path(name).name}" for name in sorted(store.pooled() - listed))
        found.notes += _strays(store, [*store.leftovers(), *unlisted])
    for work in store.work_folders():
        of_work = Intermediates.of(work, blocked.block_list)
        found.intermediates.append(of_work)
        paths = (row.path.resolve() for row in found.raw if row.path)
        found.downloads |= {path for path in paths if path.is_relative_to(work / DOWNLOADS)}
        if of_work.unsearched:
            found.notes.append(
                f"Not searched, as it is not known what they were made of: {of_work.unsearched[0]}"
                f"{and_more(len(of_work.unsearched) - 1)} in {work}. That folder is safe to delete."
            )
    return found


def _strays(store: PurgedStore, names: list[str]) -> Iterator[str]:
    """No command frees them in a bucket, so there the user needs every name."""
    opening = "Not searched, as no version has them"
    if names and store.has_gc:
        listed = names[0] + and_more(len(names) - 1)
        yield f"{opening}: {listed}. `corpusmill gc --yes` deletes them."
    elif names:
        yield f"{opening}. If no `push` is running, delete these from the bucket:"
        yield from indented(names)


def _listing(store: PurgedStore, found: _Findings) -> Iterator[str]:
    for version, holdings in found.versions.items():
        yield f"{version} holds {counted(holdings.rows, 'blocked row')}"
        lines, pointers = sorted(holdings.segments), store.pointers(version)
        lines += (f"the tag {x.removeprefix(f'{TAGS}/')} goes too" for x in pointers if x != LAST)
        if LAST in pointers:
            lines.append(f"it is the last build, so {version.dataset} has none until you build")
        if use := store.recent_use(version):
            lines.append(use)
        yield from indented(lines)
    if found.files:
        yield "Intermediates with a blocked row's text, ids or words"
        yield from indented(map(str, found.files))


def _outcome(found: _Findings, place: str, delete: bool) -> str:
    if not (found.versions or found.files):
        return f"Found no blocked row in {place}, which has {counted(found.searched, 'version')}."
    segments = {name for holdings in found.versions.values() for name in holdings.segments}
    what = (
        f"{len(found.versions):,} of {counted(found.searched, 'version')}, with "
        f"{counted(len(segments), 'segment')} that held one, and "
        f"{counted(len(found.files), 'intermediate')}"
    )
    return f"Deleted {what}." if delete else f"Would delete {what}. Pass --yes to do so."


def _raw_files(rows: set[RawRow]) -> Iterator[str]:
    unchanged = {row.name for row in rows if row.path}
    if rows:
        yield "Raw files are yours to edit or delete. Until then, a build copies them to `work`."
    for name in sorted({row.name for row in rows}):
        lines = sorted(
            {x.line for x in rows if x.name == name and (x.path or name not in unchanged)}
        )
        shown = ", ".join(map(str, lines[:_MOST_LINES])) + and_more(len(lines) - _MOST_LINES)
        state = "" if name in unchanged else " (when it was read: it has changed or is not here)"
        yield f"  {name}: {'line' if len(lines) == 1 else 'lines'} {shown}{state}"
