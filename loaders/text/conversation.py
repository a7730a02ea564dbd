"""A conversation as the text of a row: JSON with `messages`, and `tools` if it has any."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loaders.errors import InputError

Message = dict[str, Any]
ASSISTANT = "assistant"
INSTRUCTORS = ("system", "developer")
ROLES = (*INSTRUCTORS, "user", ASSISTANT, "tool", "ipython")
_SHAREGPT = {"human": "user", "gpt": ASSISTANT, "observation": "tool", "function_response": "tool"}
_EXAMPLE = '[{"role": "user", "content": "Hello"}]'

_dump = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def conversation_text(messages: Any, tools: Any = None) -> str:
    """One spelling, however the messages were given. No message at all is an empty row."""
    messages, tools = _listed(messages, "the messages"), _listed(tools, "`tools`")
    checked = [_message(message, number) for number, message in enumerate(messages, 1)]
    conversation = {"messages": checked, "tools": tools} if tools else {"messages": checked}
    try:
        return _dump(conversation) if checked else ""
    except TypeError as error:
        raise InputError(f"a conversation holds only JSON's values: {error}. Use text.") from None


def parsed(text: str) -> tuple[list[Message], list[Any] | None]:
    """The messages and the tools."""
    conversation = json.loads(text) if text else {"messages": []}
    return conversation["messages"], conversation.get("tools")


def said(message: Message) -> Iterator[str]:
    """A message's texts, and the names of the tools that it calls."""
    content = message.get("content")
    for part in content if isinstance(content, list) else [content]:
        if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
            yield text
    for call in message.get("tool_calls", ()):
        if isinstance(name := (call.get("function") or call).get("name"), str):
            yield name


def spoken(text: str, but: Sequence[str] = ()) -> str:
    """What the rules judge: all that is said, a message to a line, `but` by some roles."""
    messages = (message for message in parsed(text)[0] if message["role"] not in but)
    return "\n".join(part for message in messages for part in said(message))


def _listed(value: Any, what: str) -> list[Any]:
    """Tables often hold a list, or each of its items, as JSON in a string."""
    if type(value) is list and str not in map(type, value):
        return value
    try:
        items = json.loads(value) if isinstance(value, str) and value.strip() else value or []
        if isinstance(items, Sequence) and not isinstance(items, str):
            return [json.loads(item) if isinstance(item, str) else item for item in items]
    except ValueError:
        pass
    raise InputError(f"{what} must be a list of objects such as {_EXAMPLE}, not {value!r:.60}.")


def _message(given: Any, number: int) -> Message:
    if type(given) is dict and len(given) == 2:
        role, content = given.get("role"), given.get("content")
        if role in ROLES and type(content) is str:
            return {"role": role, "content": content}
    if not isinstance(given, Mapping) or not ("role" in given or "from" in given):
        raise InputError(f"message {number} is {given!r:.60}, with no `role`. Write {_EXAMPLE}.")
    rest = {key: value for key, value in given.items() if value is not None}
    role = rest.pop("role", None) or rest.pop("from", None)
    content = rest.pop("content" if "content" in rest else "value", None)
    role = role.strip().lower() if isinstance(role, str) else role
    if role == "function_call":  # as ShareGPT's files have a tool call
        is_one = isinstance(content, str) and content.lstrip().startswith("{")
        calls = _listed([content] if is_one else content, "a function_call")
        role, content = ASSISTANT, ""
        rest["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    if (role := _SHAREGPT.get(str(role), role)) not in ROLES:
        raise InputError(
            f"message {number} has the role {role!r:.40}, which a chat template would leave out or "
            f"misread. Use one of {', '.join(ROLES)}."
        )
    if calls := _listed(rest.pop("tool_calls", None), "`tool_calls`"):
        if not all(isinstance(x, dict) and isinstance(x.get("function") or x, dict) for x in calls):
            raise InputError(f"message {number}: a tool call is an object. Correct `tool_calls`.")
        rest["tool_calls"] = calls
    if not isinstance(content, str | list) and not (content is None and calls):
        raise InputError(f"message {number} has the content {content!r:.60}. Give it text.")
    return {"role": role, "content": content or "", **dict(sorted(rest.items()))}
