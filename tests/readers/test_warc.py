import gzip
import random
import sys
import zlib
from importlib.metadata import version

import pytest

import loaders
from corpusmill.config.corpora import model_of
from corpusmill.planning import code
from corpusmill.readers import limits, web_pages
from loaders import InputError
from tests.building import build_in
from tests.readers import reading

DATE = "2024-05-06T07:08:09Z"
FIELDS = {"fields": {"url": "url", "when": "date"}}
PAGE = (
    "<html><head>%s<script>let x = 1</script></head><body><nav><a href=/>Home</a></nav>"
    "<main><h1>Mills</h1><p>%s</p></main></body></html>"
)


def record(kind, content, content_type="text/plain", url="http://a.test/", more=""):
    content = content.encode() if isinstance(content, str) else content
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Date: {DATE}\r\n{more}"
        f"Content-Type: {content_type}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content + b"\r\n\r\n"


def response(body, headers="Content-Type: text/html", status="200 OK", **keys):
    content = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
    return record("response", content, "application/http; msgtype=response", **keys)


def page(text="Die Mühle &amp; der Bach.", head="", encoding="utf-8"):
    return (PAGE % (head, text)).encode(encoding)


def chunked(body):
    pieces = [body[at : at + 20] for at in range(0, len(body), 20)]
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])


INFO = record("warcinfo", "software: a test", "application/warc-fields")
TEXT = "Mills\n\nDie Mühle & der Bach."
WET = INFO + record("conversion", "Tür\nWARC/1.0\r\n\r\n zu\n", url="<http://b.test/ä>")


def test_a_wet_file_has_a_row_for_each_text(read, any_block_size):
    rows = [(2, "Tür\nWARC/1.0\r\n\r\n zu", "http://b.test/ä", DATE)]
    rows += [(3, "", "http://a.test/", DATE), (4, "bare", None, None)]
    bare = b"WARC/1.1\nwarc-type:\n conversion\ncontent-length: 4\n\nbare"
    parts = [WET, record("conversion", ""), bare]
    assert read("warc", b"".join(parts), **FIELDS) == rows
    assert read("warc", b"".join(map(gzip.compress, parts)), "a.warc.wet.gz", **FIELDS) == rows


def test_only_pages_of_html_are_rows(read):
    records = [
        record("request", "GET / HTTP/1.1\r\n\r\n", "application/http; msgtype=request"),
        response(page()),
        response(page(), status="404 Not Found"),
        response(b"\x89PNG", "Content-Type: image/png"),
        response(b"%PDF", more="WARC-Identified-Payload-Type: application/pdf\r\n"),
        record("response", "a.test. 60 IN A 192.0.2.1", "text/dns"),
        record("resource", page(), "text/html"),
        record("resource", "a crawler's log"),
        record("metadata", "{}", "application/json"),
    ]
    assert read("warc", b"".join(records)) == [(2, TEXT), (7, TEXT)]


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ("\r\nTransfer-Encoding: chunked", chunked(page())),
        (
            "\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked",
            chunked(gzip.compress(page())),
        ),
        ("\r\ncontent-encoding: deflate", zlib.compress(page())),
        ("\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked", page()),
        ("; charset=ISO-8859-1", page(head="<meta charset=utf-8>", encoding="cp1252")),
        ("; charset=none", page(head='<meta content="x; charset=latin1">', encoding="cp1252")),
        ("; charset=latin1", page(encoding="utf-8-sig")),
        ("", page(encoding="utf-16")),
        ("", page(head="<meta charset=utf-16>")),
        ("; charset=gb2312", page(encoding="gb18030")),
    ],
    ids=range(10),
)
def test_a_page_reads_alike_however_it_was_sent(read, headers, body):
    assert read("warc", response(body, f"Content-Type: text/html{headers}")) == [(1, TEXT)]


def test_a_record_that_its_crawler_cut_may_end_within_a_character(read):
    cut, more = "<p>Tür zü".encode()[:-1], "WARC-Truncated: length\r\n"
    records = response(cut, more=more) + record("conversion", cut[3:], more=more)
    assert read("warc", records) == [(1, "Tür z"), (2, "Tür z")]


