"""bzip2, xz and zstd files of several streams, as `pbzip2` and `cat` make them.

`bz2.open` and `lzma.open` take a later stream that starts badly, or xz's padding, for the end of
the file. Arrow's bzip2 fails on an empty stream. So Python's decompressors are driven from here.
"""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

_STEP = 1 << 16


class JoinedStreams(io.RawIOBase):
    """Every byte of the file must belong to a whole stream, or to the padding after one."""

    def __init__(self, file: BinaryIO, new: Callable[[], Any], padded: bool) -> None:
        """`new` makes one of Python's decompressors."""
        self._file, self._new, self._padded = file, new, padded
        self._stream = new()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                if not (packed := self._next_start()):
                    return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (packed := self._file.read(_STEP)):
                raise EOFError("it ends inside a stream")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)

    def _next_start(self) -> bytes:
        """The first bytes of the next stream. Nothing at the end of the file."""
        packed, zeros = self._stream.unused_data or self._file.read(_STEP), 0
        while self._padded and packed.startswith(b"\0"):
            rest = packed.lstrip(b"\0")
            zeros += len(packed) - len(rest)
            packed = rest or self._file.read(_STEP)
        if zeros % 4:
            raise OSError("the padding after a stream is not a multiple of four bytes")
        return packed
