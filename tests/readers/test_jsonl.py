import pytest

from loaders.errors import InputError

TEXT = {"en": "text"}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (r'" a\n\ud83d\ude00\u0000 "', " a\n😀\0 "),
        ('"a\u2028b\tc"', "a\u2028b\tc"),
        ('["a", "b"]', "a\nb"),
        ('[["a", "b"], [], [null, "c"]]', "a\nb\n\n\nc"),
        ("null", ""),
        ("1.50", "1.50"),
        ("1" * 5000, "1" * 5000),
    ],
    ids=["escapes", "separators", "list", "lists", "null", "number", "long-number"],
)
def test_a_value_is_text_as_it_is_spelt(read, value, text):
    assert read("jsonl", f'{{"id": NaN, "text": {value}}}', columns=TEXT) == [(1, text)]


def test_a_dot_leads_into_an_object_unless_the_key_has_it(read):
    content = '{"t": {"de": "a", "en": "x"}}\n{"t.de": "b", "t.en": "y"}\n{"t": null}\n'
    assert read("jsonl", content, columns={"de": "t.de", "en": "t.en"}, only=["en", "de"]) == [
        (1, "x", "a"),
        (2, "y", "b"),
        (3, "", ""),
    ]


def test_a_blank_line_is_an_empty_row_unless_it_is_last(read, any_block_size):
    content = '\ufeff{"text": "a"}\r\n\r\n{"text": ""}\r\n\r\n'
    assert read("jsonl", content, columns=TEXT) == [(1, "a"), (2, ""), (3, "")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "a', "not valid JSON at column 10"),
        ('{"text": "a"} {"text": "b"}', "not valid JSON"),
        ('[{"text": "a"}]', "use `format: json`"),
        ('{"body": "a"}', "no field 'text'; the keys there are 'body'"),
        ('{"text": {"en": "a"}}', "as in text.en"),
        ('{"text": true}', "not text"),
        ('{"text": Infinity}', "not text"),
        ('{"text": "a", "text": "b"}', "given twice"),
        (r'{"text": "\ud83d"}', "half of a surrogate pair"),
    ],
)
def test_a_bad_record_is_refused_by_line_and_cause(read, line, message):
    with pytest.raises(InputError, match=f"data, line 2: .*{message}"):
        read("jsonl", f'{{"text": "fine"}}\n{line}\n', columns=TEXT)


def test_nesting_is_limited_to_exactly_100_levels(read):
    def nested(levels):
        return f'{{"text": "{"[" * 200}", "x": {"[" * (levels - 1)}{"]" * (levels - 1)}}}'

    assert read("jsonl", nested(100), columns=TEXT) == [(1, "[" * 200)]
    with pytest.raises(InputError, match="line 1: nested deeper than the limit of 100"):
        read("jsonl", nested(101), columns=TEXT)


@pytest.mark.parametrize("copies", [1, 100])
def test_the_nan_that_pandas_writes_for_an_empty_cell_is_an_empty_side(read, copies):
    rows = read("jsonl", '{"text": NaN}\n{"text": "NaN"}\n' * copies, columns={"en": "text"})
    assert [text for _, text in rows] == ["", "NaN"] * copies


def test_both_cures_for_a_conversation_under_columns_work(read):
    content = '{"m": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}\n'
    with pytest.raises(InputError, match=r"as in m.content. .* `lang` and `messages: m`"):
        read("jsonl", content, columns={"en": "m"})
    assert read("jsonl", content, columns={"en": "m.content"}) == [(1, "a\nb")]
    assert len(read("jsonl", content, lang="en", messages="m")) == 1
