"""Where the turns to learn are in what a template writes, and what it leaves out.

The template runs twice, whatever the length of the conversation: on the conversation itself, and
on a copy with marks in its texts. Between the marks of two messages lies only the template's own
text. There a turn starts after the generation prompt, and ends with its special token.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate, chain, zip_longest
from typing import NamedTuple

from loaders.text.chat_marks import Mark, MarkedConversation, Part, tool_name
from loaders.text.chat_style import TemplateStyle, turns_not_found
from loaders.text.conversation import ASSISTANT, INSTRUCTORS, USER, Conversation


class Boundary(NamedTuple):
    """A place in a framed conversation."""

    stretch: int
    before: str  # the text of that stretch that comes before the place


class Framed(NamedTuple):
    """A template's text, cut at its special tokens. Stretch n lies before token n."""

    stretches: list[str]
    tokens: list[str]  # one fewer than stretches
    bounds: list[Boundary]  # start, end, start, end, ... of the turns to learn
    left_out: Part | None = None

    @property
    def text(self) -> str:
        return "".join(chain(*zip_longest(self.stretches, self.tokens, fillvalue="")))


class _Passage(NamedTuple):
    """Marks of one message that follow each other: the places of the first and the last."""

    message: int
    first: int
    last: int


def frame(
    style: TemplateStyle,
    conversation: Conversation,
    learnt: Collection[int],
    asks: bool,
    written: str,
) -> Framed:
    """Find the turns in `written`, which is what the template writes for the conversation.

    `learnt` has the numbers of the messages that may have labels.
    """
    marked = MarkedConversation(conversation, written)
    text, found = marked.find(style.render(marked.conversation, asks))
    seen = {number for _, number in found}
    lost = [mark for number, mark in enumerate(marked.marks) if number not in seen]
    last_answer = max(learnt, default=None)
    left_out = _left_out(conversation, lost, last_answer) if lost else None

    # An earlier answer without its reasoning would teach a model to answer without any.
    stripped = {mark.owner for mark in lost if mark.part is Part.REASONING}
    learnt = set(learnt) - (stripped - {last_answer})
    passages = _passages(found, marked.marks)
    places = [x for turn in _turns(style, conversation, text, passages, learnt) for x in turn]
    if places and places[-1] > len(text):
        is_call = bool(conversation.messages[passages[-1].message].tool_calls)
        end = style.missing_end(is_call)
        text, written, places[-1] = text + end, written + end, len(text) + len(end)

    parts = style.special.split(text)
    starts = [0, *accumulate(map(len, parts))][::2]
    stretches = [bisect_right(starts, place) - 1 for place in places]
    bounds = [Boundary(n, text[starts[n] : x]) for n, x in zip(stretches, places, strict=True)]
    if written != text:  # the template saw the marks, as when it measures a text
        marked_parts, parts = parts, style.special.split(written)
        if parts[1::2] != marked_parts[1::2] or not all(
            parts[2 * x.stretch].startswith(x.before) for x in bounds
        ):
            raise turns_not_found("what it writes around them depends on what they say")
    return Framed(parts[::2], parts[1::2], bounds, left_out)


def _left_out(conversation: Conversation, lost: list[Mark], last_answer: int | None) -> Part | None:
    messages = conversation.messages
    for mark in lost:
        if mark.part in (Part.CONTENT, Part.CALL) or mark == (Part.REASONING, last_answer):
            return mark.part
        if mark.part is Part.SPELT_TOOLS and not conversation.tools:
            return mark.part
    # Some templates write calls, and leave it to the system message to describe the tools.
    called = {call.name for message in messages for call in message.tool_calls}
    instructions = "\n".join(x.content for x in messages if x.role in INSTRUCTORS)
    names = (tool_name(conversation.tools[x.owner]) for x in lost if x.part is Part.TOOL)
    return Part.TOOL if any(x not in called and str(x) not in instructions for x in names) else None


def _passages(found: list[tuple[int, int]], marks: list[Mark]) -> list[_Passage]:
    """Return the passages in the order of the text. The tools count as message -1."""
    passages: list[_Passage] = []
    written_calls = set()
    for place, number in found:
        part, owner = marks[number]
        if part is Part.CALL:
            if number in written_calls:  # a tool's result may repeat the call's name
                continue
            written_calls.add(number)
        message = -1 if part is Part.TOOL else owner
        if passages and passages[-1].message == message:
            passages[-1] = _Passage(message, passages[-1].first, place)
        else:
            passages.append(_Passage(message, place, place))
    return passages


def _turns(
    style: TemplateStyle,
    conversation: Conversation,
    text: str,
    passages: list[_Passage],
    learnt: Collection[int],
) -> Iterator[tuple[int, int]]:
    """Yield each turn's start and end. An end past the text says that its token is missing."""
    messages, end = conversation.messages, 0
    for index, (number, first, last) in enumerate(passages):
        if number not in learnt:
            continue
        before = passages[index - 1] if index else _Passage(-1, 0, 0)
        after = passages[index + 1] if index + 1 < len(passages) else None
        if before.message > number and messages[before.message].role == USER:
            raise turns_not_found(f"message {number + 1} comes after a later question")
        previous = max(before.message, number - 1)
        role = messages[previous].role if previous >= 0 else USER
        # An empty answer has no marks, but a header like this one's.
        skipped = messages[before.message + 1 : number]
        takes_last = any(message.role == ASSISTANT for message in skipped)
        start = _header_end(text, before.last, first, style.header(role), takes_last)
        if start is None and role != USER:
            start = _header_end(text, before.last, first, style.header(USER), takes_last)
        if start is None:
            start = first
            if role == USER:
                raise turns_not_found(f"message {number + 1} does not follow a generation prompt")
        start = max(start, end)

        ends = style.call_ends if messages[number].tool_calls else style.ends
        tokens = list(style.special.finditer(text, last, after.first if after else len(text)))
        closing = [token for token in tokens if token[0] in ends]
        if number == len(messages) - 1 and not (after or closing or style.ends):
            end = len(text) + 1
        elif closing or tokens:
            end = (closing or tokens)[0].end()
        elif after and messages[after.message].role == ASSISTANT:  # the two are written as one
            end = after.first if after.message in learnt else last
        else:
            raise turns_not_found(f"no special token follows message {number + 1}")
        yield start, end


def _header_end(
    text: str, start: int, stop: int, header: list[str], takes_last: bool
) -> int | None:
    """Return where the longest start of a header ends, of those within `text[start:stop]`.

    A generation prompt may go on further than a finished turn does, as with an opening `<think>`.
    """
    find = text.rfind if takes_last else text.find
    for count in range(len(header), 0, -1):
        part = "".join(header[:count])
        if (place := find(part, start, stop)) >= 0:
            return place + len(part)
    return None
