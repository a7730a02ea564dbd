"""A compiled kernel is used again only where it is right."""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import entrypoints
from numba.core.codegen import JITCPUCodegen
from numba.core.errors import TypingError

SOURCE = """
from corpusmill.tokenizers.fast.compiling import helper, kernel
from tiny_constants import FACTOR, TERMS

@helper
def scaled(number):
    return number * FACTOR

@kernel("i8(i8)")
def tiny(number):
    return scaled(number) + TERMS[0]
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """define() runs the module anew, and returns tiny(10) and whether it had to be compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def run(source=SOURCE, factor=2, term=1, folder="checkout"):
        constants = SimpleNamespace(FACTOR=factor, TERMS=np.array([term]))
        monkeypatch.setitem(sys.modules, "tiny_constants", constants)
        path = tmp_path / folder / "tiny.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        tiny = runpy.run_path(path, run_name="tiny")["tiny"]
        return tiny(10), not tiny.stats.cache_hits

    return run


def test_equal_source_is_compiled_once_wherever_it_lies(define):
    assert define() == (21, True)
    assert define(folder="another checkout") == (21, False)


def test_an_edit_to_a_helper_or_to_an_imported_constant_is_noticed(define):
    assert define() == (21, True)
    assert define(SOURCE.replace("number * FACTOR", "number - FACTOR")) == (9, True)
    assert define(factor=3) == (31, True)
    assert define(term=5) == (25, True)


def test_an_edit_to_an_imported_helper_is_noticed(define, tmp_path, monkeypatch):
    def with_helper(result):
        path = tmp_path / "shifting.py"
        path.write_text(f"{SOURCE.splitlines()[1]}\n@helper\ndef shifted(n):\n    return {result}")
        monkeypatch.setitem(sys.modules, "shifting", SimpleNamespace(**runpy.run_path(path)))
        return define("from shifting import shifted" + SOURCE.replace("TERMS[0]", "shifted(1)"))

    assert [with_helper("n + 1"), with_helper("n + 2")] == [(22, True), (23, True)]


def test_each_kind_of_cpu_has_code_of_its_own(define, monkeypatch):
    assert define() == (21, True)
    own = JITCPUCodegen.magic_tuple
    with monkeypatch.context() as patch:
        patch.setattr(JITCPUCodegen, "magic_tuple", lambda self: (*own(self)[:2], "+another"))
        assert [define(), define()] == [(21, True), (21, False)]
    assert define() == (21, False)


def test_a_damaged_file_is_compiled_again(define, tmp_path):
    define()
    [path] = (tmp_path / "cache/kernels").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:500], whole[:500] + bytes(500) + whole[1000:]):
        path.write_bytes(damaged)
        assert [define(), define()] == [(21, True), (21, False)]


def test_a_kernel_runs_where_no_cache_can_be_written(define, tmp_path):
    (tmp_path / "cache").write_text("a file, so no folder can be made here")
    assert [define(), define()] == [(21, True), (21, True)]


def test_numba_looks_for_no_extensions_of_other_packages(define, monkeypatch):
    """This fails if numba renames the private flag that we set."""
    searches = []

    def entry_points():
        searches.append("extensions")
        return SimpleNamespace(select=lambda **_: [])

    monkeypatch.setattr(entrypoints.importlib_metadata, "entry_points", entry_points)
    monkeypatch.setattr(entrypoints, "_already_initialized", False)
    assert (define(), searches) == ((21, True), [])
    monkeypatch.setattr(entrypoints, "_already_initialized", False)
    entrypoints.init_all()
    assert searches == ["extensions"]


def test_a_kernel_has_no_reference_counts(define):
    """This fails if numba renames or ignores the private option that turns them off."""
    allocating = "import numpy as np\n" + SOURCE.replace("TERMS[0]", "len(np.empty(number))")
    with pytest.raises(TypingError, match="empty"):
        define(allocating)
