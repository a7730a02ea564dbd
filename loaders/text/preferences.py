"""A preference is two plain rows that start alike: one for each of its answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from loaders.errors import InputError
from loaders.format.manifest import Group
from loaders.format.schema import CHOSEN, REJECTED, SOURCE, TARGET, TEXT
from loaders.text.conversation import ASSISTANT, USER, Conversation, Message

Drop = TypeVar("Drop")  # what a hook gives for a row that it drops
Texts = dict[str, str | None]  # by column


def as_prompt(messages: Sequence[Message]) -> list[Message]:
    """Return these messages with no answer to learn, so that labels start after them."""
    return [x._replace(weight=0) if x.role == ASSISTANT else x for x in messages]


def with_common_prompt(
    chosen: Sequence[Message], rejected: Sequence[Message]
) -> tuple[list[Message], list[Message]] | None:
    """Return two whole conversations, in each of which their common start is a prompt.

    The prompt ends where both go on with an answer. The result is None if there is no such place.
    """
    both = chosen, rejected
    if not (chosen and rejected):  # the rules drop such a row
        return list(chosen), list(rejected)
    if first_question(chosen) != first_question(rejected):
        return None
    # A final answer is never part of the prompt, even if the other conversation has it too.
    most = min(len(x) - (x[-1].role == ASSISTANT) for x in both)
    common = next((n for n in range(most) if not _is_same(chosen[n], rejected[n])), most)
    for count in range(common, -1, -1):
        if all(count == len(x) or x[count].role == ASSISTANT for x in both):
            prompt = as_prompt(chosen[:count])
            return [*prompt, *chosen[count:]], [*prompt, *rejected[count:]]
    return None


def _is_same(one: Message, other: Message) -> bool:
    """Two copies of a question may differ in keys such as an id or a time."""
    if one.role == ASSISTANT:
        return one == other
    return (one.role, one.content) == (other.role, other.content)


def first_question(messages: Sequence[Message]) -> str | None:
    return next((message.content for message in messages if message.role == USER), None)


def for_each_answer(
    row: Mapping[str, str], hook: Callable[[Mapping[str, str]], Texts | Drop]
) -> Texts | Drop:
    """Give a hook the plain row of each answer, and join its results. Either may drop the row."""
    if CHOSEN in row:
        plain = [{TEXT: row[side]} for side in (CHOSEN, REJECTED)]
    else:
        plain = [{SOURCE: row[SOURCE], TARGET: row[side]} for side in (TARGET, REJECTED)]
    chosen, rejected = map(hook, plain)
    if not isinstance(chosen, dict):
        return chosen
    if not isinstance(rejected, dict):
        return rejected
    if CHOSEN in row:
        first, second = (Conversation.from_text(x[TEXT] or "") for x in (chosen, rejected))
        if not (both := with_common_prompt(first.messages, second.messages)):
            raise _different_prompts("prompt")
        texts = (first._replace(messages=tuple(messages)).to_text() for messages in both)
        return dict(zip((CHOSEN, REJECTED), texts, strict=True))
    if chosen[SOURCE] != rejected[SOURCE]:
        raise _different_prompts("source")
    return chosen | {REJECTED: rejected[TARGET]}


def _different_prompts(what: str) -> InputError:
    return InputError(
        f"the hook gave one {what} with the chosen answer and another with the rejected one. It "
        f"is called for each, so make the {what} depend neither on the answer nor on chance."
    )


def with_rejected(group: Group) -> Group:
    """Return the group with a side more, which has the language and the prefix of its last."""
    return replace(
        group,
        langs=group.langs + group.langs[-1:],
        prefixes=group.prefixes + group.prefixes[-1:],
        texts=group.texts + group.texts[-1:],
    )


def without_rejected(group: Group) -> Group:
    return replace(
        group, langs=group.langs[:-1], prefixes=group.prefixes[:-1], texts=group.texts[:-1]
    )
