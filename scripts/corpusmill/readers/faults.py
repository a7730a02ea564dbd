"""Rows that cannot be read. The first stops a build, unless `max_malformed` lets it be dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.formatting import printable
from corpusmill.readers.base import Block
from loaders.errors import InputError


class Cause(StrEnum):
    """Artifacts store these words, so versions depend on them."""

    CELLS = "too few or too many cells"
    CONTROL = "a control character, which XML forbids"
    ENCODING = "bytes that are not of the file's encoding"
    FIELD = "a field of the wrong type"
    FORMAT = "a file of another format"
    JSON = "not valid JSON"
    NUMBER = "no number and tab before the sentence"
    PAGE = "a page that cannot be unpacked, or is past a limit"
    QUOTE = "a stray or open quote"
    RECORD = "a record that lacks its text, or has another shape"
    SURROGATE = "half of a surrogate pair"
    XML = "not a well-formed unit of TMX"


class RowError(InputError):
    """The rows after this one can still be read."""

    def __init__(self, message: str, cause: Cause = Cause.RECORD) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass
class Faults:
    """A reader reports a faulty row here, and then yields it like any other."""

    are_allowed: bool = False
    causes: dict[Path, dict[int, Cause]] = field(default_factory=dict)  # by file and line

    def report(self, path: Path, line: int, error: RowError) -> None:
        if not self.are_allowed:
            raise error from None
        self.note(path, line, error.cause)

    def note(self, path: Path, line: int, cause: Cause) -> None:
        self.causes.setdefault(path, {}).setdefault(int(line), cause)

    def apart(self) -> "Faults":
        """For a look at lines that are not read as rows."""
        return Faults(self.are_allowed)

    def applied(self, block: Block, files: Mapping[str, Path], langs: Sequence[str]) -> Block:
        """The block with its `causes`. A fault empties its own language, or else the whole row."""
        if block.causes:
            return block
        nulls = pa.nulls(len(block.lines), pa.large_string())
        causes, fields = [nulls] * len(langs), block.fields
        for path, by_line in self.causes.items():
            rows = np.isin(block.lines, list(by_line))
            if rows.any():
                by_row = np.full(len(rows), None)
                by_row[rows] = [by_line[line].value for line in block.lines[rows].tolist()]
                sides = [n for n, lang in enumerate(langs) if files.get(lang) == path]
                for n in sides or range(len(langs)):
                    causes[n] = pc.coalesce(causes[n], pa.array(by_row, pa.large_string()))
                if not sides:
                    fields = tuple(pc.if_else(rows, pa.scalar(None, x.type), x) for x in fields)
            last = block.lines[-1] if len(block.lines) else 0
            self.causes[path] = {line: cause for line, cause in by_line.items() if line >= last}
        empty = pa.scalar("", pa.large_string())
        texts = (
            text if cause is nulls else pc.if_else(cause.is_valid(), empty, text)
            for text, cause in zip(block.texts, causes, strict=True)
        )
        return Block(block.lines, tuple(texts), fields, tuple(causes))


STRICT = Faults()


def too_many(where: str, cause: str, most: float, found: str = "") -> InputError:
    count = f" ({found})" if found else ""
    return InputError(
        f"{printable(where)}: {cause}. More rows are malformed{count} than "
        f"`max_malformed: {most}` allows. Raise it, or mend them. If many are so, check the "
        "corpus's `format` and `encoding`: without the key, the build says more of the first."
    )
