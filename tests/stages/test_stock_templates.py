"""Every template that `trl` ships, against `transformers` and the template's own marks."""

import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from loaders import InputError
from loaders.text import chat_plain
from loaders.text.chat import ChatFormat, FramedRows
from loaders.text.chat_template import TODAY
from loaders.text.conversation_forms import read_conversation, read_messages
from tests.chats import conversations, engine_files, stock, stock_names, trained

pytestmark = pytest.mark.slow

SPECIAL = re.compile(
    r"<[|｜][^<>\s]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_\w+>|</assistant>"
)
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
PORT = {"type": "object", "properties": {"port": {"type": "string", "description": "A name"}}}
TOOL = {"name": "tide", "description": "Its height", "parameters": PORT | {"required": ["port"]}}
FUNCTION = {"name": "tide", "arguments": {"port": "Kelby"}}
CALL = {"id": "call00001", "type": "function", "function": FUNCTION}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def thought(content, reasoning):
    keys = ("reasoning_content", "reasoning", "thinking")
    return said("assistant", content, **dict.fromkeys(keys, reasoning))


PLAIN = [said("user", "Quay?"), said("assistant", "Herons"), said("user", "Why?")]
PLAIN += [said("assistant", "Minnows")]
RECORDS = {
    "plain": {"messages": PLAIN},
    "system": {"messages": [said("system", "Ferry talk."), *PLAIN[:2]]},
    "reasoning": {"messages": [PLAIN[0], thought("Herons", "Waders")]},
    "reasoning twice": {
        "messages": [PLAIN[0], thought("Herons", "Waders"), PLAIN[2], thought("Minnows", "Shoals")]
    },
    "tools": {
        "messages": [
            PLAIN[0],
            said("assistant", "", tool_calls=[CALL]),
            said("tool", "Ebbing", name="tide", tool_call_id="call00001"),
            PLAIN[3],
        ],
        "tools": [{"type": "function", "function": TOOL}],
    },
}
ANSWERS, OTHERS = ("Herons", "Minnows", "Waders", "Shoals", "Kelby"), ("Quay", "Why", "Ferry")
OTHERS += ("Ebbing",)


@cache
def tokenizer():
    """Has the special tokens of all the templates."""
    found = {token for name in stock_names() for token in SPECIAL.findall(stock(name))}
    library = Tokenizer.from_str(trained(False))
    library.add_special_tokens([AddedToken(x, normalized=False) for x in sorted(found)])
    library.add_special_tokens(list(TOKENS.values()))
    library.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return engine_files(library), PreTrainedTokenizerFast(tokenizer_object=library, **TOKENS)


def spellings(record):
    """Yield a record as a user of `transformers` must give it to one template or another."""
    yield record
    call = CALL | {"function": FUNCTION | {"arguments": json.dumps(FUNCTION["arguments"])}}
    in_json = [x | {"tool_calls": [call]} if "tool_calls" in x else x for x in record["messages"]]
    yield record | {"messages": in_json}
    in_parts = [
        x | {"content": [{"type": "text", "text": x["content"]}]} for x in record["messages"]
    ]
    yield record | {"messages": in_parts}


def theirs(source, record, **options):
    """Return what `transformers` gives for the first spelling of which the template writes most."""
    library, results = tokenizer()[1], []
    for spelt in spellings(record):
        try:
            result = library.apply_chat_template(
                spelt["messages"],
                tools=spelt.get("tools"),
                chat_template=source,
                **options,
            )
        except Exception:  # a template may fail in any way
            continue
        text = library.decode(result["input_ids"])
        if "[{'type'" not in text and "{'port'" not in text:
            results.append((sum(word in text for word in ANSWERS + OTHERS), result))
    return max(results, key=lambda x: x[0])[1] if results else None


def ours(chat, record, asks=False):
    """Return the ids, whether each has a label, and what is left out."""
    text = read_conversation(read_messages(record["messages"]), record).to_text()
    chat.add(rows := FramedRows(), text, asks=asks)
    ids, spans = (ragged[0].tolist() for ragged in chat.encode(rows))
    labels = np.zeros(len(ids), bool)
    for start, end in zip(spans[::2], spans[1::2], strict=True):
        labels[start:end] = True
    return np.array(ids), labels, rows.left_out[0]


def runs(library, ids, is_chosen):
    """Return the text of each run of chosen tokens that is more than white space."""
    edges = np.flatnonzero(np.diff(is_chosen, prepend=False, append=False))
    texts = (library.decode(ids[start:end]).strip() for start, end in edges.reshape(-1, 2))
    return list(filter(None, texts))


@pytest.mark.parametrize("name", stock_names())
def test_a_stock_template_gives_the_ids_of_transformers_and_labels_on_the_answers(
    name, monkeypatch
):
    monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda: TODAY))
    (files, library), source = tokenizer(), stock(name)
    chat = ChatFormat(files, source, "all", {})
    chat.check()
    records = conversations(8, system=False)
    fast = [ours(chat, record)[1].tolist() for record in records]
    with monkeypatch.context() as patch:
        patch.setattr(chat_plain, "_MOST_MESSAGES", 0)
        assert [ours(chat, record)[1].tolist() for record in records] == fast
    has_marks = re.search(r"{%-?\s*generation", source) is not None
    for kind, record in RECORDS.items():
        wanted = theirs(source, record, return_assistant_tokens_mask=has_marks)
        if wanted is None:
            assert kind != "plain"
            with pytest.raises(InputError, match="refuses this conversation"):
                ours(chat, record)
            continue
        ids, labels, left_out = ours(chat, record)
        count, text = len(wanted["input_ids"]), library.decode(ids)
        assert ids[:count].tolist() == wanted["input_ids"], kind
        # Only a template that has no token to end a turn gets one more.
        assert len(ids) == count + (name.startswith("glm") and "training" not in name), kind

        words = [word for word in ANSWERS + OTHERS if word in json.dumps(record)]
        is_stripped = kind == "reasoning twice" and "Waders" not in text
        needed = set(words) - ({"Waders"} if kind == "reasoning twice" else set())
        assert bool(left_out) == any(word not in text for word in needed), (kind, text)
        learnt = library.decode(ids[labels])
        for word in words:
            is_learnt = word in ANSWERS and word in text and not (is_stripped and word == "Herons")
            assert (word in learnt) == is_learnt, (kind, word, learnt)
        assert ids[labels][-1] in library.added_tokens_decoder, (kind, learnt)

        asked = record | {"messages": record["messages"][:-1]}
        prompt = theirs(source, asked, add_generation_prompt=True)["input_ids"]
        assert ours(chat, asked, asks=True)[0].tolist() == prompt, kind

        if has_marks and not (left_out or is_stripped):
            marked = np.array(wanted["assistant_masks"], bool)
            # Some marks take in the generation prompt, or what follows the token that ends a turn.
            header = re.split(r"\?|Ebbing", library.decode(prompt))[-1]
            for run in runs(library, ids, marked & ~labels):
                assert run in header or run == "</s>", (kind, run)
            # These leave reasoning unmarked, as their generation prompt opens or closes it.
            for run in runs(library, ids, labels & ~marked):
                assert name.startswith(("deepseekv4", "laguna", "qwen3_5_nothink")), (kind, run)
                assert not re.sub(r"</?think>|Waders|Shoals|\s", "", run), (kind, run)
