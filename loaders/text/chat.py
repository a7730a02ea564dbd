"""Conversations to piece ids and loss spans, the same way in the build and at inference.

The library cuts a text at its special tokens, and tokenizes each stretch between them on its own.
We do the cutting, so that only the template's tokens count, and any fast encoder can do the rest.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array, Ragged
from loaders.plans.runs import edges_of, expand
from loaders.text.chat_plain import frame_quickly
from loaders.text.chat_style import TemplateStyle
from loaders.text.chat_template import ChatTemplate
from loaders.text.chat_turns import Boundary, Framed
from loaders.text.conversation import ASSISTANT, USER, Conversation, Message
from loaders.text.engines import TOKENIZER_JSON, Engine, HuggingFaceEngine, any_of, open_engine

Learn = Literal["all", "last", "none"]

_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json")
_NAMES = ("bos", "eos", "unk", "pad", "mask", "sep", "cls")
# A message's own special token travels through the template as its number between two
# surrogates, which no valid text has. A template may write them escaped.
_HIDDEN = re.compile(r"(?:\ud800|\\ud800)([0-9]+)(?:\ud801|\\ud801)")
_REASONING_TAGS = ("<think>", "</think>")  # messages mean these, and they cannot end a turn
# Unicode's white space. Python's has four control characters more.
_SPACE = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))
_LONGEST_TOKEN = 100  # characters, of one that joins a header to an answer
_PROBE = Conversation(
    (
        Message(USER, " Two  words\n"),
        Message(ASSISTANT, "One."),
        Message(USER, "More?"),
        Message(ASSISTANT, "\nNo "),
    )
)


@dataclass
class FramedRows:
    """Conversations that wait to be tokenized together."""

    stretches: list[str] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)  # the one after each stretch; -1 ends a row
    stretch_counts: list[int] = field(default_factory=list)  # by row
    bounds: list[list[Boundary]] = field(default_factory=list)  # by row
    left_out: list[str | None] = field(default_factory=list)  # by row: what the template lost
    spelling_rows: int = 0  # how many spell a special token


class ChatFormat:
    def __init__(
        self, files: Mapping[str, bytes], source: str, learn: Learn, arguments: Mapping[str, Any]
    ) -> None:
        """`files` are an engine's, `source` is a template, and the rest is from the dataset."""
        self._learn, self._arguments = learn, arguments
        self._whole = whole = open_engine(files)
        if whole.settings.library != "tokenizers":
            raise InputError(
                "`chat` needs a tokenizer that has a tokenizer.json. Name the model's folder, or "
                "its name on Hugging Face."
            )
        start, vocab, rest = files[TOKENIZER_JSON].partition(b',"vocab":')
        head = json.loads(start + b"}}")
        head["post_processor"] = None  # it adds no token here, and would trim the tokens' offsets
        for token in head["added_tokens"]:
            token["special"] |= token["content"] in whole.settings.symbols and (
                token["content"] in source
            )
        self._tokens = {x["content"]: x for x in head["added_tokens"] if x["special"]}
        self._spellings = list(self._tokens)
        self._ids = {spelling: token["id"] for spelling, token in self._tokens.items()}
        self._strips = any(x["lstrip"] or x["rstrip"] for x in self._tokens.values())

        def variant(start: str) -> HuggingFaceEngine:
            content = start.encode().removesuffix(b"}}") + vocab + rest
            return HuggingFaceEngine({**files, TOKENIZER_JSON: content})

        # Some models put a space before a text, but not before what follows a special token.
        opening = json.dumps(head)
        later = opening.replace('"prepend_scheme": "first"', '"prepend_scheme": "never"')
        self.engine = variant(later)
        self._opening = self.engine if later == opening else variant(opening)
        self.template = ChatTemplate(source, _token_names(files, whole, head["added_tokens"]))
        self.template.check_arguments(arguments)
        self._special = re.compile(f"({any_of(self._spellings) or '(?!)'})")
        hidden = [_in_json(x) for x in self._spellings if x not in _REASONING_TAGS]
        self._in_json = re.compile(any_of(hidden) or "(?!)")
        self._numbers = {_in_json(x): number for number, x in enumerate(self._spellings)}
        self._styles = lru_cache(64)(self._new_style)
        self._header_ids = lru_cache(64)(lambda engine, text: engine.encode([text], None)[0])

    def check(self) -> None:
        """Refuse a template whose turns cannot be found, and a tokenizer that we cannot match."""
        from tokenizers import Tokenizer

        style = self._style(_PROBE)
        probe = style.with_system_if_needed(_PROBE)
        framed = frame_quickly(style, probe, self._learnt(probe), asks=False)
        self._append(rows := FramedRows(), framed)
        library = Tokenizer.from_buffer(self._whole.files[TOKENIZER_JSON])
        theirs = library.encode(framed.text, add_special_tokens=False).ids
        if self.encode(rows)[0][0].tolist() != theirs:
            raise InputError(
                "this tokenizer rewrites its special tokens before it looks for them, so its ids "
                "for a conversation cannot be matched. Set `normalized` and `single_word` to "
                "false for them in its tokenizer.json."
            )

    def add(self, rows: FramedRows, text: str, *, asks: bool = False) -> None:
        """Frame a row's text. With `asks`, one that awaits an answer gets the generation prompt."""
        text, hidden = self._in_json.subn(self._hidden, text)
        conversation = Conversation.from_text(text)
        messages = conversation.messages
        if self._learn == "none":
            while messages and messages[-1].role == ASSISTANT:
                messages = messages[:-1]
            conversation, asks = conversation._replace(messages=messages), True
        if not messages:
            framed = Framed([""], [], [])
        else:
            asks = asks and messages[-1].role != ASSISTANT
            learnt = [] if asks else self._learnt(conversation)
            framed = frame_quickly(self._style(conversation), conversation, learnt, asks)
        if hidden:
            bounds = [Boundary(x.stretch, self._shown(x.before)) for x in framed.bounds]
            stretches = list(map(self._shown, framed.stretches))
            framed = framed._replace(stretches=stretches, bounds=bounds)
            rows.spelling_rows += 1
        self._append(rows, framed)

    def _learnt(self, conversation: Conversation) -> list[int]:
        """Return the numbers of the messages that are to have labels."""
        messages = conversation.messages
        answers = [number for number, x in enumerate(messages) if x.role == ASSISTANT]
        learnt = []
        for number in answers[-1:] if self._learn == "last" else answers:
            if (weight := messages[number].weight) not in (0, 1):
                raise InputError(
                    f"message {number + 1} has the weight {weight}, but a turn is either learnt or "
                    "not. Set its `weight` to 0 or 1 with `preprocess`."
                )
            if weight and not messages[number].is_empty:
                learnt.append(number)
        return learnt

    def _style(self, conversation: Conversation) -> TemplateStyle:
        arguments = json.dumps(conversation.arguments) if conversation.arguments else "{}"
        return self._styles(arguments, bool(conversation.tools))

    def _new_style(self, arguments: str, has_tools: bool) -> TemplateStyle:
        every = {**self._arguments, **json.loads(arguments)}
        return TemplateStyle(self.template, self._special, every, has_tools)

    def _append(self, rows: FramedRows, framed: Framed) -> None:
        framed = self._stripped(framed) if self._strips else framed
        rows.stretches += framed.stretches
        rows.tokens += map(self._ids.__getitem__, framed.tokens)
        rows.tokens.append(-1)
        rows.stretch_counts.append(len(framed.stretches))
        rows.bounds.append(framed.bounds)
        rows.left_out.append(framed.left_out.value if framed.left_out else None)

    def encode(
        self, rows: FramedRows, encoder: Callable[[list[str]], Ragged] | None = None
    ) -> tuple[Ragged, Ragged]:
        """Return each row's ids and loss spans.

        `encoder` gives what `self.engine` does, but faster.
        """
        edges = edges_of(np.array(rows.stretch_counts, np.int64))
        if encoder:
            pieces = encoder(rows.stretches)
        else:
            pieces = Ragged.from_rows(self.engine.encode(rows.stretches, None))
        values, starts, lengths = pieces.gather(np.arange(len(pieces)))
        firsts = [n for n in edges[:-1].tolist() if rows.stretches[n]]
        if firsts and self._opening is not self.engine:
            texts = [rows.stretches[n] for n in firsts]
            again = Ragged.from_rows(self._opening.encode(texts, None))
            starts[firsts] = len(values) + again.offsets[:-1]
            lengths[firsts] = np.diff(again.offsets)
            values = np.concatenate([values, again.values])[expand(starts, lengths)]
        tokens, ends = np.array(rows.tokens, np.int64), lengths.cumsum()
        ids = np.insert(values.astype(np.uint32), ends[tokens >= 0], tokens[tokens >= 0])
        places = edges_of(lengths + (tokens >= 0))  # of the stretches, in `ids`
        return Ragged(ids, places[edges]), self._spans(rows, ids, places.tolist(), edges.tolist())

    def _spans(self, rows: FramedRows, ids: Array, places: list[int], edges: list[int]) -> Ragged:
        spans = []
        for first, bounds in zip(edges, rows.bounds, strict=False):
            for stretch, before in bounds:
                place = places[first + stretch]
                if before:
                    engine = self.engine if stretch else self._opening
                    text = rows.stretches[first + stretch]
                    place += self._tokens_within(engine, before, text, ids[place:])
                spans.append(place - places[first])
        counts = np.array(list(map(len, rows.bounds)), np.int64)
        return Ragged.from_lengths(np.array(spans, np.uint32), counts)

    def _tokens_within(self, engine: HuggingFaceEngine, header: str, text: str, ids: Array) -> int:
        """Count the tokens of a text that lie wholly in its header. `ids` start with the text's."""
        alone = self._header_ids(engine, header)
        if ids[: len(alone)].tolist() == alone:
            return len(alone)
        return engine.tokens_within(header, text[len(header) : len(header) + _LONGEST_TOKEN])

    def _hidden(self, token: re.Match[str]) -> str:
        return f"\ud800{self._numbers[token[0]]}\ud801"

    def _shown(self, text: str) -> str:
        return _HIDDEN.sub(lambda found: self._spellings[int(found[1])], text)

    def _stripped(self, framed: Framed) -> Framed:
        """Some special tokens take in the white space beside them."""
        stretches = list(framed.stretches)
        for number, token in enumerate(framed.tokens):
            if self._tokens[token]["lstrip"]:
                stretches[number] = stretches[number].rstrip(_SPACE)
            if self._tokens[token]["rstrip"]:
                stretches[number + 1] = stretches[number + 1].lstrip(_SPACE)
        bounds = []
        for stretch, before in framed.bounds:
            if stretch and self._tokens[framed.tokens[stretch - 1]]["rstrip"]:
                before = before.lstrip(_SPACE)
            bounds.append(Boundary(stretch, before[: len(stretches[stretch])]))
        return framed._replace(stretches=stretches, bounds=bounds)


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _token_names(
    files: Mapping[str, bytes], engine: Engine, added: Sequence[Mapping[str, Any]]
) -> dict[str, str]:
    """Return `bos_token` and the like, from the model's files or else the tokenizer's roles."""
    spellings = {token["id"]: token["content"] for token in added}
    roles = engine.settings.special_ids.by_role()
    named = {f"{role}_token": spellings.get(id) for role, id in roles.items()}
    for name in (name for name in _CONFIGS if name in files):
        named |= json.loads(files[name])
    tokens = {key: named.get(key) for key in (f"{name}_token" for name in _NAMES)}
    return {key: x["content"] if isinstance(x, dict) else x for key, x in tokens.items() if x}
