"""Whether line-aligned files have as many lines as each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from loaders.errors import InputError


@dataclass(frozen=True)
class FileEnd:
    path: str
    lines: int
    filled: int  # the last line that has text

    def __str__(self) -> str:
        blank = self.lines - self.filled
        end = f" (and {blank} blank at the end)" if blank else ""
        lines = "line" if self.filled == 1 else "lines"
        return f"{self.path} has {self.filled} {lines}{end}"


def check_aligned(ends: Sequence[FileEnd]) -> None:
    """Blank last lines are padding if the text ends level, and empty rows if the files do."""
    if len({end.filled for end in ends}) > 1 and len({end.lines for end in ends}) > 1:
        raise InputError(
            f"The sides of a parallel text differ in length: {', but '.join(map(str, ends))}. "
            "Line i of one must translate line i of the other: look for a missing line, or a blank "
            "or broken one."
        )
