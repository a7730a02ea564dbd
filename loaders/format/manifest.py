"""manifest.json: what an artifact holds, and the version that names it."""

import json
import os
import re
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3

from loaders.errors import InputError
from loaders.format.schema import ColumnSpec, Schema
from loaders.migrations.artifacts import current_manifest, current_recipe

FORMAT = 3  # what a build writes
MANIFEST = "manifest.json"
HOOK_FOLDER = "hook"  # a hook and its files
HOOK = f"{HOOK_FOLDER}/__hook__.py"  # not hook.py, which one of its files may be
CHAT_TEMPLATE = "chat_template.jinja"
SCORES = "scores"  # a folder for each function, laid out as the files of a hook are
TOKENIZERS = "tokenizers"
SPLITS = "splits"
DROPPED = "dropped"
SEGMENTS = "segments"
POOL = ".segments"  # in a store: the segments of all its versions

T = TypeVar("T")

_SEGMENT_NAME = re.compile(SEGMENTS + r"/[0-9a-f]{32}\.safetensors")


@dataclass(frozen=True)
class Group:
    """The rows that one corpus supplies for one pair (or language)."""

    corpus: str
    langs: tuple[str, ...]  # by side
    prefixes: tuple[tuple[str, ...], ...]  # by side: the tags that start each stored row
    texts: tuple[str, ...] = ()  # by side, if any has one: what was put before each row's text
    template: str = ""  # the dataset's, with the languages filled in

    @property
    def languages(self) -> tuple[str, ...]:
        """Each language once, as people are shown them."""
        return tuple(dict.fromkeys(self.langs))


@dataclass(frozen=True)
class Account:
    """What became of one group's rows in one split: read = kept + all that were dropped.

    A row that `holdout` moved counts as read in the split that it moved to.
    """

    group: int  # position in Manifest.groups
    read: int
    kept: int
    dropped: dict[str, int]  # by reason
    held_out: int  # rows of `read` that came from the files of train
    eval_overlap: int  # train rows that share a sentence with an evaluation split, kept or not
    tokens: dict[str, int]  # by side, in the kept rows
    unknown: dict[str, int]  # by side: how many of `tokens` are the unknown id
    changed_targets: int = 0  # kept rows whose target is stored only as the hook rewrote it
    # By the key of an edit: the rows that it changed, and the bytes by which they grew or shrank.
    # A row that `holdout` moved counts in train.
    edited_rows: dict[str, int] = field(default_factory=dict)
    edited_bytes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Stored:
    """One file of an artifact."""

    bytes: int
    blake3: str


def segment_name(stored: Stored) -> str:
    """Name a segment by its content, so that it keeps its name from version to version."""
    return f"{SEGMENTS}/{stored.blake3[:32]}.safetensors"


@dataclass(frozen=True)
class SegmentList:
    """The segments of a split, or of its dropped rows, in order. Each tuple is by segment."""

    arrays: dict[str, str]  # the name and NumPy type of each array that any of them has
    files: tuple[str, ...]
    groups: tuple[int, ...]  # a segment has rows of one group
    rows: tuple[int, ...]
    tokens: tuple[int, ...]  # of all sides
    first_files: tuple[int, ...]  # to be added to its file numbers
    head_bytes: tuple[int, ...]  # up to the end of its class table
    heads: tuple[str, ...]  # a digest of those bytes


