"""The model under a dataset's `clean`."""

from typing import Literal

from corpusmill.config.base import Model


class Dedup(Model):
    match: Literal["exact", "loose"] = "exact"  # loose ignores case, spacing and punctuation
    side: Literal["both", "source", "target"] = "both"


class Clean(Model):
    dedup: bool | Dedup = False
    drop_eval_overlap: bool = False
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
