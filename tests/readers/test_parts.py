"""One file, read by many jobs."""

import gzip
import io
import random
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from corpusmill import readers
from corpusmill.readers import FilePart, limits
from loaders.errors import InputError
from tests.readers.reading import corpus
from tests.readers.test_parquet import parquet

BLANKS = ["", "", " ", "\t", "\r", "\xa0", "\u3000\u2028"]
WORDS = ["a", "Tür", "字字", "\ufeffb", "c\rd", "long " * 30]


def in_parts(model, path, count):
    """Each part's rows with the file's line numbers, or the message of the first that fails."""
    parts, last = [], 0
    for index in range(count):
        part, rows = FilePart(index, count), []
        try:
            for block in readers.read(model, {"data": path}, model.languages, part):
                assert len(block.lines)
                columns = (texts.to_pylist() for texts in block.texts)
                rows += zip((block.lines + last).tolist(), *columns, strict=True)
        except InputError as error:
            return str(error)
        if rows:
            assert readers.lines_before(model, {"data": path}, part) == last
            last = rows[-1][0]
        parts.append(rows)
    return parts


def assert_parts_are_the_whole(model, path, counts):
    """Gives whether the file was refused."""
    whole = in_parts(model, path, 1)
    for count in counts:
        parts = in_parts(model, path, count)
        if isinstance(whole, str):
            assert parts == whole
        else:
            assert [row for rows in parts for row in rows] == whole[0]
            assert parts[0][:1] == whole[0][:1]
    return isinstance(whole, str)


def random_file(rng, format):
    shape = {"lines": "{}", "tsv": "{}\t{}", "jsonl": '{{"a": "{}", "b": "{}"}}'}[format]
    keys = {"lines": {}, "tsv": {"columns": {"de": 1}}, "jsonl": {"columns": {"de": "b"}}}[format]
    lines = rng.choices(BLANKS, k=rng.choice([0, 0, 1, 30]))
    if format == "tsv" and rng.random() < 0.6:
        keys = rng.choice([{"columns": {"de": "b"}}, keys | {"header": True}])
        lines += ["A title"] * (0 if "header" in keys else rng.choice([0, 1, 20])) + ["a\tb"]
    for _ in range(rng.choice([0, 1, 5, 40])):
        lines += rng.choices(BLANKS, k=rng.choice([0, 0, 0, 0, 1, 25]))
        lines.append(shape.format(*rng.choices(WORDS, k=2)))
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        lines.insert(rng.randint(0, len(lines)), rng.choice(["x\ty\tz", "{", "\udc81", "a\udce5"]))
    lines += rng.choices(BLANKS, k=rng.choice([0, 1, 1, 60]))
    text = rng.choice(["\n", "\r\n"]).join(lines)
    encoding = rng.choice(["utf-8", "utf-8", "utf-8", "cp1252", "gbk"])
    if encoding == "utf-8":
        content = (rng.choice(["", "\ufeff"]) + text).encode(errors="surrogateescape")
    else:
        content = text.encode(encoding, "replace").replace(b"a?", b"a\x81")
    return content, corpus(format, "data", encoding=encoding, **keys)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["lines", "tsv", "jsonl"])
def test_the_parts_give_the_rows_or_the_message_of_the_whole(tmp_path, monkeypatch, format):
    rng, refused = random.Random(1), 0
    for _ in range(80):
        monkeypatch.setattr(limits, "BLOCK_BYTES", rng.choice([61, 500, 1 << 20]))
        content, model = random_file(rng, format)
        (tmp_path / "data").write_bytes(content)
        counts = [2, rng.randint(3, 9), rng.choice([13, 60])]
        refused += assert_parts_are_the_whole(model, tmp_path / "data", counts)
    assert 5 < refused < 50


def test_the_parts_of_parquet_give_the_rows_or_the_message_of_the_whole(tmp_path):
    rng, refused = random.Random(2), 0
    model = corpus("parquet", "data", columns={"de": "t"})
    for _ in range(40):
        rows = [word.encode() for word in rng.choices(WORDS + BLANKS, k=rng.choice([0, 1, 9, 90]))]
        for _ in range(rng.choice([0, 0, 2])):
            rows.insert(rng.randint(0, len(rows)), b"\xff")
        table = {"t": pa.array(rows, pa.binary())}
        (tmp_path / "data").write_bytes(parquet(table, row_group_size=rng.choice([1, 7, 50, 999])))
        refused += assert_parts_are_the_whole(model, tmp_path / "data", [2, rng.randint(3, 40)])
    assert 5 < refused < 30


def test_one_row_group_is_shared_by_a_few_parts(tmp_path):
    (tmp_path / "data").write_bytes(parquet({"t": ["a"] * 8000}))
    model = corpus("parquet", "data", columns={"de": "t"})
    assert list(map(len, in_parts(model, tmp_path / "data", 4))) == [2000] * 4
    assert list(map(len, in_parts(model, tmp_path / "data", 16))) == [1000, 0] * 8


@pytest.mark.skipif(sys.platform != "linux", reason="the count of bytes read is Linux's")
@pytest.mark.parametrize("format", ["lines", "tsv", "jsonl", "parquet"])
def test_a_part_reads_little_more_than_its_share(tmp_path, format):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    rows = [f'{{"t": "{n:0200}"}}' for n in range(40_000)]
    content = "\n".join(["t"] * (format == "tsv") + rows).encode()
    if format == "parquet":
        content = parquet({"t": rows}, row_group_size=500, compression="none")
    (tmp_path / "data").write_bytes(content)
    model = corpus(format, "data", **({} if format == "lines" else {"columns": {"de": "t"}}))
    for index in 0, 6:  # the first loads modules
        before = bytes_read()
        blocks = readers.read(model, {"data": tmp_path / "data"}, ["de"], FilePart(index, 8))
        assert sum(len(block.lines) for block in blocks) == pytest.approx(5000, abs=500)
    # Parquet's first page is read twice, and here that is all of a group.
    share = len(content) / 8 * (2.5 if format == "parquet" else 1.2)
    assert bytes_read() - before < share + 6 * io.DEFAULT_BUFFER_SIZE  # each seek fills a buffer


@pytest.mark.parametrize(
    ("format", "name", "keys", "divisible"),
    [
        ("lines", "a.txt", {}, True),
        ("lines", "a.txt", {"encoding": "latin-1"}, True),
        ("lines", "a.txt.GZ", {}, False),
        ("lines", "a.txt", {"encoding": "utf-16"}, False),
        ("lines", "a.txt", {"encoding": "iso2022_jp"}, False),
        ("lines", "a.txt", {"encoding": "cp037"}, False),
        ("csv", "a.csv", {"columns": {"de": 0}}, False),
        ("parallel", "a.de", {}, False),
        ("huggingface", "a.parquet", {"name": "a", "columns": {"de": "t"}}, True),
    ],
)
def test_format_encoding_and_name_say_what_is_divisible(format, name, keys, divisible):
    assert readers.is_divisible(corpus(format, name, **keys), name) is divisible


def test_a_file_that_is_not_divisible_is_all_in_the_first_part(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\nb\n"))
    assert in_parts(corpus("lines", "a.gz"), tmp_path / "a.gz", 2) == [[(1, "a"), (2, "b")], []]
