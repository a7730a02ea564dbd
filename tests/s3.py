"""A real S3 server on loopback, and a proxy before it that is slow or breaks connections."""

import http.client
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
BUCKET = "bucket"


def is_installed():
    return bool(shutil.which("weed"))


@contextmanager
def seaweed(folder):
    """Yields its port."""
    import boto3
    from botocore.config import Config

    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = iter([probe.getsockname()[1] for probe in probes])
    own = {
        f"-{x}.{kind}": next(ports)
        for x in ("master", "volume", "filer", "s3")
        for kind in ("port", "port.grpc")
    }
    words = [
        "weed",
        "server",
        "-s3",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-volume.max=100",
    ]
    words += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        *(f"{flag}={port}" for flag, port in own.items()),
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            words, cwd=folder, env=os.environ | ENVIRONMENT, stdout=log, stderr=log
        )
    try:
        url, config = (
            f"http://127.0.0.1:{own['-s3.port']}",
            Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=url,
            aws_access_key_id="test",
            aws_secret_access_key="test",
            config=config,
        )
        deadline = time.monotonic() + 60
        while True:
            with suppress(Exception):
                client.create_bucket(Bucket=BUCKET)
            with suppress(Exception):
                client.put_object(Bucket=BUCKET, Key="ready", Body=b"1" * 5000)
                break
            assert server.poll() is None and time.monotonic() < deadline, (
                folder / "log"
            ).read_text()[-2000:]
            time.sleep(0.2)
        yield own["-s3.port"]
    finally:
        server.kill()
        server.wait()


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` may return "cut" or "garbled", or wait."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.requests, self.fault = port, [], lambda method, path: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, request, address):
        """A client that was killed leaves a broken pipe."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(sent := self.rfile.read(size)) < size:
            return
        fault = self.server.fault(self.command, self.path)
        target = http.client.HTTPConnection("127.0.0.1", self.server.target)
        target.request(
            self.command, self.path, sent, {k: v for k, v in self.headers.items() if k != "Expect"}
        )
        answer = target.getresponse()
        body = answer.read()
        target.close()
        self.server.requests.append((self.command, self.path, len(body)))
        if fault == "garbled" and body:
            body = body[:-1] + bytes([body[-1] ^ 1])
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding" and "checksum" not in name.lower():
                self.send_header(name, value)
        if answer.getheader("Content-Length") is None:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = fault == "cut"

    do_DELETE = do_GET = do_HEAD = do_PUT = do_POST = forward

    def log_message(self, *arguments):
        pass
