"""An artifact as the commands read it: its manifest, and the recipe beside it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corpusmill.models import TRAIN
from corpusmill.store.recorded import with_hidden_urls, with_relative_paths
from loaders.format.manifest import TOKENIZERS, Account, Manifest, check_files, read_recipe
from loaders.format.metadata import flattened, input_name, input_path
from loaders.tokenizer import Tokenizer


@dataclass(frozen=True)
class Input:
    """A file that the build read."""

    use: str  # such as "multi30k train" or "tokenizer"
    path: str
    bytes: int
    blake3: str  # of its archive, if it is a member
    member: str = ""


@dataclass(frozen=True)
class Record:
    folder: Path
    manifest: Manifest
    # Left as JSON: the config models of this release need not accept an older release's recipe.
    recipe: dict[str, Any]

    @classmethod
    def open(cls, folder: Path, *, digests: bool = False) -> "Record":
        manifest = Manifest.read(folder)
        check_files(folder, manifest, digests=digests)
        return cls(folder, manifest, with_hidden_urls(read_recipe(folder)))

    def for_sharing(self) -> "Record":
        """Return the record without any absolute path."""
        return replace(self, recipe=with_relative_paths(self.recipe))

    @property
    def title(self) -> str:
        return f"{self.recipe['name']}@{self.manifest.version}"

    @property
    def warnings(self) -> list[str]:
        return list(self.recipe.get("warnings", ()))

    @property
    def main_split(self) -> str:
        """This is the split that charts and measures are of: train, or else the first by name."""
        return TRAIN if TRAIN in self.manifest.splits else min(self.manifest.splits)

    def tokenizer(self, column: str) -> Tokenizer:
        return Tokenizer(self.folder / TOKENIZERS / self.manifest.tokenizers[column])

    def vocabularies(self) -> dict[str, list[str]]:
        """Each tokenizer's columns, under a name for people: "source and target" if shared."""
        users: dict[str, list[str]] = {}
        for column in self.manifest.columns:
            users.setdefault(self.manifest.tokenizers[column], []).append(column)
        return {" and ".join(columns): columns for columns in users.values()}

    def settings(self) -> dict[str, Any]:
        """The resolved config by dotted key, such as `filter.max_len`, without what is unset."""
        found = flattened(self.recipe["dataset"]) | flattened(self.recipe["corpora"], "corpora.")
        for name, corpus in self.recipe["corpora"].items():
            clean = corpus.get("clean") or {}  # where a null is given, and turns a rule off
            given = clean | {
                f"keep.{x}": condition for x, condition in clean.get("keep", {}).items()
            }
            found |= {
                f"corpora.{name}.clean.{x}": None for x, value in given.items() if value is None
            }
        return found

    def inputs(self) -> list[Input]:
        sources = [
            (f"{corpus} {source['split']}", source)
            for corpus, listed in self.recipe["inputs"].items()
            for source in listed
        ]
        found = []
        for use, source in [*sources, *self.recipe["resources"].items()]:
            for file in source["files"].values():
                read = file["member"] or file
                member = read.get("name", "")
                found.append(Input(use, input_name(file), read["bytes"], file["blake3"], member))
        return found

    def origin(self, corpus: str, file: int, lang: str) -> str:
        """The path of the file from which a row's text in `lang` was read."""
        return input_path(self.recipe, corpus, file, lang)


def all_accounts(manifest: Manifest) -> list[Account]:
    return [account for split in manifest.splits.values() for account in split]


def token_count(accounts: Iterable[Account]) -> int:
    """Return the tokens of the kept rows, on all sides."""
    return sum(sum(account.tokens.values()) for account in accounts)


def stored_bytes(manifest: Manifest) -> int:
    return sum(file.bytes for file in manifest.files.values())


def keep_conditions(recipe: Mapping[str, Any], corpus: str) -> dict[str, dict[str, Any]]:
    """Return the conditions of `clean.keep` that hold for a corpus. One that is off is empty."""
    of_dataset = recipe["dataset"].get("clean", {}).get("keep", {})
    of_corpus = (recipe["corpora"][corpus].get("clean") or {}).get("keep", {})
    return {name: condition or {} for name, condition in (of_dataset | of_corpus).items()}
