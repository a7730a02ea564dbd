"""An edit turns text into text, before the hook and the rules see it. CONTRIBUTING.md shows one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import CONVERSATION, Role
from loaders.text.conversation import Conversation


class Edit(BaseModel):
    """Its fields are the settings of its key under `edit`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    key: ClassVar[str]  # also the reason for the rows that it empties
    roles: ClassVar[tuple[Role, ...]] = get_args(Role)  # rows with another side are refused
    # Unset, it edits train alone. Set, it also edits new text, so its file must be in this folder.
    is_for_all_text: ClassVar[bool] = False
    is_concealing: ClassVar[bool] = False  # what it removes is never shown. It edits line by line
    listed_setting: ClassVar[str] = ""  # the config may give this setting alone, as a list


class TextEdit(Edit):
    """It edits each text by itself."""

    def apply(self, texts: pa.Array, lang: str) -> pa.Array:
        """Both arrays are of large_string, and a null stays null."""
        raise NotImplementedError

    def apply_to_side(self, texts: pa.Array, lang: str, role: Role) -> pa.Array:
        """Edit one side. In a conversation, it edits what is said, and not the JSON around it."""
        if role != CONVERSATION:
            return self.apply(texts, lang)
        said: list[str] = []

        def note(text: str) -> str:
            said.append(text)
            return text

        rows = texts.to_pylist()
        for row in rows:
            _with_said(row, note)
        edited = iter(self.apply(pa.array(said, pa.large_string()), lang).to_pylist())
        return pa.array([_with_said(row, lambda _: next(edited)) for row in rows], texts.type)


def _with_said(row: str | None, edit: Callable[[str], str]) -> str | None:
    """Return a conversation after `edit` has had all its text but roles and calls' names."""

    def values(value: Any) -> Any:
        if isinstance(value, Mapping):
            edited: dict[str, Any] = {}
            for name, item in value.items():
                name = edit(name)
                while name in edited:  # two addresses have become one, and both values must stay
                    name += " "
                edited[name] = values(item)
            return edited
        if isinstance(value, list):
            return list(map(values, value))
        return edit(value) if isinstance(value, str) else value

    if not row:
        return row
    conversation = Conversation.from_text(row)
    messages = (
        message._replace(
            content=edit(message.content),
            reasoning=edit(message.reasoning),
            tool_calls=tuple(
                call._replace(arguments=values(call.arguments), extras=values(call.extras))
                for call in message.tool_calls
            ),
            extras=values(message.extras),
        )
        for message in conversation.messages
    )
    tools, arguments = tuple(map(values, conversation.tools)), values(conversation.arguments)
    return Conversation(tuple(messages), tools, arguments).to_text()


@dataclass(frozen=True)
class EditOutcome:
    """What one edit did to some rows. Each array is [rows]."""

    is_changed: Array
    is_emptied: Array  # a side that had text has only white space left, so the row is dropped
    bytes: Array  # by how many its sides grew or shrank

    @classmethod
    def of(cls, before: Sequence[pa.Array], after: Sequence[pa.Array]) -> "EditOutcome":
        is_changed, is_emptied = np.zeros((2, len(before[0])), bool)
        size: Array = np.zeros(len(is_changed), np.int64)
        for old, new in zip(before, after, strict=True):
            is_changed |= _filled(pc.not_equal(old, new), False)
            is_emptied |= _filled(pc.and_not(_is_blank(new), _is_blank(old)), False)
            size += abs(_filled(pc.subtract(pc.binary_length(new), pc.binary_length(old)), 0))
        return cls(is_changed, is_emptied, size)


def _is_blank(texts: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts))


def _filled(values: pa.Array, null: Any) -> Array:
    return np.asarray(values.fill_null(null).to_numpy(zero_copy_only=False))


def edited_new_text(
    edits: Mapping[str, Any],
    sides: Iterable[list[str]],
    langs: Sequence[str],
    roles: Sequence[Role],
) -> tuple[list[list[str]], Array]:
    """Return the sides after `Manifest.edits`, and bool [rows]: which rows those have emptied."""
    columns = [pa.array(texts, pa.large_string()) for texts in sides]
    is_emptied = np.zeros(len(columns[0]), bool)
    for key, settings in edits.items():
        if settings is not None:
            edit, before = _edit_named(key).model_validate(settings), columns
            columns = [edit.apply_to_side(*side) for side in zip(before, langs, roles, strict=True)]
            is_emptied |= EditOutcome.of(before, columns).is_emptied
    return [column.to_pylist() for column in columns], is_emptied


def _edit_named(key: str) -> type[TextEdit]:
    try:
        module = import_module(f"{__package__}.{key}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"The build ran `edit.{key}`, which needs the module {error.name} for new text too. "
            "Install that, or upgrade corpusmill."
        ) from None
    return next(x for x in TextEdit.__subclasses__() if x.__module__ == module.__name__)
