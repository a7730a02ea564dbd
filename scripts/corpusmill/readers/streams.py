"""Opening a file or an archive's member, compressed or not."""

import bz2
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from isal import igzip, igzip_lib

from corpusmill.formatting import and_more
from corpusmill.readers import archives
from corpusmill.readers.joined_streams import JoinedStreams
from corpusmill.readers.signatures import HEAD_BYTES, refuse_other_format
from loaders.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zstd", ".zip")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LISTED = 12  # members, in a message
_LITTER = re.compile(
    r"(?s)\..*|__MACOSX|Thumbs\.db|desktop\.ini|~\$.+"  # hidden, or of file managers and Office
    r"|_SUCCESS|_temporary|_(common_|spark_)?metadata|_delta_log|.+_\$folder\$"  # of Spark
    r"|_(started|committed)_(vacuum)?\d+"
)
_IsalError = cast(type[Exception], igzip_lib.IsalError)  # its stub declares an instance
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    _IsalError,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # `zstd --long=31`


def compression(path: Path | str) -> str:
    """The suffix that decides how a file is opened, in lower case, or "" for a plain file."""
    name = os.fspath(path).lower()
    return name[name.rindex(".") :] if name.endswith(SUFFIXES) else ""


def bare(name: str) -> str:
    """A file's name as it would be if it were not compressed."""
    suffix = compression(name)
    return name[: len(name) - len(suffix)] + (".tar" if suffix == ".tgz" else "")


def is_tar(path: Path | str) -> bool:
    return bare(str(path)).lower().endswith(".tar")


def is_litter(name: str) -> bool:
    """Whether a name is hidden, or is one that programs leave beside the data."""
    return _LITTER.fullmatch(name) is not None


def refuse_pointer(path: Path) -> None:
    with naming_damage(path), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(
                f"{path} is only a Git LFS pointer to the real file. Run `git lfs pull` in its "
                "repository."
            )


@contextmanager
def opened(path: Path, format: str | None = None) -> Iterator[BinaryIO]:
    """A file's bytes, decompressed. One that shows a format other than `format` is refused."""
    with naming_damage(path), ExitStack() as stack:
        try:
            raw = stack.enter_context(path.open("rb"))
        except NotADirectoryError:
            raw = cast(io.BufferedReader, stack.enter_context(archives.open_member(path, opened)))
        stream = stack.enter_context(_decompressed(raw, path))
        refuse_other_format(cast(io.BufferedReader, stream).peek(HEAD_BYTES), path, format)
        yield stream


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """A fault while the file is read becomes an `InputError`."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        raise InputError(
            f"{path} is damaged, cut short or not a {compression(path) or path.suffix} file "
            f"({error}). Fetch it again, or give it the suffix of what it is."
        ) from None


def _decompressed(raw: io.BufferedReader, path: Path) -> BinaryIO:
    if compression(path) and not raw.peek(1):
        raise EOFError("it has no bytes")
    match compression(path):
        case ".gz" | ".tgz":
            return cast(BinaryIO, igzip.open(raw))  # type: ignore[no-untyped-call]
        case ".bz2":
            return io.BufferedReader(JoinedStreams(raw, bz2.BZ2Decompressor, padded=False))
        case ".xz":
            return io.BufferedReader(JoinedStreams(raw, lzma.LZMADecompressor, padded=True))
        case ".zst" | ".zstd":
            new = partial(zstd.ZstdDecompressor, options=_LONG_WINDOW)
            return io.BufferedReader(JoinedStreams(raw, new, padded=False))
        case ".zip":
            return _only_member(raw, path)
    return raw


def _only_member(raw: BinaryIO, path: Path) -> BinaryIO:
    with archives.reading_zip(path):
        archive = zipfile.ZipFile(raw)
        names = without_litter(name for name in archive.namelist() if not name.endswith("/"))
        if len(names) == 1:
            return cast(BinaryIO, archive.open(names[0]))
    raise needs_member(path, names)


def without_litter(members: Iterable[str]) -> list[str]:
    return [name for name in members if not any(map(is_litter, Path(name).parts))]


def listed(members: Sequence[str]) -> str:
    if not members:
        return "no file"
    return ", ".join(map(repr, members[:_LISTED])) + and_more(len(members) - _LISTED)


def needs_member(archive: Path | str, members: Sequence[str]) -> InputError:
    return InputError(
        f"{archive} is an archive, which holds {listed(members)}. Say what to read with `member`, "
        "beside its `path` or `url`: {path: ARCHIVE, member: NAME}. That is a name, a glob, or for "
        "`parallel` what stands before the languages' suffixes."
    )
