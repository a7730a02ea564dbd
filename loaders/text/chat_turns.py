"""Where the assistant's turns are in a conversation that a template has framed.

Templates do not say, and the start of a conversation need not be framed as it is within the whole.
So a turn is placed by counting markers, the special tokens that only a template can write.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix
from typing import Any, NamedTuple

from loaders.errors import InputError
from loaders.text.chat_template import ChatTemplate
from loaders.text.conversation import ASSISTANT, Json, Message

_QUESTION, _ANSWER = "Zq7question", "Zq7answer"  # no template says these
_LAST_WORD = re.compile(r"[^\W_]+(?=[\W_]{0,40}\Z)")
_NOT_FOUND = (
    "the assistant's turns cannot be found in what the chat template writes: {}. Name a template "
    "that ends each turn with a special token, with `chat: {{template: FILE}}`. A token that the "
    "tokenizer does not have as a special one goes in `symbols`."
)


class Framed(NamedTuple):
    """Stretch n lies before marker n, and there is one more after the last."""

    stretches: list[str]
    markers: tuple[str, ...]


class Turn(NamedTuple):
    first: int  # the stretch in which it starts
    header: str  # what may stand before it in that stretch
    end: int  # the marker that ends it


@dataclass(frozen=True)
class Turns:
    turns: tuple[Turn, ...]
    left_out: int  # messages that the template does not write
    printed: int  # messages whose list of parts it writes as Python prints a list


class TurnFinder:
    def __init__(self, template: ChatTemplate, markers: re.Pattern[str]) -> None:
        """`markers` has one group."""
        self._template, self._markers = template, markers
        self._of_roles = lru_cache(4096)(self._blank_turns)
        messages = _blank(("user", ASSISTANT))
        framed = self.frame(messages, None)
        places = [n for n, text in enumerate(framed.stretches[:-1]) if _ANSWER in text]
        if not places:
            raise InputError(_NOT_FOUND.format("no special token follows an answer"))
        self._end = framed.markers[places[-1]]
        # What a prompt has after its last message. Only this may differ within the whole.
        self._asking = self._before(messages[:1], None).stretches[-1].rpartition(_QUESTION)[2]
        self._check(messages)
        self._check(_blank(("user", ASSISTANT) * 2))

    def frame(self, messages: Sequence[Json], tools: Any, prompts: bool = False) -> Framed:
        return self._split(self._template.render(messages, tools, prompts))

    def turns(self, messages: Sequence[Json], tools: Any, framed: Framed) -> Turns:
        """As `searched`. Plain conversations share one search for each list of roles."""
        if not tools and all(len(x) == 2 and type(x["content"]) is str for x in messages):
            markers, turns = self._of_roles(tuple([x["role"] for x in messages]))
            if turns and markers == framed.markers:
                return turns
        return self.searched(messages, tools, framed)

    def searched(self, messages: Sequence[Json], tools: Any, framed: Framed) -> Turns:
        turns: list[Turn] = []
        learnt: dict[int, str] = {}  # by message
        for number in (n for n, message in enumerate(messages) if message["role"] == ASSISTANT):
            before, first = self._before(messages[:number], tools), 0
            if before.markers:
                places = [n for n, x in enumerate(framed.markers) if x == before.markers[-1]]
                first = 1 + _nth(places, before.markers.count(before.markers[-1]) - 1, number)
            # A turn that calls a tool may have an end token of its own.
            ends = self._end, *self.frame(messages[: number + 1], tools).markers[-1:]
            places = [n for n, x in enumerate(framed.markers) if n >= first and x in ends]
            if turns and first <= turns[-1].end:
                raise InputError(_NOT_FOUND.format(f"message {number + 1} joins an earlier turn"))
            turns.append(turn := Turn(first, before.stretches[-1], _nth(places, 0, number)))
            start = len(common_start(turn.header, framed.stretches[first]))
            learnt[number] = "".join(framed.stretches[first : turn.end + 1])[start:]
            if len(rest := turn.header[start:]) > len(self._asking) and any(
                word in rest and word in learnt[number]
                for earlier in messages[:number][-1:]
                for word in _last_words(earlier)
            ):
                why = f"message {number + 1} cannot be told from the one before it"
                raise InputError(_NOT_FOUND.format(why))
        whole = "".join(framed.stretches)
        left_out = sum(
            any(word not in learnt.get(number, whole) for word in _last_words(message))
            for number, message in enumerate(messages)
        )
        parts = (x["content"] for x in messages if type(x["content"]) is list)
        return Turns(tuple(turns), left_out, sum(str(own) in whole for own in parts))

    def _split(self, text: str) -> Framed:
        parts = self._markers.split(text)
        return Framed(parts[::2], tuple(parts[1::2]))

    def _before(self, messages: Sequence[Json], tools: Any) -> Framed:
        """All that a model is given when it is to answer these messages."""
        render = self._template.render
        if messages and (text := render(messages, tools, True)) != render(messages, tools):
            return self._split(text)
        text = render([*messages, {"role": ASSISTANT, "content": _ANSWER}], tools)
        return self._split(text.rpartition(_ANSWER)[0].rstrip(" "))

    def _blank_turns(self, roles: tuple[str, ...]) -> tuple[tuple[str, ...], Turns | None]:
        """None where they depend on what is said."""
        messages = _blank(roles)
        try:
            turns = self.searched(messages, None, framed := self.frame(messages, None))
        except InputError:
            return (), None
        return framed.markers, None if any("Zq7" in x.header for x in turns.turns) else turns

    def _check(self, messages: list[Json]) -> None:
        framed = self.frame(messages, None)
        answers = (message["content"] for message in messages[1::2])
        for turn, answer in zip(self.searched(messages, None, framed).turns, answers, strict=True):
            text = "".join(framed.stretches[turn.first : turn.end + 1])
            text = text.removeprefix(common_start(turn.header, text))
            if answer not in text or text.count("Zq7") > 1:
                raise InputError(_NOT_FOUND.format("an answer does not follow its prompt"))


def common_start(header: str, text: str) -> str:
    return header if text.startswith(header) else commonprefix([header, text])  # noqa: RUF071


def _last_words(message: Json) -> list[str]:
    """One of each text, which shows wherever the text is written, trimmed or escaped."""
    return [
        found[0]
        for text in Message.from_json(message).said()
        if (found := _LAST_WORD.search(text[-80:]))
    ]


def _blank(roles: Sequence[str]) -> list[Json]:
    return [
        {"role": role, "content": f"{_ANSWER if role == ASSISTANT else _QUESTION}{number}x"}
        for number, role in enumerate(roles)
    ]


def _nth(places: list[int], index: int, message: int) -> int:
    if index >= len(places):
        raise InputError(_NOT_FOUND.format(f"message {message + 1} has no start or no end"))
    return places[index]
