"""A fast path for plain conversations: those with the same roles share one search for turns."""

import re
from functools import lru_cache
from typing import NamedTuple

from loaders.errors import InputError
from loaders.text.chat_style import TemplateStyle
from loaders.text.chat_turns import Boundary, Framed, frame
from loaders.text.conversation import ASSISTANT, SPELT_CALLS, SPELT_TOOLS, Conversation, Message

_BLANK = re.compile("70390([0-9]+)09307")  # stands for the content of the message of that number
_MOST_MESSAGES = 64  # longer conversations seldom share their roles, and would fill the cache


class _Form(NamedTuple):
    text: str  # what the template writes, with %s for each message's content
    bounds: list[Boundary]


def frame_quickly(
    style: TemplateStyle, conversation: Conversation, learnt: list[int], asks: bool
) -> Framed:
    """Give what `frame` gives. If the template only fills in a form, it need run only once."""
    messages, written = conversation.messages, style.render(conversation, asks)
    if not conversation.tools and len(messages) <= _MOST_MESSAGES and all(map(_is_plain, messages)):
        roles, contents, *_ = zip(*messages, strict=True)
        form = _form(style, roles, tuple(learnt), asks)
        if form and (
            written == form.text % contents or written == form.text % (*map(str.strip, contents),)
        ):
            parts = style.special.split(written)
            return Framed(parts[::2], parts[1::2], form.bounds)
    return frame(style, conversation, learnt, asks, written)


def _is_plain(message: Message) -> bool:
    """Say whether it is only text, and no end of that could be taken for a part of a header."""
    text = message.content.strip()
    if not text or message.reasoning or message.tool_calls or "think>" in text:
        return False
    if message.extras and message.extras.keys() & {SPELT_CALLS, SPELT_TOOLS}:
        return False
    is_indented_answer = message.role == ASSISTANT and message.content[0].isspace()
    return not (is_indented_answer or text[0] == "<" or text[-1] == ">")


@lru_cache(1024)
def _form(
    style: TemplateStyle, roles: tuple[str, ...], learnt: tuple[int, ...], asks: bool
) -> _Form | None:
    """Return None unless each message is written once, and no header depends on what is said."""
    blank = Conversation(tuple(Message(role, f"70390{n}09307") for n, role in enumerate(roles)))
    try:
        written = style.render(blank, asks)
        framed = frame(style, blank, learnt, asks, written)
    except InputError:
        return None
    is_in_order = list(map(int, _BLANK.findall(written))) == list(range(len(roles)))
    if not is_in_order or framed.text != written:
        return None
    if any(_BLANK.search(bound.before) for bound in framed.bounds):
        return None
    return _Form(_BLANK.sub("%s", written.replace("%", "%%")), framed.bounds)
