"""SpanCorruption: the objective that T5 was trained with."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import count, takewhile

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET, TEXT
from loaders.plans.keys import below
from loaders.plans.runs import edges_of, expand, numbered
from loaders.tokenizer import Tokenizer
from loaders.transforms.chance import partitioned, rekeyed
from loaders.transforms.denoiser import Denoiser
from loaders.transforms.pieces_of_rows import ID, end_to_end, in_line
from loaders.transforms.transform import Drafts, Sides, symbol_id
from loaders.views.view import View


@dataclass(frozen=True)
class SpanCorruption(Denoiser):
    """The source has a sentinel in place of each span. The target has each sentinel and its span.

    `density` is the share of the ids that is in spans. `sentinels` are by default the tokenizer's
    `<extra_id_0>`, `<extra_id_1>` and so on.
    """

    density: float = 0.15
    mean_span: float = 3.0
    sentinels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("density", 0.001, 0.999)
        self._check_number("mean_span", 1, 1000)
        self._check_strings("sentinels")

    def check(self, view: View) -> None:
        super().check(view)
        _sentinel_ids(view.tokenizers[TEXT], self.sentinels)

    def lengths(self, text: Array) -> tuple[Array, Array]:
        noise, spans = self._counts(text)
        return text - noise + spans, noise + spans

    def longest_text(self, tokenizer: Tokenizer) -> int:
        """Return the most ids that it can take, given that each span needs its own sentinel."""
        sentinels = len(_sentinel_ids(tokenizer, self.sentinels))
        rate = min(self.density, 1 - self.density) / self.mean_span
        beyond = int((sentinels + 2) / rate)
        nearby = np.arange(max(beyond - int(4 / rate), 0), beyond)
        return int(nearby[self._counts(nearby)[1] <= sentinels].max())

    def draw(self, rows: Drafts, variant: int) -> Sides:
        text = rows.sides[TEXT]
        noise, spans = self._counts(text.lengths)
        # A row is a kept run, a span, a kept run and so on. One without a span stays as it is.
        has_spans = spans > 0
        kept, hidden = (
            partitioned(rekeyed(rows.keys[has_spans], use), spans[has_spans], totals[has_spans])
            for use, totals in enumerate([text.lengths - noise, noise])
        )
        passed_over = (text.lengths * ~has_spans).cumsum().repeat(spans)
        firsts = (kept + hidden).cumsum() - hidden + passed_over
        # T5's last span ends the text. A text with only one would then be the same in each epoch.
        lone = np.flatnonzero(spans == 1)
        lone_spans = edges_of(spans)[lone]
        firsts[lone_spans] -= below(rekeyed(rows.keys[lone], 2), kept[lone_spans])
        sentinels = _sentinel_ids(rows.tokenizers[TEXT], self.sentinels).take(numbered(spans))

        # A sentinel takes the place of its span's first id in the source, and of the id before
        # that in the target.
        ids, places = end_to_end(text), expand(firsts - 1, hidden + 1)
        in_source = np.ones(len(ids), bool)
        in_source[places] = False
        in_source[firsts] = in_source[firsts - 1] = True
        source, target = ids[in_source], ids.take(places)
        source[firsts - edges_of(hidden - 1)[:-1]] = target[edges_of(hidden + 1)[:-1]] = sentinels
        return {
            SOURCE: in_line(source, text.lengths - noise + spans),
            TARGET: in_line(target, noise + spans),
        }

    def _counts(self, lengths: Array) -> tuple[Array, Array]:
        """Return the ids that are noise, and their spans. A text of one id has neither."""
        noise = np.minimum(np.rint(lengths * self.density).clip(1), (lengths - 1).clip(0))
        spans = np.rint(np.minimum(noise, lengths - noise) / self.mean_span).clip(1)
        return noise.astype(np.int64), np.minimum(spans, noise).astype(np.int64)


@lru_cache(8)
def _sentinel_ids(tokenizer: Tokenizer, listed: tuple[str, ...] | None) -> Array:
    if listed is None:
        spellings = (f"<extra_id_{number}>" for number in count())
        listed = tuple(takewhile(tokenizer.dictionary.__contains__, spellings))
    if not listed or len(set(listed)) < len(listed):
        raise InputError(
            "SpanCorruption needs sentinels that all differ. List <extra_id_0>, <extra_id_1> and "
            "so on under the dataset's `symbols`, or name other tokens with `sentinels`."
        )
    return np.array([symbol_id(tokenizer, symbol, "SpanCorruption") for symbol in listed], ID)
