"""Marks within the texts of a conversation, which show where a template writes each, if at all."""

import re
from enum import Enum
from itertools import accumulate
from typing import Any, NamedTuple

from loaders.text.conversation import (
    ASSISTANT,
    END_OF_REASONING,
    SPELT_CALLS,
    SPELT_TOOLS,
    Conversation,
    Json,
    Message,
    ToolCall,
)

# Digits and tildes pass unchanged through escaping and changes of case.
_PREFIX = "~70391"
# Templates trim a text, and look for tags or `/nothink` at its ends. So the marks go inside those.
_TAG = r"<[^<>\s]{1,40}>"
_OPENING = re.compile(rf"(?:\s|{_TAG})*")
_REVERSED_CLOSING = re.compile(r"(?:\s|>[^<>\s]{1,40}<|kniht_?on/)*")


class Part(Enum):
    """What a marked text is. The values are for the user's eyes."""

    CONTENT = "a message"
    REASONING = "the last answer's reasoning"
    CALL = "a tool call"
    TOOL = "the tools"
    SPELT_TOOLS = "a message's `functions`"


class Mark(NamedTuple):
    part: Part
    owner: int  # the number of the message, or of the tool


class _MarkedName(str):
    """A tool's name with a mark. A template that looks the name up in a list still finds it."""

    name: str

    def __eq__(self, other: object) -> bool:
        return bool(self.name == other)

    def __ne__(self, other: object) -> bool:
        return bool(self.name != other)

    def __hash__(self) -> int:
        return hash(self.name)


class MarkedConversation:
    def __init__(self, conversation: Conversation, text: str) -> None:
        """`text` is what the template writes without marks. No mark occurs in it."""
        self.marks: list[Mark] = []
        self._prefix = _PREFIX
        while self._prefix in text:
            self._prefix += "7"
        self.conversation = Conversation(
            tuple(self._message(*numbered) for numbered in enumerate(conversation.messages)),
            tuple(self._tool(*numbered) for numbered in enumerate(conversation.tools)),
            conversation.arguments,
        )

    def find(self, written: str) -> tuple[str, list[tuple[int, int]]]:
        """Return what a template wrote without the marks, and each mark's place and number."""
        parts = re.split(f"{self._prefix}([0-9]+)~", written)
        places = accumulate(map(len, parts[::2]))
        return "".join(parts[::2]), list(zip(places, map(int, parts[1::2]), strict=False))

    def _mark(self, part: Part, owner: int) -> str:
        self.marks.append(Mark(part, owner))
        return f"{self._prefix}{len(self.marks) - 1}~"

    def _text(self, text: str, part: Part, owner: int) -> str:
        """Return a text with a mark near each of its ends, unless it is blank."""
        if not text or text.isspace():
            return text
        start, stop = _length(_OPENING, text), len(text) - _length(_REVERSED_CLOSING, text[::-1])
        if start >= stop:  # it has nothing but tags
            start, stop = len(text) - len(text.lstrip()), len(text.rstrip())
        opening, closing = self._mark(part, owner), self._mark(part, owner)
        return f"{text[:start]}{opening}{text[start:stop]}{closing}{text[stop:]}"

    def _message(self, number: int, message: Message) -> Message:
        reasoning, content, inline = message.reasoning, message.content, ""
        if reasoning:
            reasoning = self._text(reasoning, Part.REASONING, number)
        if message.role == ASSISTANT and END_OF_REASONING in content:
            inline, _, content = content.rpartition(END_OF_REASONING)
            if inline.replace("<think>", "").strip():
                inline = self._text(inline, Part.REASONING, number)
            inline += END_OF_REASONING
        content = inline + self._text(content, Part.CONTENT, number)
        calls = tuple([self._call(number, call) for call in message.tool_calls])
        extras = dict(message.extras)
        for key, part in (SPELT_CALLS, Part.CALL), (SPELT_TOOLS, Part.SPELT_TOOLS):
            if isinstance(extras.get(key), str) and extras[key] != "[]":
                extras[key] = self._text(extras[key], part, number)
        return Message(message.role, content, reasoning, calls, message.weight, extras)

    def _call(self, number: int, call: ToolCall) -> ToolCall:
        name = self._name(call.name, Part.CALL, number)
        return call._replace(name=name, arguments=self._arguments(number, call.arguments))

    def _arguments(self, number: int, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._arguments(number, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._arguments(number, item) for item in value]
        return self._text(value, Part.CALL, number) if isinstance(value, str) else value

    def _tool(self, number: int, tool: Json) -> Json:
        if (name := tool_name(tool)) is None:
            return tool
        return tool | {"function": tool["function"] | {"name": self._name(name, Part.TOOL, number)}}

    def _name(self, name: str, part: Part, owner: int) -> str:
        marked = _MarkedName(self._mark(part, owner) + name)
        marked.name = name
        return marked


def tool_name(tool: Json) -> str | None:
    function = tool.get("function")
    name = function.get("name") if isinstance(function, dict) else None
    return name if isinstance(name, str) else None


def _length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0
