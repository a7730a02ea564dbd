"""What the user is told when the hub refuses a tokenizer. A server on loopback plays the hub."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from corpusmill.planning.pretrained import from_hub
from loaders import InputError

COMMIT = "a" * 40
LOG_IN = "Access to model lab/model is restricted. Please log in."


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        status, code, message, listed = self.server.refusal
        headers, body = {"X-Error-Code": code, "X-Error-Message": message}, {"error": message}
        if listed and self.path.startswith("/api/"):  # a gated model's list of files is public
            status, headers = 200, {}
            body = {"id": "lab/model", "sha": COMMIT, "siblings": [{"rfilename": "tokenizer.json"}]}
            if "/tree/" in self.path:
                body = [{"type": "file", "path": "tokenizer.json", "size": 2, "oid": COMMIT}]
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    ("status", "code", "message", "cure"),
    [
        (401, "GatedRepo", LOG_IN, "hf auth login"),
        (403, "GatedRepo", "You are not in the authorized list.", "ask for access"),
        (403, "Other", "Enable access to gated repositories in your token.", "HF_TOKEN"),
        (404, "RevisionNotFound", "Invalid rev id.", "Check the name, the revision"),
    ],
)
def test_the_hubs_whole_reason_comes_with_the_cure(
    hub, tmp_path, status, code, message, cure, listed
):
    hub.refusal = status, code, message, listed
    with pytest.raises(InputError, match=f"'lab/model'.*{message}.*{cure}"):
        from_hub("lab/model", None, tmp_path / "cache")
