"""Requests to an S3 bucket, which outlast a busy server, an outage and a renewal of the keys.

Credentials, the region and the endpoint are boto3's own settings.
"""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from http import HTTPStatus
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from loaders.errors import InputError, without_url_secrets

SCHEME = "s3://"

T = TypeVar("T")

_PATIENCE_SECONDS = 300  # well within the ten minutes that other ranks wait in a collective
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 20
_PART_BYTES = 8 << 20  # a transfer that breaks off repeats no more than this
_LIBRARIES = "boto3", "botocore", "s3transfer", "urllib3"

_making = {os.getpid(): Lock()}
_jitter = random.SystemRandom()  # ranks often share a seed, and must not all return at once
_logger = logging.getLogger(__name__)


class NoObjectError(InputError):
    """The bucket says that it has no object under this key."""


class ChangedObjectError(InputError):
    """The object no longer has the ETag that was asked for."""


class Bucket:
    """The objects under one URL. Keys are relative to it.

    A busy server is always waited for. Any other failure may be a wrong setting, and is reported
    at once, until `is_known_to_work` is set. From then on it is taken for an outage.
    """

    scheme = SCHEME

    def __init__(self, url: str, *, is_known_to_work: bool = False) -> None:
        self.url, self.is_known_to_work = url.rstrip("/"), is_known_to_work
        self._name, _, prefix = self.url.removeprefix(self.scheme).partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        if not url.startswith(self.scheme) or not self._name:
            raise InputError(f"{url} is no object store's address. Write s3://BUCKET/FOLDER.")

    def read(self, key: str, size: int | None = None) -> bytes | None:
        """Return the object's first `size` bytes, or all. None means that there is no object."""
        try:
            return self._get(key) if size is None else self._get(key, Range=f"bytes=0-{size - 1}")
        except NoObjectError:
            return None

    def download(self, key: str, target: Path, etag: str | None = None) -> None:
        """With `etag`, every part comes from that state of the object."""
        pinned = {"IfMatch": etag} if etag else {}
        with target.open("wb") as file:
            for start in count(0, _PART_BYTES):
                part = self._get(key, Range=f"bytes={start}-{start + _PART_BYTES - 1}", **pinned)
                file.write(part)
                if len(part) != _PART_BYTES:
                    return

    def upload(self, path: Path, key: str) -> None:
        def send(client: Any) -> None:
            from boto3.s3.transfer import TransferConfig

            # Files go side by side, so each needs one thread. On some machines boto3 would
            # choose its CRT client, whose threads do not survive a fork.
            config = TransferConfig(use_threads=False, preferred_transfer_client="classic")
            with path.open("rb") as file:
                client.upload_fileobj(file, self._name, self._prefix + key, Config=config)

        self._request(key, send)

    def write(self, key: str, content: bytes) -> None:
        self._request(key, lambda client: client.put_object(**self._address(key), Body=content))

    def delete(self, key: str) -> None:
        self._request(key, lambda client: client.delete_object(**self._address(key)))

    def every_key(self) -> list[str]:
        listed = (item for page in self.pages("") for item in page.get("Contents", ()))
        return [item["Key"].removeprefix(self._prefix) for item in listed]

    def sizes(self, folder: str) -> dict[str, int]:
        listed = (item for page in self.pages(f"{folder}/") for item in page.get("Contents", ()))
        return {item["Key"].removeprefix(self._prefix): item["Size"] for item in listed}

    def folders(self, folder: str) -> list[str]:
        pages = self.pages(f"{folder}/", Delimiter="/")
        listed = (item for page in pages for item in page.get("CommonPrefixes", ()))
        return [Path(item["Prefix"]).name for item in listed]

    def pages(self, prefix: str, **options: str) -> Iterator[Any]:
        """Yield the replies of ListObjectsV2. A failure repeats one page, and not the listing."""

        def page_of(options: dict[str, str], client: Any) -> Any:
            start = self._prefix + prefix
            return client.list_objects_v2(Bucket=self._name, Prefix=start, **options)

        while True:
            yield (page := self._request(prefix, partial(page_of, options)))
            if not page.get("IsTruncated"):
                return
            options = options | {"ContinuationToken": page["NextContinuationToken"]}

    def client(self) -> Any:
        """Return this process's client of boto3."""
        settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
        with _making.setdefault(os.getpid(), Lock()):
            return _cached_client(os.getpid(), settings)

    def forget_client(self) -> None:
        """A client keeps the keys that it first found, so a refusal calls for another."""
        _cached_client.cache_clear()

    def cure(self, code: str) -> str:
        """Say what to do about a failure, which has this code if the server gave one."""
        cure = (
            "Check the address, the network, and the credentials, AWS_ENDPOINT_URL and other "
            "settings that boto3 finds."
        )
        if code != "AccessDenied":
            return cure
        return (
            "S3 also says this of a missing object, unless you have the right ListBucket. Without "
            f"that right, name a tag or all 16 digits of a version. {cure}"
        )

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _get(self, key: str, **options: str) -> bytes:
        def get(client: Any) -> bytes:
            try:
                reply = client.get_object(**self._address(key), **options)
            except client.exceptions.ClientError as error:
                if _status(error) == HTTPStatus.PRECONDITION_FAILED:
                    raise ChangedObjectError(f"{self.url}/{key} has changed.") from None
                if _code(error) != "InvalidRange":
                    raise
                return b""  # the object ends before the range starts
            return bytes(reply["Body"].read())

        return self._request(key, get)

    def _request(self, key: str, send: Callable[[Any], T]) -> T:
        """Call `send` with a client, and again after ever longer pauses while that may help."""
        deadline, pause, has_new_client = None, _FIRST_PAUSE_SECONDS, False
        while True:
            try:
                return send(self.client())
            except Exception as error:
                if not _is_from_boto3(error):
                    raise
                failure = error
            message = without_url_secrets(f"Cannot use {self.url}/{key}: {_reason(failure)}.")
            cure = self.cure(_code(failure))
            if _code(failure) == "NoSuchKey":
                raise NoObjectError(message)
            if _is_refusal(failure):
                self.forget_client()
                if not has_new_client:
                    has_new_client = True
                    continue
            if not (self.is_known_to_work or _is_passing(failure)):
                raise InputError(f"{message} {cure}")
            if deadline is None:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                _logger.warning(f"{message} Trying again for up to {_PATIENCE_SECONDS} s.")
            elif time.monotonic() > deadline:
                raise InputError(f"{message} That lasted {_PATIENCE_SECONDS} s. {cure}")
            time.sleep(_jitter.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


@lru_cache(1)
def _cached_client(pid: int, settings: object) -> Any:
    """Each process has its own, as a forked child must not share its parent's connections."""
    try:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
    except ImportError:
        raise InputError("An s3:// address needs boto3: pip install boto3") from None
    session = boto3.Session()
    # A public bucket answers requests that are not signed.
    config = None if session.get_credentials() else Config(signature_version=UNSIGNED)
    return session.client("s3", config=config)


def _is_from_boto3(error: Exception) -> bool:
    """A setting that boto3 cannot parse gives a plain ValueError."""
    is_setting = isinstance(error, ValueError) and not isinstance(error, InputError)
    return is_setting or type(error).__module__.partition(".")[0] in _LIBRARIES


def _reply(error: Exception) -> dict[str, Any]:
    return getattr(error, "response", None) or {}


def _code(error: Exception) -> str:
    return str(_reply(error).get("Error", {}).get("Code", ""))


def _status(error: Exception) -> int:
    """Return the HTTP status, or 0 if the server did not reply."""
    return int(_reply(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _is_refusal(error: Exception) -> bool:
    """Amazon answers a token that has expired with 400, and other keys that fail with 403."""
    return _status(error) in (400, 401, 403)


def _is_passing(error: Exception) -> bool:
    """Tell whether the server is there, and was busy or broke off."""
    from botocore.exceptions import HTTPClientError, IncompleteReadError
    from urllib3.exceptions import HTTPError

    is_busy = _status(error) in (408, 429, 500, 502, 503, 504) or _code(error) == "RequestTimeout"
    return is_busy or isinstance(error, HTTPClientError | IncompleteReadError | HTTPError)


def _reason(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")
