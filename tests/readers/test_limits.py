"""The real limits, in a process that would be stopped if it held what it is given."""

import gzip
import json
import subprocess
import sys

import pytest

from corpusmill import readers
from corpusmill.readers import limits
from tests.readers.reading import corpus, locate, write

CAPPED = """
import json, os, resource, sys
from pathlib import Path
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its default reserves 1 GB at once
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
from loaders.errors import InputError
from tests.readers.reading import corpus, texts
for format, name, keys in json.loads(sys.argv[2]):
    try:
        print(len(texts(corpus(format, name, **keys), Path(sys.argv[1]))), "rows")
    except InputError as error:
        print(error)
"""
UNIT = b'<tmx><body><tu><tuv xml:lang="de"><seg>'


def endless(start, filler):
    """Four gigabytes in a small file."""
    return gzip.compress(start) + gzip.compress(filler * ((8 << 20) // len(filler))) * 512


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_rows_past_a_limit_are_refused_under_a_cap_on_memory(tmp_path, pytestconfig):
    large, deep = "over the limit of 200 MB", "deeper than the limit of 100"
    place, field = {"columns": {"de": 0}}, {"columns": {"de": "t"}}
    line = endless(b"", b"a")
    cases = [
        ("lines", line, {}, large),
        ("documents", line, {}, large),
        ("leipzig", line, {}, large),
        ("tsv", line, place, large),
        ("jsonl", line, field, large),
        ("csv", endless(b'"', b"a" * 99_999 + b"\n"), place | {"delimiter": ","}, large),
        ("tmx", endless(UNIT, b"a"), {}, large),
        ("tmx", endless(UNIT, b"<hi>"), {}, deep),
        ("tmx", endless(UNIT + b"<!--", b"a"), {}, "over the limit of 10 MB"),
        ("jsonl", gzip.compress(b'{"t":' + b"[" * 10**7, 1), field, deep),
        ("jsonl", gzip.compress(b'{"t":[' + b"{}," * 11 * 10**6, 1), field, "10,000,000 commas"),
    ]
    write(tmp_path, {f"{n}.gz": case[1] for n, case in enumerate(cases)})
    jobs = json.dumps([(case[0], f"{n}.gz", case[2]) for n, case in enumerate(cases)])
    command = [sys.executable, "-c", CAPPED, tmp_path, jobs]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr
    for n, (case, message) in enumerate(zip(cases, done.stdout.splitlines(), strict=True)):
        assert f"{n}.gz" in message and case[3] in message


@pytest.mark.parametrize(
    ("format", "frame", "keys"),
    [
        ("documents", b"%s", {}),
        ("lines", b"%s\n", {}),
        ("csv", b't\n"%s"\n', {"columns": {"de": "t"}}),
        ("jsonl", b'{"t": "%s"}\n', {"columns": {"de": "t"}}),
    ],
)
def test_a_book_of_50_mb_is_ordinary(tmp_path, format, frame, keys):
    book = b"It was late, and the road to the mill was long..." * 1_021_000
    write(tmp_path, {"book": frame % book})
    model = corpus(format, "book", **keys)
    [block] = readers.read(model, locate(model, tmp_path)[0].files, ["de"])
    assert block.texts[0][0].as_buffer() == book
    (tmp_path / "book").unlink()


def test_a_long_file_comes_in_bounded_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    write(tmp_path, {"a": "word\n" * 5000 + "\n" * 5000 + "end\n"})
    for model in corpus("lines", "a"), corpus("csv", "a", columns={"de": 0}):
        blocks = list(readers.read(model, {"data": tmp_path / "a"}, ["de"]))
        assert sum(len(block.lines) for block in blocks) == 10_001
        assert max(len(block.lines) for block in blocks) <= 1000