@dataclass(frozen=True)
class Manifest:
    """All of manifest.json that the version covers, which is all but the recipe."""

    format: int
    columns: tuple[str, ...]  # the sides: ("source", "target") or ("text",)
    tokenizers: dict[str, str]  # side -> folder under tokenizers/
    hook: str | None  # the function's name in the hook's file
    groups: tuple[Group, ...]
    reasons: tuple[str, ...]  # KEPT, then by name those for which rows were dropped
    splits: dict[str, tuple[Account, ...]]  # in the order of groups, and so of the rows
    statistics: dict[str, dict[str, int]]  # by corpus: what its format says of it
    files: dict[str, Stored]  # by path within the artifact
    schema: tuple[ColumnSpec, ...]
    segments: dict[str, SegmentList] = field(default_factory=dict)  # by "splits/train" and so on
    # Where the rows are that dropped rows match: a corpus, and the language whose file is meant.
    match_sources: tuple[tuple[str, str], ...] = ()
    has_raw_text: bool = False  # its text is as read, and its dropped rows have theirs
    # By key, in the order of running: the settings of an edit that new text gets too, else None.
    edits: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def other_files(self) -> dict[str, Stored]:
        """All but the segments."""
        return {x: file for x, file in self.files.items() if not x.startswith(f"{SEGMENTS}/")}

    @property
    def has_unhooked_text(self) -> bool:
        """Whether there is an edit or a hook, and the stored text is from before it."""
        return self.has_raw_text and self.rewrites_text

    @property
    def rewrites_text(self) -> bool:
        return self.hook is not None or bool(self.edits)

    @cached_property
    def row_schema(self) -> Schema:
        return Schema(self.schema)

    @cached_property
    def version(self) -> str:
        return _version(asdict(self))

    def write(self, folder: Path, recipe: dict[str, Any]) -> None:
        content = asdict(self)
        document = {"version": _version(content), **content, "recipe": recipe}
        (folder / MANIFEST).write_text(json.dumps(document, indent=1) + "\n", "utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.parse(_content(folder / MANIFEST), folder / MANIFEST)

    @classmethod
    def parse(cls, content: bytes, path: Path) -> "Manifest":
        stored = _document(content, path)
        try:
            document = current_manifest(stored)
            manifest = _parsed(
                cls,
                document,
                groups=tuple(_parsed(Group, group) for group in document["groups"]),
                splits={
                    split: tuple(_parsed(Account, account) for account in accounts)
                    for split, accounts in document["splits"].items()
                },
                files={
                    name: Stored(file["bytes"], file["blake3"])
                    for name, file in document["files"].items()
                },
                schema=tuple(_parsed(ColumnSpec, spec) for spec in document["schema"]),
                segments={
                    folder: _parsed(SegmentList, listed)
                    for folder, listed in document.get("segments", {}).items()
                },
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(path, f"is incomplete ({error!r})") from None
        version = _version({k: v for k, v in stored.items() if k not in ("version", "recipe")})
        if version != stored.get("version"):
            raise damaged(path, "was changed after it was published")
        for name in manifest.files.keys() - manifest.other_files.keys():
            if not _SEGMENT_NAME.fullmatch(name):
                raise damaged(path, f"lists {name}, which is no segment's name")
        vars(manifest)["version"] = version  # of what is stored, whatever fields we know
        return manifest


def _version(content: dict[str, Any]) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return blake3(canonical.encode()).hexdigest()[:16]


def _parsed(kind: type[T], stored: dict[str, Any], **ready: Any) -> T:
    """Return a dataclass from those of its fields that are stored. `ready` are parsed already."""
    assert is_dataclass(kind)
    names = [x.name for x in fields(kind) if x.name in stored and x.name not in ready]
    return kind(**{name: _tuples(stored[name]) for name in names} | ready)


def _tuples(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(_tuples, value) if value and isinstance(value[0], list) else value)


def read_document(folder: Path) -> dict[str, Any]:
    """Return manifest.json as it stands, recipe included."""
    return _document(_content(folder / MANIFEST), folder / MANIFEST)


def read_recipe(folder: Path) -> dict[str, Any]:
    """Return the recipe in today's keys, whichever release wrote it."""
    document = read_document(folder)
    if not isinstance(document.get("recipe"), dict):
        raise damaged(folder / MANIFEST, "has lost its recipe")
    return current_recipe(document)


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise damaged(path, "is missing") from None


def _document(content: bytes, path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(content)
        newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, f"is not a manifest ({error})") from None
    if newer:
        raise InputError(
            f"{path.parent} has format {document['format']}, which is newer than this corpusmill "
            f"reads (format {FORMAT}). Upgrade corpusmill."
        )
    return document


def damaged(path: Path, fault: str) -> InputError:
    return InputError(
        f"{path} {fault}. Restore the artifact from a copy, or delete its folder and build again."
    )


def digest(path: Path, threads: int = 1) -> str:
    """Return what `b3sum` prints. BLAKE3 is a tree hash, so one large file can use many threads."""
    hasher = blake3(max_threads=threads)
    with path.open("rb", buffering=0) as file:
        while block := file.read(threads << 20):
            hasher.update(block)
    return hasher.hexdigest()


def fault_of(path: Path, stored: Stored, *, with_digest: bool, threads: int = 1) -> str | None:
    """Say how a file differs from what the manifest lists, if it does."""
    try:
        if (size := path.stat().st_size) != stored.bytes:
            return f"has {size:,} bytes, not {stored.bytes:,}"
        if with_digest and digest(path, threads) != stored.blake3:
            return "is damaged: its digest is not the manifest's"
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    return None


def check_file(path: Path, stored: Stored, *, with_digest: bool, threads: int = 1) -> None:
    if fault := fault_of(path, stored, with_digest=with_digest, threads=threads):
        raise damaged(path, fault)


def check_files(folder: Path, manifest: Manifest, *, digests: bool) -> None:
    """Refuse a missing or cut file and, with `digests`, one whose bytes changed.

    Segments are many, so without `digests` one is only looked for. Its size is checked on opening.
    """
    if len(manifest.other_files) < len(manifest.files):
        names = os.listdir(folder / SEGMENTS) if (folder / SEGMENTS).is_dir() else ()  # noqa: PTH208
        there = {f"{SEGMENTS}/{name}" for name in names}
        if missing := manifest.files.keys() - manifest.other_files.keys() - there:
            raise damaged(folder / min(missing), "is missing")
    for name, stored in (manifest.files if digests else manifest.other_files).items():
        check_file(folder / name, stored, with_digest=digests)
