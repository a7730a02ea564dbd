"""A chat template in Jinja's sandbox, with the names that `transformers` gives it."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range

from loaders.errors import InputError
from loaders.text.conversation import Json

# For a template that asks for today's date: a version may not depend on the day of its build.
TODAY = datetime(2024, 7, 26)
# The work that a template may do on one conversation. Steps are counted, and not seconds, so that
# every machine accepts the same conversations.
MAX_STEPS = 10_000_000
_STEPS_PER_CALL = 20
_OUR_NAMES = frozenset(("messages", "tools", "add_generation_prompt"))
_OF_A_DICT = frozenset(dir(dict))
_OF_A_LOOP = frozenset(("first", "last", "index", "index0", "length"))
_CURE = "Mend or drop it with `preprocess`, or name another template with `chat: {template: FILE}`."


class TemplateRefusalError(InputError):
    """The template raised an error of its own, or failed, on a conversation."""


class _Generation(Extension):
    """Some templates mark the assistant's turns. We find them in the same way in all."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Sandbox(ImmutableSandboxedEnvironment):
    """Counts the steps of a template: the items of its loops, and the calls of its macros."""

    intercepted_binops = frozenset(("*", "**"))
    steps = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise InputError(
                f"the chat template was stopped after {MAX_STEPS:,} steps on one conversation. If "
                "that has thousands of messages, split it. Otherwise mend the template's loops."
            )

    def counted(self, items: Any) -> Iterable[Any]:
        sized: Collection[Any] = items if hasattr(items, "__len__") else list(items)
        self.spend(len(sized))
        return sized

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        if isinstance(function, Macro | LoopContext):
            self.spend(_STEPS_PER_CALL)
        return super().call(context, function, *arguments, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """A repetition or a power is a loop too, and costs the size of its result."""
        for value, times in ((left, right), (right, left)):
            if isinstance(value, Sized) and isinstance(times, int):
                self.spend(len(value) * max(times, 0))
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            self.spend(left.bit_length() * max(right, 0))
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Do as Jinja does, without an exception for `message.role` or checks of `loop.first`."""
        if type(obj) is dict and attribute not in _OF_A_DICT:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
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
        self._sandbox = sandbox = _Sandbox(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        sandbox.filters |= {"tojson": _to_json, "counted": sandbox.counted}
        self.asks_the_date = False
        self._names = {**sandbox.globals, **tokens, "documents": None}
        self._names |= {"raise_exception": _refuse, "strftime_now": self._today}
        self._names["range"] = lambda *bounds: sandbox.counted(safe_range(*bounds))
        try:
            tree = sandbox.parse(source)
            for loop in list(tree.find_all(nodes.For)):
                loop.iter = nodes.Filter(loop.iter, "counted", [], [], None, None)
            sandbox.optimized = False  # or the steps of constant loops would be spent only once
            tree.set_environment(sandbox)
            self._template = sandbox.from_string(tree)
            self._template.globals = {}  # `_names` has them, and each context would list them anew
        except TemplateSyntaxError as error:
            raise InputError(
                f"line {error.lineno} of the template is not Jinja ({error.message}). Mend it."
            ) from None
        self._variables = {name.name for name in tree.find_all(nodes.Name)} - _OUR_NAMES

    def _today(self, format: str) -> str:
        self.asks_the_date = True
        return TODAY.strftime(format)

    def check_arguments(self, arguments: Iterable[str]) -> None:
        """Refuse an argument that would have no effect, as one that is misspelt."""
        for name in arguments:
            if name not in self._variables:
                raise InputError(
                    f"the chat template takes no argument {name!r}. Correct or remove it in "
                    "`arguments`."
                )

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json],
        arguments: Mapping[str, Any],
        asks: bool,
    ) -> str:
        """With `asks`, the text ends with the generation prompt."""
        names = {**self._names, **arguments, "messages": messages, "tools": list(tools) or None}
        names["add_generation_prompt"] = asks
        self._sandbox.steps = 0
        try:
            # Not render(), which copies the globals twice over for each call.
            context = self._template.new_context(names, shared=True)
            return "".join(self._template.root_render_func(context))
        except InputError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            fault = error if type(error) is TemplateError else f"{type(error).__name__}: {error}"
            raise TemplateRefusalError(
                f"the chat template refuses this conversation ({fault}). {_CURE}"
            ) from None
