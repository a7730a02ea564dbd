"""Compiled kernels on disk, each in one file that is named by all that decides its code.

numba's own cache numbers its files without a lock, so two nodes that share it can be given each
other's machine code, and it fails for ever on a damaged file. numba has no public way to
replace it. Each private name stands in one function here, and tests/tokenizers/test_kernel_cache.py
fails if numba changes it.
"""

import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import is_jitted

from corpusmill.files import read_checked_bytes, write_checked_bytes
from corpusmill.keys import short_digest
from corpusmill.user_cache import cache_folder


def use_kernel_cache(dispatcher: Any, options: object) -> None:
    """Give a function that numba has yet to compile our cache. `options` are the compiler's."""
    dispatcher._cache = _KernelCache(dispatcher.py_func, options)


class _KernelCache(NullCache):
    """Takes the place of numba's cache for one function. A damaged file counts as missing."""

    def __init__(self, function: Callable[..., Any], options: object) -> None:
        self._function, self._options = function, options

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = read_checked_bytes(self._path(sig, target_context))
        except OSError:
            return None
        if content is None:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Such code holds addresses that are valid only in this process.
        if not cres.library.has_dynamic_globals:
            with suppress(OSError):
                write_checked_bytes(self._path(sig, cres.target_context), dumps(cres._reduce()))

    def _path(self, signature: Any, context: Any) -> Path:
        function = self._function
        causes = (
            context.codegen().magic_tuple(),  # the system, the CPU's model and its features
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
            (self._options, str(signature)),
            _sources(function),
            _constants(function),
        )
        name = f"{function.__module__}.{function.__name__}-{short_digest(repr(causes).encode())}"
        return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder()) / "kernels" / name


def _sources(function: Callable[..., Any]) -> list[bytes]:
    """Return the function's own file, and those of the helpers that its module imports."""
    helpers = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    files = dict.fromkeys(map(inspect.getfile, [function, *helpers]))
    return [Path(file).read_bytes() for file in files]


def _constants(function: Callable[..., Any]) -> dict[str, str]:
    """Return the module's numbers and arrays, imported ones too, which numba puts into the code."""
    constants = {}
    for name, value in function.__globals__.items():
        if isinstance(value, np.ndarray):
            constants[name] = f"{value.dtype} {value.shape} {short_digest(value.tobytes())}"
        elif _is_plain(value):
            constants[name] = repr(value)
    return constants


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | np.generic)
