"""A receipt for each task's output: which run made it, from what, and its checksums.

A key says what an output should be made of. Its receipt says whether the file that is there still
is that: whole, and made from the very inputs that are there now.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from corpusmill.files import read_checked, write_checked
from corpusmill.keys import short_digest

RECEIPTS = "receipts"

_CHUNK_BYTES = 2**22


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


@dataclass(frozen=True)
class Findings:
    """What a stage may return, beside writing its output."""

    warnings: list[str] = field(default_factory=list)  # every build that uses it ends with these
    # What a hook read though `preprocess.files` does not list it: each path's digest, or None
    # where there was no such file. They are that hook's, and say nothing of a copy elsewhere.
    unlisted: dict[str, str | None] = field(default_factory=dict)
    hook: str = ""


@dataclass(frozen=True)
class Receipt:
    run: str
    made_from: str  # `lineage` of its inputs' receipts
    checksums: Checksums
    findings: Findings

    def write(self, work: Path, output: str) -> None:
        write_checked(receipt_path(work, output), asdict(self))

    @classmethod
    def read(cls, work: Path, output: str) -> "Receipt | None":
        if (fields := read_checked(receipt_path(work, output))) is None:
            return None
        checksums, findings = Checksums(**fields["checksums"]), Findings(**fields["findings"])
        return cls(fields["run"], fields["made_from"], checksums, findings)


def receipt_path(work: Path, output: str) -> Path:
    return work / RECEIPTS / output.rpartition("/")[2]


def lineage(inputs: Iterable[Receipt]) -> str:
    """It changes whenever an input is made again, even with the same bytes: whatever read the
    earlier file may have read it damaged."""
    return short_digest(json.dumps([receipt.run for receipt in inputs]).encode())
