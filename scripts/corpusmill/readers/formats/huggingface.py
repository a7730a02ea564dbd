"""`format: huggingface`: jobs read the Parquet file that `hub` made of the split."""

from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import ByName
from corpusmill.models import TRAIN, Some, Text
from corpusmill.readers.base import Block, Located
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.hub import HubDataset, snapshot
from corpusmill.readers.labels import names_by_place
from corpusmill.readers.locating import Places
from corpusmill.readers.parquet_rows import ParquetRows


class HuggingFace(ParquetRows):
    format: Literal["huggingface"]
    name: Text  # on the hub, or a local folder
    config: Text | None = None
    revision: Text | None = None
    splits: ByName[Some[Text]]
    is_on_hub = True

    def read(self, request: ReadRequest) -> Iterator[Block]:
        """A `ClassLabel` as a text field gives its names. The library's -1 gives null."""
        known, fields = names_by_place(request.files), self.fields.values()
        of_fields = (known.get(str(x.place)) if x.type == "text" else None for x in fields)
        names = [*[None] * len(request.langs), *of_fields]
        for block in super().read(request):
            both = zip(block.texts, names, strict=True)
            yield Block(
                block.lines, tuple(_named(x, labels) if labels else x for x, labels in both)
            )

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        # Under `records`, a row of the data set may give any number of ours, or none.
        max_rows = self.max_rows if split == TRAIN and not self.records else None
        source = HubDataset(self.name, self.config, self.revision, self, max_rows)
        for name in self.splits[split]:
            yield snapshot(source, name, places.disk, places.cache)

    def named_files(self) -> Iterator[list[str]]:
        yield [self.name]


def _named(digits: pa.Array, names: list[str]) -> pa.Array:
    known = pa.array(map(str, range(len(names))), pa.large_string())
    return pa.array(names, pa.large_string()).take(pc.index_in(digits, known))
