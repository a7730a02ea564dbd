"""A model of one corpus's pairs: what the last task of `learn_alignment` writes."""

from dataclasses import dataclass

from corpusmill.cleaning.alignment import AlignmentModel
from corpusmill.shards.arrow import ArrayFile


@dataclass(frozen=True)
class LearntAlignment(ArrayFile):
    model: AlignmentModel
