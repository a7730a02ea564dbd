import gzip
import hashlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import loaders
from loaders.errors import InputError
from tests.building import build_in, single
from tests.readers.reading import corpus, texts

BODY = gzip.compress(b"a\nb\n")
ROWS = [("a",), ("b",)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if "missing" in self.path:
            return self.send_error(404)
        self.send_response(302 if "moved" in self.path else 200)
        self.send_header("Location", "/blob")
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[: self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.cut = [], None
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


def test_a_cut_download_keeps_nothing_and_the_next_one_works(tmp_path, server):
    model = corpus("lines", link(server, "a.gz"))
    server.cut = 9
    with pytest.raises(InputError, match=r"Cannot download .*a.gz: the connection closed"):
        texts(model, tmp_path)
    assert kept(tmp_path) == []
    server.cut = None
    assert texts(model, tmp_path) == ROWS


def test_an_http_error_names_the_url(tmp_path, server):
    with pytest.raises(InputError, match=r"missing.gz: HTTP Error 404"):
        texts(corpus("lines", link(server, "missing.gz")), tmp_path)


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
