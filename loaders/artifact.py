"""An artifact as training opens it. torch is imported with the first split, not before."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from loaders.errors import InputError
from loaders.format.columns import one_row
from loaders.format.manifest import (
    CHAT_TEMPLATE,
    SPLITS,
    TOKENIZERS,
    Manifest,
    read_document,
)
from loaders.format.metadata import Scalar, flat_metadata, input_path
from loaders.format.origin import ArtifactFolder
from loaders.format.reference import resolve
from loaders.format.s3 import RemoteArtifact
from loaders.format.schema import PROMPT
from loaders.format.segments import SegmentedRows, open_rows
from loaders.format.usage import mark_as_loaded
from loaders.migrations.artifacts import current_recipe
from loaders.text import new_text
from loaders.text.preparing import Preparer
from loaders.tokenizer import Tokenizer
from loaders.views.segment_cache import SegmentCache
from loaders.views.selection import Ranges
from loaders.views.staged_tokenizer import StagedTokenizer

if TYPE_CHECKING:
    from loaders.split import Split


def load(
    ref: str | os.PathLike[str],
    stage: str | os.PathLike[str] | None = None,
    *,
    stage_mb: float | None = None,
) -> "Artifact":
    """Open `store/mt`, `store/mt@TAG` or `store/mt@VERSION`. The store may be `s3://bucket/store`.

    With `stage`, a node-local folder such as /dev/shm, the splits are read from one copy there.
    `stage_mb` is the most that the copy may take.
    """
    folder = None if stage is None else Path(stage).expanduser().absolute()
    return Artifact(ref if _is_remote(ref) else resolve(ref), folder, None, stage_mb)


def _is_remote(ref: object) -> TypeGuard[str]:
    return isinstance(ref, str) and "://" in ref


@dataclass(frozen=True)
class Sentence:
    """A new sentence's ids, tags included and without BOS or EOS."""

    source: list[int] | None  # None where the hook returned no source
    prompt: list[int]  # what the target starts with


class UnknownName(InputError, KeyError):
    """A KeyError, as `get` and `in` need, whose message is not put in quotes."""

    __str__ = InputError.__str__


