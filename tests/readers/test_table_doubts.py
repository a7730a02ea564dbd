"""A table that reads in two ways is refused until the config says which is meant."""

import csv
import io
import random

import pytest

from corpusmill import readers
from loaders import InputError
from tests.readers import reading

BY_POSITION = {"columns": {"en": 0, "de": 1}}


def written(rows, **options):
    csv.writer(text := io.StringIO(), delimiter="\t", **options).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_tsv_that_a_csv_writer_quoted_needs_quoted(read, any_block_size, quoting):
    rows = [("Up.", "Auf."), ('"Down," I said.', "Ab.")]
    content = written(rows, quoting=quoting)
    with pytest.raises(InputError, match=r"data, line \d: .* in quotes.*`quoted: true`"):
        read("tsv", content, **BY_POSITION)
    assert [row[1:] for row in read("tsv", content, quoted=True, **BY_POSITION)] == rows
    assert read("tsv", content, quoted=False, **BY_POSITION)[1][1] == '"""Down,"" I said."'


def test_whatever_a_csv_writer_wrote_is_refused_or_read_as_it_was(read):
    rng = random.Random(0)
    for _ in range(60):
        cells = ["x" + "".join(rng.choices('aaaa "\t\n', k=rng.randrange(3))) + "y" for _ in "1234"]
        rows = [tuple(cells[:2]), tuple(cells[2:])]
        try:
            found = read("tsv", written(rows), **BY_POSITION)
        except InputError as error:
            assert "`quoted: true`" in str(error)
            found = read("tsv", written(rows), quoted=True, **BY_POSITION)
        assert [row[1:] for row in found] == rows


def test_quotes_that_no_writer_leaves_need_no_key(read):
    rows = [('"Up."', '"Auf."'), ('A 5" nail', "Ein Nagel"), ('"Go," I said.', '"Geh')]
    content = "".join(f"{en}\t{de}\n" for en, de in rows)
    assert [row[1:] for row in read("tsv", content, **BY_POSITION)] == rows


def test_one_stray_quote_does_not_hide_a_writers(read):
    content = written([('Say "a".', 'Sag "a".')]) + 'A 5" nail\tEin Nagel\n'
    with pytest.raises(InputError, match="2 of the first 3 cells"):
        read("tsv", content, **BY_POSITION)


def test_a_late_part_judges_by_the_whole_file(tmp_path):
    reading.write(tmp_path, {"t": 'A 5" nail\tx\n' + "a\tb\n" * 50 + '"Up."\ty\n'})
    corpus = reading.corpus("tsv", "t", **BY_POSITION)
    [block] = readers.read(corpus, {"data": tmp_path / "t"}, ["en"], readers.FilePart(1, 2))
    assert block.texts[0][-1].as_py() == '"Up."'


@pytest.mark.parametrize(("format", "separator"), [("tsv", "\t"), ("csv", ",")])
@pytest.mark.parametrize(
    "first",
    [
        ("en", "de"),
        ("EN-US", "DE-DE"),
        ("eng_Latn", "deu_Latn"),
        ("English", "Alemán"),
        ("text_eng", "x"),
        ("src", "tgt"),
        ("input", "output"),
    ],
)
def test_a_first_row_that_spells_the_languages_needs_header(read, format, separator, first):
    content = f"{separator.join(first)}\nUp.{separator}Auf.\n"
    with pytest.raises(InputError, match=r"line 1: .*`header: true`.*`header: false`"):
        read(format, content, **BY_POSITION)
    assert read(format, content, header=True, **BY_POSITION) == [(2, "Up.", "Auf.")]
    assert read(format, content, header=False, **BY_POSITION)[0] == (1, *first)


def test_a_header_is_known_in_a_table_with_no_large_language(read):
    with pytest.raises(InputError, match="looks like a header"):
        read("tsv", "Hausa\tYoruba\nRuwa\tOmi\n", columns={"ha": 0, "yo": 1})


def test_one_known_name_shows_that_a_header_is_crossed(read):
    with pytest.raises(InputError, match="takes en from the column 'Faroese'"):
        read("tsv", "Faroese\tEnglish\nVatn\tWater\n", columns={"en": 0, "fo": 1}, header=True)


@pytest.mark.parametrize("first", ["English tea\tTee", "end\tEnde", "de\ten route", "Text me\tLos"])
def test_a_first_row_of_text_needs_no_key(read, first):
    assert len(read("tsv", first, **BY_POSITION)) == 1


@pytest.mark.parametrize(("format", "separator"), [("tsv", "\t"), ("csv", ",")])
def test_a_header_below_a_title_does_not_become_a_row(read, format, separator):
    content = "Phrases,\n,\nEnglish,German\nUp.,Auf.\n".replace(",", separator)
    with pytest.raises(InputError, match=r'line 3: .*`columns: {"en": "English", "de": "German"}`'):
        read(format, content, header=True, **BY_POSITION)
    assert read(format, content, columns={"en": "English", "de": "German"}) == [(4, "Up.", "Auf.")]


@pytest.mark.parametrize("keys", [{}, {"header": True}])
def test_positions_that_the_header_contradicts_are_refused(read, keys):
    content = "German\ten\nAuf.\tUp.\n"
    with pytest.raises(InputError, match=r"line 1: .* en from the column 'German' and de from"):
        read("tsv", content, **BY_POSITION, **keys)
    assert read("tsv", content, columns={"en": "en", "de": "German"}, **keys) == [
        (2, "Up.", "Auf.")
    ]
    assert read("tsv", content, header=False, **BY_POSITION)[0] == (1, "German", "en")
