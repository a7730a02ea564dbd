import pytest

from corpusmill.readers import limits
from tests.readers import reading


@pytest.fixture
def read(tmp_path):
    """Write one file, and give its rows as (line, text, ...)."""

    def read(format, content, name="data", only=None, **keys):
        reading.write(tmp_path, {name: content})
        return reading.numbered(reading.corpus(format, name, **keys), tmp_path, only)

    return read


@pytest.fixture(params=[3, limits.BLOCK_BYTES], ids=["tiny-blocks", "usual-blocks"])
def any_block_size(request, monkeypatch):
    """Tiny blocks put a boundary inside every character, line ending and row."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", request.param)
