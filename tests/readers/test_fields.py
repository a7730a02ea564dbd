"""Fields, from each format that has a place for them."""

import gzip
import json
import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from corpusmill import readers
from corpusmill.readers import FilePart, limits
from loaders.errors import InputError
from tests.readers.reading import corpus, locate, numbered, write

FIELDS = {"n": {"from": "n", "type": "integer"}, "s": {"from": "s", "type": "number"}, "u": "u"}
ROWS = [(1, "a", 2**62 + 1, 0.5, "x y"), (2, "b", None, None, None), (3, "c", -3, -1e-7, "ä")]
COLUMNS = {"columns": {"de": "de"}}


def spelt(value):
    return "" if value is None else str(value)


@pytest.mark.parametrize("format", ["tsv", "csv", "jsonl", "parquet", "lines", "parallel"])
def test_each_format_gives_typed_values_and_nulls(tmp_path, format):
    records = [dict(zip(("de", *FIELDS), row[1:], strict=True)) for row in ROWS]
    table = [["de", *FIELDS], *([spelt(value) for value in row[1:]] for row in ROWS)]
    keys, place, above = COLUMNS, "data", 0
    if format in ("tsv", "csv"):
        mark, above = "\t" if format == "tsv" else ",", 1
        # A spreadsheet leaves out the empty cells that end a row.
        write(tmp_path, {"data": "".join(mark.join(row).rstrip(mark) + "\n" for row in table)})
    elif format == "jsonl":
        del records[1]["s"]
        write(tmp_path, {"data": "".join(json.dumps(record) + "\n" for record in records)})
    elif format == "parquet":
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "data")
    else:
        columns = zip(*table, strict=True)
        write(tmp_path, {f"data.{name}": "\n".join(values) + "\n" for name, *values in columns})
        keys, place = ({"langs": ["de"]}, "data") if format == "parallel" else ({}, "data.de")
    rows = numbered(corpus(format, place, fields=FIELDS, **keys), tmp_path)
    assert rows == [(line + above, *rest) for line, *rest in ROWS]


@pytest.mark.parametrize(
    ("type", "text", "value"),
    [
        *(("number", x, float(x)) for x in ("1", "+.5", "5.", "1E3", "-inf", "Infinity", " 2 ")),
        *(("number", x, None) for x in ("NaN", "-nan", "NA", "#N/A", "null", "None", "\\N")),
        *(("integer", x, 7) for x in ("7", "+7", "007", "7.0", "7e+00", "0.7E1")),
        ("integer", str(-(2**63)), -(2**63)),
        ("text", "NA", "NA"),
        ("text", "007", "007"),
    ],
)
def test_values_as_usual_tools_spell_them(read, type, text, value):
    keys = {"columns": {"de": 0}, "fields": {"x": {"from": 1, "type": type}}}
    assert read("tsv", f"a\t{text}\n", **keys) == [(1, "a", value)]


@pytest.mark.parametrize(
    ("type", "text"),
    [
        *(("number", text) for text in ("0,7", "high", "1_0", "0x10", "١", "true", "7%")),
        *(("integer", text) for text in ("0.5", "1.25e1", "1e17", str(2**63), "9" * 5000)),
    ],
    ids=lambda value: value[:9],
)
@pytest.mark.parametrize("parts", [1, 3])
def test_a_value_of_the_wrong_type_is_refused_with_its_file_and_line(tmp_path, type, text, parts):
    write(tmp_path, {"data": "a\t1\n" * 9000 + f"b\t{text}\nc\t2\n"})
    model = corpus("tsv", "data", columns={"de": 0}, fields={"x": {"from": 1, "type": type}})
    with pytest.raises(InputError, match=r"data, line 9001: the field 'x' is '"):
        for index in range(parts):
            list(readers.read(model, {"data": tmp_path / "data"}, ["de"], FilePart(index, parts)))


def test_json_keeps_an_empty_string_and_a_numbers_spelling_and_refuses_a_list(read):
    lines = ['"u": ""', '"u": 1.50', '"u": true', '"u": null', '"v": 1']
    content = "".join(f'{{"de": "a", "m": {{{line}}}}}\n' for line in lines)
    content += '\n{"de": "b"}\n'
    rows = read("jsonl", content, fields={"u": "m.u"}, **COLUMNS)
    assert [row[2] for row in rows] == ["", "1.50", "true", None, None, None, None]
    with pytest.raises(InputError, match=r"line 1: 'm' holds a list. In `fields`"):
        read("jsonl", '{"de": "a", "m": [1]}', fields={"u": "m"}, **COLUMNS)


