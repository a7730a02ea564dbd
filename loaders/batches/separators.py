"""Runs of separators put into a window's text, which teach a model to remember across a gap."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.keys import below, keys_for
from loaders.runtime.options import int_at_least, number_between
from loaders.split import Split

_BERT_MARKERS = 50, 51  # unused entries of BERT's vocabularies


@dataclass(frozen=True)
class Separators:
    """After each `window` tokens of text may come a run of whole windows of separators."""

    window: int
    probability: float
    sep_id: int
    start_id: int  # takes the place of a run's first separator
    end_id: int  # and of its last

    @classmethod
    def of(cls, option: object, split: Split, seq_len: int) -> "Separators | None":
        """Return the separators that WindowLoader's `sep_padding` asks for, or refuse it."""
        if option is None or option is False:
            return None
        given, names = {} if option is True else option, [field.name for field in fields(cls)]
        if not isinstance(given, Mapping) or given.keys() - set(names):
            raise InputError(
                f"sep_padding={option!r}: give True, or a dict with any of {', '.join(names)}."
            )
        tokenizer = split.tokenizers["text"]
        size = len(tokenizer)

        def an_id(name: str, default: int) -> int:
            value = int_at_least(f"sep_padding's {name}", given.get(name, default), 0)
            if value >= size:
                raise InputError(f"sep_padding's {name}={value}: give an id below {size:,}.")
            return value

        sep = an_id("sep_id", tokenizer.eos_id)
        unused = all(
            marker < size and tokenizer.dictionary[marker].startswith("[unused")
            for marker in _BERT_MARKERS
        )
        start, end = _BERT_MARKERS if unused else (sep, sep)
        window = given.get("window", min(128, max(2, seq_len // 4)))
        return cls(
            window=int_at_least("sep_padding's window", window, 2),
            probability=number_between(
                "sep_padding's probability", given.get("probability", 0.1), 0, 1
            ),
            sep_id=sep,
            start_id=an_id("start_id", start),
            end_id=an_id("end_id", end),
        )

    def longest(self, seq_len: int) -> int:
        """Return the most windows in a run.

        It is shorter than a block wherever a block has room.
        """
        return max(1, seq_len // self.window - 2)

    def text_share(self, seq_len: int) -> float:
        return 1 / (1 + self.probability * (1 + self.longest(seq_len)) / 2)

    def insert(self, text: Array, keys: Array, seq_len: int) -> Array:
        """Return [rows, width] text with runs put in, cut to the same width. `keys` is [rows]."""
        rows, width = text.shape
        count = -(-width // self.window)
        draws = keys_for(keys[:, None], np.arange(count))  # [rows, count]
        has_run = below(draws, 2**32) < self.probability * 2**32
        runs = has_run * (1 + below(keys_for(1, draws), self.longest(seq_len)))
        ends = (runs + 1).cumsum(axis=1)  # in windows: where each text window's run ends
        places = ends - runs - 1

        whole_windows = np.pad(text, [(0, 0), (0, count * self.window - width)])
        padded = np.full((rows, count, self.window), self.sep_id, np.uint32)
        kept = places < count
        padded[kept.nonzero()[0], places[kept]] = whole_windows.reshape(padded.shape)[kept]
        for at, column, marker in (places + 1, 0, self.start_id), (ends - 1, -1, self.end_id):
            marked = has_run & (at < count)
            padded[marked.nonzero()[0], at[marked], column] = marker
        return padded.reshape(rows, -1)[:, :width]
