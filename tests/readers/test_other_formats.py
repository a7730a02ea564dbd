"""A file that is not what its corpus says is refused by cause, and litter is passed over."""

import bz2
import gzip
import lzma
from unittest.mock import ANY

import pyarrow as pa
import pytest

from corpusmill import readers
from corpusmill.cli.parser import main
from corpusmill.errors import explain
from loaders import InputError
from tests.building import single, write
from tests.readers import reading
from tests.readers.test_records import parquet

TMX = (
    '<?xml version="1.0"?>\n<!-- Two words -->\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n<tmx><body><tu>'
    '<tuv xml:lang="de"><seg>Auf.</seg></tuv><tuv xml:lang="en"><seg>Up.</seg></tuv></tu>'
    "</body></tmx>"
)
WMT = (
    '<?xml version="1.0"?>\n<dataset id="x">\n<doc id="a">'
    '<src lang="de"><seg id="1">Auf.</seg></src>'
    '<ref lang="en"><seg id="1">Up.</seg></ref></doc></dataset>'
)
TABLE = parquet(pa.table({"de": ["Auf."], "en": ["Up."]}))
BY_NAME = {"columns": {"de": "de", "en": "en"}}
KEYS = {
    **{format: {} for format in ("lines", "documents", "leipzig", "tmx")},
    **dict.fromkeys(("tsv", "csv", "json", "jsonl", "parquet"), BY_NAME),
    "wmt": {"langs": ["de", "en"]},
}
FILES = [
    ("WARC/1.1\r\nWARC-Type: warcinfo\r\n\r\n", "a WARC or WET file.*`format: warc`", None),
    (TMX, "TMX.*`format: tmx`", "tmx"),
    (TMX.encode("utf-16"), "TMX.*`format: tmx`", "tmx"),
    (WMT, "in the markup of WMT.*`format: wmt`", "wmt"),
    (TABLE, "Parquet.*`format: parquet`", "parquet"),
    (reading.zipped({"_rels/.rels": "", "xl/workbook.xml": ""}), "a workbook.*as CSV", None),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a workbook.*as CSV", None),
    (reading.zipped({"word/document.xml": ""}), "a zip file", None),
    (b"%PDF-1.7\n", "a PDF", None),
    (gzip.compress(b"Auf."), r"compressed.*\.gz", None),
    (bz2.compress(b"Auf."), r"compressed.*\.bz2", None),
    (lzma.compress(b"Auf."), r"compressed.*\.xz", None),
]


@pytest.mark.parametrize(("content", "cause", "right"), FILES, ids=[x[1][:9] for x in FILES])
def test_every_other_format_names_what_the_file_is(read, content, cause, right):
    for format, keys in KEYS.items():
        if format == right:
            assert read(format, content, "data.xml", **keys) == [(ANY, "Auf.", "Up.")]
            continue
        with pytest.raises(InputError, match=f"data.xml is {cause}"):
            read(format, content, "data.xml", encoding="latin-1", **keys)


@pytest.mark.parametrize(
    "start",
    ['<refset setid="a">', '<DOC sysid="r" docid="a">', '<seg id="1">', "<url>http://a</url>"],
)
def test_a_side_in_wmts_markup_is_refused_even_if_it_is_compressed(tmp_path, start):
    reading.write(tmp_path, {"t.de": "Auf.\n", "t.en.gz": gzip.compress(f"{start}\n".encode())})
    with pytest.raises(InputError, match=r"t.en.gz is in the markup of WMT"):
        reading.texts(reading.corpus("parallel", "t"), tmp_path)


@pytest.mark.parametrize("text", ["WARC/1.0 is a format.", '<doc id="7" url="x">', "A <tmx> tag"])
def test_text_that_only_speaks_of_a_format_is_read(read, text):
    assert read("lines", f"{text}\n") == [(1, text)]


def test_one_document_of_another_format_may_be_dropped_as_malformed(tmp_path):
    reading.write(tmp_path, {"a": TMX})
    corpus = reading.corpus("documents", "a")
    [block] = readers.read(corpus, {"data": tmp_path / "a"}, ["de"], allow_faults=True)
    assert block.causes[0].to_pylist() == ["a file of another format"]


@pytest.mark.parametrize("split", ["out", "out/*", "out/**"])
def test_what_spark_leaves_beside_its_files_is_passed_over(tmp_path, split):
    litter = ["_SUCCESS", "_metadata", "_common_metadata", "_started_81", "_committed_81"]
    litter += [".part-0.crc", "_temporary/0/part-9.parquet", "day=1_$folder$", "~$notes.csv"]
    files = {f"out/{name}": "" for name in litter} | {"out/part-0": TABLE, "out/_more": TABLE}
    reading.write(tmp_path, files)
    corpus = reading.corpus("parquet", split, **BY_NAME)
    assert reading.texts(corpus, tmp_path) == [("Auf.", "Up.")] * 2


def test_a_glob_may_name_a_hidden_folder(tmp_path):
    reading.write(tmp_path, {".raw/a.txt": "Auf."})
    assert reading.texts(reading.corpus("lines", ".raw/*.txt"), tmp_path) == [("Auf.",)]


def test_files_that_were_joined_lose_each_bom(read, any_block_size):
    assert read("lines", "\ufeffa\n\ufeffb\ufeffc\n\ufeff\ufeffd") == [
        (1, "a"),
        (2, "b\ufeffc"),
        (3, "d"),
    ]
    joined = '\ufeff{"de": "a", "en": "b"}\r\n' * 2
    assert read("jsonl", joined, **BY_NAME) == [(1, "a", "b"), (2, "a", "b")]


def test_a_message_spells_out_the_control_characters_in_a_files_name(read, tmp_path, capsys):
    name, spelt = "a\x1b[2J\n\u202eb", r"a\x1b[2J\n\u202eb"
    with pytest.raises(InputError) as refusal:
        read("lines", b"\xff", name)
    assert f"{spelt}, line 1" in str(refusal.value)
    assert spelt in explain(PermissionError(13, "Permission denied", name), "Reading")
    config = single({"type": "word"})
    config["corpora"]["text"]["splits"]["train"] = "raw/*"
    path = write(tmp_path, config, {f"raw/{name}": b"\xff"})
    assert main(["preview", "--config", str(path)]) == 1
    assert spelt in capsys.readouterr().err
