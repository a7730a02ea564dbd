"""The file that `search --block` writes and `clean.block` reads: hashes of texts, one to a line.

A line has a hash of 128 bits, which finds exact copies, and mostly a MinHash signature, which finds
near ones. Users keep such files for good, so how either is computed must never change.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, normalized, text_hashes
from corpusmill.cleaning.characters import unspaced
from corpusmill.cleaning.signatures import WORDS, signatures, similarity
from corpusmill.shards.compared import spoken_text
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.conversation import INSTRUCTORS

HEADING = "# Blocked texts, as hashes. `corpusmill search --block` adds to this file."
THRESHOLD = 0.8  # of the Jaccard index of two texts' runs of words
_RUN_WORDS = 5
_BLOCK_ROWS = 2048
_MOST_COMPARED = 8  # of the blocked texts that share one band with a row
_ENTRY = re.compile(rf"([0-9a-f]{{32}})(?: ([0-9a-f]{{{16 * WORDS}}}))?")


@dataclass(frozen=True)
class Fingerprints:
    """The hashes of some texts. An empty one has none, and one without a word has no signature."""

    hashes: Array  # uint64 [texts, 2], whatever the text's white space and Unicode form
    has_hash: Array  # bool [texts]
    signatures: Array  # uint64 [texts, WORDS]
    has_signature: Array  # bool [texts]

    @classmethod
    def of(cls, texts: pa.Array, *, is_chat: bool, is_framed: bool = False) -> "Fingerprints":
        """Unrelated rows share a system prompt or a template, which must not make them alike."""
        from corpusmill.cleaning.shingles import sketches

        texts = texts.fill_null("")
        whole = worded = normalized(spoken_text(texts) if is_chat else texts, "NFKC")
        if is_chat:
            worded = normalized(spoken_text(texts, INSTRUCTORS), "NFKC")
        minima, has_words = sketches([worded], _RUN_WORDS)
        bare = unspaced(whole)
        return cls(text_hashes(bare), lengths(bare) > 0, signatures(minima), has_words & ~is_framed)

    def lines(self) -> list[str]:
        found = []
        for row in np.flatnonzero(self.has_hash):
            line = self.hashes[row].astype(">u8").tobytes().hex()
            if self.has_signature[row]:
                line += " " + self.signatures[row].tobytes().hex()
            found.append(line)
        return found


@dataclass(frozen=True)
class BlockList:
    hashes: Array  # uint64 [entries, 2]
    signatures: Array  # uint64 [entries that have one, WORDS]

    @classmethod
    def read(cls, path: Path) -> "BlockList":
        entries = [line.partition(" ") for line in _entries(path)]
        hashes = np.frombuffer(bytes.fromhex("".join(x[0] for x in entries)), ">u8")
        signed = np.frombuffer(bytes.fromhex("".join(x[2] for x in entries)), np.uint64)
        return cls(hashes.astype(np.uint64).reshape(-1, 2), signed.reshape(-1, WORDS))

    def __len__(self) -> int:
        return len(self.hashes)

    def holds(self, texts: pa.Array, *, is_chat: bool, is_framed: bool = False) -> Array:
        """Return bool [texts]: which are blocked, or are copies or near copies of one that is."""
        found = np.zeros(len(texts), bool)
        for start in range(0, len(texts) if len(self) else 0, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            prints = Fingerprints.of(texts[rows], is_chat=is_chat, is_framed=is_framed)
            found[rows] = self._is_copy(prints) | self._is_near_copy(prints)
        return found

    def _is_copy(self, prints: Fingerprints) -> Array:
        at = self._sorted_hashes.searchsorted(_as_bytes(prints.hashes)).clip(max=len(self) - 1)
        return np.asarray((self._sorted_hashes[at] == _as_bytes(prints.hashes)) & prints.has_hash)

    def _is_near_copy(self, prints: Fingerprints) -> Array:
        """Texts that are alike almost surely agree in one band, so only those are compared."""
        (known, entries), found = self._bands, np.zeros(len(prints.signatures), bool)
        keys = _band_keys(prints.signatures)
        rows, keys = np.arange(len(keys)).repeat(keys.shape[1]), keys.ravel()
        at = known.searchsorted(keys)
        for _ in range(_MOST_COMPARED if len(known) else 0):
            is_shared = (at < len(known)) & (known.take(at, mode="clip") == keys)
            rows, keys, at = rows[is_shared], keys[is_shared], at[is_shared]
            alike = similarity(prints.signatures[rows], self.signatures[entries[at]])
            found[rows[alike >= THRESHOLD]] = True
            at += 1
        return np.asarray(found & prints.has_signature)

    @cached_property
    def _sorted_hashes(self) -> Array:
        return np.sort(_as_bytes(self.hashes))

    @cached_property
    def _bands(self) -> tuple[Array, Array]:
        """The keys of all bands in their order, and the signature that each is of."""
        keys = _band_keys(self.signatures)
        order = keys.ravel().argsort(kind="stable")
        return keys.ravel()[order], order // keys.shape[1]


def _as_bytes(hashes: Array) -> Array:
    return np.ascontiguousarray(hashes).view("S16").ravel()


def _band_keys(signatures: Array) -> Array:
    """Return uint64 [texts, bands]: each band's number, and its four bytes of the signature."""
    bands = signatures.view(np.uint32)
    return np.asarray(np.arange(bands.shape[1], dtype=np.uint64) << np.uint64(32) | bands)


def _entries(path: Path) -> list[str]:
    found = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        # A line is read only as far as an entry or a remark can go, so a wrong file ends this soon.
        for number, line in enumerate(iter(lambda: file.readline(2**16), ""), 1):
            if not (entry := " ".join(line.partition("#")[0].lower().split())):
                continue
            if not _ENTRY.fullmatch(entry):
                raise InputError(
                    f"{path}, line {number}: this is not the hash of a text. Delete the line, and "
                    f"block a text with `corpusmill search REF TEXT --block {path}`."
                )
            found.append(entry)
    return found


def check_block_list(path: Path) -> None:
    """Refuse a file that exists and is something else."""
    if path.exists():
        _entries(path)


def add_to_block_list(path: Path, lines: list[str]) -> int:
    """Append those that it lacks, and return their number. A missing file is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        known = set(_entries(path))
        new = [line for line in dict.fromkeys(lines) if line not in known]
        file.seek(max(file.tell() - 1, 0))
        start = {b"": f"{HEADING}\n", b"\n": ""}.get(file.read(), "\n")
        file.write("".join([start, *(f"{line}\n" for line in new)]).encode())
    return len(new)
