"""A store in an S3 bucket. Credentials, the endpoint and retries are boto3's own settings.

It is laid out as a local store is, but for one thing: as a bucket has no links, a version's
segments lie only in the pool.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

from loaders.errors import InputError
from loaders.format.manifest import MANIFEST, POOL, SEGMENTS, Manifest
from loaders.format.origin import Origin
from loaders.format.reference import LAST, TAGS

SCHEME = "s3://"

_READS = 5  # of a body that breaks off, as boto3 tries for a whole file
_LIBRARIES = "boto3", "botocore", "s3transfer", "urllib3"
_making = {os.getpid(): Lock()}


def object_key(home: str, name: str) -> str:
    """Within the store, of a file of the version at `home`."""
    folder, _, file = name.partition("/")
    return f"{POOL}/{file}" if folder == SEGMENTS else f"{home}/{name}"


@lru_cache(1)
def _client(pid: int, settings: object) -> Any:
    """One for each process, as a forked child must not share its parent's connections."""
    try:
        import boto3
    except ImportError:
        raise InputError("An s3:// store needs boto3: pip install boto3") from None
    return boto3.Session().client("s3")


class Bucket:
    """Keys are relative to the URL."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._name, _, prefix = self.url.removeprefix(SCHEME).partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        if not url.startswith(SCHEME) or not self._name:
            raise InputError(f"{url} is no object store's address. Write s3://BUCKET/FOLDER.")

    def read(self, key: str, size: int | None = None) -> bytes | None:
        """Its first `size` bytes, or all. None if there is no such object."""
        try:
            with self._using(key) as client:
                if size is None:
                    client.download_fileobj(
                        self._name,
                        self._prefix + key,
                        content := io.BytesIO(),
                        Config=_one_thread(),
                    )
                    return content.getvalue()
                return _first_bytes(client, self._name, self._prefix + key, size)
        except NoObjectError:
            return None

    def download(self, key: str, target: Path) -> None:
        with self._using(key) as client, target.open("wb") as file:
            client.download_fileobj(self._name, self._prefix + key, file, Config=_one_thread())

    def upload(self, path: Path, key: str) -> None:
        with self._using(key) as client, path.open("rb") as file:
            client.upload_fileobj(file, self._name, self._prefix + key, Config=_one_thread())

    def write(self, key: str, content: bytes) -> None:
        with self._using(key) as client:
            client.put_object(Bucket=self._name, Key=self._prefix + key, Body=content)

    def sizes(self, folder: str) -> dict[str, int]:
        listed = (own for page in self._pages(f"{folder}/") for own in page.get("Contents", ()))
        return {own["Key"].removeprefix(self._prefix): own["Size"] for own in listed}

    def folders(self, folder: str) -> list[str]:
        pages = self._pages(f"{folder}/", Delimiter="/")
        return [
            Path(own["Prefix"]).name for page in pages for own in page.get("CommonPrefixes", ())
        ]

    def _pages(self, prefix: str, **options: str) -> list[Any]:
        with self._using(prefix) as client:
            pages = client.get_paginator("list_objects_v2")
            return list(pages.paginate(Bucket=self._name, Prefix=self._prefix + prefix, **options))

    @contextmanager
    def _using(self, key: str) -> Iterator[Any]:
        settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            with _making.setdefault(os.getpid(), Lock()):
                client = _client(os.getpid(), settings)
            yield client
        except Exception as error:
            # A setting that boto3 cannot parse gives a plain ValueError.
            is_theirs = type(error).__module__.partition(".")[0] in _LIBRARIES
            if isinstance(error, InputError) or not (is_theirs or isinstance(error, ValueError)):
                raise
            code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
            reason = " ".join(str(getattr(error, "last_exception", error)).split()).rstrip(".")
            raise (NoObjectError if code in ("404", "NoSuchKey") else InputError)(
                f"Cannot use {self.url}/{key}: {reason}. Check the address, the network, and the "
                "credentials, AWS_ENDPOINT_URL and other settings that boto3 finds."
            ) from None


class NoObjectError(InputError):
    pass


def _one_thread() -> Any:
    """Files go side by side instead."""
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(use_threads=False)


def _first_bytes(client: Any, bucket: str, key: str, size: int) -> bytes:
    """boto3 retries the request, but not the reading of its answer."""
    from botocore.exceptions import BotoCoreError
    from urllib3.exceptions import HTTPError

    request = partial(client.get_object, Bucket=bucket, Key=key, Range=f"bytes=0-{size - 1}")
    for _ in range(_READS - 1):
        body = request()["Body"]
        with suppress(BotoCoreError, HTTPError):
            return bytes(body.read())
    return bytes(request()["Body"].read())


@dataclass(frozen=True)
class RemoteArtifact(Origin):
    bucket: Bucket
    dataset: str
    version: str
    document: bytes  # manifest.json
    attempts = 3

    @classmethod
    def at(cls, reference: str) -> "RemoteArtifact":
        """A version is there only if its manifest is."""
        whole = Bucket(reference).url
        url, _, last = re.sub("/([0-9a-f]{16})$", r"@\1", whole).rpartition("/")
        if not url.startswith(SCHEME):
            raise InputError(f"{reference} names no dataset. Write s3://BUCKET/STORE/DATASET.")
        bucket, (name, at, wanted) = Bucket(url), last.partition("@")
        pointer = bucket.read(f"{name}/{TAGS}/{wanted}" if at else f"{name}/{LAST}")
        prefix = pointer.decode(errors="replace").strip() if pointer else wanted
        folders = [prefix] if len(prefix) == 16 else bucket.folders(name)
        versions = (
            x
            for x in folders
            if prefix and re.fullmatch("[0-9a-f]{16}", x) and x.startswith(prefix)
        )
        found = {x: own for x in versions if (own := bucket.read(f"{name}/{x}/{MANIFEST}"))}
        if len(found) > 1:
            raise InputError(f"{reference} fits versions {', '.join(found)}. Give more digits.")
        if not found:
            raise InputError(
                f"There is no artifact at {reference}. Check the name, or run `corpusmill push` "
                "to its end."
            )
        return cls(bucket, name, *found.popitem())

    def __str__(self) -> str:
        return f"{self.bucket.url}/{self.dataset}@{self.version}"

    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.parse(self.document, Path(MANIFEST))
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        if manifest.version != self.version:
            raise self.damaged(MANIFEST, f"is that of version {manifest.version}")
        return manifest

    def manifest_bytes(self) -> int:
        return len(self.document)

    def check(self, manifest: Manifest) -> None:
        """Each file is checked as it arrives."""

    def damaged(self, name: str, fault: str) -> InputError:
        return InputError(
            f"{self.bucket.url}/{self._key(name)} {fault}. Delete it if it is there, and run "
            "`corpusmill push` again."
        )

    def _key(self, name: str) -> str:
        return object_key(f"{self.dataset}/{self.version}", name)

    def _copy(self, name: str, target: Path) -> None:
        if name == MANIFEST:
            target.write_bytes(self.document)
            return
        try:
            self.bucket.download(self._key(name), target)
        except NoObjectError:
            raise self.damaged(name, "is missing") from None

    def _start(self, name: str, size: int) -> bytes:
        if (head := self.bucket.read(self._key(name), size)) is None:
            raise self.damaged(name, "is missing")
        return head
