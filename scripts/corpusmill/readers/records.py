"""The keys that JSON, JSON Lines and Parquet share: the places of a record's texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from corpusmill.config.corpora import REJECTED_COLUMN
from corpusmill.models import Model, Name, OneOrMore, ShortOrLong, Some, Text, known_keys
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


@dataclass(frozen=True)
class ChatPlaces:
    """Where a record's conversation is, or the two of a preference."""

    messages: str | MessagePlaces | None  # None if the answers are whole conversations
    answers: tuple[str, ...]  # of the chosen and the rejected one, if it is a preference


class RecordFormat(Format):
    records: Text | None = None  # the path to the lists of rows
    columns: dict[Name, Text] = Field(default_factory=dict)
    lang: Name | None = None
    messages: ShortOrLong[Text, MessagePlaces] | None = None
    chosen: Text | None = None
    rejected: Text | None = None  # beside `columns`, a second target
    field_places = "the name of a key or a column"
    white_space = "kept"

    @model_validator(mode="before")
    @classmethod
    def _has_columns_or_messages(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() - known_keys(cls).keys():
            return data  # its own message comes first
        keys = {key for key, value in data.items() if value not in (None, {})}
        if keys >= {"columns", "chosen"}:
            raise ValueError("`columns` has the chosen target already: delete `chosen`")
        if "columns" not in keys and len(keys & {"chosen", "rejected"}) == 1:
            raise ValueError("give both `chosen` and `rejected`, or neither")
        keys |= {"messages"} if "chosen" in keys else set()
        if keys & {"columns", "lang", "messages"} not in ({"columns"}, {"lang", "messages"}):
            raise ValueError(
                "give `columns`, as in {en: text}, or for conversations both `lang` and `messages`"
            )
        return data

    @model_validator(mode="after")
    def _has_two_answers_at_most(self) -> Self:
        if self.chosen and isinstance(self.messages, MessagePlaces) and self.messages.assistant:
            raise ValueError("`chosen` and `rejected` are the answers: delete `messages.assistant`")
        return self

    @property
    def is_chat(self) -> bool:
        return self.lang is not None

    @property
    def has_rejected(self) -> bool:
        return self.rejected is not None

    @property
    def chat_places(self) -> ChatPlaces | None:
        answers = tuple(filter(None, (self.chosen, self.rejected)))
        return ChatPlaces(self.messages, answers) if self.is_chat else None

    @property
    def unit(self) -> str:
        return "record" if self.records else self.numbered_by

    @property
    def needs_object(self) -> bool:
        """Whether a text is under a key, so that a list or a string cannot be a row."""
        places = self.text_places(self.text_columns)
        return not all(re.fullmatch(r"\.|-?[0-9]+(\..*)?", place) for place in places)

    def text_places(self, langs: Sequence[str]) -> list[str]:
        if not (chat := self.chat_places):
            named = self.columns | ({REJECTED_COLUMN: self.rejected} if self.rejected else {})
            return [named[lang] for lang in langs]
        if isinstance(self.messages, MessagePlaces):
            return [*(x for _, places in self.messages for x in places or ()), *chat.answers]
        return list(filter(None, (self.messages, *chat.answers)))

    def key_of(self, place: str) -> str:
        """Return the key of the config that names this place of a text."""
        answers = {self.chosen: "chosen", self.rejected: "rejected"}
        return answers.get(place, "messages" if self.is_chat else "columns")

    @property
    def keys_beside_messages(self) -> list[str]:
        """Return the keys that belong to a record's conversation though the config names none."""
        keys = ["tools", "functions", ARGUMENTS]
        if isinstance(self.messages, MessagePlaces):
            keys += [key for key in (SYSTEM, HISTORY) if getattr(self.messages, key) is None]
        else:
            keys.append(SYSTEM)
        used = {place.partition(".")[0] for place in self.places(self.text_columns)}
        keys += [key for key in MEDIA_KEYS if key not in used]
        named = self.text_places(self.text_columns)
        return [key for key in keys if key not in named] if self.is_chat else []

    def places(self, langs: Sequence[str]) -> list[str]:
        """Return the places of these languages' texts, and then those of the fields."""
        return [*self.text_places(langs), *(str(x.place) for x in self.fields.values())]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,) if self.lang else tuple(self.columns)


def list_index(name: str) -> int | None:
    """What a part of a dotted name means where it leads into a list."""
    return int(name) if re.fullmatch(r"-?[0-9]{1,9}", name) else None
