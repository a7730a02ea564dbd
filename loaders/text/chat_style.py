"""How a template takes messages, and what it writes around an answer.

Templates say neither, so we find out by giving them a few short conversations of our own.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from loaders.errors import InputError
from loaders.text.chat_template import ChatTemplate, TemplateRefusalError
from loaders.text.conversation import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Json,
    Message,
    ToolCall,
)

# No template says these words.
_QUESTION, _ANSWER = Message(USER, "70391"), Message(ASSISTANT, "70392")
_FOLLOW_UP, _LAST_ANSWER = Message(USER, "70393"), Message(ASSISTANT, "70394")
_ARGUMENT, _CALL_ID = "70395", "call70396"
_CALL = Message(ASSISTANT, "", "", (ToolCall("probe", {"key": _ARGUMENT}, _CALL_ID),))
_RESULT = Message(TOOL, "70397", extras={"name": "probe", "tool_call_id": _CALL_ID})
_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "Any"}}}
_TOOL = {"name": "probe", "description": "Any", "parameters": _PARAMETERS | {"required": ["key"]}}
# By role: a conversation that ends with it.
_ENDING_WITH = {
    USER: [_QUESTION],
    ASSISTANT: [_QUESTION, _ANSWER],
    SYSTEM: [Message(SYSTEM, "70398")],
    TOOL: [_QUESTION, _CALL, _RESULT],
    "ipython": [_QUESTION, _CALL, _RESULT._replace(role="ipython")],
}


def turns_not_found(why: str) -> InputError:
    return InputError(
        f"the assistant's turns cannot be found in what the chat template writes: {why}. Name a "
        "template that ends each turn with a special token, with `chat: {template: FILE}`. A token "
        "that the tokenizer does not have as a special one goes in `symbols`."
    )


class TemplateStyle:
    """A template's ways under some arguments, with or without tools."""

    def __init__(
        self,
        template: ChatTemplate,
        special: re.Pattern[str],
        arguments: Mapping[str, Any],
        has_tools: bool,
    ) -> None:
        """`special` matches each special token, as its one group."""
        self._template, self.special, self._arguments = template, special, arguments
        self._tools = ({"type": "function", "function": _TOOL},) if has_tools else ()
        self._unit = re.compile(rf"{special.pattern}|<[^<>\s]+>|\w+|.", re.DOTALL)
        self._headers: dict[str, list[str]] = {}
        self._takes_parts = self._takes_json_text = False
        if not self._writes_an_answer():
            self._takes_parts = True  # as the templates of models for images need
            self._takes_parts = self._writes_an_answer()
        if not self._writes_a_call():
            self._takes_json_text = True
            self._takes_json_text = self._writes_a_call()

    def _writes_an_answer(self) -> bool:
        return _ANSWER.content in self._probe([_QUESTION, _ANSWER])

    def _writes_a_call(self) -> bool:
        """Arguments that are written as Python prints a dict were expected as JSON in a string."""
        text = self._probe([_QUESTION, _CALL])
        return _ARGUMENT in text and str(_CALL.tool_calls[0].arguments) not in text

    def render(self, conversation: Conversation, asks: bool = False) -> str:
        """With `asks`, the text ends with the generation prompt."""
        messages = list(map(self._as_taken, conversation.messages))
        return self._template.render(messages, conversation.tools, self._arguments, asks)

    def _as_taken(self, message: Message) -> Json:
        taken = message.to_json()
        if message.reasoning:  # each template reads one of three keys
            taken["reasoning"] = taken["thinking"] = message.reasoning
        if self._takes_parts:
            taken["content"] = [{"type": "text", "text": message.content}]
        if message.tool_calls and self._takes_json_text:
            for function in (call["function"] for call in taken["tool_calls"]):
                if not isinstance(function["arguments"], str):
                    function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
        return taken

    def header(self, role: str) -> list[str]:
        """Return what prompts an answer to a message of that role, in tags, words and signs."""
        if role not in self._headers:
            found = self._header_after(_ENDING_WITH[role]) if role in _ENDING_WITH else []
            self._headers[role] = found if found or role == USER else self.header(USER)
        return self._headers[role]

    def _header_after(self, messages: list[Message]) -> list[str]:
        last = messages[-1].content
        ending, asking = (self._after(last, messages, asks) for asks in (False, True))
        if asking == ending:  # it has no generation prompt, or always writes it
            answered = self._after(last, [*messages, _LAST_ANSWER]) or ""
            asking = answered.rpartition(_LAST_ANSWER.content)[0].rstrip(" ")
        units = self._units(asking or "")
        added = units[len(_common_start(units, self._units(ending or ""))) :]
        return self._units("".join(added).lstrip() or "".join(units).lstrip())

    @cached_property
    def ends(self) -> frozenset[str]:
        """The special tokens that end an answer. There are none if the next turn's start does."""
        return self._ends(_ANSWER.content, _ANSWER, _FOLLOW_UP)

    @cached_property
    def call_ends(self) -> frozenset[str]:
        """The same for a turn that calls tools."""
        if self.ends:
            return self.ends | self._ends(_ARGUMENT, _CALL, _RESULT)
        return frozenset([self.missing_end(is_call=True)])

    def _ends(self, word: str, answer: Message, following: Message) -> frozenset[str]:
        ending = self._after(word, [_QUESTION, answer]) or ""
        last = self.special.findall(ending)
        within = self.special.findall(self._between(word, answer, following))
        common = _common_start(last, within)
        if ending.endswith("".join(self.header(USER))):  # it always adds the generation prompt
            common = common[:1]
        # Of several tokens that close a turn wherever it stands, a model stops at the last.
        return frozenset(common[-1:] or (last[:1] + within[:1] if last else ()))

    def missing_end(self, is_call: bool) -> str:
        """Return the token that would start the next turn, for a template that has no `ends`."""
        word = _ARGUMENT if is_call else _ANSWER.content
        answer, following = (_CALL, _RESULT) if is_call else (_ANSWER, _FOLLOW_UP)
        last = self.special.findall(self._after(word, [_QUESTION, answer]) or "")
        added = self.special.findall(self._between(word, answer, following))[len(last) :]
        if added:
            return str(added[0])
        return self.missing_end(is_call=False) if is_call else ""

    def _between(self, word: str, answer: Message, following: Message) -> str:
        text = self._after(word, [_QUESTION, answer, following]) or ""
        return text.partition(following.content)[0]

    def _after(self, word: str, messages: Sequence[Message], asks: bool = False) -> str | None:
        """Return what the template writes after a word of the messages, if it writes the word."""
        _, found, rest = self._probe(messages, asks).rpartition(word)
        return rest if found else None

    def _probe(self, messages: Sequence[Message], asks: bool = False) -> str:
        """Return the template's text, or none if it refuses the messages."""
        conversation = self.with_system_if_needed(Conversation(tuple(messages), self._tools))
        try:
            return self.render(conversation, asks)
        except TemplateRefusalError:
            return ""

    def with_system_if_needed(self, conversation: Conversation) -> Conversation:
        """Some templates demand a system message, which our own conversations then get."""
        try:
            self.render(conversation)
        except TemplateRefusalError:
            return conversation._replace(messages=(Message(SYSTEM, "Any"), *conversation.messages))
        return conversation

    def _units(self, text: str) -> list[str]:
        return [found[0] for found in self._unit.finditer(text)]


def _common_start(one: Sequence[str], other: Sequence[str]) -> list[str]:
    return [x for x, _ in takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False))]
