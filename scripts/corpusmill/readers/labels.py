"""A hub data set's `ClassLabel` columns, which hold numbers and name them elsewhere."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles
from corpusmill.readers.records import RecordFormat

LABELS = ".labels"  # the role of the file that has the names, by place


def names_by_place(files: Mapping[str, Path]) -> dict[str, list[str]]:
    return json.loads(files[LABELS].read_bytes()) if LABELS in files else {}


def digits_for_names(
    corpus: Corpus, source: InputFiles, langs: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """Each language whose text is such a column, with its place and its first name."""
    if isinstance(corpus, RecordFormat) and LABELS in source.files:
        names = names_by_place(source.checked())
        for lang in langs:
            if (place := corpus.columns.get(lang, "")) in names:
                yield lang, place, names[place][0]
