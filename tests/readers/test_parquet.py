import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill import readers
from corpusmill.readers import limits
from loaders.errors import InputError
from tests.readers.reading import corpus

TEXT = {"en": "text"}


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pa.array([" ä\r\n", None, "b"]), [" ä\r\n", "", "b"]),
        (pa.array(["a", None], pa.large_string()), ["a", ""]),
        (pa.array(["a", None], pa.string_view()), ["a", ""]),
        (pa.array(["a", None, "a"]).dictionary_encode(), ["a", "", "a"]),
        (pa.array(["ä".encode()]), ["ä"]),
        (pa.array([None, None]), ["", ""]),
        (pa.array([7, None]), ["7", ""]),
        (pa.array([["a", None, "b"], None, [], ["c"]]), ["a\n\nb", "", "", "c"]),
        (pa.array([[["a", "b"], ["c"]], [None, ["d"]]]), ["a\nb\nc", "\nd"]),
        (pa.array([["a", "b"], ["c", "d"]], pa.list_(pa.string(), 2)), ["a\nb", "c\nd"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_every_way_of_storing_text_is_read(read, any_block_size, column, texts):
    content = parquet({"text": column}, row_group_size=3)
    assert read("parquet", content, columns=TEXT) == list(enumerate(texts, 1))


def test_a_dot_leads_into_a_struct_unless_the_name_has_it(read):
    content = parquet({"t": [{"de": "a", "en": "x"}, None], "u.fr": ["é", "è"]})
    columns = {"de": "t.de", "en": "t.en", "fr": "u.fr"}
    assert read("parquet", content, columns=columns) == [(1, "a", "x", "é"), (2, "", "", "è")]


def test_a_file_that_is_compressed_only_inside_may_have_the_suffix(read):
    content = parquet({"text": ["a"]}, compression="gzip")
    assert read("parquet", content, "a.parquet.gz", columns=TEXT) == [(1, "a")]


def test_a_table_may_have_no_rows(read):
    assert read("parquet", parquet({"text": pa.array([], pa.string())}), columns=TEXT) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (parquet({"body": ["a"]}), "no single column 'text'; there are 'body'"),
        (parquet({"text": [1.5]}), "holds double, not text"),
        (parquet({"text": [{"en": "a"}]}), "a dot leads into a struct"),
        (parquet({"text": [b"a", b"\xfc"]}), "data, row 2: this is not UTF-8"),
        (parquet({"text": ["a"]})[:-9], "data is damaged, cut short or not Parquet"),
        (b"", "not Parquet"),
    ],
    ids=["name", "number", "struct", "bytes", "cut", "empty"],
)
def test_what_is_not_text_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read("parquet", content, columns=TEXT)


def test_a_row_past_the_limit_is_refused_by_number(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1000)
    with pytest.raises(InputError, match="data, row 2: a row is over the limit"):
        read("parquet", parquet({"text": ["a", "b" * 1001, "c", "d"]}), columns=TEXT)


def test_a_row_far_past_the_limit_is_refused_before_it_is_decoded(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1000)
    with pytest.raises(InputError, match="data, from row 2: a row is over the limit"):
        read("parquet", parquet({"text": ["a", "b" * 9000]}, row_group_size=1), columns=TEXT)


def test_a_column_that_repeats_itself_is_not_expanded_at_once(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 200, ["a" * 10**6])
    (tmp_path / "a").write_bytes(parquet({"text": column}, store_schema=False))
    before = pa.total_allocated_bytes()
    blocks = readers.read(corpus("parquet", "a", columns=TEXT), {"data": tmp_path / "a"}, ["en"])
    assert max(pa.total_allocated_bytes() - before for _ in blocks) < 50 * 10**6


TURNS = [[{"say": "a", "n": 1}, {"say": "b", "n": 2}], [], None, [{"say": "c", "n": None}]] * 30


@pytest.mark.parametrize("format", ["parquet", "jsonl", "json"])
@pytest.mark.parametrize(
    ("place", "texts"),
    [
        ("turns.0.say", ["a", "", "", "c"]),
        ("turns.1.say", ["b", "", "", ""]),
        ("turns.-1.say", ["b", "", "", "c"]),
        ("turns.-2.say", ["a", "", "", ""]),
        ("turns.say", ["a\nb", "", "", "c"]),
    ],
)
def test_a_name_leads_into_a_list_in_every_format(read, any_block_size, format, place, texts):
    records = [{"turns": turns} for turns in TURNS]
    content = {
        "parquet": parquet({"turns": TURNS}),
        "jsonl": "\n".join(map(json.dumps, records)),
        "json": json.dumps(records),
    }[format]
    fields = {"n": {"from": "turns.0.n", "type": "integer"}}
    rows = read(format, content, columns={"en": place}, fields=fields)
    assert [row[1:] for row in rows] == list(zip(texts, [1, None, None, None], strict=True)) * 30
    with pytest.raises(InputError, match=r"holds a list. In `fields`, name a single value"):
        read(format, content, columns={"en": place}, fields={"n": "turns.n"})
