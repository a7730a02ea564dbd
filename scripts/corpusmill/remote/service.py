"""What a bucket and a repository on the hub both offer."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Protocol

from corpusmill.remote.addresses import RemoteObject
from loaders.errors import InputError


class Service(Protocol):
    lists_by_prefix: ClassVar[bool]  # if not, it lists only whole folders

    def listing(self, prefix: str, *, recursive: bool) -> Iterator[tuple[str, RemoteObject | None]]:
        """Yield each key that starts with `prefix`, and its object. A folder has none."""

    def download(self, key: str, wanted: RemoteObject, target: Path) -> None:
        """Write that state, or raise `StateGoneError`. Without an ETag any state will do."""


class StateGoneError(InputError):
    """An object has been replaced or deleted since it was listed."""

    def __init__(self, wanted: RemoteObject) -> None:
        super().__init__(f"{wanted.url} changed during the build. Build again.")
        self.wanted = wanted
