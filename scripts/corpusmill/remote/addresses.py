"""The address of a remote file, and the place of its copy.

The copy of s3://bucket/a/b.txt is objects/s3/bucket/a/b.txt in the folder of downloads. So copies
keep their suffixes and their neighbours, and all that reads a local file can read them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from loaders.errors import InputError, hidden_url

OBJECTS = "objects"

_BUCKET = r"(?:s3|gs)://\w[\w.-]*"
_KIND = r"(?:datasets/|spaces/|(?!datasets/|spaces/|buckets/))"
_REPOSITORY = rf"hf://{_KIND}\w[\w.-]*/\w[\w.-]*"
# The hub's own references have slashes. In any other revision, a slash is written as %2F.
_REVISION = r"refs/(?:convert|pr)/[\w.-]+|[\w.%-]+"
_ADDRESS = re.compile(
    rf"(?:(?P<bucket>{_BUCKET})|(?P<repository>{_REPOSITORY})(?:@(?P<revision>{_REVISION}))?)"
    r"(?:/(?P<key>.*))?",
    re.DOTALL,
)
# A question mark is a wildcard, unless a query's first name follows it.
_SECRET = re.compile(r"^\w+://[^/]*(:|@)|\?[\w.%-]+=")


@dataclass(frozen=True)
class RemoteObject:
    """One state of a remote file, as a listing gave it."""

    url: str
    bytes: int
    etag: str  # on the hub, the hash of its blob, which other files' commits leave as it is
    commit: str | None = None  # on the hub

    @property
    def state(self) -> str:
        """It stands in for the digest of an object that has not been fetched."""
        return f"{self.url} {self.etag}"


@dataclass(frozen=True)
class Address:
    home: str  # the bucket, or the repository with its revision, such as s3://bucket
    key: str  # a name or a glob within it

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Return the address that a config gives, or refuse it."""
        if _SECRET.search(url):
            raise InputError(
                f"{hidden_url(url)} has a login or a query, which the artifact would record. Name "
                "the object alone, and give the credentials in the environment."
            )
        return cls.split(url)

    @classmethod
    def split(cls, url: str) -> "Address":
        """Return the address of a listed object, whose key may look like a query."""
        if not (found := _ADDRESS.fullmatch(url)):
            raise InputError(
                f"{url} is no address of a file. Write s3://BUCKET/PATH, gs://BUCKET/PATH, "
                "hf://datasets/OWNER/NAME/PATH or hf://OWNER/MODEL/PATH. Only PATH may be a glob."
            )
        key = found["key"] or ""
        if key and not is_path(key.removesuffix("/")):
            raise InputError(f"{url} has an empty part, `.` or `..`. Write the path without them.")
        revision = f"@{quote(found['revision'], safe='%')}" if found["revision"] else ""
        return cls((found["bucket"] or found["repository"]) + revision, key)

    @property
    def local_name(self) -> str:
        """This is its path within the folder of copies."""
        return f"{self.home.replace('://', '/')}/{self.key}"


def is_remote(name: str) -> bool:
    return name.startswith(("s3://", "gs://", "hf://"))


def is_path(key: str) -> bool:
    """Tell whether a key names the same place on a disk as in a bucket."""
    return not {"", ".", ".."} & set(key.split("/"))


def copy_path(url: str, downloads: Path) -> Path:
    """Return the place of a listed object's copy."""
    return downloads.absolute() / OBJECTS / url.replace("://", "/", 1)


@contextmanager
def naming_objects(downloads: Path) -> Iterator[None]:
    """Within this, a refusal names each copy by the address that the user knows."""
    try:
        yield
    except InputError as error:
        for folder in (downloads.absolute(), downloads.resolve()):
            copies = rf"{re.escape(str(folder / OBJECTS))}/(s3|gs|hf)/"
            error.args = (re.sub(copies, r"\1://", str(error)),)
        raise
