"""A chat template in Jinja's sandbox, with the names that `transformers` gives it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from loaders.errors import InputError
from loaders.text.conversation import Json

# For a template that asks for today's date: a version may not depend on the day of its build.
TODAY = datetime(2024, 7, 26)
_OF_A_DICT = frozenset(dir(dict))
_OF_A_LOOP = frozenset(("first", "last", "index", "index0", "length"))


class _Generation(Extension):
    """Some templates mark the assistant's turns. We find them in the same way in all."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """As Jinja's, without an exception for each `message.role` or checks of `loop.first`."""
        if type(obj) is dict and attribute in obj and attribute not in _OF_A_DICT:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _OF_A_LOOP:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own escapes HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


class ChatTemplate:
    def __init__(self, source: str, tokens: Mapping[str, str]) -> None:
        """`tokens` are `bos_token` and the like."""
        sandbox = _Sandbox(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        sandbox.filters["tojson"] = _to_json
        self.asks_the_date = False
        self._names = {**sandbox.globals, **tokens, "documents": None}
        self._names |= {"raise_exception": _refuse, "strftime_now": self._today}
        try:
            self._template = sandbox.from_string(source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"line {error.lineno} of the template is not Jinja ({error.message}). Mend it."
            ) from None

    def _today(self, format: str) -> str:
        self.asks_the_date = True
        return TODAY.strftime(format)

    def render(self, messages: Sequence[Json], tools: Any, prompts: bool = False) -> str:
        """With `prompts`, it ends with what asks the model for its turn."""
        names = {**self._names, "messages": messages, "tools": tools}
        names["add_generation_prompt"] = prompts
        try:
            # Not render(), which copies the globals twice over for each call.
            context = self._template.new_context(names, shared=True)
            return "".join(self._template.root_render_func(context))
        except Exception as error:  # a template is a program, and may fail in any way
            fault = error if type(error) is TemplateError else f"{type(error).__name__}: {error}"
            raise InputError(
                f"the chat template refuses this conversation ({fault}). Mend or drop it with "
                "`preprocess`, or name another template with `chat: {template: FILE}`."
            ) from None
