"""Which of an input's files has a language, and a name for a file that holds wherever it lies."""

from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def file_with(files: Mapping[str, T], lang: str) -> T:
    """Return the language's own file. Where it has none, the first file holds all languages."""
    return files.get(lang, next(iter(files.values())))


def content_name(digest: str, member: str | None) -> str:
    """Return a name that is equal for equal files, and for the same member of equal archives."""
    return f"{digest} {member or ''}"


def recorded_content_name(source: Mapping[str, Any], lang: str) -> str:
    """Return the `content_name` of a language's file, from one input of an artifact's recipe."""
    file = file_with(source["files"], lang)
    return content_name(file["blake3"], file["member"] and file["member"]["name"])
