"""A receipt for each task's output: which run made it, from what, and its checksums.

A key says what an output should be made of. Its receipt says whether the file that is there still
is that: whole, and made from the very inputs that are there now.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from corpusmill.files import names_in, read_checked, write_checked
from corpusmill.keys import short_digest
from loaders.errors import InputError
from loaders.format.manifest import digest

RECEIPTS = "receipts"

_CHUNK_BYTES = 2**22
_NAMES = "names "  # a folder may gain unrelated ones, such as a log, while a build runs


@dataclass(frozen=True)
class Checksums:
    """A file's content, by chunks, so that whoever reads a slice of it need check only that."""

    bytes: int
    mtime_ns: int
    chunks: list[str]

    @classmethod
    def of(cls, path: Path) -> "Checksums":
        status = path.stat()
        count = -(-status.st_size // _CHUNK_BYTES)
        return cls(status.st_size, status.st_mtime_ns, _hashed(path, range(count)))

    def match(self, path: Path, index: int = 0, count: int = 1) -> bool:
        """Read the `index`th of `count` even slices, and a chunk on either side of it."""
        total = len(self.chunks)
        start, stop = max(total * index // count - 1, 0), total * (index + 1) // count + 2
        try:
            return path.stat().st_size == self.bytes and self.chunks[start:stop] == _hashed(
                path, range(start, min(stop, total))
            )
        except OSError:
            return False

    def match_quickly(self, path: Path) -> bool:
        """Read the file only if it was written to, touched or copied."""
        with suppress(OSError):
            status = path.stat()
            if (status.st_size, status.st_mtime_ns) == (self.bytes, self.mtime_ns):
                return True
        if not self.match(path):
            return False
        with suppress(OSError):  # so that the next plan need not read it
            os.utime(path, ns=(self.mtime_ns, self.mtime_ns))
        return True


def _hashed(path: Path, chunks: range) -> list[str]:
    buffer = memoryview(bytearray(min(_CHUNK_BYTES, path.stat().st_size)))
    with path.open("rb") as file:
        file.seek(chunks.start * _CHUNK_BYTES)
        return [xxh3_64_hexdigest(buffer[: file.readinto(buffer)]) for _ in chunks]


class StoredFile(NamedTuple):
    """One that a task wrote outside the work folder."""

    path: str
    blake3: str
    bytes: int
    mtime_ns: int

    def is_intact(self, *, quickly: bool) -> bool:
        """`quickly` reads it only if it was written to, touched or copied."""
        try:
            status = (path := Path(self.path)).stat()
            is_untouched = (status.st_size, status.st_mtime_ns) == (self.bytes, self.mtime_ns)
            if not (quickly and is_untouched) and digest(path) != self.blake3:
                return False
        except OSError:
            return False
        if not is_untouched:
            with suppress(OSError):  # so that the next plan need not read it
                os.utime(path, ns=(self.mtime_ns, self.mtime_ns))
        return True


@dataclass(frozen=True)
class Findings:
    """What a stage may return, beside writing its output."""

    warnings: list[str] = field(default_factory=list)  # every build that uses it ends with these
    # `state_of` each path that a hook read, here or upstream, and that no key covers.
    unlisted: dict[str, str | None] = field(default_factory=dict)
    hook: str = ""  # whose they are: they say nothing of a copy of it elsewhere
    stored: list[StoredFile] = field(default_factory=list)
    # Warnings with "{count}" in them, and this task's part of that count.
    counted: dict[str, int] = field(default_factory=dict)

    @property
    def stored_files(self) -> list[StoredFile]:
        """JSON returns them as lists."""
        return [StoredFile(*entry) for entry in self.stored]

    def is_stored(self, store: Path, *, quickly: bool = True) -> bool:
        """Whether those files are still intact, and in this store."""
        return all(
            Path(file.path).is_relative_to(store) and file.is_intact(quickly=quickly)
            for file in self.stored_files
        )


def state_of(path: Path, digest_of: Callable[[Path], str] = digest) -> str | None:
    """A file's digest, a folder's names, when a library was installed, or None for nothing."""
    with suppress(OSError):
        if path.is_dir():
            return _NAMES + short_digest(json.dumps(sorted(names_in(path))).encode())
        if path.is_file():
            return str(path.stat().st_mtime_ns) if is_installed(path) else digest_of(path)
    return None


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def changed_during_the_build(path: str) -> InputError:
    return InputError(f"{path}, which the hook reads, changed during the build. Build again.")


def with_upstream(findings: Findings, inputs: Iterable["Receipt"]) -> Findings:
    """So the task where two shards meet finds out if their hooks saw different files."""
    unlisted = dict(findings.unlisted)
    for path, state in (item for x in inputs for item in x.findings.unlisted.items()):
        if unlisted.setdefault(path, state) != state and not (state or "").startswith(_NAMES):
            raise changed_during_the_build(path)
    return replace(findings, unlisted=unlisted)


@dataclass(frozen=True)
class Receipt:
    run: str
    made_from: str  # `lineage` of its inputs' receipts
    checksums: Checksums
    findings: Findings
    inputs: list[str] | None = None  # by which `purge` follows a row. Older releases left them out

    def write(self, work: Path, output: str) -> None:
        write_checked(receipt_path(work, output), asdict(self))

    @classmethod
    def read(cls, work: Path, output: str) -> "Receipt | None":
        if (fields := read_checked(receipt_path(work, output))) is None:
            return None
        checksums, findings = Checksums(**fields["checksums"]), Findings(**fields["findings"])
        return cls(fields["run"], fields["made_from"], checksums, findings, fields.get("inputs"))


def findings_of(work: Path, outputs: Iterable[str]) -> list[Findings]:
    names_in(work / RECEIPTS)
    return [receipt.findings for x in outputs if (receipt := Receipt.read(work, x))]


def warnings_of(findings: Iterable[Findings]) -> list[str]:
    """Each once, with its count over all tasks."""
    texts, counts = list[str](), Counter[str]()
    for of_task in findings:
        texts += of_task.warnings
        counts.update(of_task.counted)
    texts += (text.replace("{count}", f"{count:,}") for text, count in counts.items())
    return list(dict.fromkeys(texts))


def receipt_path(work: Path, output: str) -> Path:
    return work / RECEIPTS / output.rpartition("/")[2]


def lineage(inputs: Iterable[Receipt]) -> str:
    """It changes whenever an input is made again, even with the same bytes: whatever read the
    earlier file may have read it damaged."""
    return short_digest(json.dumps([receipt.run for receipt in inputs]).encode())
