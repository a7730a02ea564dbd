"""S3 when it is busy, away or strict, played by a stub on loopback."""

import os
import pickle
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

import loaders
from loaders.errors import InputError
from loaders.format import bucket
from loaders.format.bucket import Bucket
from loaders.format.reference import resolve
from tests.building import build_in, single

URL = "s3://bucket/store"


class Handler(BaseHTTPRequestHandler):
    """The server's `refusal(key)` returns a status and a code, or None to answer."""

    def do_GET(self):
        signed = re.search(r"Credential=(\w+)/", self.headers.get("Authorization", ""))
        self.server.keys.append(signed and signed[1])
        content = self.server.objects.get(unquote(self.path).removeprefix("/bucket/store/"))
        if refusal := self.server.refusal(self.server.keys[-1]):
            return self.refuse(*refusal)
        if content is None:  # a listing too: nobody has the right ListBucket
            return self.refuse(403, "AccessDenied")
        if not self.headers["Range"]:
            return self.answer(200, content)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(content):
            return self.refuse(416, "InvalidRange")
        self.answer(206, content[first : last + 1])

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if refusal := self.server.refusal(None):
            return self.refuse(*refusal)
        self.server.objects[self.path.removeprefix("/bucket/store/")] = content
        self.answer(200, b"")

    def handle_expect_100(self):
        self.send_response_only(100)
        self.end_headers()
        return True

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    config = single({"type": "word"}, segment_mb=1)
    store = build_in(tmp_path_factory.mktemp("bucket"), config, {"train.txt": "a b\nb c a\n"})
    return resolve(store / "lm")


@pytest.fixture
def waits(monkeypatch):
    """The pauses between requests, which pass on a clock of the test's own."""
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses))
    monkeypatch.setattr(bucket, "time", clock)
    return pauses


@pytest.fixture
def server(artifact, waits, tmp_path, monkeypatch):
    """The only keys that boto3 can find are those in tmp_path/keys."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.refusal = [], lambda key: None
        server.objects = dict.fromkeys(["lm/last", "lm/tags/v1"], artifact.name.encode())
        for path in filter(os.path.isfile, artifact.rglob("*")):
            name = f"lm/{path.relative_to(artifact.parent)}"
            server.objects[re.sub(".*/segments/", ".segments/", name)] = path.read_bytes()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "keys",
            "AWS_CONFIG_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "AWS_MAX_ATTEMPTS": 1,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        write_keys(tmp_path, "first")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def write_keys(folder, key):
    (folder / "keys").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=x\n")


def lengths(data):
    return [len(row["text"]) for row in data["train"]]


def test_reads_and_writes_outlast_minutes_of_a_busy_server(server, waits, tmp_path, caplog):
    server.refusal = lambda key: (503, "SlowDown") if sum(waits) < 240 else None
    data = loaders.load(f"{URL}/lm", tmp_path)
    assert len(waits) < 40 and len(caplog.records) == 1
    assert all(earlier <= later for earlier, later in pairwise(waits[:5]))
    waits.clear()
    assert lengths(data) == [2, 3] and sum(waits) >= 240
    waits.clear()
    Bucket(URL).upload(tmp_path / "keys", "copy")
    assert server.objects["copy"] == (tmp_path / "keys").read_bytes() and sum(waits) >= 240


def test_a_server_that_stays_busy_is_given_up_with_one_message(server, waits):
    server.refusal = lambda key: (503, "SlowDown")
    with pytest.raises(InputError, match=rf"Cannot use {URL}/lm/last: .*SlowDown.*lasted 300 s"):
        Bucket(URL).read("lm/last")
    assert 300 < sum(waits) < 330


def test_keys_that_are_renewed_after_they_expire_are_picked_up(server, waits, tmp_path):
    def refusal(key):
        if len(waits) == 2:
            write_keys(tmp_path, "second")
        return (400, "ExpiredToken") if key == "first" else None

    data = loaders.load(f"{URL}/lm", tmp_path)
    server.refusal = refusal
    assert lengths(data) == [2, 3] and server.keys[-1] == "second"


def test_wrong_keys_are_reported_at_once_and_new_ones_need_no_new_process(server, waits, tmp_path):
    server.refusal = lambda key: (403, "InvalidAccessKeyId") if key == "first" else None
    with pytest.raises(InputError, match=r"InvalidAccessKeyId.*the credentials"):
        loaders.load(f"{URL}/lm", tmp_path)
    write_keys(tmp_path, "second")
    assert lengths(loaders.load(f"{URL}/lm", tmp_path)) == [2, 3] and not waits


def test_a_server_that_is_away_is_waited_for_only_if_it_has_worked(server, waits, tmp_path):
    data = loaders.load(f"{URL}/lm", tmp_path)
    pickled = pickle.dumps(data)
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="Could not connect"):
        loaders.load(f"{URL}/lm", tmp_path)
    assert not waits
    for read in (lambda: lengths(data), lambda: pickle.loads(pickled)):
        with pytest.raises(InputError, match=r"Could not connect.*lasted 300 s"):
            read()


def test_a_reader_needs_no_right_to_list(server, artifact, waits, tmp_path):
    for name in ("", "@v1", f"@{artifact.name}", f"/{artifact.name}"):
        data = pickle.loads(pickle.dumps(loaders.load(f"{URL}/lm{name}", tmp_path)))
        assert (data.version, lengths(data)) == (artifact.name, [2, 3])
    with pytest.raises(InputError, match=r"ListBucket.*all 16 digits"):
        loaders.load(f"{URL}/lm@{artifact.name[:8]}", tmp_path)
    assert not waits


def test_a_public_bucket_is_read_without_keys(server, tmp_path):
    (tmp_path / "keys").unlink()
    assert lengths(loaders.load(f"{URL}/lm", tmp_path)) == [2, 3]
    assert set(server.keys) == {None}


def test_an_object_of_any_size_arrives_whole_in_parts(server, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "_PART_BYTES", 4)
    for size in range(10):
        server.objects["file"] = bytes(range(size))
        Bucket(URL).download("file", tmp_path / "file")
        assert (tmp_path / "file").read_bytes() == bytes(range(size))


def test_no_transfer_takes_the_crt_client_where_boto3_would_choose_it(
    server, tmp_path, monkeypatch
):
    from boto3.s3 import transfer

    is_fit = SimpleNamespace(s3=SimpleNamespace(is_optimized_for_system=lambda: True))
    monkeypatch.setattr(transfer, "HAS_CRT", True)
    monkeypatch.setattr(transfer, "has_minimum_crt_version", lambda version: True)
    monkeypatch.setattr(transfer, "awscrt", is_fit, raising=False)
    monkeypatch.setattr(transfer, "create_crt_transfer_manager", pytest.fail, raising=False)
    assert transfer._should_use_crt(transfer.TransferConfig())
    Bucket(URL).upload(tmp_path / "keys", "copy")
    Bucket(URL).download("copy", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "keys").read_bytes()
