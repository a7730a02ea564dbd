import gzip
import hashlib
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import loaders
from corpusmill.readers import downloads
from loaders.errors import InputError
from tests.building import build_in, corpusmill_here, decoded, parallel, single
from tests.readers.reading import corpus, texts, write, zipped

BODY = gzip.compress(b"a\nb\n")
ROWS = [("a",), ("b",)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if "missing" in self.path:
            return self.send_error(404)
        if self.server.busy:
            self.server.busy -= 1
            self.send_response(503)
            self.send_header("Retry-After", self.server.retry_after)
            return self.end_headers()
        wanted = self.headers["Range"] if self.server.takes_ranges else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        if start >= len(BODY):
            return self.send_error(416)
        self.server.starts.append(start)
        self.send_response(302 if "moved" in self.path else 206 if wanted else 200)
        self.send_header("Location", "/blob")
        if self.server.states == "length":
            self.send_header("Content-Length", str(len(BODY) - start))
        elif self.server.states == "part":  # as a server does that limits the size of a reply
            self.send_header("Content-Length", str(len(BODY[start:][: self.server.cut])))
            self.send_header("Content-Range", f"bytes {start}-{len(BODY) - 1}/{len(BODY)}")
        self.end_headers()
        self.wfile.write(BODY[start:][: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.starts, server.cut = [], [], None
        server.busy, server.takes_ranges = 0, True
        server.retry_after, server.states, server.waits = "", "length", []
        monkeypatch.setattr(downloads._fetch_more.retry, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def link(server, path, body=BODY):
    url = f"http://127.0.0.1:{server.server_port}/{path}"
    return {"url": url, "sha256": hashlib.sha256(body).hexdigest()}


def kept(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]


def test_a_url_is_fetched_once_with_progress(tmp_path, server, capsys):
    model = corpus("lines", link(server, "news.gz"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: texts(model, tmp_path), range(6))) == [ROWS] * 6
    assert server.requests == ["/news.gz"]
    assert "news.gz: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["a.gz?download=1", "get?f=de/a.gz", "moved.gz", "grüße 1.gz"])
def test_the_suffix_survives_queries_and_redirects(tmp_path, server, path):
    assert texts(corpus("lines", link(server, path)), tmp_path) == ROWS


def test_each_side_of_a_parallel_text_may_be_a_url(tmp_path, server):
    model = corpus("parallel", {lang: link(server, f"t.{lang}.gz") for lang in ("de", "en")})
    assert texts(model, tmp_path) == [("a", "a"), ("b", "b")]


def test_a_wrong_checksum_names_both_and_keeps_nothing(tmp_path, server):
    source = link(server, "a.gz", b"other")
    with pytest.raises(InputError, match=f"{hashlib.sha256(BODY).hexdigest()}.*{source['sha256']}"):
        texts(corpus("lines", source), tmp_path)
    assert kept(tmp_path) == []


@pytest.mark.parametrize("states", ["length", "part", "nothing"])
def test_a_download_outlasts_a_busy_server_and_any_number_of_cuts(tmp_path, server, states):
    server.busy, server.cut, server.states = 3, 2, states
    assert texts(corpus("lines", link(server, "a.gz")), tmp_path) == ROWS
    assert server.starts == list(range(0, len(BODY), 2))


@pytest.mark.parametrize("form", ["seconds", "date", "nonsense"])
def test_a_download_waits_as_long_as_the_server_asks(tmp_path, server, form, capsys):
    date = formatdate(time.time() + 600, usegmt=True)
    server.busy, server.retry_after = 2, {"seconds": "600", "date": date, "nonsense": "-1"}[form]
    assert texts(corpus("lines", link(server, "a.gz")), tmp_path) == ROWS
    assert server.waits == ([0.5, 1] if form == "nonsense" else pytest.approx([600] * 2, abs=100))
    assert ("asks us to wait" in capsys.readouterr().err) == (form != "nonsense")


def test_a_server_that_asks_for_hours_is_not_asked_again(tmp_path, server):
    server.busy, server.retry_after = 1, "7200"
    with pytest.raises(InputError, match="Build again in 7,200 s, as the server asks"):
        texts(corpus("lines", link(server, "a.gz")), tmp_path)
    assert (len(server.requests), server.waits) == (1, [])


def test_a_cut_reply_without_a_length_offers_no_checksum_to_copy(tmp_path, server):
    model = corpus("lines", link(server, "a.gz"))
    server.cut, server.takes_ranges, server.states = 9, False, "nothing"
    with pytest.raises(InputError, match=r"ends after 9 bytes.*may have been cut") as refusal:
        texts(model, tmp_path)
    assert hashlib.sha256(BODY[:9]).hexdigest() not in str(refusal.value)
    server.cut, server.requests = None, []
    assert texts(model, tmp_path) == ROWS and len(server.requests) == 1


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_the_next_build_goes_on_where_a_download_gave_up(tmp_path, server, takes_ranges):
    model = corpus("lines", link(server, "a.gz"))
    server.cut, server.takes_ranges = 9, False
    with pytest.raises(InputError, match=r"a.gz: the connection closed.*goes on from byte 9"):
        texts(model, tmp_path)
    assert kept(tmp_path) == [".a.gz.part"] and len(server.requests) == 6
    server.cut, server.takes_ranges = None, takes_ranges
    assert texts(model, tmp_path) == ROWS
    assert server.starts[-1] == 9 * takes_ranges and kept(tmp_path) == ["a.gz"]


def test_a_build_that_was_killed_after_the_last_byte_fetches_nothing_more(tmp_path, server):
    source = link(server, "a.gz")
    write(tmp_path / ".cache/downloads" / source["sha256"], {".a.gz.part": BODY})
    assert texts(corpus("lines", source), tmp_path) == ROWS and server.starts == []


@pytest.mark.parametrize("left", [b"<html>", b"<html>" * 99])
@pytest.mark.parametrize("is_plain", [False, True])
def test_what_a_wrong_address_left_is_not_blamed_on_the_checksum(tmp_path, server, left, is_plain):
    if is_plain:
        server.takes_ranges, server.states = False, "nothing"
    source = link(server, "a.gz")
    write(tmp_path / ".cache/downloads" / source["sha256"], {".a.gz.part": left})
    assert texts(corpus("lines", source), tmp_path) == ROWS and kept(tmp_path) == ["a.gz"]


def test_a_prefix_in_a_fetched_archive_is_read_and_rebuilt(tmp_path, server, monkeypatch):
    body = zipped({"Toy.de-en.de": "ein Hund\n", "Toy.de-en.en": "a dog\n", "README": "x"})
    monkeypatch.setitem(globals(), "BODY", body)
    with pytest.raises(ValueError, match="add `member: NAME`"):
        corpus("parallel", link(server, "de-en.txt.zip", body))
    config, _ = parallel({"toy": {"train": [{"de": "", "en": ""}]}}, [["de", "en"]])
    source = link(server, "de-en.txt.zip", body) | {"member": "Toy.de-en"}
    config["corpora"]["toy"]["splits"] = {"train": source}
    assert decoded(loaders.load(build_in(tmp_path, config) / "mt"), "train") == [
        ("ein Hund", "a dog")
    ]
    shutil.rmtree(tmp_path / "work")
    assert "confirmed" in corpusmill_here("rebuild", "store/mt", cwd=tmp_path).stdout


def test_an_http_error_names_the_url(tmp_path, server):
    with pytest.raises(InputError, match=r"missing.gz: HTTP Error 404"):
        texts(corpus("lines", link(server, "missing.gz")), tmp_path)
    assert len(server.requests) == 1


def test_a_fetched_file_that_changes_is_refused_and_the_cure_fetches_it_again(tmp_path, server):
    config = single({"type": "word"})
    config["corpora"]["text"]["splits"] = {"train": link(server, "a.gz")}
    version = loaders.load(build_in(tmp_path, config) / "lm").version
    (path,) = tmp_path.glob("work/downloads/**/a.gz")
    path.write_bytes(gzip.compress(b"other\n"))
    with pytest.raises(InputError, match=f"since it was fetched. Delete the folder {path.parent} "):
        build_in(tmp_path, config)
    shutil.rmtree(path.parent)
    assert loaders.load(build_in(tmp_path, config) / "lm").version == version
