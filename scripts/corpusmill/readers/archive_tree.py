"""Looking up names and globs in an archive, as in a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from corpusmill.config.recipe import Member
from corpusmill.files import read_checked, write_checked
from corpusmill.keys import short_digest
from corpusmill.readers import archives
from corpusmill.readers.paths import Tree
from corpusmill.readers.streams import is_tar, listed, opened, refuse_pointer, without_litter
from loaders.errors import InputError
from loaders.format.stamps import is_settled, stamp


class ArchiveTree(Tree):
    def __init__(self, archive: Path, cache: Path) -> None:
        super().__init__(archive)
        self.archive, every = archive, _members(archive, cache)
        self.names = without_litter(name for name, _ in every)
        self._times = Counter(name for name, _ in every)
        self._files = {self.root + name: (size, at) for at, (name, size) in enumerate(every)}
        self._folders = {str(folder) for path in self._files for folder in Path(path).parents}

    def absolute(self, name: str) -> str:
        return str(Path(self.root, name.lstrip("/")))

    def is_file(self, path: str) -> bool:
        return path in self._files

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def exists(self, path: str) -> bool:
        return self.is_file(path) or self.is_folder(path)

    def below(self, folder: str) -> Iterator[str]:
        return (path for x in self.names if (path := self.root + x).startswith(f"{folder}/"))

    def glob(self, pattern: str) -> list[str]:
        parts = PurePosixPath(pattern.lstrip("/")).parts
        return [name for name in self.names if _fits(name.split("/"), parts)]

    def missing(self, path: str) -> InputError:
        return InputError(
            f"{self.archive} has no member {path.removeprefix(self.root)!r}. It holds "
            f"{listed(self.names)}. Correct `member`, in which only ** crosses folders."
        )

    def member(self, path: Path) -> Member:
        name, (size, position) = str(path).removeprefix(self.root), self._files[str(path)]
        for is_so, fault in (
            (size == archives.LINK, "is a link. Name the member that it leads to"),
            (self._times[name] > 1, "is there twice. Unpack the archive and name the file"),
            (is_tar(name) or archives.is_zip(name), "is an archive itself. Unpack the outer one"),
            (name != name.encode(errors="replace").decode(), "has a name that is not UTF-8"),
        ):
            if is_so:
                raise InputError(f"In {self.archive}, {name!r} {fault}, or narrow `member`.")
        return Member(name=name, bytes=size, position=position)


def _fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not (names and patterns):
        return not (names or patterns)
    if patterns[0] == "**":
        return len(patterns) == 1 or any(_fits(names[n:], patterns[1:]) for n in range(len(names)))
    return fnmatchcase(names[0], patterns[0]) and _fits(names[1:], patterns[1:])


def _members(archive: Path, cache: Path) -> list[tuple[str, int]]:
    """A tar has no index, so its list is kept for as long as the file stays the same."""
    status, note = archive.stat(), cache / "members" / short_digest(bytes(archive))
    if (kept := read_checked(note)) and kept["stamp"] == stamp(status):
        return [(name, size) for name, size in kept["members"]]
    refuse_pointer(archive)
    may_keep, found = is_settled(status), archives.members(archive, opened)
    if may_keep:
        with suppress(OSError):
            write_checked(note, {"stamp": stamp(status), "members": found})
    return found
