"""A record's conversation, or the two of a preference, wherever the config says they are."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from corpusmill.config.corpora import REJECTED_COLUMN
from corpusmill.readers.records import HISTORY, ChatPlaces, MessagePlaces
from loaders.errors import InputError
from loaders.text.conversation import ASSISTANT, INSTRUCTORS, SYSTEM, USER, Message
from loaders.text.conversation_forms import read_conversation, read_messages, read_transcript
from loaders.text.preferences import as_prompt, first_question, with_common_prompt

LIST_OF_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role|content|from|value)"')  # as JSON

_Find = Callable[[str], Any]  # gives a record's value at a place


def conversations_of(
    places: ChatPlaces, columns: Sequence[str], find: _Find, beside: Mapping[str, Any]
) -> list[str]:
    """Return a row's text in each of these columns of the reader.

    `beside` has those of the corpus's `keys_beside_messages` that the record has.
    """
    if places.answers:
        chosen, rejected = _preference(places, find, beside)
    else:
        assert places.messages
        chosen = rejected = _messages(places.messages, find, beside)
    by_column = (rejected if column == REJECTED_COLUMN else chosen for column in columns)
    return [read_conversation(messages, beside).to_text() for messages in by_column]


def _messages(places: str | MessagePlaces, find: _Find, beside: Mapping[str, Any]) -> list[Message]:
    if isinstance(places, str):
        if isinstance(given := find(places), dict) and given:
            raise InputError(
                f"{places!r} is one object, {given!r:.60}. In `messages`, name a list of messages."
            )
        return read_messages(given)
    messages = _of_role(SYSTEM, list(map(find, places.system or ())))
    for history in map(find, places.history) if places.history else [beside.get(HISTORY)]:
        messages += _of_history(history)
    messages += _of_role(USER, list(map(find, places.user)))
    return messages + _new_in(_of_role(ASSISTANT, list(map(find, places.assistant))), messages)


def _preference(
    places: ChatPlaces, find: _Find, beside: Mapping[str, Any]
) -> Sequence[list[Message]]:
    """Return the chosen conversation and the rejected one, each with its prompt."""
    if places.messages is None:
        return _whole_conversations(*map(find, places.answers))
    given = find(places.messages) if isinstance(places.messages, str) else None
    if isinstance(given, str) and not (_is_spelt_list(given) or read_transcript(given)):
        prompt = _of_role(USER, [given])
    else:
        prompt = _messages(places.messages, find, beside)
    conversations = []
    for place in places.answers:
        try:
            answer = _answer(find(place), prompt, is_prompt_spelt=_is_spelt_list(given))
        except InputError as error:
            raise InputError(f"the answer {place!r}: {error}") from None
        conversations.append(as_prompt(prompt) + answer)
    if not (prompt or beside.get(SYSTEM)):
        return [], []  # answers to nothing are dropped as empty
    # Only a prompt without a question can leave the two without a common first one.
    return with_common_prompt(*conversations) or conversations


def _whole_conversations(*given: Any) -> Sequence[list[Message]]:
    cure = "If they are only answers, name their prompt with `messages`."
    try:
        chosen, rejected = map(read_messages, given)
    except InputError as error:
        raise InputError(f"in `chosen` or `rejected`, {error} {cure}") from None
    both = with_common_prompt(chosen, rejected)
    if not both or any(messages and first_question(messages) is None for messages in both):
        raise InputError(
            "`chosen` and `rejected` do not start with the same question and system message, as "
            f"two answers to one prompt do. {cure}"
        )
    return both


def _answer(given: Any, prompt: list[Message], *, is_prompt_spelt: bool) -> list[Message]:
    """Return the messages that follow the prompt. A text is one, unless it spells several."""
    if is_prompt_spelt and _is_spelt_list(given):  # a table that holds JSON
        messages = read_messages(given)
    else:
        messages = _spelt_after(prompt, given) or _of_role(ASSISTANT, [given])
    answer = _new_in(messages, prompt)
    if answer and answer[0].role != ASSISTANT:
        raise InputError(
            f"it starts with a {answer[0].role} message, but not with the prompt. If `chosen` and "
            "`rejected` are whole conversations, delete `messages`."
        )
    return answer


def _spelt_after(prompt: list[Message], given: Any) -> list[Message]:
    """Return the messages of a transcript, or of JSON in a string, if they repeat the prompt."""
    if not (_is_spelt_list(given) or (isinstance(given, str) and read_transcript(given))):
        return []
    try:
        messages = read_messages(given)
    except InputError:
        return []
    return messages if _new_in(messages, prompt) != messages else []


def _is_spelt_list(value: Any) -> bool:
    return isinstance(value, str) and bool(LIST_OF_MESSAGES.match(value))


def _new_in(answer: list[Message], prompt: list[Message]) -> list[Message]:
    """Some data sets repeat the prompt at the start of each answer."""
    instructions = [x for x in prompt if x.role in INSTRUCTORS]
    for repeated in (prompt, prompt[len(instructions) :]):
        if answer[: len(repeated)] == repeated:
            return answer[len(repeated) :]
    return answer


def _of_role(role: str, values: Sequence[Any]) -> list[Message]:
    """Join the texts that a role's places lead to, or take the messages that are there."""
    values = [x for x in values if x not in (None, "", []) and x == x]  # pandas writes NaN
    if not values:
        return []
    if all(type(value) in (str, int, float) for value in values):
        text = "\n\n".join(map(str, values))
        is_transcript = role == USER and text.rstrip().endswith("Assistant:")
        return (read_transcript(text) if is_transcript else []) or [Message(role, text)]
    if not all(isinstance(value, list | dict) for value in values):
        raise InputError(
            f"messages.{role} leads to {values!r:.60}. Name text, a message or a list of messages."
        )
    messages = []
    for value in values:
        first = value[0] if isinstance(value, list) else value
        if isinstance(first, dict) and not first.keys() & {"role", "from"}:
            is_message = first is value and "type" not in first
            value = {"role": role, **value} if is_message else {"role": role, "content": value}
        messages += read_messages(value)
    return messages


def _of_history(history: Any) -> list[Message]:
    """Read Alpaca's earlier turns: a list of [question, answer], or else of messages."""
    try:
        if isinstance(history, str) and history.lstrip().startswith("["):
            history = json.loads(history)
        if isinstance(history, list) and all(type(x) is list and len(x) == 2 for x in history):
            turns = (zip((USER, ASSISTANT), pair, strict=True) for pair in history)
            history = [{"role": role, "content": text} for pair in turns for role, text in pair]
        return read_messages(history)
    except ValueError:
        raise InputError(
            f"the history is {history!r:.60}. Give it a list of [question, answer], or add "
            "`history: []` to `messages` to do without it."
        ) from None


def from_arrow(value: Any, kind: pa.DataType) -> Any:
    """Return a table's value as JSON would give it.

    A table gives each struct the keys of all, so nulls are left out. Arrow's JSON type is decoded.
    """
    if value is None or isinstance(value, str):
        is_json = getattr(kind, "extension_name", None) == "arrow.json"
        return json.loads(value, strict=False) if is_json and value else value
    if pa.types.is_struct(kind):
        fields = (field for field in kind if value[field.name] is not None)
        return {field.name: from_arrow(value[field.name], field.type) for field in fields}
    if pa.types.is_map(kind):
        return {key: from_arrow(item, kind.item_type) for key, item in value.items()}
    if isinstance(value, list):
        return [from_arrow(item, kind.value_type) for item in value]
    return value
