"""What a reader is given and what it yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from corpusmill.config.recipe import Member
    from corpusmill.remote.addresses import RemoteObject
    from loaders.format.columns import Array


@dataclass(frozen=True)
class Located:
    """The local files of one file number."""

    files: dict[str, Path]  # by role: a language for `parallel`, else the reader's own names
    revision: str | None = None  # of what came from a hub
    members: "dict[str, Member]" = field(default_factory=dict)  # by role, if its file is an archive
    # By the path of its copy, each file that is remote. The copy need not be there yet.
    objects: "dict[Path, RemoteObject]" = field(default_factory=dict)


@dataclass(frozen=True)
class FilePart:
    """One of `count` consecutive runs of a file's rows, of about equal size. It may be empty."""

    index: int = 0
    count: int = 1


WHOLE_FILE = FilePart()


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file: about 8 MB of text at most, or one larger row."""

    lines: "Array"  # int64 [rows]: where each row starts, from 1
    texts: "tuple[pa.Array, ...]"  # large_string without nulls, one per language asked for
    # Typed, and with nulls. A format's own reader gives them as spelt, after the other `texts`.
    fields: "tuple[pa.Array, ...]" = ()
    # Where faults are allowed, one per language: why a row is malformed, or null.
    causes: "tuple[pa.Array, ...]" = ()


def side_role(field: str) -> str:
    """Return the role of a field's own file. No language's name starts with a dot."""
    return f".{field}"


def dictionary_role(lang: str) -> str:
    """Return the role of the dictionary that lies beside a language's ids."""
    return f"{lang}.dict"