def test_a_crawl_with_scores_takes_the_fast_path(read, monkeypatch):
    monkeypatch.setattr("corpusmill.readers.formats.jsonl.record_texts", None)
    rng = random.Random(0)
    records = [
        {"n": rng.randrange(10**12), "de": f'"{n}"', "s": rng.random() - 0.5, "u": f"h://{n}"}
        for n in range(500)
    ]
    rows = read("jsonl", "\n".join(map(json.dumps, records)), fields=FIELDS, **COLUMNS)
    assert [row[1:] for row in rows] == [(r["de"], r["n"], r["s"], r["u"]) for r in records]


def test_parquet_columns_of_any_simple_type(tmp_path):
    columns = {
        "de": ["a", "b"],
        "n": [123456789012.0, None],
        "s": pa.array([0.7, math.nan], pa.float32()),
        "u": pa.array(["V", None]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns | {"list": [[1], []]}), tmp_path / "data")
    rows = numbered(corpus("parquet", "data", fields=FIELDS, **COLUMNS), tmp_path)
    assert rows == [(1, "a", 123456789012, 0.7, "V"), (2, "b", None, None, None)]
    for place, message in {"list": "name a single value", "nothing": "Correct `fields`"}.items():
        with pytest.raises(InputError, match=message):
            numbered(corpus("parquet", "data", fields={"x": place}, **COLUMNS), tmp_path)


@pytest.mark.parametrize(
    ("text", "side", "outcome"),
    [
        ("a\nb\nc\n", "1\n2\n", r"a\.s has 2 lines, but .*a\.txt has 3 lines"),
        ("a\nb\n", "1\n2\n3\n", r"a\.s has 3 lines, but .*a\.txt has 2 lines"),
        ("a\nb\n", "", r"a\.s has 0 lines, but .*a\.txt has 2 lines"),
        ("a\nb\n", "1\n\n", ["1", None]),
        ("a\nb\n", "1\r\n2\r\n\r\n\r\n", ["1", "2"]),
        ("a\nb\n\n", "header\n1\n2\n", r"a\.s has 3 lines, but .*a\.txt has 2 lines \(and 1 blank"),
        ("a\n\nc", "\ufeff1\n2\n3", ["1", "2", "3"]),
    ],
)
def test_a_side_file_has_a_line_for_each_row(tmp_path, monkeypatch, text, side, outcome):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 3)
    write(tmp_path, {"a.txt": text, "a.s": side})
    model = corpus("lines", "a.txt", fields={"score": "s"})
    if isinstance(outcome, list):
        assert [row[2] for row in numbered(model, tmp_path)] == outcome
    else:
        with pytest.raises(InputError, match=outcome):
            numbered(model, tmp_path)


def test_where_a_side_file_is_looked_for(tmp_path):
    write(tmp_path, {"r/a.txt": "a", "r/a.txt.s.gz": gzip.compress(b"1"), "r/b": "b", "r/b.s": "2"})
    model = corpus("lines", "r/*", fields={"score": ".s"})
    assert numbered(model, tmp_path) == [(1, "a", "1"), (1, "b", "2")]
    named = {"de": "r/a.txt", "en": "r/b", "s": "r/b.s"}
    assert numbered(corpus("parallel", named, fields={"x": "s"}), tmp_path) == [(1, "a", "b", "2")]
    with pytest.raises(InputError, match=r"needs the file .*r/a\.label"):
        locate(corpus("lines", "r/a.txt", fields={"x": "label"}), tmp_path)
    write(tmp_path, {"t.00": "a", "t.01": "b", "t.s": "1"})
    with pytest.raises(InputError, match=r"t\.s would give the field 'x' to both"):
        locate(corpus("lines", "t.0?", fields={"x": "s"}), tmp_path)
    write(tmp_path, {"r/a.s": "3"})
    with pytest.raises(InputError, match=r"may be in .*a\.s or in .*a\.txt\.s\.gz"):
        locate(model, tmp_path)


@pytest.mark.parametrize(
    ("format", "keys", "message"),
    [
        ("tmx", {"fields": {"x": "x"}}, "no place for `fields`"),
        ("documents", {"fields": {"x": "x"}}, "no place for `fields`"),
        ("jsonl", {"fields": {"x": 1}, **COLUMNS}, "is a position"),
        ("jsonl", {"fields": {"x": {"from": "x", "type": "float"}}, **COLUMNS}, "'number'"),
        ("jsonl", {"fields": {"x": {"form": "x"}}, **COLUMNS}, "unknown key"),
        *(
            ("jsonl", {"fields": {name: "x"}, **COLUMNS}, "another name")
            for name in ("line", "source_len", "labels", "duplicate")
        ),
    ],
)
def test_fields_that_cannot_be_are_refused(format, keys, message):
    with pytest.raises(ValidationError, match=message):
        corpus(format, "data", **keys)
