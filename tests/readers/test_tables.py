"""`tsv` and `csv`."""

import csv
import io
import random

import pytest

from loaders.errors import InputError

NAMED = {"de": "de", "en": "en"}
PLACED = {"de": 1, "en": 2}
ROWS = [("007", "NA"), ("1.50", "null")]

both = pytest.mark.parametrize(("format", "mark"), [("tsv", "\t"), ("csv", ",")])


@both
@pytest.mark.parametrize(
    "content",
    [
        "id,de,en\n1,007,NA\n2,1.50,null\n",
        "\ufeffid,de,en\r\n1,007,NA\r\n2,1.50,null",
        "ID , De , EN \n1, 007 , NA\n2,1.50,null\n\n \n,,\n",
        "A title\n\nid,de,en\n1,007,NA\n2,1.50,null\n",
        "en,de,note\nNA,007\nnull,1.50,x,,\n",
    ],
    ids=["clean", "windows", "padded", "titled", "reordered-and-ragged"],
)
def test_cells_are_text_however_the_table_was_saved(read, any_block_size, format, mark, content):
    assert [row[1:] for row in read(format, content.replace(",", mark), columns=NAMED)] == ROWS


@both
def test_empty_rows_keep_their_lines(read, any_block_size, format, mark):
    content = "\n1,a,x\n\n,,\n4,,y\n5,,\n\n".replace(",", mark)
    assert read(format, content, columns=PLACED) == [
        (1, "", ""),
        (2, "a", "x"),
        (3, "", ""),
        (4, "", ""),
        (5, "", "y"),
        (6, "", ""),
    ]


@both
def test_positions_skip_a_header_only_when_told(read, format, mark):
    content = "id,de,en\n1,a,x\n".replace(",", mark)
    assert read(format, content, columns=PLACED, header=False)[0] == (1, "de", "en")
    assert read(format, content, columns=PLACED, header=True) == [(2, "a", "x")]
    assert read(format, content, columns={"de": "de", "en": 2}, only=["en"]) == [(2, "x")]


@both
@pytest.mark.parametrize("content", ["", "id,de,en\n"])
def test_a_table_may_have_no_rows(read, format, mark, content):
    assert read(format, content.replace(",", mark), columns=NAMED) == []


@both
@pytest.mark.parametrize("inside", ["\r", "\0", "\x85", "\u2028", '"'])
def test_only_lf_ends_a_row(read, format, mark, inside):
    content = f"1,a{inside}b,x\n2,c,y\n".replace(",", mark)
    assert read(format, content, columns=PLACED) == [(1, f"a{inside}b", "x"), (2, "c", "y")]


@both
@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("de,en\na,x\nb,c,y\n", NAMED, "line 3: 3 cells, but the header has 2"),
        ("de,en\na,x\nb\n", NAMED, "line 3: 1 cell, but the header has 2"),
        ("1,a,b,x\n2,c,y\n", PLACED, "line 2: 3 cells, but line 1 has 4"),
        ("a,x\n", PLACED, "line 1: 2 cells, but the config asks for position 2"),
        ("ger,en\na,x\n", NAMED, "line 1: no column is named 'de'; the first row has 'ger', 'en'"),
        ("de,de,en\na,b,x\n", NAMED, "line 1: the columns at 0 and 1 are both named 'de'"),
        ("a," * 20_000, PLACED, "line 1: over the limit of 10,000 cells"),
    ],
    ids=["long", "short", "long-first", "position", "name", "twice", "wide"],
)
def test_a_misfit_is_refused_by_line(read, format, mark, content, columns, message):
    with pytest.raises(InputError, match=f"data, {message}"):
        read(format, content.replace(",", mark), columns=columns)


def test_a_quote_in_a_tsv_is_a_character(read):
    assert read("tsv", '1\t"a\tx\n2\t"b"\ty"\n', columns=PLACED) == [
        (1, '"a', "x"),
        (2, '"b"', 'y"'),
    ]


def test_a_tsv_with_quoted_names_needs_quoted(read):
    content = '"de"\t"en"\n"a"\t"x"\n'
    with pytest.raises(InputError, match=r"line 1: the cells are in quotes.*`quoted: true`"):
        read("tsv", content, columns=NAMED)
    assert read("tsv", content, columns=NAMED, quoted=True) == [(2, "a", "x")]


def test_a_csv_row_has_the_line_that_it_starts_on(read):
    content = 'de,en\r\n"a\r\n""b"", c",x\r\nd, "y, z"\r\n'
    assert read("csv", content, columns=NAMED) == [(2, 'a\n"b", c', "x"), (4, "d", "y, z")]


@pytest.mark.parametrize("mark", [",", ";", "\t"])
@pytest.mark.parametrize("columns", [NAMED, PLACED])
def test_csv_gives_back_what_a_writer_wrote(read, mark, columns):
    rng = random.Random(3)
    cells = ("<" + "".join(rng.choices('aä ,;\t"\n', k=rng.randrange(6))) + ">" for _ in range(400))
    rows = list(zip(cells, cells, strict=True))
    file = io.StringIO()
    csv.writer(file, delimiter=mark).writerows([("id", "de", "en"), *((1, *row) for row in rows)])
    assert [row[1:] for row in read("csv", file.getvalue(), columns=columns, header=True)] == rows


def test_a_delimiter_may_be_set_or_declared(read):
    assert read("csv", "1:a,b:x\n", columns=PLACED, delimiter=":") == [(1, "a,b", "x")]
    assert read("csv", "sep=:\n1:a,b:x\n", columns=PLACED) == [(2, "a,b", "x")]


@pytest.mark.parametrize("columns", [{"de": 0, "en": 1}, {"de": 0}])
def test_a_delimiter_in_doubt_is_asked_for(read, columns):
    with pytest.raises(InputError, match=r"by ',' or by ';'.*`delimiter`"):
        read("csv", "Ja, gut;Fine\nNein;No, thanks\n", columns=columns)


def test_a_long_cell_may_hold_any_number_of_delimiters(read):
    assert read("csv", f'1,"{"a," * 100_000}",x\n', columns=PLACED) == [(1, "a," * 100_000, "x")]


@pytest.mark.parametrize("row", ['"b,y\nc,z\n', '"b" said he,y\n'])
def test_a_stray_quote_never_swallows_rows(read, row):
    with pytest.raises(InputError, match="data, line 3: a quote is left open"):
        read("csv", f"de,en\na,x\n{row}", columns=NAMED)
