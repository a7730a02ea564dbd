"""Where an artifact's files are: a folder, or an object store."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, Protocol, TypeVar

from loaders.errors import InputError
from loaders.format.checking import check_once
from loaders.format.manifest import MANIFEST, Manifest, Stored, check_files, damaged, digest
from loaders.format.segment_file import head_digest

T = TypeVar("T")

# Maps files that lie in this folder, and later calls back when it has done with them.
Opener = Callable[[Path, Callable[[], object]], T]

WRONG_HEAD = "is damaged: the digest of its head is not the manifest's"

_BLOCK = 4096


def in_blocks(size: Any) -> Any:
    """Return the room that files of these sizes take."""
    return -(-size // _BLOCK) * _BLOCK


class Head(NamedTuple):
    """The start of a segment's file, as the manifest lists it."""

    name: str
    size: int
    digest: str


class SegmentSource(Protocol):
    """What a segmented split reads its files through. Names are the manifest's."""

    @property
    def room(self) -> int | None:
        """The most bytes of segments that can be open on this node."""

    def check_room(self, needed: int, what: str) -> None: ...

    @property
    def is_room_wanted(self) -> Callable[[], bool]:
        """Whether a process of the node waits for room. The function keeps no stage alive."""

    def heads(self, heads: Sequence[Head]) -> list[bytes]: ...

    def open(self, names: Sequence[str], opener: Opener[T]) -> T: ...

    def bring(self, names: Sequence[str], stop: Event) -> None:
        """Read them in order, so that a random read of them is fast later. It raises nothing."""


class Origin(ABC):
    attempts = 1  # at a file whose digest is wrong

    @abstractmethod
    def manifest_bytes(self) -> int: ...

    @abstractmethod
    def check(self, manifest: Manifest) -> None:
        """Refuse a missing or cut file, where that can be seen at little cost."""

    @abstractmethod
    def damaged(self, name: str, fault: str) -> InputError: ...

    @abstractmethod
    def _copy(self, name: str, target: Path) -> None: ...

    @abstractmethod
    def _start(self, name: str, size: int) -> bytes: ...

    def copy(self, name: str, target: Path, stored: Stored | None) -> None:
        """Copy a file, and check its digest.

        It is written, and never mapped, so that a full folder is an error and not a SIGBUS.
        """
        for _ in range(self.attempts):
            self._copy(name, target)
            if stored is None or digest(target) == stored.blake3:
                return
        raise self.damaged(name, "is damaged: its copy's digest is not the manifest's")

    def head(self, head: Head) -> bytes:
        for _ in range(self.attempts):
            if head_digest(content := self._start(head.name, head.size)) == head.digest:
                return content
        raise self.damaged(head.name, WRONG_HEAD)


@dataclass(frozen=True)
class ArtifactFolder(Origin):
    path: Path
    # The files whose digests are to be checked before they are read. Each leaves when it has been.
    unchecked: dict[str, Stored] = field(default_factory=dict, compare=False, repr=False)
    room = None

    def __str__(self) -> str:
        return str(self.path)

    def manifest_bytes(self) -> int:
        return (self.path / MANIFEST).stat().st_size

    def check(self, manifest: Manifest) -> None:
        check_files(self.path, manifest, digests=False)

    def check_digests(self, names: Iterable[str]) -> None:
        for name in names:
            if stored := self.unchecked.get(name):
                check_once(self.path / name, stored)
                self.unchecked.pop(name, None)

    def check_room(self, needed: int, what: str) -> None:
        """The page cache makes room by itself."""

    @staticmethod
    def is_room_wanted() -> bool:
        return False

    def heads(self, heads: Sequence[Head]) -> list[bytes]:
        return [self.head(head) for head in heads]

    def damaged(self, name: str, fault: str) -> InputError:
        return damaged(self.path / name, fault)

    def open(self, names: Sequence[str], opener: Opener[T]) -> T:
        try:
            self.check_digests(names)
            return opener(self.path, lambda: None)
        except FileNotFoundError as error:
            raise damaged(Path(error.filename), "is missing") from None

    def bring(self, names: Sequence[str], stop: Event) -> None:
        # Into the page cache, with no copy. `open` will meet a failure again, and say so.
        with suppress(OSError, InputError), Path(os.devnull).open("wb") as nowhere:
            for name in takewhile(lambda _: not stop.is_set(), names):
                self.check_digests([name])
                with (self.path / name).open("rb") as file:
                    while not stop.is_set() and os.sendfile(
                        nowhere.fileno(), file.fileno(), None, 2**24
                    ):
                        pass

    def _copy(self, name: str, target: Path) -> None:
        try:
            shutil.copyfile(self.path / name, target)
        except FileNotFoundError:
            if not (self.path / name).exists():
                raise self.damaged(name, "is missing") from None
            raise

    def _start(self, name: str, size: int) -> bytes:
        try:
            with (self.path / name).open("rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # and no further
                return file.read(size)
        except FileNotFoundError:
            raise self.damaged(name, "is missing") from None
