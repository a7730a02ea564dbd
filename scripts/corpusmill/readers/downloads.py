"""A URL's file, fetched once and kept under its checksum."""

import hashlib
import os
import re
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, unquote
from urllib.request import Request, urlopen

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential
from tqdm import tqdm

from corpusmill.config.locations import Download
from corpusmill.errors import is_full_disk
from corpusmill.locks import lock
from corpusmill.readers.streams import compression
from loaders.errors import InputError

_TIMEOUT_SECONDS = 60
_TRIES = 5  # in a row that bring no new byte
_FAILURES = (OSError, HTTPException)


def fetch(source: Download, cache: Path) -> Path:
    """The file appears under its name only when it is whole and has the stated checksum."""
    path = cache.absolute() / "downloads" / source.sha256 / _name(source.url)
    if not path.is_file():
        with lock(path.parent):
            if not path.is_file():
                _download(source, path)
    return path


def _name(url: str) -> str:
    """The file's name, which the query has in links such as get.php?f=train.gz."""
    address, _, query = url.partition("#")[0].partition("?")
    named = query if compression(query) and not compression(address) else address
    return re.sub(r"[^\w.+-]", "_", unquote(named).rpartition("/")[2])[-60:].lstrip(".") or "data"


def _download(source: Download, path: Path) -> None:
    """What has come stays under a hidden name, from which a later build goes on."""
    start = path.with_name(f".{path.name}.part")
    with start.open("a+b") as file:
        is_resumed = file.tell() > 0
        try:
            while not _fetch_more(source.url, file, path.name):
                pass
        except (*_FAILURES, ValueError) as error:
            raise InputError(
                f"Cannot download {source.url}: {error}. Check the address and build again, which "
                f"goes on from byte {file.tell():,}, or fetch the file yourself and name its path."
            ) from None
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != source.sha256:
        start.unlink()
        if is_resumed:  # the start may be another file's, as from a wrong address
            _download(source, path)
            return
        raise InputError(
            f"{source.url} has the sha256 {digest}, but the config says {source.sha256}. If you "
            "trust the new file, correct `sha256`."
        )
    start.replace(path)


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or (
            error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
        )
    return isinstance(error, _FAILURES) and not is_full_disk(error)


@retry(
    retry=retry_if_exception(_may_pass),
    stop=stop_after_attempt(_TRIES),
    wait=wait_exponential(0.5),
    reraise=True,
)
def _fetch_more(url: str, file: BinaryIO, name: str) -> bool:
    """Whether the file is whole now. A connection that brought new bytes is no failure."""
    held = file.tell()
    headers = {"User-Agent": "corpusmill"} | ({"Range": f"bytes={held}-"} if held else {})
    request = Request(quote(url, safe="%/:?#[]@!$&'()*+,;="), headers=headers)
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            at = held if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            total = response.length and at + response.length
            with tqdm(desc=name, initial=at, total=total, unit="B", unit_scale=True) as progress:
                while chunk := response.read1(1 << 20):
                    file.write(chunk[max(held - at, 0) :])  # a server may ignore the range
                    at += len(chunk)
                    progress.update(len(chunk))
            if response.length:
                raise HTTPException(f"the connection closed {response.length} bytes early")
    except _FAILURES as error:
        if getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return True
        if file.tell() == held or not _may_pass(error):
            raise
        return False
    return True