BAD = {
    "not utf-8 text": record("conversion", b"T\xfcr"),
    r"not utf-8 text \(invalid": response(page(encoding="cp1252")),
    "cannot be unpacked": response(
        b"\x1f\x8bjunk" * 9, "Content-Type: text/html\nContent-Encoding: gzip"
    ),
    "deeper than the limit": response(b"<div>a" * 50_000),
    "over the limit of 20 MB": response(
        gzip.compress(b" " * 21_000_000, 1), "Content-Type: text/html\r\nContent-Encoding: gzip"
    ),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_page_is_refused_by_its_record(read, fault):
    with pytest.raises(InputError, match=f"data, record 3: .*{fault}"):
        read("warc", WET + BAD[fault])


def test_a_file_that_is_cut_anywhere_within_a_record_is_refused(read):
    for end in range(len(INFO) + 1, len(WET) - 4):
        with pytest.raises(InputError, match=r"record [12]: .*cut short"):
            read("warc", WET[:end])


def test_other_damage_is_refused(read, monkeypatch):
    with pytest.raises(InputError, match=r"record 2: .* Content-Length is wrong"):
        read("warc", WET.replace(b" zu", b" ganz weit auf"))
    with pytest.raises(InputError, match=r"record 1: it has no Content-Length"):
        read("warc", WET.replace(b"Length", b"Size"))
    with pytest.raises(InputError, match=r"starts with b'text.*Correct the corpus's `format`"):
        read("warc", "text\n")
    with pytest.raises(ValueError, match="must be url or date"):
        read("warc", WET, fields={"id": "id"})
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 5)
    with pytest.raises(InputError, match="record 2: a row is over the limit"):
        read("warc", WET)


def test_only_html_needs_the_extra(read, monkeypatch):
    monkeypatch.setattr(web_pages, "has_extractor", lambda: False)
    monkeypatch.setitem(sys.modules, "resiliparse", None)
    monkeypatch.setitem(sys.modules, "fastwarc", None)
    assert len(read("warc", WET)) == 1
    with pytest.raises(InputError, match=r"record 1: .*pip install resiliparse"):
        read("warc", response(page()))


def crawl(files, **top):
    corpus = {"format": "warc", "lang": "de", "splits": {"train": files}, "max_malformed": 2}
    dataset = {"corpora": ["crawl"], "lang": "de", "tokenizer": {"type": "word"}}
    return {"corpora": {"crawl": corpus | FIELDS}, "datasets": {"web": dataset}, **top}


def test_a_build_has_the_same_version_for_any_shard_size(tmp_path):
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcdefg", k=9)) for _ in range(12)]
    pages = [response(page(text), url=f"http://{n}.test/") for n, text in enumerate(texts)]
    files = {"a.warc": b"".join(pages[:8]) + BAD["not utf-8 text"], "b.warc": b"".join(pages[8:])}
    small, large = (
        loaders.load(build_in(tmp_path / str(mb), crawl("*.warc", shard_mb=mb), files) / "web")
        for mb in (0.002, 64)
    )
    assert small.version == large.version
    frame = small["train"].to_pandas().sort_values(["file", "line"])
    assert frame["text"].tolist() == [f"Mills {text}" for text in texts]
    assert frame["url"].tolist() == [f"http://{n}.test/" for n in range(12)]


def test_the_extractors_version_is_in_the_readers_key_and_in_the_recipe(tmp_path, monkeypatch):
    store = build_in(tmp_path, crawl("a.warc"), {"a.warc": response(page())})
    recorded = loaders.load(store / "web").manifest["recipe"]["libraries"]
    assert recorded["resiliparse"] == version("resiliparse")

    def keys():
        names = ({model_of(format).__module__} for format in ("warc", "jsonl"))
        return [code.code_key.__wrapped__(frozenset(modules)) for modules in names]

    before = keys()
    monkeypatch.setattr(code, "libraries", lambda: recorded | {"resiliparse": "99"})
    assert [old == new for old, new in zip(before, keys(), strict=True)] == [False, True]


def test_the_real_files_give_their_pages(shared):
    model = reading.corpus("warc", "more-data/warc/*.warc.gz", **FIELDS)
    rows = reading.numbered(model, shared)
    assert len(rows) == 37
    assert all(url.startswith("https://") and date.startswith("2024") for *_, url, date in rows)
    assert not any("<div" in text or "\ufffd" in text for _, text, *_ in rows)
    assert sum(len(text) > 200 for _, text, *_ in rows) > 30
