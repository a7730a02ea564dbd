"""A recipe: one dataset's settings with every input found and hashed. It is all a build needs."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset
from corpusmill.input_names import file_with
from corpusmill.keys import Unkeyed
from corpusmill.models import Model
from corpusmill.remote.addresses import RemoteObject
from corpusmill.remote.copies import fetch
from corpusmill.rules.base import Rule
from corpusmill.rules.keep import Condition
from loaders.errors import InputError
from loaders.format.manifest import digest
from loaders.format.schema import Schema
from loaders.format.stamps import is_settled, stamp
from loaders.text.white_space import WhiteSpace


@lru_cache(16)
def _digest_once(path: Path, stamped: str) -> str:
    return digest(path)


class Member(Model):
    """One file within an archive."""

    name: str
    bytes: int
    position: int  # among the archive's files


class File(Model):
    path: Unkeyed[str]  # absolute, where the build found it
    bytes: int
    blake3: str
    stamp: Unkeyed[str] = ""
    member: Member | None = None  # if only this is read
    origin: Unkeyed[RemoteObject | None] = None  # if `path` is the copy of a remote object

    @classmethod
    def listed(cls, copy: Path, origin: RemoteObject) -> "File":
        """Return an object that is fetched only if it is read, for outputs that are not kept."""
        return cls(path=str(copy), bytes=origin.bytes, blake3=origin.state, origin=origin)

    @property
    def name(self) -> str:
        """This is the path of what is read. A member's leads through its archive."""
        return f"{self.path}/{self.member.name}" if self.member else self.path

    @property
    def shown_name(self) -> str:
        """As `name`, but a copy goes by the address of its object."""
        return self.origin.url + self.name.removeprefix(self.path) if self.origin else self.name

    def starting_at(self, base: Path) -> "File":
        """Return a recorded file, whose path may be relative, as it lies from that folder."""
        return self.model_copy(update={"path": str(base / self.path)})

    def checked(self) -> Path:
        """The name, once it is sure that the file still has the digest that keys were made of."""
        path = Path(self.path)
        if self.origin and self.blake3 == self.origin.state:
            fetch({path: self.origin})
            return Path(self.name)
        status = path.stat()
        if stamp(status) != self.stamp and self.blake3 != (
            _digest_once(path, stamp(status)) if is_settled(status) else digest(path)
        ):
            raise InputError(f"{path} changed during the build. Build again.")
        return Path(self.name)


class InputFiles(Model):
    """Files that belong together, such as the two sides of a parallel text."""

    files: dict[str, File]  # by role: a language for `parallel`, else the reader's own names
    revision: Unkeyed[str | None] = None  # of what came from a hub or another artifact

    def checked(self) -> dict[str, Path]:
        return {role: file.checked() for role, file in self.files.items()}

    def name_of(self, lang: str) -> str:
        """Return what people call the file that holds this language."""
        return file_with(self.files, lang).shown_name


class SplitFiles(InputFiles):
    split: Unkeyed[str]


def _white_space(recipe: dict[str, Any]) -> dict[str, WhiteSpace]:
    return {name: corpus.white_space for name, corpus in recipe["corpora"].items()}


class Recipe(Model):
    name: str
    corpora: dict[str, Corpus]
    dataset: Dataset
    inputs: dict[str, tuple[SplitFiles, ...]]  # by corpus; a row's file number indexes this
    resources: dict[str, InputFiles]  # by config key: tokenizer, dictionary.source, preprocess, ...
    libraries: dict[str, str]  # name -> version
    # What a build refuses as likely to be wrong is only warned of, as when it was first built.
    only_warns: bool = False
    # In an artifact: those of the build that published it.
    warnings: tuple[str, ...] = ()
    # By corpus. It is for `loaders`, which knows no formats, and treats new text alike.
    white_space: dict[str, WhiteSpace] = Field(default_factory=_white_space)

    @field_validator("dataset")
    @classmethod
    def _with_its_kind(cls, dataset: Dataset, info: ValidationInfo) -> Dataset:
        return dataset.of_corpora(info.data.get("corpora", {}))

    @property
    def row_schema(self) -> Schema:
        return self.dataset.row_schema(self.corpora)

    def rules(self, corpus: str) -> list[Rule]:
        """Return those that judge this corpus, each with its files."""

        def file(key: str) -> File:
            found = self.resources.get(f"corpora.{corpus}.{key}") or self.resources[key]
            return found.files["file"]

        return [
            rule.model_copy(update={"files": {key: file(key) for key in rule.named_files}})
            for rule in self.dataset.rules(self.corpora[corpus])
        ]

    def conditions(self, corpus: str) -> dict[str, Condition]:
        """Return the conditions of `keep` that judge this corpus."""
        settings = self.corpora[corpus]
        known = self.dataset.score_and_field_types(settings)
        return {x: rule for x, rule in self.dataset.conditions(settings).items() if x in known}
