"""The one form of a conversation that rules, hooks and templates see.

A row's text is this form as JSON. `conversation_forms` brings what people write to it.
"""

import json
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from loaders.errors import InputError

Json = dict[str, Any]

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
INSTRUCTORS = (SYSTEM, "developer")
ROLES = (*INSTRUCTORS, USER, ASSISTANT, TOOL, "ipython")
ARGUMENTS = "chat_template_kwargs"  # the key of a record's own arguments for the template
# OLMo 3's template reads a message's tool calls, and the tools, as text under these keys.
SPELT_CALLS, SPELT_TOOLS = "function_calls", "functions"
END_OF_REASONING = "</think>"
MEDIA_KEYS = ("image", "images", "audio", "audios", "video", "videos")  # these have no place in it

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_dump = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_load = json.JSONDecoder().raw_decode  # what `_dump` wrote has no white space around it


class ToolCall(NamedTuple):
    name: str
    arguments: Any  # an object, or text for a tool that takes free text
    id: str | None = None
    extras: Mapping[str, Any] = _NOTHING  # the function's other keys, for the template

    def to_json(self) -> Json:
        function = {"name": self.name, "arguments": self.arguments, **self.extras}
        return ({"id": self.id} if self.id else {}) | {"type": "function", "function": function}

    @classmethod
    def from_json(cls, call: Json) -> "ToolCall":
        rest = dict(call["function"])
        return cls(rest.pop("name"), rest.pop("arguments"), call.get("id"), rest)


class Message(NamedTuple):
    role: str  # one of ROLES
    content: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    weight: float = 1  # 0 for a turn that is not to be learnt
    extras: Mapping[str, Any] = _NOTHING  # such as `name` and `tool_call_id`, for the template

    @property
    def spelt_calls(self) -> str:
        return str(self.extras.get(SPELT_CALLS, ""))

    @property
    def is_empty(self) -> bool:
        """Tell whether it has no tool call, and no text but reasoning."""
        text = self.content.strip()
        if self.role == ASSISTANT and text.startswith("<think>"):
            text = text.split(END_OF_REASONING, 1)[-1]
        return not (text or self.tool_calls or self.spelt_calls.strip())

    def said(self) -> Iterator[str]:
        """Yield the reasoning, the content, and each tool call's name and argument values."""
        yield from filter(None, (self.reasoning, self.content, self.spelt_calls))
        for call in self.tool_calls:
            yield " ".join([call.name, *_values(call.arguments)])

    def to_json(self) -> Json:
        message: Json = {"role": self.role, "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [call.to_json() for call in self.tool_calls]
        if self.weight != 1:
            message["weight"] = self.weight
        if self.extras:
            message.update(self.extras)
        return message

    @classmethod
    def from_json(cls, message: Json) -> "Message":
        if len(message) == 2:
            return cls(message["role"], message["content"])
        rest = dict(message)
        return cls(
            rest.pop("role"),
            rest.pop("content"),
            rest.pop("reasoning_content", ""),
            tuple(map(ToolCall.from_json, rest.pop("tool_calls", ()))),
            rest.pop("weight", 1),
            rest,
        )


class Conversation(NamedTuple):
    messages: tuple[Message, ...]
    tools: tuple[Json, ...] = ()  # each as {"type": "function", "function": {"name": ...}}
    arguments: Mapping[str, Any] = _NOTHING  # for the template, over those of the dataset

    def to_text(self) -> str:
        """Return the row's text, which is empty if there is no message."""
        record: Json = {"messages": [message.to_json() for message in self.messages]}
        if self.tools:
            record["tools"] = self.tools
        if self.arguments:
            record[ARGUMENTS] = dict(self.arguments)
        try:
            return _dump(record) if self.messages else ""
        except TypeError as error:
            raise InputError(
                f"a conversation holds only JSON's values: {error}. Use text."
            ) from None

    @classmethod
    def from_text(cls, text: str) -> "Conversation":
        """Read what `to_text` wrote."""
        if not text:
            return cls(())
        record, _ = _load(text)
        messages = tuple(map(Message.from_json, record["messages"]))
        return cls(messages, tuple(record.get("tools", ())), record.get(ARGUMENTS, _NOTHING))

    def said(self, without: tuple[str, ...] = ()) -> list[str]:
        """Return the texts of all messages, `without` those of some roles."""
        return [text for x in self.messages if x.role not in without for text in x.said()]


def _values(arguments: Any) -> Iterator[str]:
    if isinstance(arguments, dict | list):
        for value in arguments.values() if isinstance(arguments, dict) else arguments:
            yield from _values(value)
    else:
        yield arguments if isinstance(arguments, str) else json.dumps(arguments)
