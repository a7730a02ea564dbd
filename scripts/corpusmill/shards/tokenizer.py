"""A tokenizer's files in one zip: what `train_tokenizer` and `build_dictionary` write."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loaders.dictionary import Dictionary

_ABOUT = ".about"


@dataclass(frozen=True)
class Unknown:
    id: int | None
    tag: str | None  # the tag that would have that id too

    @classmethod
    def of(cls, dictionary: Dictionary, can_occur: bool) -> "Unknown":
        """Where no text can be unknown, a token with that id was meant, and is not counted."""
        unk = dictionary.special_ids.unk if can_occur else None
        is_named = unk is not None and dictionary.index(dictionary[unk]) == unk
        return cls(unk, dictionary[unk] if unk is not None and is_named else None)


@dataclass(frozen=True)
class TokenizerFile:
    """What a stage can know of the tokenizer without reading its files."""

    size: int  # pieces of an engine, or ids of a dictionary
    unknown: Unknown
    # Of a pretrained engine: the symbols that the model lacked.
    new_symbols: list[str] = field(default_factory=list)
    # The rest is of a dictionary.
    tags: dict[str, int] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    # The tokens that stand for no text, and whether `symbols` can give text their ids.
    special: dict[str, bool] = field(default_factory=dict)
    is_words: bool = False  # its tokens are whole words
    is_renumbered: bool = False  # its ids are those of a `dictionary`, and not the engine's

    def write(self, path: Path, files: Mapping[str, bytes]) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_ABOUT), json.dumps(self, default=vars))
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content)

    @classmethod
    def read(cls, path: str) -> "TokenizerFile":
        about = json.loads(cls.files(path, _ABOUT)[_ABOUT])
        return cls(**about | {"unknown": Unknown(**about["unknown"])})

    @staticmethod
    def files(path: str, *names: str) -> dict[str, bytes]:
        """Return the content of the files that are named, or else of all."""
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in names or archive.namelist()[1:]}
