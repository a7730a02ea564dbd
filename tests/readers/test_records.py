"""`records`: rows that stand inside a JSON or Parquet value. And Parquet's maps."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill import readers
from loaders import InputError, load
from tests.building import decoded
from tests.readers import reading

ATLAS = {
    "edition": 12345,
    "shelves": [
        {"maps": [{"note": "A ford.", "id": 1}, {"note": "A weir.", "id": None}]},
        {"maps": None},
        {"maps": []},
        {"maps": [{"note": "A lock.", "id": 3}]},
    ],
}
NOTES = [(1, "A ford.", 1), (2, "A weir.", None), (3, "A lock.", 3)]
KEYS = {"columns": {"en": "note"}, "fields": {"id": {"from": "id", "type": "integer"}}}


def parquet(table, **options):
    pq.write_table(table, sink := pa.BufferOutputStream(), **options)
    return sink.getvalue().to_pybytes()


def saved(format, record):
    if format == "parquet":
        return parquet(pa.Table.from_pylist([record]))
    return json.dumps(record, indent=1 if format == "json" else None)


@pytest.mark.parametrize("format", ["json", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("record", "records", "place", "texts"),
    [
        (ATLAS, "shelves.maps", "note", ["A ford.", "A weir.", "A lock."]),
        (ATLAS, "shelves.0.maps", "note", ["A ford.", "A weir."]),
        (ATLAS, "shelves.-1.maps", "note", ["A lock."]),
        (ATLAS, "shelves.-9.maps", "note", []),
        ({"a.b": ["Up.", "Down."]}, "a.b", ".", ["Up.", "Down."]),
        ({"pairs": [["Up.", "Auf."], ["Down.", "Ab."]]}, "pairs", "1", ["Auf.", "Ab."]),
        ({"talks": [[{"t": "Up."}, {"t": "Down."}], []]}, "talks", "t", ["Up.", "Down."]),
        ({"by_id": {"x": {"t": "Up."}, "y": {"t": "Down."}}}, "by_id", "t", ["Up.", "Down."]),
        ({"x": {"t": "Up."}, "y": {"t": "Down."}}, ".", "t", ["Up.", "Down."]),
    ],
)
def test_the_items_at_records_are_the_rows(read, format, record, records, place, texts):
    rows = read(format, saved(format, record), records=records, columns={"en": place})
    assert rows == list(enumerate(texts, 1))


@pytest.mark.parametrize("format", ["json", "jsonl", "parquet"])
def test_fields_start_at_the_item(read, any_block_size, format):
    assert read(format, saved(format, ATLAS), records="shelves.maps", **KEYS) == NOTES


def test_a_path_leads_through_an_object_whose_keys_are_ids(read):
    talks = {"t1": {"log": [{"t": "Up."}, {"t": "Down."}]}, "t2": {"log": [{"t": "Stop."}]}}
    rows = read("json", json.dumps(talks), records="log", columns={"en": "t"})
    assert rows == [(1, "Up."), (2, "Down."), (3, "Stop.")]


def test_all_three_formats_number_random_rows_alike(read, any_block_size):
    rng = random.Random(0)

    def text():
        return "".join(rng.choices('a é"\\]},\n', k=rng.randrange(9)))

    records = [
        {"size": rng.random(), "talk": [{"t": text()} for _ in range(rng.randrange(4))]}
        for _ in range(40)
    ]
    wanted = list(enumerate((turn["t"] for record in records for turn in record["talk"]), 1))
    contents = {
        "json": json.dumps(records),
        "jsonl": "\n\n".join(map(json.dumps, records)),
        "parquet": parquet(pa.Table.from_pylist(records), row_group_size=7),
    }
    for format, content in contents.items():
        assert read(format, content, records="talk", columns={"en": "t"}) == wanted


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_a_wrapper_is_refused_with_the_records_that_read_it(read, format):
    content = saved(format, ATLAS)
    for place in ("note", "shelves.maps.note"):
        with pytest.raises(InputError, match=r"is one object.*Set `records: shelves.maps`"):
            read(format, content, columns={"en": place})
    with pytest.raises(InputError, match=r"Set `records: \.`"):
        read(format, '{"x": {"t": "Up."}}', columns={"en": "t"})


def test_an_object_that_is_a_row_is_read(read):
    line = json.dumps(ATLAS)
    keys = {"columns": {"en": "shelves.0.maps.note"}}
    assert read("jsonl", f"{line}\n", "one.jsonl", **keys) == [(1, "A ford.\nA weir.")]
    assert len(read("jsonl", f"{line}\n{line}", "two.json", columns={"en": "edition"})) == 2
    assert read("json", '{\n"t": "Up."\n}', columns={"en": "t"}) == [(1, "Up.")]
    with pytest.raises(InputError, match=r"`records: t`.*`\.` for `t`"):
        read("json", '{"t": ["Up.", "Down."]}', columns={"en": "t"})


def test_a_list_of_strings_or_of_lists_needs_no_records(read):
    assert read("json", '["Up.", 7]', columns={"en": "."}) == [(1, "Up."), (2, "7")]
    assert read("jsonl", '["Up.", "Auf."]\n', columns={"en": "0", "de": "1"}) == [
        (1, "Up.", "Auf.")
    ]
    with pytest.raises(InputError, match=r"on each line set `records: \.`"):
        read("jsonl", '[{"t": "Up."}]', columns={"en": "t"})
    assert read("jsonl", '[{"t": "Up."}]', records=".", columns={"en": "t"}) == [(1, "Up.")]


@pytest.mark.parametrize("format", ["json", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("records", "message"),
    [("shelfs", "'shelfs'.*'edition', 'shelves'.*`records`"), ("edition", "`records` leads to")],
)
def test_a_wrong_path_is_refused(read, format, records, message):
    with pytest.raises(InputError, match=message):
        read(format, saved(format, ATLAS), records=records, **KEYS)


def test_a_malformed_item_or_line_is_one_row(tmp_path):
    content = b'{"l": [{"t": "Up."}, {}]}\n{"l": [{"t": "cu\n'
    content += b'{"l": [{"t": "\xff"}]}\n{"l": [{"t": "Down."}]}'
    reading.write(tmp_path, {"data": content})
    corpus = reading.corpus("jsonl", "data", records="l", columns={"en": "t"})
    [block] = readers.read(corpus, {"data": tmp_path / "data"}, ["en"], allow_faults=True)
    assert block.texts[0].to_pylist() == ["Up.", "", "", "", "Down."]
    assert block.causes[0].is_valid().to_pylist() == [False, True, True, True, False]
    with pytest.raises(InputError, match="line 1, record 2: no field 't'"):
        reading.texts(corpus, tmp_path)


def test_a_dot_leads_into_a_parquet_map(read):
    maps = [[("en", "Up."), ("de", "Auf.")], None, [("de", "Ab."), ("v.1", "x")], []]
    nested = [[(7, {"t": "Seven."})], [], None, [(8, {"t": "Eight."})]]
    columns = {
        "sides": pa.array(maps, pa.map_(pa.string(), pa.string())),
        "nested": pa.array(nested, pa.map_(pa.int32(), pa.struct({"t": pa.string()}))),
    }
    content = parquet(pa.table(columns))
    keys = {"columns": {"en": "sides.en", "de": "sides.de"}, "fields": {"v": "sides.v.1"}}
    assert read("parquet", content, **keys) == [
        (1, "Up.", "Auf.", None),
        (2, "", "", None),
        (3, "", "Ab.", "x"),
        (4, "", "", None),
    ]
    assert read("parquet", content, columns={"en": "nested.8.t"})[3] == (4, "Eight.")
    rows = read("parquet", content, records="nested", columns={"en": "t"})
    assert rows == [(1, "Seven."), (2, "Eight.")]


def test_a_build_reads_records_whatever_the_size_of_a_shard(build):
    talks = [{"talk": [{"en": f"up {n}", "de": f"auf {n}"}] * (n % 3)} for n in range(300)]
    corpus = {"format": "jsonl", "records": "talk", "columns": {"en": "en", "de": "de"}}
    config = {
        "corpora": {"c": corpus | {"splits": {"train": "t.jsonl"}}},
        "datasets": {
            "d": {"corpora": ["c"], "pairs": [["en", "de"]], "tokenizer": {"type": "word"}}
        },
        "shard_mb": 0.004,
    }
    data = load(build(config, {"t.jsonl": "\n".join(map(json.dumps, talks))}) / "d")
    wanted = [(turn["en"], turn["de"]) for record in talks for turn in record["talk"]]
    assert sorted(decoded(data, "train")) == sorted(wanted)
