"""What was recorded with each release. The folders `format1` and `format2` are never changed.

`format1` comes from commit dbc8c22, and also holds that release's demo with five states of it.
`format2` comes from commit 44f22c4, as does `later_states.json.gz`, which has more states of it.
"""

import gzip
import json
from pathlib import Path

import pytest

FOLDERS = sorted(Path(__file__).parent.glob("format[0-9]"))


def recorded(kind):
    """Return a test case (store, name, record) for each of the "contents" or "states"."""
    files = [(folder, folder / f"{kind}.json.gz") for folder in FOLDERS]
    if kind == "states":
        files.append((FOLDERS[1], Path(__file__).with_name("later_states.json.gz")))
    return [
        pytest.param(folder / "store", name, record, id=f"{folder.name}-{name}")
        for folder, file in files
        for name, record in json.loads(gzip.decompress(file.read_bytes())).items()
    ]
