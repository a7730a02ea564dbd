"""Arrow's parsers for JSON Lines and CSV give the rows and the messages of the row parsers."""

import csv
import io
import json
import random
import subprocess
import sys

import pytest

from corpusmill import readers
from corpusmill.readers import csv_blocks, json_blocks, limits
from loaders.errors import InputError
from tests.building import slow
from tests.readers.reading import corpus

FAST_PATHS = {"jsonl": json_blocks, "csv": csv_blocks}

JSON_TEXT = [
    *["a", "Tür", "字", "😀", " ", "7", ":", ",", "{", "]", "\x7f", "\u2028", "u0041"],
    *[r"\"", r"\\", r"\\", r"\n", r"\/", r"\b\f\r\t", r"\u0000", r"\u0022", r"\u005C", r"\u00e4"],
    *[r"\u007f\u0080", r"\u07FF\u0800", r"\uffff", r"\ud83d\uDE00", r"\udbff\udfff", r"\": "],
]
JSON_OTHER = [
    "0",
    "-0",
    "17",
    "1.50",
    "0.007",
    "1e-07",
    "2E+30",
    "true",
    "null",
    "NaN",
    "-Infinity",
]
JSON_HARM = [
    *'"\\{}[],: \t\n\r\x000-.e',
    *[
        r"\ud83d",
        r"\ude00",
        r"\u12",
        r"\x",
        "Inf",
        "nul",
        "{}",
        '"t": "a", ',
        '"t": null, ',
        "\xa0",
    ],
]
JSON_KEYS = ["id", "t1", "t2", "t.de", "de", "", r"\u0074", r"a\"1", "t"]


def json_value(rng, depth, text=False):
    kind = rng.choices(["string", "null", "other", "list", "object"], [12, 1, 4, 2, 2])[0]
    if kind == "list" and depth:
        return f"[{','.join(json_value(rng, depth - 1, text) for _ in range(rng.randrange(4)))}]"
    if kind == "object" and depth and not text:
        return json_object(rng, depth - 1, {})
    if kind == "other" and (not text or rng.random() < 0.03):
        return rng.choice(JSON_OTHER)
    string = "".join(rng.choices(JSON_TEXT, k=rng.randrange(5)))
    return "null" if kind == "null" else f'"{string}"'


def json_object(rng, depth, wanted):
    keys = rng.sample(JSON_KEYS if rng.random() < 0.05 else JSON_KEYS[:2], rng.randrange(3))
    pairs = [*wanted.items(), *((key, json_value(rng, depth)) for key in keys)]
    rng.shuffle(pairs)
    colon = rng.choices([":", ": ", " : ", "\t :"], [20, 20, 5, 1])[0]
    return "{" + ", ".join(f'"{key}"{colon}{value}' for key, value in pairs) + "}"


def random_jsonl(rng):
    nested, lines = rng.random() < 0.4, []
    for _ in range(rng.randint(1, 8)):
        text = json_value(rng, 2, text=True)
        if nested and rng.random() < 0.9:
            text = json_object(rng, 1, {"de": text})
        elif nested:
            text = "null"
        wanted = {"t": text, "t2": json_value(rng, 1, text=True)}
        if rng.random() < 0.03:
            levels = rng.choice([99, 100])
            wanted["deep"] = "[" * levels + "]" * levels
        lines.append(rng.choice(["", "", "", " ", "\u3000"]) + json_object(rng, 2, wanted))
        lines += [rng.choice(["", " "])] * rng.choice([0, 0, 0, 1, 2])
    content = rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])
    keys = {"columns": {"de": "t.de" if nested else "t", "en": "t2"}}
    if rng.random() < 0.5:
        keys["fields"] = {"a": rng.choice(["id", "t1.id"]), "b": rng.choice(["t1", 'a"1'])}
    return harmed(rng, content, JSON_HARM), keys


