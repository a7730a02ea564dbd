"""Small servers on loopback that play a bucket of S3's or Google's, and Hugging Face's hub."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import pytest

SECRET = "dummy0secret0value"  # every key, token and signature of these tests
PAGE = 3  # entries of a listing

every_service = pytest.mark.parametrize("server", ["s3", "gs", "hf"], indirect=True)
on_google = pytest.mark.parametrize("server", ["gs"], indirect=True)
on_the_hub = pytest.mark.parametrize("server", ["hf"], indirect=True)


class Server(ThreadingHTTPServer):
    """`before(key)` is called as a file is asked for. It may return "cut", or an HTTP status."""

    def __init__(self, handler, home):
        super().__init__(("127.0.0.1", 0), handler)
        self.home, self.url = home, f"http://127.0.0.1:{self.server_port}"
        self.files, self.commits, self.before = {}, {}, lambda key: None
        self.fetched, self.listed, self.logins = [], [], set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, files):
        self.files |= {k: v.encode() if isinstance(v, str) else v for k, v in files.items()}

    def handle_error(self, request, address):
        """A client that has given up leaves a broken pipe."""


def hashed(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        parts = urlsplit(self.path)
        self.server.logins.add(self.headers["Authorization"])
        self.route(unquote(parts.path), dict(parse_qsl(parts.query)))

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=None, is_cut=False):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if is_cut else body)
        self.close_connection = is_cut

    def send_file(self, key, content, is_cut):
        self.server.fetched.append(key)
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return self.answer(200, content, is_cut=is_cut)
        first, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
        if first >= len(content):
            return self.answer(416, "<Error><Code>InvalidRange</Code></Error>")
        headers = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
        self.answer(206, content[first : last + 1], headers, is_cut)

    def log_message(self, *_):
        pass


class BucketHandler(_Handler):
    def do_POST(self):
        """Give Google's client a token."""
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.before("token"):
            return self.answer(400, json.dumps({"error": "invalid_grant"}))
        self.answer(200, json.dumps({"access_token": SECRET, "expires_in": 3600}))

    def route(self, path, query):
        bucket, _, key = path[1:].partition("/")
        if bucket != "bucket":
            return self.refuse(404, "NoSuchBucket")
        if "list-type" in query:
            return self.send_listing(query)
        if isinstance(fault := self.server.before(key), int):
            return self.refuse(fault, "AccessDenied" if fault == 403 else "SlowDown")
        if (content := self.server.files.get(key)) is None:
            return self.refuse(404, "NoSuchKey")
        if self.headers["If-Match"] not in (None, f'"{hashed(content)}"'):
            return self.refuse(412, "PreconditionFailed")
        self.send_file(key, content, fault == "cut")

    def send_listing(self, query):
        prefix, entries = query.get("prefix", ""), {}
        self.server.listed.append(prefix)
        for key, content in sorted(self.server.files.items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                folder = f"<Prefix>{quote(f'{prefix}{name}/')}</Prefix>"
                entries[f"{name}/"] = f"<CommonPrefixes>{folder}</CommonPrefixes>"
            elif key.startswith(prefix):
                entries[key] = (
                    f"<Contents><Key>{quote(key)}</Key><Size>{len(content)}</Size>"
                    f'<ETag>"{hashed(content)}"</ETag></Contents>'
                )
        end = int(query.get("continuation-token", 0)) + PAGE
        body = "".join(list(entries.values())[end - PAGE : end])
        body += f"<IsTruncated>{str(end < len(entries)).lower()}</IsTruncated>"
        body += f"<NextContinuationToken>{end}</NextContinuationToken>"
        self.answer(
            200, f"<ListBucketResult><EncodingType>url</EncodingType>{body}</ListBucketResult>"
        )

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>No</Message></Error>")


class HubHandler(_Handler):
    """It has one repository. As on the hub, a file is fetched from a signed address elsewhere."""

    def route(self, path, query):
        server = self.server
        if found := re.fullmatch(r"/api/(?:datasets|models)/owner/name(?:/revision/(.+))?", path):
            commit = found[1] if found[1] in server.commits else hashed(repr(server.files).encode())
            if found[1] not in (None, "main", "refs/convert/parquet", commit):
                return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
            server.commits.setdefault(commit, dict(server.files))
            return self.answer(200, json.dumps({"id": "owner/name", "sha": commit}))
        if found := re.fullmatch(r"/api/\w+/owner/name/tree/(\w+)/?(.*)", path):
            return self.send_listing(server.commits[found[1]], found[2], query)
        if found := re.fullmatch(r"(?:/datasets)?/owner/name/resolve/(\w+)/(.+)", path):
            content = server.commits[found[1]][found[2]]
            elsewhere = server.url.replace("127.0.0.1", "localhost")
            headers = {
                "Location": f"{elsewhere}/cdn/{found[1]}/{quote(found[2])}?Signature={SECRET}",
                "X-Repo-Commit": found[1],
                "X-Linked-Etag": f'"{hashed(content)}"',
                "X-Linked-Size": len(content),
            }
            return self.answer(302, headers=headers)
        if found := re.fullmatch(r"/cdn/(\w+)/(.+)", path):
            if isinstance(fault := server.before(found[2]), int):
                return self.answer(fault)
            return self.send_file(found[2], server.commits[found[1]][found[2]], fault == "cut")
        self.answer(404, headers={"X-Error-Code": "RepoNotFound"})

    def send_listing(self, files, folder, query):
        prefix, entries = f"{folder}/" if folder else "", {}
        self.server.listed.append(prefix)
        for key, content in sorted(files.items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash:
                entries[name] = {"type": "directory", "path": prefix + name, "oid": "0"}
            if key.startswith(prefix) and (not slash or query["recursive"].lower() == "true"):
                entries[key] = {"type": "file", "path": key, "size": len(content)}
                entries[key]["oid"] = hashed(content)
        if not entries:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        end = int(query.get("cursor", 0)) + PAGE
        following = (
            f"{self.server.url}{urlsplit(self.path).path}?{urlencode(query | {'cursor': end})}"
        )
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(entries) else {}
        self.answer(200, json.dumps(list(entries.values())[end - PAGE : end]), headers)
