"""The members of a tar or a zip, read where they lie.

A member goes by a path that leads through its archive, such as raw/news.tar.gz/dev/a.txt.
"""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from loaders.errors import InputError

LINK = -1  # in place of a member's size
_MAX_HEADER_BYTES = 1_000_000
_EXTENDED_HEADERS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)

Opener = Callable[[Path], AbstractContextManager[BinaryIO]]


def is_zip(archive: Path | str) -> bool:
    return str(archive).lower().endswith(".zip")


def _plain(name: str) -> str:
    return str(PurePosixPath(name)).lstrip("/")


@contextmanager
def reading_zip(path: Path) -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Fetch it again.") from None
    except (RuntimeError, ValueError) as error:  # a password, or a method that Python lacks
        raise InputError(f"Cannot read {path}: {error}. Unpack it and name the file.") from None


class _Header(tarfile.TarInfo):
    """Makes an error of a damaged or missing header, which `tarfile` takes for the end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise  # A block of zeros is the true end.
        except (tarfile.HeaderError, RecursionError) as error:  # headers that lead to headers
            raise tarfile.ReadError(f"in a tar, {error}") from None

    def _proc_member(self, archive: tarfile.TarFile) -> "_Header":
        """`tarfile` calls this before it reads an extended header, which it holds in memory."""
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError(f"in a tar, a header claims {self.size:,} bytes")
        return cast(_Header, super()._proc_member(archive))  # type: ignore[misc]


def tar_members(archive: Path, opened: Opener) -> Iterator[tuple[str, int, BinaryIO | None]]:
    """Each file's name, size and content, in one pass. `opened` decompresses."""
    with (
        opened(archive) as stream,
        tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, tarinfo=_Header) as tar,
    ):
        content = cast(BinaryIO, tar.fileobj)
        while member := tar.next():
            if member.isfile():
                yield _plain(member.name), member.size, cast(BinaryIO, tar.extractfile(member))
            elif member.issym() or member.islnk():
                yield _plain(member.name), LINK, None
            # `tarfile` would skip on past the file's end, for as long as the member claims to be.
            while (left := tar.offset - content.tell()) > 0:
                if not content.read(min(left, 1 << 16)):
                    raise tarfile.ReadError("unexpected end of data")
        # A compressed file's checksum is at the very end.
        while rest := content.read(1 << 16):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("other bytes follow the archive's end")


def members(archive: Path, opened: Opener) -> list[tuple[str, int]]:
    """Each file's name and size, in the archive's order."""
    if not is_zip(archive):
        return [(name, size) for name, size, _ in tar_members(archive, opened)]
    with reading_zip(archive), archive.open("rb") as file, zipfile.ZipFile(file) as zip_file:
        return [(_plain(x.filename), x.file_size) for x in zip_file.infolist() if not x.is_dir()]


@dataclass
class _Pass:
    """One pass through a tar, which can only be read forwards."""

    archive: Path
    members: Iterator[tuple[str, int, BinaryIO | None]]
    passed: set[str] = field(default_factory=set)

    def content(self, wanted: str) -> BinaryIO:
        for name, _, content in self.members:
            self.passed.add(name)
            if name == wanted and content:
                return content
        raise InputError(f"{self.archive} changed during the build. Build again.")


class _OpenArchives(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._zips: dict[Path, tuple[zipfile.ZipFile, dict[str, str]]] = {}
        self._idle: list[_Pass] = []

    @contextmanager
    def member(self, path: Path, opened: Opener) -> Iterator[BinaryIO]:
        archive = next(parent for parent in path.parents if parent.is_file())
        name = path.relative_to(archive).as_posix()
        if is_zip(archive):
            with reading_zip(path):
                if archive not in self._zips:
                    file = self.enter_context(archive.open("rb"))
                    zip_file = self.enter_context(zipfile.ZipFile(file))
                    self._zips[archive] = zip_file, {_plain(x): x for x in zip_file.namelist()}
                zip_file, spelt = self._zips[archive]
                content = zip_file.open(spelt[name])
            with content:
                yield cast(BinaryIO, content)
            return
        behind = [x for x in self._idle if x.archive == archive and name not in x.passed]
        if behind:
            self._idle.remove(nearest := max(behind, key=lambda x: len(x.passed)))
        else:
            nearest = _Pass(archive, tar_members(archive, opened))
        try:
            yield nearest.content(name)
        finally:
            self._idle = [*self._idle[-7:], nearest]


_KEPT = ContextVar[_OpenArchives | None]("archives", default=None)


@contextmanager
def kept_open() -> Iterator[None]:
    """Within this, a member that follows one that was read costs no new pass of their archive."""
    with _OpenArchives() as kept:
        kept.callback(_KEPT.reset, _KEPT.set(kept))
        yield


@contextmanager
def open_member(path: Path, opened: Opener) -> Iterator[BinaryIO]:
    with _OpenArchives() as fresh, (_KEPT.get() or fresh).member(path, opened) as content:
        yield content
