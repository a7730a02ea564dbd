"""What encoding costs a process: imports, threads and memory."""

import pickle
import subprocess
import sys

import pytest

from tests.tokenizers.structures import engine_of

START = """
import os, pickle, re, sys
import pyarrow as pa
from corpusmill.tokenizers import encode
from loaders.text.engines import open_engine
engines = [open_engine(files) for files in pickle.load(sys.stdin.buffer)]
def column(text): return pa.array([text], pa.large_string())
def status(key): return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def printed(code, names):
    files = pickle.dumps([dict(engine_of(name).files) for name in names])
    command = [sys.executable, "-c", START + code]
    return subprocess.run(command, input=files, stdout=subprocess.PIPE, check=True).stdout.split()


@needs_proc
def test_little_text_needs_no_numba_and_loading_the_kernels_starts_no_thread():
    code = """
for engine in engines:
    encode.slow_reason(engine), encode.encoder(engine, 1000)(column("der Bäcker"), "de")
print("numba" in sys.modules)
threads = status("Threads")
import awkward, gigatoken.gigatoken_rs, corpusmill.tokenizers.fast.cache  # as a fork server does
print("numba" in sys.modules, status("Threads") <= threads)
"""
    assert printed(code, ["gpt2", "t5", "sp-unigram", "words"]) == [b"False", b"True", b"True"]


@pytest.mark.slow
@needs_proc
def test_a_long_row_without_spaces_takes_a_small_multiple_of_its_size():
    """These vocabularies give nearly an id a byte, which alone is four times the row."""
    code = """
import ctypes
words = ["中文", "文", "中", "文，", "中。", "ก"]
row = column("".join(words[n * n % 1009 % 6] for n in range(900_000)))
for engine in engines:
    encoder = encode.encoder(engine, 10**9)
    encoder(column("".join(words)), None)
    pa.default_memory_pool().release_unused(), ctypes.CDLL(None).malloc_trim(0)
    open("/proc/self/clear_refs", "w").write("5")  # forget the peak so far
    before = status("VmRSS")
    encoder(row, None)
    print((status("VmHWM") - before) * 1024 // row.nbytes)
"""
    names = ["llama3", "sp-mistral", "sp-unigram-nfkc", "t5", "bert"]
    multiples = dict(zip(names, map(int, printed(code, names)), strict=True))
    assert multiples.pop("bert") < 32  # each character is a part, with offsets of its own
    assert max(multiples.values()) < 18, multiples
