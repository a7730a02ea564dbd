"""Conversations to piece ids and loss spans, the same way in the build and at inference.

The library cuts a text at its special tokens, and tokenizes each stretch between them on its own.
We do the cutting, so that only the template's tokens count, and any fast encoder can do the rest.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array, Ragged
from loaders.plans.runs import edges_of, expand
from loaders.text.chat_template import ChatTemplate
from loaders.text.chat_turns import Framed, TurnFinder, common_start
from loaders.text.conversation import Conversation
from loaders.text.engines import TOKENIZER_JSON, Engine, any_of, open_engine

_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json")
_NAMES = ("bos", "eos", "unk", "pad", "mask", "sep", "cls")
# A message's own special token travels through the template as its number between two
# surrogates, which no valid text has.
_HIDDEN = re.compile("\ud800([0-9]+)\ud801")
# Unicode's white space. Python's has four control characters more.
_SPACE = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))
_PROBE = [
    {"role": "user", "content": " Two  words\n"},
    {"role": "assistant", "content": "One."},
    {"role": "user", "content": "More?"},
    {"role": "assistant", "content": "\nNo "},
]


@dataclass
class FramedRows:
    """Conversations that wait to be tokenized together."""

    stretches: list[str] = field(default_factory=list)
    markers: list[int] = field(default_factory=list)  # after each stretch; -1 ends a row
    counts: list[int] = field(default_factory=list)  # by row: its stretches
    # By turn: its row, its first stretch, the stretch that its end follows, and its header.
    turns: list[tuple[int, int, int, str]] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)


class ChatFormat:
    def __init__(self, files: Mapping[str, bytes], source: str) -> None:
        """From an engine's files and a template."""
        self._whole = whole = open_engine(files)
        if whole.settings.library != "tokenizers":
            raise InputError(
                "`chat` needs a tokenizer that has a tokenizer.json. Name the model's folder, or "
                "its name on Hugging Face."
            )
        start, vocab, rest = files[TOKENIZER_JSON].partition(b',"vocab":')
        head = json.loads(start + b"}}")
        for token in head["added_tokens"]:
            token["special"] |= token["content"] in whole.settings.symbols and (
                token["content"] in source
            )
        self._tokens = {x["content"]: x for x in head["added_tokens"] if x["special"]}
        self._spellings = list(self._tokens)
        self._strips = any(x["lstrip"] or x["rstrip"] for x in self._tokens.values())

        def variant(start: str) -> Engine:
            content = start.encode().removesuffix(b"}}") + vocab + rest
            return open_engine({**files, TOKENIZER_JSON: content})

        # Some models put a space before a text, but not before what follows a special token.
        opening = json.dumps(head)
        later = opening.replace('"prepend_scheme": "first"', '"prepend_scheme": "never"')
        self.engine = variant(later)
        self._opening = None if later == opening else variant(opening)
        self.template = ChatTemplate(source, _token_names(files, whole, head["added_tokens"]))
        markers = re.compile(f"({any_of(self._spellings) or '(?!)'})")
        self._in_json = re.compile(any_of([_in_json(x) for x in self._spellings]) or "(?!)")
        self._numbers = {_in_json(x): number for number, x in enumerate(self._spellings)}
        self._finder = TurnFinder(self.template, markers)
        self._header_ids = lru_cache(64)(self._encode_header)

    def check(self) -> None:
        """Refuse a tokenizer that reads a stretch differently within a conversation."""
        from tokenizers import Tokenizer

        library = Tokenizer.from_buffer(self._whole.files[TOKENIZER_JSON])
        theirs = library.encode(self.template.render(_PROBE, None), add_special_tokens=False).ids
        self.add(rows := FramedRows(), json.dumps({"messages": _PROBE}))
        if self.encode(rows)[0].values.tolist() != theirs:
            raise InputError(
                "this tokenizer rewrites its special tokens before it looks for them, so its ids "
                "for a conversation cannot be matched. Set `normalized` and `single_word` to "
                "false for them in its tokenizer.json."
            )

    def add(self, rows: FramedRows, text: str, *, prompts: bool = False) -> None:
        """`text` is a row's. With `prompts` it asks for the model's turn, and has no loss."""
        text, hidden = self._in_json.subn(lambda x: f"\ud800{self._numbers[x[0]]}\ud801", text)
        conversation = Conversation.from_text(text)
        messages, tools = (
            [x.to_json() for x in conversation.messages],
            list(conversation.tools) or None,
        )
        framed = self._finder.frame(messages, tools, prompts) if messages else Framed([""], ())
        stretches, first = framed.stretches, len(rows.stretches)
        if messages and not prompts:
            found = self._finder.turns(messages, tools, framed)
            for turn in found.turns:
                header = common_start(turn.header, stretches[turn.first])
                header = self._shown(header) if hidden else header
                if self._strips and turn.first:
                    header = self._stripped(Framed(["", header], framed.markers[turn.first - 1 :]))[
                        1
                    ]
                rows.turns.append((len(rows.counts), first + turn.first, first + turn.end, header))
            rows.notes["left_out"] += found.left_out
            rows.notes["printed"] += found.printed
        if hidden:
            stretches = list(map(self._shown, stretches))
            rows.notes["spelled"] += 1
        rows.stretches += (
            self._stripped(Framed(stretches, framed.markers)) if self._strips else stretches
        )
        rows.markers += [self._tokens[marker]["id"] for marker in framed.markers]
        rows.markers.append(-1)
        rows.counts.append(len(stretches))

    def encode(
        self, rows: FramedRows, encoder: Callable[[list[str]], Ragged] | None = None
    ) -> tuple[Ragged, Ragged]:
        """Each row's ids and loss spans. `encoder` gives what `self.engine` does, but faster."""
        edges = edges_of(np.array(rows.counts, np.int64))
        if encoder:
            pieces = encoder(rows.stretches)
        else:
            pieces = Ragged.from_rows(self.engine.encode(rows.stretches, None))
        values, starts, lengths = pieces.gather(np.arange(len(pieces)))
        if self._opening and (own := [n for n in edges[:-1].tolist() if rows.stretches[n]]):
            again = Ragged.from_rows(self._opening.encode([rows.stretches[n] for n in own], None))
            starts[own], lengths[own] = len(values) + again.offsets[:-1], np.diff(again.offsets)
            values = np.concatenate([values, again.values])[expand(starts, lengths)]
        markers, ends = np.array(rows.markers, np.int64), lengths.cumsum()
        ids = np.insert(values.astype(np.uint32), ends[markers >= 0], markers[markers >= 0])
        places = edges_of(lengths + (markers >= 0))  # of the stretches, in `ids`
        return Ragged(ids, places[edges]), self._spans(rows, ids, places, places[edges])

    def _spans(self, rows: FramedRows, ids: Array, places: Array, offsets: Array) -> Ragged:
        row, first, last = np.array([x[:3] for x in rows.turns], np.int64).reshape(-1, 3).T
        starts, stops = places[first], places[last + 1]
        by_header: dict[tuple[str, bool], list[int]] = {}
        opens = (places[first] == offsets[row]).tolist()
        for number, turn in enumerate(rows.turns):
            by_header.setdefault((turn[3], opens[number]), []).append(number)
        for header, own in by_header.items():
            # A token that joins the header's end to the answer's start is learnt.
            wanted = self._header_ids(*header)
            found = ids.take(starts[own, None] + np.arange(len(wanted)), mode="clip")
            starts[own] += np.cumprod(found == np.array(wanted, np.int64), axis=1).sum(axis=1)
        spans = np.column_stack([starts, stops]) - offsets[row, None]
        counts = 2 * np.bincount(row, minlength=len(rows.counts))
        return Ragged.from_lengths(spans.ravel().astype(np.uint32), counts)

    def _encode_header(self, text: str, opens: bool) -> Sequence[int]:
        return ((opens and self._opening) or self.engine).encode([text], None)[0]

    def _shown(self, text: str) -> str:
        return _HIDDEN.sub(lambda found: self._spellings[int(found[1])], text)

    def _stripped(self, framed: Framed) -> list[str]:
        """Some special tokens take in the white space beside them."""
        stretches = list(framed.stretches)
        for number, marker in enumerate(framed.markers[: len(stretches) - 1]):
            if self._tokens[marker]["lstrip"]:
                stretches[number] = stretches[number].rstrip(_SPACE)
            if self._tokens[marker]["rstrip"]:
                stretches[number + 1] = stretches[number + 1].lstrip(_SPACE)
        return stretches


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _token_names(
    files: Mapping[str, bytes], engine: Engine, added: Sequence[Mapping[str, Any]]
) -> dict[str, str]:
    """As the model's own files state them, and otherwise by the tokenizer's roles."""
    spellings = {token["id"]: token["content"] for token in added}
    roles = engine.settings.special_ids.by_role()
    named = {f"{role}_token": spellings.get(id) for role, id in roles.items()}
    for name in (name for name in _CONFIGS if name in files):
        named |= json.loads(files[name])
    own = {key: named.get(key) for key in (f"{name}_token" for name in _NAMES)}
    return {key: x["content"] if isinstance(x, dict) else x for key, x in own.items() if x}
