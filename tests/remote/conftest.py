"""Every client is given a server on loopback and dummy keys, and looks for no other keys."""

import json
import os
from types import SimpleNamespace

import pytest

from corpusmill.remote import buckets
from loaders.format import bucket
from tests import s3
from tests.remote.servers import SECRET, BucketHandler, HubHandler, Server

os.environ["NO_GCE_CHECK"] = "true"  # Google's library reads this as it is imported

HOMES = {"s3": "s3://bucket", "gs": "gs://bucket", "hf": "hf://datasets/owner/name"}


@pytest.fixture
def connected(tmp_path, monkeypatch):
    """connected(url) points all three clients at that server."""

    def connect(url):
        for name in [x for x in os.environ if x.startswith(("AWS_", "GOOGLE_", "HF_"))]:
            monkeypatch.delenv(name)
        for name, value in {
            **s3.ENVIRONMENT,
            **dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN"], SECRET),
            **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
            **dict.fromkeys(["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT"], url),
            # A request for any other host ends at this server too.
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], url),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1,localhost"),
            **dict.fromkeys(["CLOUDSDK_CONFIG", "HF_HOME"], tmp_path / "no settings"),
            "AWS_MAX_ATTEMPTS": 1,
            "BOTO_CONFIG": os.devnull,
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        files = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        buckets.GoogleBucket("gs://bucket").forget_client()

    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses))
    monkeypatch.setattr(bucket, "time", clock)
    yield connect
    from huggingface_hub import close_session

    close_session()  # it has this test's proxy


@pytest.fixture
def server(request, connected):
    """A stub of the service that the test is parametrized with, or else of S3."""
    scheme = getattr(request, "param", "s3")
    with Server(HubHandler if scheme == "hf" else BucketHandler, HOMES[scheme]) as server:
        connected(server.url)
        yield server
        server.shutdown()


@pytest.fixture
def google_key(server, tmp_path, monkeypatch):
    """The key of a made-up service account, whose tokens come from the stub."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "test@example.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{server.url}/token", "project_id": "p"}
    (path := tmp_path / "key.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    return path
