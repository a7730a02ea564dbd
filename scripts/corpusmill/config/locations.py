"""How a split names its files: by path or remote address, by URL, or within an archive."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from corpusmill.models import Model, Name, Some, Text
from corpusmill.remote.addresses import Address, is_remote
from loaders.errors import hidden_url

_WEB = ("http://", "https://")


def _url(url: str) -> str:
    if is_remote(url):
        raise ValueError("such an address needs no `url` or `sha256`: write it in place of a path")
    if not url.lower().startswith(_WEB):
        raise ValueError("a url starts with http:// or https://")
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise ValueError(
            "this url has no valid host and port. In a password, write / ? # as %2F %3F %23"
        ) from None
    return url


def _checksum(digest: str) -> str:
    if len(digest) != 64 or digest.strip("0123456789abcdefABCDEF"):
        raise ValueError("a sha256 is 64 hexadecimal digits, as `sha256sum FILE` prints them")
    return digest.lower()


def path_or_address(value: Any) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("expected a path or a glob (in quotes, if need be), or {url: , sha256: }")
    if value.lower().startswith(_WEB):
        raise ValueError(
            f"a URL needs its checksum: write {{url: {hidden_url(value)}, sha256: ...}}"
        )
    if is_remote(value):
        Address.parse(value)
    elif re.match(r"[a-zA-Z][\w+.-]*://", value):
        raise ValueError(
            f"{hidden_url(value)} is neither a path nor an address with http://, https://, s3://, "
            "gs:// or hf://. Fetch it, and name its path"
        )
    return value


class Download(Model):
    # Only the process that reads the config fetches it, so no plan or recipe needs its secrets.
    url: Annotated[str, AfterValidator(_url), PlainSerializer(hidden_url), Field(repr=False)]
    sha256: Annotated[str, AfterValidator(_checksum)]
    member: Text | None = None


class InArchive(Model):
    path: Annotated[str, AfterValidator(path_or_address)]
    member: Text


# These validators pick the branch of a union themselves: pydantic reports every branch.
def _location(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, dict):
        is_local = "url" not in value and value.keys() & {"path", "member"}
        return (InArchive if is_local else Download).model_validate(value)
    return value if isinstance(value, Download | InArchive) else path_or_address(value)


Location = Annotated[Text | Download | InArchive, WrapValidator(_location)]
Locations = Some[Location]


def _file_or_sides(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, dict) and not value.keys() & {"url", "member"}:
        return TypeAdapter(dict[Name, Locations]).validate_python(value)
    return _location(value, handler)


def _prefix_or_sides(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, dict) and "url" in value and not value.get("member"):
        raise ValueError(
            "each language has its own URL: write {de: {url: , sha256: }, en: ...}. For an archive "
            "that holds NAME.de and NAME.en, add `member: NAME`"
        )
    return _file_or_sides(value, handler)


_Either = Text | Download | InArchive | dict[Name, Locations]
FileOrSides = Annotated[_Either, WrapValidator(_file_or_sides)]
PrefixOrSides = Annotated[_Either, WrapValidator(_prefix_or_sides)]