class Artifact(Mapping[str, "Split"]):
    """One version of a dataset: its splits by name, and its tokenizers by column."""

    def __init__(
        self,
        path: Path | str,
        stage: Path | None = None,
        version: str | None = None,
        stage_mb: float | None = None,
    ) -> None:
        if stage is None and (_is_remote(path) or stage_mb is not None):
            what = "stage_mb" if stage_mb is not None else "An artifact in an object store"
            raise InputError(f"{what} needs `stage`, a local folder such as /tmp.")
        is_size = isinstance(stage_mb, int | float) and 0 < stage_mb < math.inf
        if stage_mb is not None and (not is_size or isinstance(stage_mb, bool)):
            raise InputError(f"stage_mb={stage_mb!r}: give a number of MB, above 0.")
        origin: ArtifactFolder | RemoteArtifact
        if _is_remote(path):
            # Only a pickle names its version, and then another process has opened it already.
            origin = RemoteArtifact.at(path, is_known_to_work=version is not None)
            self._manifest, self._title = origin.manifest(), f"{origin.dataset}@{origin.version}"
        else:
            self._manifest = Manifest.read(path := Path(path))
            origin = ArtifactFolder(path, dict(self._manifest.files))
            if (folder := path.resolve()).name == self._manifest.version:  # so it is in a store
                mark_as_loaded(folder, self)
            self._title = f"{path.parent.name}@{self._manifest.version}"
        manifest, self.version = self._manifest, self._manifest.version
        if version not in (None, self.version):
            raise InputError(f"{path} now holds version {self.version}. Restore version {version}.")
        origin.check(manifest)
        if isinstance(origin, ArtifactFolder):
            needed = f"{TOKENIZERS}/", CHAT_TEMPLATE  # splits and the hook wait until they are used
            origin.check_digests(name for name in manifest.other_files if name.startswith(needed))
        self._origin, self._stage, self._stage_mb = origin, stage, stage_mb
        self._cache = None if stage is None else SegmentCache(origin, manifest, stage, stage_mb)
        self._rows: dict[str, SegmentedRows] = {}
        self.tokenizers = {column: self._open_tokenizer(column) for column in manifest.columns}

    @property
    def path(self) -> Path:
        """Its folder in the store. For one in an object store, the staged folder."""
        return _folder_of(self._origin, self._cache)

    def _open_tokenizer(self, column: str) -> Tokenizer:
        manifest = self._manifest
        langs = {group.langs[manifest.columns.index(column)] for group in manifest.groups}
        only_lang = langs.pop() if len(langs) == 1 else None
        # Where it can be, not in the staged copy, which a tokenizer would otherwise keep.
        folder = self.path / TOKENIZERS / manifest.tokenizers[column]
        if isinstance(self._origin, ArtifactFolder):
            return Tokenizer(folder, only_lang)
        assert self._cache
        reopen = partial(_tokenizer_of, self.__reduce__()[1], column)
        return StagedTokenizer(folder, only_lang, self._cache, reopen)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """manifest.json: counts, file digests and the recipe."""
        if isinstance(self._origin, RemoteArtifact):
            return dict(json.loads(self._origin.document))
        return read_document(self.path)

    @cached_property
    def _recipe(self) -> dict[str, Any]:
        return current_recipe(self.manifest)

    @cached_property
    def metadata(self) -> dict[str, Scalar]:
        """Version, counts and settings as one flat dict, for an experiment tracker."""
        return flat_metadata(self._manifest, self._recipe, self.tokenizers)

    def __getitem__(self, name: str) -> "Split":
        from loaders.split import Split

        if name not in self:
            raise UnknownName(f"{self._origin} has no split {name!r}. It has: {', '.join(self)}.")
        if name not in self._rows:
            self._rows[name] = self._open_rows(name)
        columns, groups = self._manifest.columns, self._manifest.groups
        rows = self._rows[name]
        whole = Ranges.of([range(len(rows))])
        return Split(name, rows, columns, groups, self.tokenizers, self.version, whole, self)

    def _open_rows(self, name: str) -> SegmentedRows:
        if self._cache:
            return self._cache.read(
                lambda folder: open_rows(folder, self._manifest, name, self._cache)
            )
        origin, files = self._origin, self._manifest.other_files
        assert isinstance(origin, ArtifactFolder)
        origin.check(self._manifest)  # hours may have passed since load
        origin.check_digests(file for file in files if file.startswith(f"{SPLITS}/{name}/"))
        return open_rows(origin.path, self._manifest, name, origin)

    def __contains__(self, name: object) -> bool:
        return name in self._manifest.splits

    def __iter__(self) -> Iterator[str]:
        return iter(self._manifest.splits)

    def __len__(self) -> int:
        return len(self._manifest.splits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Artifact) and other.version == self.version

    def __hash__(self) -> int:
        return hash(self.version)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.path if isinstance(self._origin, ArtifactFolder) else str(self._origin)
        return Artifact, (source, self._stage, self.version, self._stage_mb)

    def __repr__(self) -> str:
        splits = self._manifest.splits.items()
        rows = ", ".join(f"{name} {sum(a.kept for a in accounts):,}" for name, accounts in splits)
        langs = ", ".join(dict.fromkeys("-".join(g.languages) for g in self._manifest.groups))
        staged = f"; staged in {self._stage}" if self._stage else ""
        return f"<Artifact {self._title}: {langs}; rows: {rows}{staged}>"

    def prepare(
        self,
        text: str | Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        pair: Sequence[str] | None = None,
        corpus: str | None = None,
        hook: bool | None = None,
        fields: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Sentence | None:
        """Return a text's ids as a build would store them, or None if an edit or hook drops it.

        A conversation that does not end with the assistant gets the generation prompt. `tools`
        and `arguments` go to the chat template, the latter over those of the dataset.
        """
        if tools or arguments:
            self._preparer.check_chat_arguments(arguments or ())
            text = new_text.chat_record(text, tools, arguments)
        lists = {name: [value] for name, value in (fields or {}).items()}
        rows, _ = self._preparer.rows([text], None, lists, pair, corpus, hook, "test", asks=True)
        if not len(rows):
            return None
        first = one_row(rows.ids[rows.schema.sides[0]], 0)
        prompt = rows.ids[PROMPT][0].tolist() if PROMPT in rows.ids else []
        return Sentence(None if first is None else first.tolist(), prompt)

    def make_split(
        self,
        source: Iterable[Any],
        target: Iterable[str] | None = None,
        *,
        name: str = "test",
        pair: Sequence[str] | None = None,
        corpus: str | None = None,
        hook: bool | None = None,
        fields: Mapping[str, Iterable[Any]] | None = None,
    ) -> "Split":
        """Return a split of these strings in memory, with this artifact's tokenizers and tags."""
        from loaders.split import Split

        rows, group = self._preparer.rows(source, target, fields or {}, pair, corpus, hook, name)
        version = new_text.content_version(rows, group, self.version)
        tokenizers = self._preparer.tokenizers
        return Split.from_rows(name, rows, rows.schema.sides, [group], tokenizers, version)

    @cached_property
    def _preparer(self) -> Preparer:
        # It must not refer back to the artifact, whose end frees a staged copy at once.
        folder = partial(_folder_of, self._origin, self._cache)
        return Preparer(self._manifest, self._recipe, self.tokenizers, folder)

    def file_path(self, corpus: str, file: int, lang: str) -> str:
        """Return where the build read a row's text in `lang`, given its `corpus` and `file`."""
        return input_path(self._recipe, corpus, file, lang)


def _folder_of(origin: ArtifactFolder | RemoteArtifact, cache: SegmentCache | None) -> Path:
    if isinstance(origin, ArtifactFolder):
        return origin.path
    assert cache
    return cache.read(lambda folder: folder)


def _tokenizer_of(arguments: tuple[Any, ...], column: str) -> Tokenizer:
    return Artifact(*arguments).tokenizers[column]
