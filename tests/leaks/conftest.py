import pytest

from tests.leaks.searching import FolderBucket


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder that `corpusmill push` fills."""
    monkeypatch.setattr("corpusmill.store.push.Bucket", lambda _: FolderBucket(tmp_path / "bucket"))
    return tmp_path / "bucket"
