"""What `Split.transform` takes. docs/transforms.md describes each."""

from loaders.transforms.casing import Casing
from loaders.transforms.fill_in_middle import FillInMiddle
from loaders.transforms.on_text import OnText
from loaders.transforms.span_corruption import SpanCorruption
from loaders.transforms.subword_dropout import SubwordDropout
from loaders.transforms.text_infilling import TextInfilling
from loaders.transforms.typos import Typos

__all__ = [
    "Casing",
    "FillInMiddle",
    "OnText",
    "SpanCorruption",
    "SubwordDropout",
    "TextInfilling",
    "Typos",
]
