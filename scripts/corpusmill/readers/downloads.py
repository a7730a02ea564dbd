"""A URL's file, fetched once and kept under its checksum."""

import hashlib
import os
import re
import sys
import time
from base64 import b64encode
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt, wait_exponential
from tqdm import tqdm

from corpusmill.config.locations import Download
from corpusmill.errors import is_full_disk
from corpusmill.locks import lock
from corpusmill.readers.streams import compression, is_tar
from loaders.errors import InputError, hidden_url

_TIMEOUT_SECONDS = 60
_TRIES = 5  # in a row that bring no new byte
_LONGEST_WAIT_SECONDS = 900  # that a server may ask for
_FAILURES = (OSError, HTTPException)


class _UnsureEndError(HTTPException):
    """A reply that states no length has ended, and the file does not have its checksum."""


def fetch(source: Download, cache: Path) -> Path:
    """The file appears under its name only when it is whole and has the stated checksum."""
    path = cache.absolute() / "downloads" / source.sha256 / _name(source.url)
    if not path.is_file():
        with lock(path.parent):
            if not path.is_file():
                _download(source, path)
    return path


def _name(url: str) -> str:
    """Return the file's name. Of a query, as in get.php?f=a.tar.gz, it takes only the suffixes."""
    parts = urlsplit(url)
    name = re.sub(r"[^\w.+-]", "_", unquote(parts.path).rpartition("/")[2])[-60:].lstrip(".")
    suffix = "" if compression(name) else compression(parts.query)
    if suffix not in ("", ".tgz") and is_tar(parts.query):
        suffix = f".tar{suffix}"
    return (name or "data") + suffix


def _download(source: Download, path: Path) -> None:
    """What has come stays under a hidden name, from which a later build goes on."""
    start = path.with_name(f".{path.name}.part")
    with start.open("a+b") as file:
        is_resumed = file.tell() > 0
        fault = _fill(source, file, path.name)
        os.fsync(file.fileno())
    if fault is None:
        start.replace(path)
        return
    start.unlink()
    if not is_resumed:
        raise InputError(f"{hidden_url(source.url)} {fault}")
    _download(source, path)  # the start may have been another file's, as from a wrong address


def _fill(source: Download, file: BinaryIO, name: str) -> str | None:
    """Fetch the rest of the file. Return what is wrong with it, if anything is."""
    try:
        while not _fetch_more(source, file, name):
            pass
    except _UnsureEndError:
        # Its digest is not shown, as whoever copied that into the config would pin a part.
        return (
            f"ends after {file.tell():,} bytes, which do not have the config's sha256. Its server "
            "states no length, so the reply may have been cut. Build again later, or fetch the "
            "file yourself, check that it is whole, and name its path."
        )
    except (*_FAILURES, ValueError) as error:
        asked = _asked_wait(error)
        when = f"in {asked:,.0f} s, as the server asks" if asked else "after checking the address"
        raise InputError(
            f"Cannot download {hidden_url(source.url)}: {error}. Build again {when}, which goes on "
            f"from byte {file.tell():,}, or fetch the file yourself and name its path."
        ) from None
    if (digest := _sha256(file)) == source.sha256:
        return None
    return (
        f"gave {file.tell():,} bytes with the sha256 {digest}, but the config says "
        f"{source.sha256}. Change `sha256` only if the file's publisher states that size or "
        "checksum. If not, check the address: the reply may be an error page or a damaged copy."
    )


def _sha256(file: BinaryIO) -> str:
    """Hash the whole file, which leaves its position at the end."""
    file.seek(0)
    hasher = hashlib.sha256()
    while block := file.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        is_busy = error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        is_failing = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
        return (is_busy or is_failing) and _asked_wait(error) <= _LONGEST_WAIT_SECONDS
    return isinstance(error, _FAILURES) and not is_full_disk(error)


def _asked_wait(error: BaseException | None) -> float:
    """Return the seconds of a reply's Retry-After, which is a number or a date, or else 0."""
    value = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    if value.isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else 0


def _wait(state: RetryCallState) -> float:
    assert state.outcome
    return max(_asked_wait(state.outcome.exception()), wait_exponential(0.5)(state))


def _announce_wait(state: RetryCallState) -> None:
    assert state.outcome
    if asked := _asked_wait(state.outcome.exception()):
        print(f"The server asks us to wait {asked:,.0f} s before downloading.", file=sys.stderr)


@retry(
    retry=retry_if_exception(_may_pass),
    stop=stop_after_attempt(_TRIES),
    wait=_wait,
    before_sleep=_announce_wait,
    reraise=True,
)
def _fetch_more(source: Download, file: BinaryIO, name: str) -> bool:
    """Return whether the file is whole now. A connection that brought new bytes is no failure."""
    held = file.tell()
    try:
        with urlopen(_request(source.url, held), timeout=_TIMEOUT_SECONDS) as response:
            at = held if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            total = _stated_size(response, at)
            with tqdm(desc=name, initial=at, total=total, unit="B", unit_scale=True) as progress:
                while chunk := response.read1(1 << 20):
                    file.write(chunk[max(held - at, 0) :])  # a server may ignore the range
                    at += len(chunk)
                    progress.update(len(chunk))
        if total is not None and at < total:
            raise HTTPException(f"the connection closed {total - at} bytes early")
        # A reply in chunks marks its end. Any other without a length ends as a cut one does.
        if total is None and not response.chunked and _sha256(file) != source.sha256:
            raise _UnsureEndError
    except _FAILURES as error:
        if getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return True
        if file.tell() == held or not _may_pass(error):
            raise
        return False
    return True


def _request(url: str, start: int) -> Request:
    """Ask for the file from byte `start`. A login in the URL is sent to that address alone."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    address = quote(parts._replace(netloc=host).geturl(), safe="%/:?#[]@!$&'()*+,;=")
    headers = {"User-Agent": "corpusmill"} | ({"Range": f"bytes={start}-"} if start else {})
    request = Request(address, headers=headers)
    if login:
        encoded = b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()
        request.add_unredirected_header("Authorization", f"Basic {encoded}")
    return request


def _stated_size(response: HTTPResponse, start: int) -> int | None:
    """Return the size of the whole file, if the reply states it. The reply begins at `start`."""
    whole = response.headers.get("Content-Range", "").rpartition("/")[2]
    if whole.isdecimal():
        return int(whole)
    return None if response.length is None else start + response.length