def random_csv(rng):
    mark = rng.choice(",,;\t")
    plain = ["a", "Tür", " ", " ", "\xa0", "\r", "\0", 'a"', 'a""', "字"]
    quoted = ["a", "ä", " ", mark, "\n", "\r\n", "\r", '""', '""']

    def cell():
        if rng.random() < 0.5:
            return "".join(rng.choices(plain, k=rng.randrange(3)))
        indent = rng.choice(["", "", " ", "   "])
        return f'{indent}"{"".join(rng.choices(quoted, k=rng.randrange(5)))}"'

    keys = {"columns": {"de": "de", "en": "en"}}
    lines = rng.choice([[], [], [f"sep={mark}"], ['"A\ntitle"', ""]])
    lines.append(mark.join(rng.choice([["id", "de", "en"], ["en", '"de"', "note"]])))
    if rng.random() < 0.3:
        keys, lines = {"columns": {"de": 1, "en": 0}, "delimiter": mark}, []
    if rng.random() < 0.3:
        keys["fields"] = {"last": 2}
    for _ in range(rng.randint(1, 8)):
        width = rng.choices([3, 2, 4], [60, 1, 1])[0]
        lines.append(mark.join(cell() for _ in range(width)) + rng.choice(["", "", "", mark]))
        lines += rng.choices(["", " ", mark * 4, '""', '"\n"'], k=rng.choice([0, 0, 0, 0, 1, 3]))
    content = rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n", "\r"])
    return harmed(rng, content, ['"', '"', mark, " ", "\n", "\r", "a"]), keys


def even_jsonl(rng):
    """Records of one type, as most files have, with nulls and gaps."""

    def string():
        return f'"{"".join(rng.choices(JSON_TEXT, k=rng.randrange(4)))}"'

    def listed(item):
        return lambda: f"[{', '.join(or_null(item) for _ in range(rng.randrange(4)))}]"

    def keyed(key, value):
        return lambda: f'{{"{key}": {or_null(value)}}}' if rng.random() < 0.98 else "{}"

    def or_null(value):
        return value() if rng.random() < 0.93 else "null"

    def number():
        return rng.choice(numbers)

    numbers = rng.sample([*JSON_OTHER, "3", "9007199254740993", "0.1", "-0.0", "7.0", '"1"'], 2)
    in_list = listed(keyed("de", string))
    place, text = rng.choice(
        [("t", string), ("t", listed(listed(string))), ("t.de", keyed("de", string))]
        + [(place, in_list) for place in ("t.de", "t.0.de", "t.-1.de")]
    )
    field, value = rng.choice(
        [("n", number), ("n.x", keyed("x", number)), ("n.1", listed(number)), ("n", listed(number))]
    )
    lines = []
    for _ in range(rng.randint(1, 6)):
        pairs = [f'"t": {or_null(text)}', f'"n":{or_null(value)}', f'"z": {json_value(rng, 2)}']
        pairs += rng.choices([f'"{place}": null', f'"{field}": 5'], k=rng.random() < 0.03)
        lines += [
            "{" + ", ".join(rng.sample(pairs, len(pairs))) + "}",
            *[""] * (rng.random() < 0.1),
        ]
    fields = {"a": {"from": field, "type": rng.choice(["text", "number", "integer"])}}
    keys = {"columns": {"de": place}, "fields": fields if rng.random() < 0.6 else {}}
    return harmed(rng, rng.choice(["\n", "\r\n"]).join(lines), JSON_HARM), keys


def even_csv(rng):
    """What a CSV writer makes."""
    signs = ["a", "ä", " ", ",", "\n", "\r\n", '"', "\ufeff", "\\"]
    cells = ("".join(rng.choices(signs, k=rng.randrange(4))) for _ in range(3 * rng.randint(1, 8)))
    rows = [row if rng.random() < 0.9 else () for row in zip(cells, cells, cells, strict=True)]
    file, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(file, quoting=quoting).writerows([("id", "de", "en"), *rows])
    keys = {"columns": {"de": "de"}, "fields": rng.choice([{}, {"a": "en"}, {"a": "de"}])}
    return harmed(rng, file.getvalue(), ['"', ",", " ", "\n", "\r", "\0"]), keys


def harmed(rng, content, harms):
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.choice(["", *harms]) + content[at + rng.randrange(2) :]
    return content


@pytest.fixture
def both_ways(read, monkeypatch):
    """Gives the rows or the message, once they prove alike, and which blocks took the fast path."""

    def both_ways(format, content, **keys):
        def outcome(read_block):
            with monkeypatch.context() as patch:
                patch.setattr(FAST_PATHS[format], "read_block", read_block)
                try:
                    return read(format, content, **keys)
                except InputError as error:
                    return str(error)

        def watched(*arguments):
            found = fast(*arguments)
            taken.append(found is not None)
            return found

        fast, taken = FAST_PATHS[format].read_block, []
        rows = outcome(watched)
        assert repr(rows) == repr(outcome(lambda *_: None)), (content, keys)
        return rows, taken

    return both_ways


