"""Reading several files in step, line by line."""

from pathlib import Path

from corpusmill.readers.base import Block
from corpusmill.readers.blocks import filled_rows, part, stripped
from corpusmill.readers.faults import Faults
from corpusmill.readers.text import file_lines
from corpusmill.shards.file_ends import FileEnd


class LineReader:
    """One file's lines, handed out in any portions and counted."""

    def __init__(self, path: Path, encoding: str, faults: Faults) -> None:
        self.path = path
        self.lines = 0
        self.filled = 0  # the last line that has text
        self._blocks = map(stripped, file_lines(path, encoding, faults=faults))
        self._advance()

    def _advance(self) -> None:
        self.block = next(self._blocks, None)
        if self.block is not None:
            if filled := filled_rows(self.block):
                self.filled = self.lines + filled
            self.lines += len(self.block.lines)

    def ready(self) -> int:
        return 0 if self.block is None else len(self.block.lines)

    def take(self, rows: int) -> Block:
        assert self.block is not None
        taken, self.block = part(self.block, 0, rows), part(self.block, rows)
        if not self.ready():
            self._advance()
        return taken

    def end(self) -> FileEnd:
        """It reads all that is left."""
        while self.ready():
            self.take(self.ready())
        return FileEnd(str(self.path), self.lines, self.filled)
