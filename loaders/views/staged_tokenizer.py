"""The tokenizer of an artifact in an object store, whose only files are those in the stage."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from loaders.tokenizer import Tokenizer
from loaders.views.segment_cache import SegmentCache


class StagedTokenizer(Tokenizer):
    """A tokenizer that keeps the staged copy in use, and stages it again if it has gone."""

    def __init__(
        self, folder: Path, lang: str | None, cache: SegmentCache, reopen: Callable[[], Tokenizer]
    ) -> None:
        self._cache, self._reopen = cache, reopen
        self._folder: Path = folder
        super().__init__(folder, lang)

    @property
    def path(self) -> Path:
        return self._cache.read(lambda _: self._folder)

    @path.setter
    def path(self, folder: Path) -> None:
        self._folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()
