"""`format: fairseq`: the ids of each line or pair that `fairseq-preprocess` wrote."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from corpusmill.models import Name
from corpusmill.readers.base import Located, dictionary_role
from corpusmill.readers.id_rows import IdRows
from corpusmill.readers.locating import Places


class Fairseq(IdRows):
    format: Literal["fairseq"]
    lang: Name | None = None
    langs: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _has_one_language_or_a_pair(self) -> Self:
        if (len(self.langs), len(set(self.langs))) != ((0, 0) if self.lang else (2, 2)):
            raise ValueError(
                "give either `lang`, or the two languages of one pair as `langs`. Another pair is "
                "another corpus"
            )
        return self

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,) if self.lang else self.langs

    def endings(self, lang: str) -> list[str]:
        """Both `train` and `train.en-de` are a prefix of train.en-de.en.bin."""
        if self.lang:
            return [""]
        one, other = self.langs
        return [f".{lang}", f".{one}-{other}.{lang}", f".{other}-{one}.{lang}"]

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        """A dictionary that lies beside the ids is read too, to check the dataset's against it."""
        for located in super().locate(split, langs, places):
            dictionaries: dict[str, Path] = {}
            for lang in langs:
                for name in (f"dict.{lang}.txt", "dict.txt"):
                    path = located.files[lang].with_name(name)
                    if places.tree_of(path).is_file(str(path)):
                        dictionaries.setdefault(dictionary_role(lang), path)
            yield Located(located.files | dictionaries)
