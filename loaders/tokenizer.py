"""An artifact's tokenizer: an engine, and a dictionary that numbers its pieces."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from loaders.dictionary import Dictionary, SpecialIds
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.engines import Engine, engine_files, open_engine

DICTIONARY = "dict.txt"
NUMBERING = "numbering.json"
PIECE_IDS = "piece_ids.npy"  # [pieces] each piece's id in the dictionary


@dataclass(frozen=True)
class Numbering:
    """What a loader needs to know of the ids, without reading the dictionary."""

    size: int
    special_ids: SpecialIds
    control_ids: tuple[int, ...]  # ids that stand for no text: BOS, EOS, tags, fillers, ...

    def write(self, folder: Path) -> None:
        (folder / NUMBERING).write_text(json.dumps(asdict(self)), "ascii")

    @classmethod
    def from_bytes(cls, content: bytes) -> "Numbering":
        fields = json.loads(content)
        roles = SpecialIds(**fields["special_ids"])
        return cls(fields["size"], roles, tuple(fields["control_ids"]))


def read_piece_ids(folder: Path) -> Array:
    """Return [pieces]: each piece's id in the dictionary of the tokenizer in this folder."""
    return np.asarray(np.load(folder / PIECE_IDS, allow_pickle=False))


class Tokenizer:
    """Text to exactly the ids that the build stored, and back."""

    def __init__(self, folder: str | os.PathLike[str], lang: str | None = None) -> None:
        self.path = Path(folder)
        self._lang = lang
        self._numbering = Numbering.from_bytes((self.path / NUMBERING).read_bytes())
        roles = self._numbering.special_ids
        assert roles.eos is not None
        self.eos_id = roles.eos
        self.pad_id = roles.eos if roles.pad is None else roles.pad
        self.bos_id = roles.bos
        self.unk_id = roles.unk
        self.mask_id = roles.mask
        self._control = frozenset(self._numbering.control_ids)
        self.special_ids = self._control | set(roles.by_role().values())

    def __len__(self) -> int:
        return self._numbering.size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._lang)

    def __repr__(self) -> str:
        return f"Tokenizer({str(self.path)!r}, {len(self):,} ids)"

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary.load(self.path / DICTIONARY)

    @cached_property
    def _engine(self) -> Engine:
        return open_engine(engine_files(self.path))

    @cached_property
    def _ids(self) -> Array:
        return read_piece_ids(self.path)

    @cached_property
    def _pieces(self) -> dict[int, int]:
        """Id to piece id. Many pieces may have the unknown id; only one stands for it."""
        pieces = {id: piece for piece, id in enumerate(self._ids.tolist()) if id != self.unk_id}
        unk = self._engine.settings.special_ids.unk
        return pieces if self.unk_id is None or unk is None else {**pieces, self.unk_id: unk}

    def encode(self, text: str, lang: str | None = None) -> list[int]:
        """Return bare ids, with no BOS, EOS or tag.

        Only a spaCy tokenizer of several languages needs `lang`.
        """
        (pieces,) = self._engine.encode([text], lang or self._lang)
        return list(self._ids[np.asarray(pieces, np.int64)].tolist())

    def encode_row(self, text: str, lang: str) -> list[int]:
        """Return the ids of a whole row, which is stored without an EOS that ends its text."""
        pattern = self._engine.final_eos
        return self.encode(re.sub(pattern, "", text) if pattern else text, lang)

    def decode(self, ids: Iterable[Any], *, strip: bool = True, keep_special: bool = False) -> str:
        """Return the text of a list, array or tensor of ids, without BOS, EOS, padding and tags.

        With `strip=False` the ids continue earlier output, so a new word keeps its space.
        """
        numbers = [int(id) for id in (ids.tolist() if hasattr(ids, "tolist") else ids)]
        if self.pad_id == self.eos_id:  # PairLoader then pads with the id after the last
            numbers = [id for id in numbers if id != len(self)]
        if stray := [id for id in numbers if not 0 <= id < len(self)]:
            raise InputError(f"{stray[0]} is not an id: they run from 0 to {len(self) - 1}.")
        if not keep_special:
            numbers = [id for id in numbers if id not in self._control]
        text = ""
        for is_text, run in groupby(numbers, self._is_from_text):
            continues = bool(text) or not strip
            if is_text:
                text += self._decode([self._pieces[id] for id in run], continues)
            else:
                tokens = [self.dictionary[id] for id in run]
                text += self._engine.separator.join(["", *tokens] if continues else tokens)
        return text

    def _is_from_text(self, id: int) -> bool:
        """Return whether the engine gives this id to some text, and so can decode it."""
        if id not in self._control:
            return id in self._pieces
        return self._pieces.get(id) in self._engine.special_symbols.values()

    def _decode(self, pieces: list[int], continues: bool) -> str:
        # Each library drops the space before a first word in its own way; none does so
        # after another word.
        before, characters = self._first_word if continues else ([], 0)
        return self._engine.decode(before + pieces)[characters:]

    @cached_property
    def _first_word(self) -> tuple[list[int], int]:
        """The pieces of some word, and the length of their text."""
        pieces = list(self._engine.encode(["a"], "xx")[0])
        return pieces, len(self._engine.decode(pieces))
