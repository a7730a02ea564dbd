"""Calling an edit on a list of texts, and calling its oracle in the peers' Python."""

import json
import os
import subprocess

import pyarrow as pa
import pytest

from tests.building import ROOT


def edited(edit, texts, lang="en"):
    """The texts lie in the middle of a larger array, as a shard's do."""
    column = pa.array(["before a@b.org 8.8.", *texts, "8.8 after."], pa.large_string())[1:-1]
    result = edit.apply(column, lang)
    result.validate(full=True)
    assert result.type == column.type
    return result.to_pylist()


def by_peer(module, pages, folder):
    """Return what a script of benchmarks/peers says of the pages."""
    if not (python := os.environ.get("CORPUSMILL_PEERS")):
        pytest.skip("needs CORPUSMILL_PEERS, a Python that has datatrove")
    (folder / "pages.json").write_text(json.dumps(pages))
    command = [python, "-m", f"benchmarks.peers.{module}", folder / "pages.json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, timeout=600))
