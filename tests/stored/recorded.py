"""What was recorded with each release. The folders `format1` and `format2` are never changed.

`format1` comes from commit dbc8c22, and also holds that release's demo with five states of it.
`format2` comes from commit 44f22c4.
"""

import gzip
import json
from pathlib import Path

import pytest

FOLDERS = sorted(Path(__file__).parent.glob("format[0-9]"))


def recorded(kind):
    """Return a test case (store, name, record) for each of the "contents" or "states"."""
    return [
        pytest.param(folder / "store", name, record, id=f"{folder.name}-{name}")
        for folder in FOLDERS
        for name, record in json.loads(
            gzip.decompress((folder / f"{kind}.json.gz").read_bytes())
        ).items()
    ]
