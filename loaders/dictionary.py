"""Tokens and their ids, saved as fairseq's dict.txt."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from loaders.errors import InputError
from loaders.format import vocabularies

OVERWRITE = " #fairseq:overwrite"


@dataclass(frozen=True)
class SpecialIds:
    """The id of each role, or None. Roles may share an id."""

    pad: int | None = None
    bos: int | None = None
    eos: int | None = None
    unk: int | None = None
    mask: int | None = None

    def by_role(self) -> dict[str, int]:
        return {role: id for role, id in asdict(self).items() if id is not None}


# dict.txt starts at id 4, after these.
FAIRSEQ_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")
FAIRSEQ_IDS = SpecialIds(bos=0, pad=1, eos=2, unk=3)


class Dictionary:
    """`d[id]` is a token and `d.index(token)` its id. Of equal tokens, the last is found."""

    def __init__(
        self,
        tokens: Iterable[str] = FAIRSEQ_TOKENS,
        counts: Iterable[int] | None = None,
        special_ids: SpecialIds = FAIRSEQ_IDS,
    ) -> None:
        self.tokens = list(tokens)
        self.counts = [0] * len(self.tokens) if counts is None else list(counts)
        self.special_ids = special_ids
        self._reindex()

    def _reindex(self) -> None:
        self._ids = {token: id for id, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __getitem__(self, id: int) -> str:
        return self.tokens[id]

    def __setitem__(self, id: int, token: str) -> None:
        """Rename an entry. It keeps its id and its count."""
        if id % len(self) in self.special_ids.by_role().values():
            raise InputError(f"Id {id} is the special token {self[id]!r}. Rename another entry.")
        if token in self and token != self[id]:
            raise InputError(f"{token!r} already has id {self.index(token)}. Choose a new name.")
        self.tokens[id] = token
        self._reindex()

    def __repr__(self) -> str:
        return f"Dictionary({len(self):,} entries, {self.special_ids.by_role()})"

    def index(self, token: str) -> int:
        """Return the token's id, else the unknown id."""
        id = self._ids.get(token, self.special_ids.unk)
        if id is None:
            raise KeyError(token)
        return id

    def add(self, token: str, count: int = 0) -> int:
        """Append the token if it is missing, add to its count, and return its id."""
        id = self._ids.setdefault(token, len(self))
        if id == len(self):
            self.tokens.append(token)
            self.counts.append(0)
        self.counts[id] += count
        return id

    def pad_to(self, size: int) -> None:
        """Append fillers until there are `size` entries."""
        if size < len(self):
            raise InputError(f"pad_to is {size}, but there are {len(self)} entries. Raise it.")
        number = len(self)
        while len(self) < size:
            self.add(filler(number))
            number += 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write dict.txt and, for what its format cannot say, dict.txt.json beside it."""
        lines, seen = [], set(FAIRSEQ_TOKENS)
        exact: dict[int, tuple[str, int]] = {}
        for id, (token, count) in enumerate(zip(self.tokens, self.counts, strict=True)):
            written = token.replace("\n", "\\n").replace("\r", "\\r").replace("\ufeff", "\\ufeff")
            if id < len(FAIRSEQ_TOKENS):
                as_loaded = (FAIRSEQ_TOKENS[id], 0)
            else:
                as_loaded = (written, count)
                lines.append(f"{written} {count}{OVERWRITE if written in seen else ''}\n")
                seen.add(written)
            if as_loaded != (token, count):
                exact[id] = (token, count)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes("".join(lines).encode())
        notes_path(path).unlink(missing_ok=True)
        if exact or self.special_ids != FAIRSEQ_IDS or len(self) < len(FAIRSEQ_TOKENS):
            notes = {"size": len(self), "special_ids": self.special_ids.by_role(), "entries": exact}
            notes_path(path).write_text(json.dumps(notes), "ascii")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Dictionary":
        """Read a dict.txt or another tool's vocabulary, keeping every id."""
        content = Path(path).read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            number = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {number}: not UTF-8. Save it as UTF-8.") from None
        lines = re.split(r"\r\n?|\n", text.rstrip())
        is_saved = notes_path(path).is_file() or _is_entry(lines[0])
        if Path(path).suffix.lower() in vocabularies.BY_ID and not is_saved:
            tokens = vocabularies.by_id(text, Path(path))
            return cls(tokens, None, _by_spelling(tokens, path))
        if vocabularies.is_tabbed(lines[0]):
            tokens, counts = vocabularies.tabbed(lines, path)
            return cls(tokens, counts, _by_spelling(tokens, path))
        tokens, counts, seen = list(FAIRSEQ_TOKENS), [0] * 4, set(FAIRSEQ_TOKENS)
        for number, line in enumerate(lines if any(lines) else [], 1):
            token, _, count = line.rstrip().removesuffix(OVERWRITE).rpartition(" ")
            if not token or not count.removeprefix("-").isdecimal():
                raise InputError(
                    f"{path}, line {number}: {line[:60]!r} is not a token, a space and a count."
                )
            if token in seen and not line.rstrip().endswith(OVERWRITE):
                raise InputError(
                    f"{path}, line {number}: {token!r} already has an id. Delete the line, or "
                    f"end it with{OVERWRITE} to give the token a new one."
                )
            seen.add(token)
            tokens.append(token)
            counts.append(int(count))
        if not notes_path(path).is_file():
            return cls(tokens, counts)
        try:
            noted = json.loads(notes_path(path).read_bytes())
            for id, entry in noted["entries"].items():
                tokens[int(id)], counts[int(id)] = entry
            size = noted["size"] if len(tokens) == len(FAIRSEQ_TOKENS) else len(tokens)
            return cls(tokens[:size], counts[:size], SpecialIds(**noted["special_ids"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{notes_path(path)} was not saved with this {Path(path).name}. Move it away."
            ) from None


def _is_entry(line: str) -> bool:
    """Return whether a line is an entry of a dict.txt, whatever its file is called."""
    return re.fullmatch(r"[^{#]\S*(?<!:) \d+", line) is not None


def _by_spelling(tokens: list[str], path: object) -> SpecialIds:
    if "</s>" not in tokens:
        raise InputError(f"{path} has no </s>, which ends each row. Add it, with a new last id.")
    roles = {"<blank>": "pad", "<pad>": "pad", "<s>": "bos", "</s>": "eos", "<unk>": "unk"}
    return SpecialIds(**{role: tokens.index(x) for x, role in roles.items() if x in tokens})


def filler(id: int) -> str:
    return f"<filler_{id}>"


def notes_path(path: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(path)}.json")
