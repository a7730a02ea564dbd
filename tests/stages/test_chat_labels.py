"""Which tokens of a conversation have labels, under templates with one trait each."""

import random
from functools import cache

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from loaders import InputError
from loaders.text.chat import ChatFormat, FramedRows
from loaders.text.conversation_forms import read_conversation, read_messages
from tests.chats import conversations, engine_files

ASKS = "{% if add_generation_prompt %}<B>assistant:{% endif %}"


def template(body="{{ m.content }}", end="<E>", asks=ASKS):
    return "{% for m in messages %}<B>{{ m.role }}:" + body + end + "{% endfor %}" + asks


CALLS = "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }}("
WITH_CALLS = template(CALLS + "{{ c.function.arguments | tojson }}){% endfor %}")
LAST_THOUGHT = template(
    "{% if loop.last and m.thinking %}<think>{{ m.thinking }}</think>{% endif %}"
    "{{ m.content if loop.last else m.content.split('</think>')[-1] }}"
)


@cache
def library():
    """Has a token for each byte, and one for two line breaks."""
    vocab = {x: n for n, x in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"])}
    tokenizer = Tokenizer(models.BPE(vocab, [("Ċ", "Ċ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ("<s>", "</s>", "<B>", "<E>", "<F>")
    tokenizer.add_special_tokens([AddedToken(x, normalized=False) for x in special])
    return tokenizer


@cache
def chat_format(source, learn):
    chat = ChatFormat(engine_files(library()), source, learn, {})
    chat.check()
    return chat


def user(content):
    return {"role": "user", "content": content}


def answer(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(name="add", **arguments):
    return answer("", tool_calls=[{"name": name, "arguments": arguments}])


def framed(source, *messages, learn="all", **record):
    """Return the text with [ ] around what has labels, and what is left out."""
    chat, rows = chat_format(source, learn), FramedRows()
    chat.add(rows, read_conversation(read_messages(list(messages)), record).to_text())
    ids, spans = (ragged[0].tolist() for ragged in chat.encode(rows))
    edges = zip([0, *spans], [*spans, None], strict=True)
    texts = [library().decode(ids[start:end], skip_special_tokens=False) for start, end in edges]
    return "".join(f"[{x}]" if n % 2 else x for n, x in enumerate(texts)), rows.left_out[0]


def labels(source, *messages, **options):
    text, left_out = framed(source, *messages, **options)
    assert left_out is None
    return [part.partition("]")[0] for part in text.split("[")[1:]]


TALK = user("a"), answer("b"), user("c"), answer("d")


def test_an_answer_has_no_labels_if_it_is_empty_or_of_weight_0_or_not_the_last():
    assert labels(template(), *TALK) == ["b<E>", "d<E>"]
    assert labels(template(), *TALK, learn="last") == ["d<E>"]
    assert labels(template(), user("a"), answer("b", loss=False), *TALK[2:]) == ["d<E>"]
    assert labels(template(), user(""), answer(" "), user(""), answer("d")) == ["d<E>"]
    with pytest.raises(InputError, match=r"message 2 has the weight 0\.5"):
        labels(template(), user("a"), answer("b", weight=0.5))


def test_no_token_of_the_header_has_a_label_but_one_that_runs_into_the_answer_has():
    asks = ASKS.replace(":", ":{{ '\\n\\n' }}")
    assert labels(template("\n\n{{ m.content }}", asks=asks), *TALK) == ["b<E>", "d<E>"]
    asks = ASKS.replace(":", ":{{ '\\n' }}")
    source = template("\n{{ m.content }}", asks=asks)
    assert labels(source, user("a"), answer("\n\nb")) == ["\n\n\nb<E>"]


def test_a_prompt_that_opens_the_reasoning_is_not_learnt():
    source = template(asks=ASKS.replace(":", ":<think>"))
    assert labels(source, user("a"), answer("<think>x</think>b")) == ["x</think>b<E>"]
    assert labels(source, user("a"), answer("<b>b</b>")) == ["<b>b</b><E>"]


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        (template(end="{{ '</s>' if loop.last else '<E>' }}"), ["b<E>", "d</s>"]),
        (template(end="<F><E>"), ["b<F><E>", "d<F><E>"]),
        (template(end="<E>{{ '</s>' if loop.last }}"), ["b<E>", "d<E>"]),
        (template(asks="<B>assistant:"), ["b<E>", "d<E>"]),
        (template(end=""), ["b<B>", "d<B>"]),
        (template("{% for p in m.content %}{{ p.text }}{% endfor %}"), ["b<E>", "d<E>"]),
        (template("{{ m.content }} {{ m.content | length }}"), ["b 1<E>", "d 1<E>"]),
        (template("{{ m.content | upper | tojson(ensure_ascii=True) }}"), ['"B"<E>', '"D"<E>']),
    ],
)
def test_a_turn_ends_with_the_token_at_which_the_model_is_to_stop(source, wanted):
    assert labels(source, *TALK) == wanted


def test_a_call_is_learnt_however_the_template_takes_its_arguments():
    result = {"role": "tool", "content": "3"}
    wanted = ['add({"x": "é", "y": 2})<E>', "b<E>"]
    for arguments in (" | tojson", "", " + ''"):
        source = WITH_CALLS.replace(" | tojson", arguments)
        assert labels(source, user("a"), call(x="é", y=2), result, answer("b")) == wanted
    source = template(CALLS + "){{ '<F>' if c.function.name in ['add'] }}{% endfor %}", "<E>")
    assert labels(source, user("a"), call()) == ["add()<F><E>"]


@pytest.mark.parametrize("earlier", [answer("b", reasoning="x"), answer("<think>x</think>b")])
def test_an_earlier_answer_whose_reasoning_is_stripped_is_only_context(earlier):
    messages = user("a"), earlier, user("c"), answer("d", reasoning_content="y")
    assert labels(LAST_THOUGHT, *messages) == ["<think>y</think>d<E>"]
    assert framed(LAST_THOUGHT, *messages[:3])[1] == "the last answer's reasoning"
    assert labels(LAST_THOUGHT, user("a"), answer("<think>\n</think>b"), user("c")) == ["b<E>"]


def test_what_is_left_out_is_found_though_another_message_says_the_same():
    tools = [{"name": "add"}, {"name": "halve"}]
    no_system = template().replace("in messages", "in messages if m.role != 'system'")
    assert framed(no_system, *TALK, system="a")[1] == "a message"
    assert framed(template("{{ m.content[:40] }}"), user("a" * 50), answer("b"))[1] == "a message"
    assert framed(template(), user("add"), call())[1] == "a tool call"
    assert framed(template(CALLS + "){% endfor %}"), user("a"), call(x="a"))[1] == "a tool call"
    assert framed(WITH_CALLS, user("halve"), call(), tools=tools)[1] == "the tools"
    assert framed(WITH_CALLS, user("a"), call(), tools=tools, system="Use halve.")[1] is None
    assert framed("{{ tools | tojson }}" + WITH_CALLS, *TALK, tools=tools)[1] is None


def test_labels_are_the_answers_whatever_the_messages_say():
    rng = random.Random(0)
    words = [
        "<B>",
        "<E>",
        "assistant:",
        "user",
        " ",
        "\n",
        "<b>",
        "~703911~",
        "</think>",
        "é",
        "\\",
    ]
    for source, tidy in ((template(), str), (template("{{ m.content | trim }}"), str.strip)):
        for _ in range(150):
            texts = ["".join(rng.choices(words, k=rng.randint(0, 4))) for _ in range(6)]
            messages = [rng.choice([user, answer])(text) for text in texts]
            answers = (x["content"] for x in messages if x["role"] == "assistant")
            wanted = [
                f"{tidy(text)}<E>" for text in answers if text.replace("</think>", "", 1).strip()
            ]
            assert labels(source, *messages) == wanted, messages


@pytest.mark.parametrize(
    "source", [template("{{ m.content | trim }}%"), template(end=""), LAST_THOUGHT]
)
def test_the_fast_path_for_plain_conversations_gives_what_the_search_gives(source, monkeypatch):
    records = conversations(50)
    fast = [framed(source, *record["messages"]) for record in records]
    monkeypatch.setattr("loaders.text.chat_plain._MOST_MESSAGES", 0)
    assert [framed(source, *record["messages"]) for record in records] == fast


def test_the_template_runs_as_often_for_a_long_conversation_as_for_a_short_one(monkeypatch):
    chat, runs = chat_format(WITH_CALLS, "all"), []
    labels(WITH_CALLS, user("a"), call())
    render = chat.template.render
    monkeypatch.setattr(chat.template, "render", lambda *given: runs.append(1) or render(*given))
    assert len(labels(WITH_CALLS, *[user("a"), call()] * 500)) == 500
    assert len(runs) == 2


@pytest.mark.parametrize(
    "endless",
    [
        "{% macro f(n) %}{% if n %}{{ f(n - 1) + f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% for a in 'a' * 9999 %}{% for b in 'a' * 9999 %}{% endfor %}{% endfor %}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' * 99999 }}",
    ],
)
def test_a_template_that_would_not_end_is_stopped(endless, monkeypatch):
    monkeypatch.setattr("loaders.text.chat_template.MAX_STEPS", 20_000)
    with pytest.raises(InputError, match="stopped after 20,000 steps"):
        chat_format(endless, "all")


@pytest.mark.parametrize("content", [None, "Wait."])
def test_calls_that_are_text_are_learnt_where_the_template_writes_them(content):
    messages = user("Sum?"), answer(content, function_calls="add(a=1)")
    text, left_out = framed(template("{{ m.content }}{{ m.function_calls }}"), *messages)
    assert text.endswith(f"assistant:[{content or ''}add(a=1)<E>]") and left_out is None
    assert framed(template(), *messages)[1] == "a tool call"


@pytest.mark.parametrize("key", ["tool_call", "function_calls"])
def test_a_call_under_another_key_is_a_call(key):
    given = answer("", **{key: {"name": "add", "arguments": {"a": 1}}})
    assert framed(WITH_CALLS, user("Sum?"), given) == framed(WITH_CALLS, user("Sum?"), call(a=1))


def test_a_messages_own_functions_must_be_written():
    messages = user("Sum?") | {"functions": "add(a)"}, answer("One")
    assert framed(template("{{ m.content }}{{ m.functions }}"), *messages)[1] is None
    assert framed(template(), *messages)[1] == "a message's `functions`"


@pytest.mark.parametrize("content", ["<think>Hm</think>", "<think>\n\n</think>\n\n"])
def test_an_answer_that_is_only_reasoning_is_empty(content):
    assert "[" not in framed(template(), user("Sum?"), answer(content))[0]
    assert "[" in framed(template(), user("Sum?"), answer(f"{content}One"))[0]
