"""However a conversation is written, it is read as one form."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill import readers
from corpusmill.readers.formats.jsonl import Jsonl
from corpusmill.readers.formats.parquet import Parquet
from corpusmill.readers.json_record import RecordPlaces, record_texts
from loaders import InputError
from loaders.text.conversation import Conversation
from loaders.text.conversation_forms import read_conversation, read_messages
from tests.building import build_in
from tests.chats import chat_config, jsonl, model_files
from tests.stages.test_chat import CHATML


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def corpus(kind, messages):
    given = {"format": kind.__name__.lower(), "lang": "en", "messages": messages}
    return kind.model_validate(given | {"splits": {"train": "talks"}})


def read(record, messages="messages"):
    wanted = RecordPlaces.of(corpus(Jsonl, messages), ["en"])
    return json.loads(record_texts(json.dumps(record), wanted, "talks, line 1")[0])


ASKED, ANSWERED = said("user", "Which key?"), said("assistant", "The brass one.")
PLAIN, SYSTEM = [ASKED, ANSWERED], said("system", "Be a locksmith.")
SCHEMA = {"type": "object", "properties": {"door": {"type": "string"}}}
TOOL = {"name": "unlock", "parameters": SCHEMA}
FUNCTION = {"name": "unlock", "arguments": {"door": "süd", "turns": 2, "force": None}}
SPELT = FUNCTION | {"arguments": json.dumps(FUNCTION["arguments"])}


def with_tools(call_id=None, **result):
    call = ({"id": call_id} if call_id else {}) | {"type": "function", "function": FUNCTION}
    return {
        "messages": [
            ASKED,
            said("assistant", "", tool_calls=[call]),
            said("tool", "Open", **result),
        ],
        "tools": [{"type": "function", "function": TOOL}],
    }


@pytest.mark.parametrize(
    ("record", "places"),
    [
        ({"m": [{"from": "Human", "value": "Which key?"}, json.dumps(ANSWERED)]}, "m"),
        ({"m": json.dumps(PLAIN), "system": None, "tools": ""}, "m"),
        ({"m": [x | {"content": [{"type": "text", "text": x["content"]}]} for x in PLAIN]}, "m"),
        ({"m": [said("user", ["Which", {"type": "text", "value": " key?"}]), ANSWERED]}, "m"),
        ({"m": [ASKED | {"loss_weight": 0.0}, ANSWERED | {"weight": 1, "tool_calls": []}]}, "m"),
        ({"m": [ASKED, said("assistant", None, refusal="The brass one.")]}, "m"),
        ({"m": "\n\nHuman: Which key?\n\nAssistant: The brass one."}, "m"),
        ({"m": "### Human: Which key?### Assistant: The brass one."}, "m"),
        (PLAIN, "."),
        ({"q": [ASKED], "a": ANSWERED}, {"user": "q", "assistant": "a"}),
        ({"q": "Which key?", "a": PLAIN}, {"user": "q", "assistant": "a"}),
        (
            {"q": "Human: Which key?\n\nAssistant:", "a": [ANSWERED]},
            {"user": "q", "assistant": "a"},
        ),
        ({"m": PLAIN, "system": "An engine's name"}, {"system": [], "user": "m"}),
    ],
)
def test_each_spelling_of_a_plain_conversation_gives_the_same(record, places):
    assert read(record, places) == {"messages": PLAIN}


def test_a_records_own_system_and_history_come_first():
    assert read({"system": SYSTEM["content"], "messages": PLAIN})["messages"] == [SYSTEM, *PLAIN]
    repeated = {
        "system": [{"type": "text", "text": "Be a locksmith."}],
        "messages": [SYSTEM, ASKED],
    }
    assert read(repeated)["messages"] == [SYSTEM, ASKED]
    alpaca = {"system": "Be a locksmith.", "history": [["Hi", "Yes?"]], "q": "Which key?", "a": 7}
    places, last = {"user": "q", "assistant": "a"}, [ASKED, said("assistant", "7")]
    earlier = [said("user", "Hi"), said("assistant", "Yes?")]
    assert read(alpaca, places)["messages"] == [SYSTEM, *earlier, *last]
    assert read(alpaca, places | {"system": [], "history": []})["messages"] == last


def test_each_spelling_of_tool_use_gives_the_same():
    call = {"id": "c1", "type": "function", "function": SPELT}
    openai = [ASKED, said("assistant", None, tool_calls=[call])]
    openai += [said("tool", "Open", tool_call_id="c1")]
    assert read({"messages": openai, "tools": [TOOL]}) == with_tools("c1", tool_call_id="c1")

    use = {"type": "tool_use", "id": "c1", "name": "unlock", "input": FUNCTION["arguments"]}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"text": "Open"}]}
    anthropic = {"messages": [ASKED, said("assistant", [use]), said("user", [result])]}
    anthropic["tools"] = [{"name": "unlock", "input_schema": SCHEMA}]
    assert read(anthropic) == with_tools("c1", tool_call_id="c1")

    for turn in (
        {"role": "assistant", "function_call": SPELT},
        {"from": "function_call", "value": json.dumps(FUNCTION)},
        said("assistant", [{"type": "tool_call", "value": json.dumps(FUNCTION)}]),
    ):
        record = {"messages": [ASKED, turn, said("function", "Open")], "functions": [TOOL]}
        assert read(record) == with_tools()


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_is_found_under_each_key_and_as_a_part(key):
    wanted = [ANSWERED | {"reasoning_content": "It fits."}]
    assert read({"messages": [ANSWERED | {key: "It fits."}]})["messages"] == wanted
    parts = [{"type": key, key: "It fits."}, {"type": "text", "text": "The brass one."}]
    assert read({"messages": [said("assistant", parts)]})["messages"] == wanted


@pytest.mark.parametrize("key", ["weight", "loss", "loss_mask", "loss_weight", "training", "train"])
@pytest.mark.parametrize("no", [0, 0.0, False, "false"])
def test_a_turn_that_is_not_to_be_learnt_has_the_weight_0(key, no):
    assert read({"messages": [ANSWERED | {key: no}]})["messages"] == [ANSWERED | {"weight": 0}]


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        ({"messages": [said("user", [{"type": "image_url"}])]}, "1 has a part of the type 'image"),
        ({"messages": [said("tool", [{"type": "image"}])]}, "a part of the type 'image'"),
        ({"messages": [said("tool", [{"type": "input_image"}])]}, "of the type 'input_image'"),
        ({"messages": [said("tool", [{"type": "video"}])]}, "a part of the type 'video'"),
        ({"messages": [ASKED | {"videos": ["lock.mp4"]}]}, "has `videos`"),
        ({"messages": [ASKED | {"images": ["lock.png"]}]}, "has `images`"),
        ({"messages": [said("user", [{"type": "text"}])]}, "with no `text`"),
        ({"messages": [ASKED, ANSWERED | {"loss_mask": [0, 1]}]}, "message 2 .*0 or 1"),
        ({"messages": [ANSWERED | {"tool_calls": [{"arguments": {}}]}]}, "with no `name`"),
        ({"messages": [ANSWERED | {"function_call": SPELT | {"arguments": "{1"}}]}, "not JSON"),
        ({"messages": [SYSTEM, ASKED], "system": "Be a cook."}, r"system: \[\], user: KEY"),
        ({"messages": ASKED}, "is one object"),
        (PLAIN, r"Set `messages: \.`"),
    ],
)
def test_what_has_no_place_in_the_form_is_refused(record, fault):
    with pytest.raises(InputError, match=f"talks, line 1: .*{fault}"):
        read(record)


def test_arrows_json_type_is_decoded_wherever_it_stands(tmp_path):
    def column(kind, values):
        return pa.array(values, kind(pa.string())).cast(kind(pa.json_()))

    def nested(kind):
        calls = pa.list_(pa.struct({"name": pa.string(), "arguments": kind}))
        return pa.list_(pa.struct({"role": pa.string(), "content": kind, "tool_calls": calls}))

    wanted = with_tools()
    messages = [said(x["role"], json.dumps(x["content"])) for x in wanted["messages"]]
    messages[1]["tool_calls"] = [SPELT]
    table = {"nested": column(nested, [messages]), "tools": column(pa.list_, [[json.dumps(TOOL)]])}
    table["whole"] = column(lambda kind: kind, [json.dumps(wanted["messages"])])
    pq.write_table(pa.table(table), path := tmp_path / "talks.parquet")
    for place in ("nested", "whole"):
        (block,) = readers.read(corpus(Parquet, place), {"data": path}, ["en"])
        assert json.loads(block.texts[0][0].as_py()) == wanted


def test_the_form_reads_as_itself():
    rng = random.Random(0)
    turns = [*with_tools("c1", name="unlock")["messages"], SYSTEM, said("tool", {"open": True})]
    turns += [ANSWERED | {"thinking": 'A "b"\n', "weight": 0.5, "name": "Ada"}]
    for _ in range(100):
        record = {"tools": rng.choice([None, [TOOL]]), "chat_template_kwargs": {"brief": True}}
        conversation = read_conversation(read_messages(rng.choices(turns, k=4)), record)
        text = conversation.to_text()
        assert Conversation.from_text(text) == conversation
        again = json.loads(text)
        assert read_conversation(read_messages(again["messages"]), again) == conversation


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("key", "media", "nothing", "place"),
    [
        ("images", ["lock.png"], [], "images.0"),
        ("video", "lock.mp4", "", "video"),
        ("audio", {"bytes": None, "path": "lock.wav"}, {"bytes": None, "path": None}, "audio.path"),
    ],
)
def test_a_records_own_media_are_refused_unless_they_are_a_field(
    tmp_path, kind, key, media, nothing, place
):
    records = [{"messages": PLAIN, key: value} for value in (None, nothing, media)]
    files = {"talks": jsonl(records), **model_files("smollm2", CHATML)}
    if kind == "parquet":
        del files["talks"]
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "talks")

    def rows(**keys):
        config = chat_config({"format": kind, "splits": {"train": "talks"}, **keys})
        return len(loaders.load(build_in(tmp_path, config, files) / "sft")["train"])

    with pytest.raises(InputError, match=rf" 3: the record has `{key}`.*\{{media: {place}\}}"):
        rows()
    assert rows(fields={"media": place}) == 3