@pytest.mark.parametrize("files", [120, slow(1200)])
@pytest.mark.parametrize(
    ("format", "makers"), [("jsonl", [random_jsonl, even_jsonl]), ("csv", [random_csv, even_csv])]
)
def test_random_files_read_alike_both_ways(both_ways, monkeypatch, format, makers, files):
    rng, refused, fast = random.Random(files), 0, 0
    for _ in range(files):
        monkeypatch.setattr(limits, "BLOCK_BYTES", rng.choice([30, 100, 4000, 4000]))
        content, keys = rng.choice(makers)(rng)
        rows, taken = both_ways(format, content, **keys)
        refused += isinstance(rows, str)
        fast += any(taken) and all(taken)
    assert refused > files / 12 and fast > files / 10


@pytest.mark.parametrize(
    "line",
    [
        '{"t": "a", "n": 01}',
        '{"t": "a", "n": 1.}',
        '{"t": "a", "n": Inf}',
        '{"t": "a", "n": nul}',
        '{"t": "a", "n": [null.]}',
        '{"t": "a", "n": [[] []]}',
        '{"t": "a", "n": [1,]}',
        '{"t": "a", "n": {"a"}}',
        '{"t": "a", "n": [1}}',
        '{"t": null, "t": "a"}',
        r'{"t": "a", "n": "\x"}',
        r'{"t": "\ud83dx\ude00"}',
        '{"t": "a", "t"  : "b"}',
        r'{"t": "a", "\u0074": "b"}',
        '{"t": "a"}{"t": "b"}',
        '{"t":\n"a"}',
        '{"t": "a\n"}',
        '{"t1": "a"}',
        r'{"t": "\ude00"}',
        r'{"t": "\ud83d\u0041"}',
        r'{"t": "\u00g0"}',
    ],
)
def test_a_fault_that_arrow_might_hide_is_refused(both_ways, line):
    message, _ = both_ways("jsonl", f'{{"t": "a", "n": 1}}\n{line}\n', columns={"de": "t"})
    assert "data, line 2: " in message


def test_every_character_is_unescaped(both_ways):
    codes = [*range(0xD800), *range(0xE000, 0x10400), *range(0x10400, 0x110000, 997), 0x10FFFF]
    text = "".join(map(chr, codes))
    assert both_ways("jsonl", json.dumps({"t": text}), columns={"de": "t"}) == ([(1, text)], [True])


TEXTS = [f'{n}: "Tür", 😀\nC:\\' + "long " * (n % 300) + "end" for n in range(2000)]  # 1.5 MB


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(
    ("field", "record"),
    [
        ("t", lambda n, text: {"t": text}),
        ("t", lambda n, text: {"id": n, "t": text, "x": {"p": n / 7, "tags": ["a"] * (n % 3)}}),
        ("t.de", lambda n, text: {"t": {"en": None, "de": text}}),
        ("t", lambda n, text: {"t": text.split("\n")}),
    ],
    ids=["alone", "extra", "nested", "list"],
)
def test_ordinary_json_lines_take_the_fast_path(both_ways, field, record, ensure_ascii):
    lines = (json.dumps(record(*row), ensure_ascii=ensure_ascii) for row in enumerate(TEXTS))
    rows, taken = both_ways("jsonl", "\r\n".join(lines), columns={"de": field})
    assert rows == list(enumerate(TEXTS, 1)) and taken and all(taken)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_ordinary_csv_takes_the_fast_path(both_ways, quoting):
    file = io.StringIO()
    csv.writer(file, quoting=quoting).writerows([("id", "de"), *enumerate(TEXTS)])
    content = file.getvalue() + "\n7, a nail\n"
    rows, taken = both_ways("csv", content, columns={"de": "de"})
    assert [text for _, text in rows] == [*TEXTS, "", "a nail"] and taken and all(taken)


@pytest.mark.parametrize(("format", "good"), [("jsonl", '{"t": "a"}\n'), ("csv", "t\na\n")])
def test_the_rows_before_a_fault_come_first(tmp_path, format, good):
    (tmp_path / "a").write_text(good + '"\n')
    blocks = readers.read(
        corpus(format, "a", columns={"de": "t"}), {"data": tmp_path / "a"}, ["de"]
    )
    assert next(blocks).texts[0].to_pylist() == ["a"]
    with pytest.raises(InputError):
        next(blocks)


def test_reading_imports_neither_pandas_nor_numba(tmp_path, pytestconfig):
    (tmp_path / "jsonl").write_text('{"n": 1, "t": ["a\\n", "b"]}\n')
    (tmp_path / "csv").write_text('n,t\n1,"a"""\n')
    script = """
import sys, pathlib
from tests.readers.reading import corpus, texts
for format in "jsonl", "csv":
    assert texts(corpus(format, format, columns={"de": "t"}), pathlib.Path(sys.argv[1]))
assert not {"pandas", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=pytestconfig.rootpath)
