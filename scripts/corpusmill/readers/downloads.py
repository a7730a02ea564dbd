"""A URL's file, fetched once and kept under its checksum."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote

from corpusmill.config.corpora import Download
from corpusmill.files import replacing
from corpusmill.locks import lock
from corpusmill.readers.streams import compression
from loaders.errors import InputError

_TIMEOUT_SECONDS = 60


def fetch(source: Download, cache: Path) -> Path:
    """The file appears under its name only when it is whole and has the stated checksum."""
    path = cache.absolute() / "downloads" / source.sha256 / _name(source.url)
    if not path.is_file():
        with lock(path.parent):
            if not path.is_file():
                with replacing(path) as scratch:
                    _download(source, scratch, path.name)
    return path


def _name(url: str) -> str:
    """The file's name, which the query has in links such as get.php?f=train.gz."""
    address, _, query = url.partition("#")[0].partition("?")
    named = query if compression(query) and not compression(address) else address
    return re.sub(r"[^\w.+-]", "_", unquote(named).rpartition("/")[2])[-60:].lstrip(".") or "data"


def _download(source: Download, target: Path, name: str) -> None:
    import os
    from http.client import HTTPException
    from urllib.parse import quote
    from urllib.request import Request, urlopen

    from tqdm import tqdm

    digest = hashlib.sha256()
    try:
        address = quote(source.url, safe="%/:?#[]@!$&'()*+,;=")
        request = Request(address, headers={"User-Agent": "corpusmill"})
        with (
            urlopen(request, timeout=_TIMEOUT_SECONDS) as response,
            target.open("wb") as file,
            tqdm(desc=name, total=response.length, unit="B", unit_scale=True) as progress,
        ):
            while chunk := response.read(1 << 20):
                digest.update(chunk)
                progress.update(file.write(chunk))
            if response.length:
                raise HTTPException(f"the connection closed {response.length} bytes early")
            file.flush()
            os.fsync(file.fileno())
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"Cannot download {source.url}: {error}. "
            "Check the address and build again, or fetch the file yourself and name its path."
        ) from None
    if digest.hexdigest() != source.sha256:
        raise InputError(
            f"{source.url} has the sha256 {digest.hexdigest()}, but the config says "
            f"{source.sha256}. If you trust the new file, correct `sha256`."
        )
