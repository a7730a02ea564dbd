"""The keys that JSON, JSON Lines and Parquet share: the places of a record's texts."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag, model_validator

from corpusmill.models import Model, Name, OneOrMore, Some, Text, known_keys, long_or_short
from corpusmill.readers.format import Format
from loaders.text.conversation import ARGUMENTS, MEDIA_KEYS, SYSTEM

HISTORY = "history"  # the key under which Alpaca's records have their earlier turns
ITSELF = "."  # the place that is the record itself


class MessagePlaces(Model):
    # Unset, these two are the record's own keys of those names, where it has them.
    system: OneOrMore[Text] | None = None
    history: OneOrMore[Text] | None = None
    user: Some[Text]
    assistant: OneOrMore[Text] = ()


_Messages = Annotated[
    Annotated[Text, Tag("short")] | Annotated[MessagePlaces, Tag("long")],
    Discriminator(long_or_short),
]


class RecordFormat(Format):
    records: Text | None = None  # the path to the lists of rows
    columns: dict[Name, Text] = Field(default_factory=dict)
    lang: Name | None = None
    messages: _Messages | None = None
    field_places = "the name of a key or a column"
    white_space = "kept"

    @model_validator(mode="before")
    @classmethod
    def _has_columns_or_messages(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() - known_keys(cls).keys():
            return data  # its own message comes first
        keys = {key for key in ("columns", "lang", "messages") if data.get(key) not in (None, {})}
        if keys not in ({"columns"}, {"lang", "messages"}):
            raise ValueError(
                "give `columns`, as in {en: text}, or for conversations both `lang` and `messages`"
            )
        return data

    @property
    def is_chat(self) -> bool:
        return self.messages is not None

    @property
    def unit(self) -> str:
        return "record" if self.records else self.numbered_by

    @property
    def needs_object(self) -> bool:
        """Whether a text is under a key, so that a list or a string cannot be a row."""
        places = self.text_places(self.languages)
        return not all(re.fullmatch(r"\.|-?[0-9]+(\..*)?", place) for place in places)

    def text_places(self, langs: Sequence[str]) -> list[str]:
        if isinstance(self.messages, MessagePlaces):
            return [place for _, places in self.messages for place in places or ()]
        return [self.messages] if self.messages else [self.columns[lang] for lang in langs]

    @property
    def keys_beside_messages(self) -> list[str]:
        """Return the keys that belong to a record's conversation though the config names none."""
        keys = ["tools", "functions", ARGUMENTS]
        if isinstance(self.messages, MessagePlaces):
            keys += [key for key in (SYSTEM, HISTORY) if getattr(self.messages, key) is None]
        else:
            keys.append(SYSTEM)
        used = {place.partition(".")[0] for place in self.places(self.languages)}
        keys += [key for key in MEDIA_KEYS if key not in used]
        named = self.text_places(self.languages)
        return [key for key in keys if key not in named] if self.is_chat else []

    def places(self, langs: Sequence[str]) -> list[str]:
        """Of these languages' text, then of the fields."""
        return [*self.text_places(langs), *(str(x.place) for x in self.fields.values())]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,) if self.lang else tuple(self.columns)


def list_index(name: str) -> int | None:
    """What a part of a dotted name means where it leads into a list."""
    return int(name) if re.fullmatch(r"-?[0-9]{1,9}", name) else None
