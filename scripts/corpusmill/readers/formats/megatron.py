"""`format: megatron`: the ids of each document that Megatron's `preprocess_data.py` wrote."""

from typing import Literal

from corpusmill.models import Name
from corpusmill.readers.id_rows import IdRows


class Megatron(IdRows):
    format: Literal["megatron"]
    lang: Name
    numbered_by = "document"
    has_documents = True

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,)
