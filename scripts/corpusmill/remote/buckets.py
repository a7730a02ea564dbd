"""Inputs in buckets. Google's XML API takes S3's requests, so the store's client serves both."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

from corpusmill.remote.addresses import RemoteObject
from corpusmill.remote.service import StateGoneError
from loaders.errors import InputError
from loaders.format.bucket import Bucket, ChangedObjectError, NoObjectError

_GOOGLE = "https://storage.googleapis.com"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/devstorage.read_only"

_google_lock = Lock()


class InputBucket(Bucket):
    def cure(self, code: str) -> str:
        rights = (
            "Inputs need the rights ListBucket and GetObject. " if code == "AccessDenied" else ""
        )
        return rights + super().cure("")


class GoogleBucket(Bucket):
    scheme = "gs://"

    def client(self) -> Any:
        endpoint = os.environ.get("STORAGE_EMULATOR_HOST") or _GOOGLE
        with _google_lock:
            return _google_client(os.getpid(), endpoint)

    def forget_client(self) -> None:
        _google_client.cache_clear()

    def cure(self, code: str) -> str:
        return (
            "Check the address and the network. A private bucket needs the role Storage Object "
            "Viewer, and GOOGLE_APPLICATION_CREDENTIALS or `gcloud auth application-default login`."
        )


class BucketService:
    lists_by_prefix: ClassVar[bool] = True

    def __init__(self, url: str) -> None:
        self._bucket = (
            GoogleBucket(url) if url.startswith(GoogleBucket.scheme) else InputBucket(url)
        )

    def listing(self, prefix: str, *, recursive: bool) -> Iterator[tuple[str, RemoteObject | None]]:
        for page in self._bucket.pages(prefix, **({} if recursive else {"Delimiter": "/"})):
            for folder in page.get("CommonPrefixes", ()):
                yield folder["Prefix"].removesuffix("/"), None
            for item in page.get("Contents", ()):
                key = item["Key"]
                if key.endswith("/"):  # how a web console makes an empty folder
                    yield key.removesuffix("/"), None
                else:
                    yield key, RemoteObject(f"{self._bucket.url}/{key}", item["Size"], item["ETag"])

    def download(self, key: str, wanted: RemoteObject, target: Path) -> None:
        try:
            self._bucket.download(key, target, wanted.etag)
        except (ChangedObjectError, NoObjectError):
            raise StateGoneError(wanted) from None
        self._bucket.is_known_to_work = True


@lru_cache(1)
def _google_client(pid: int, endpoint: str) -> Any:
    """Each process has its own. Its requests bear Google's token in place of a signature."""
    try:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config

        token = _GoogleToken()
    except ImportError:
        raise InputError(
            "A gs:// address needs two libraries: pip install boto3 google-auth"
        ) from None
    config = Config(
        signature_version=UNSIGNED,
        s3={"addressing_style": "path"},
        response_checksum_validation="when_required",  # Google has none of Amazon's checksums
    )
    client = boto3.Session().client("s3", "auto", endpoint_url=endpoint, config=config)
    client.meta.events.register("before-send.s3", token.add_to)
    return client


class _GoogleToken:
    """Google's default credentials. Where there are none, a public bucket can still be read."""

    def __init__(self) -> None:
        import google.auth
        from google.auth.exceptions import DefaultCredentialsError

        self._credentials: Any = None
        try:
            self._credentials, _ = google.auth.default([_GOOGLE_SCOPE])
        except DefaultCredentialsError:
            if file := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
                # The library's reason may quote the file, which holds a key.
                raise InputError(
                    f"GOOGLE_APPLICATION_CREDENTIALS names {file}, which is missing or holds no "
                    "credentials of Google's. Correct it, or unset it to read a public bucket."
                ) from None

    def add_to(self, request: Any, **_: object) -> None:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        if request.url.partition("?")[2] == "":  # an object, and not a listing
            # Or Google unpacks one that is stored with `Content-Encoding: gzip`.
            request.headers["Accept-Encoding"] = "gzip"
        if self._credentials is None:
            return
        with _google_lock:
            try:
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
            except GoogleAuthError as error:
                raise InputError(
                    f"Google gave no token for your credentials: {str(error.args[0]).rstrip('.')}. "
                    "Check the network and GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth "
                    "application-default login`."
                ) from None
            request.headers["Authorization"] = f"Bearer {self._credentials.token}"
