"""A word's parts without the library, where each of its characters is treated on its own."""

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_ragged
from corpusmill.tokenizers.fast.pipeline import Pipeline
from corpusmill.tokenizers.fast.table import BREAK, CHARACTERS, GrowingRows, respell
from loaders.format.columns import Array, Ragged


class Respeller:
    def __init__(self, pipeline: Pipeline, prefix: str) -> None:
        self._pipeline = pipeline
        self._prefix = np.array(list(prefix.encode()), np.uint8)
        self._numbers = np.zeros(CHARACTERS, np.int32)  # into the spellings; 0: none
        self._spellings, self._longest = GrowingRows(np.uint8), 0
        self._spellings.extend(Ragged(np.empty(0, np.uint8), np.zeros(2, np.int64)))

    def learn(self, character: str) -> None:
        if parts := self._pipeline.spelling(character):
            spelled = bytes([BREAK]).join(part.encode() for part in parts)
            self._numbers[ord(character)] = self._spellings.count
            octets = np.frombuffer(spelled, np.uint8)
            self._spellings.extend(Ragged(octets, np.array([0, len(octets)])))
            self._longest = max(self._longest, len(octets) + len(parts) * len(self._prefix))

    def __call__(self, words: pa.Array, is_first: Array) -> tuple[Ragged, Array, Array]:
        """The parts; each word's first part; and the words that are left, which have none."""
        rows = to_ragged(words)
        is_left = is_first & (not self._pipeline.spells_first_words)
        room = len(rows.values) * self._longest + 1
        out, offsets = np.empty(room, np.uint8), np.empty(len(rows.values) * 2 + 2, np.int64)
        first_parts = np.empty(len(words) + 1, np.int64)
        spellings = self._numbers, self._spellings.values, self._spellings.offsets, self._prefix
        respell(rows.values, rows.offsets, *spellings, out, offsets, first_parts, is_left)
        offsets = offsets[: first_parts[-1] + 1]
        return Ragged(out[: offsets[-1]], offsets), first_parts, is_left
