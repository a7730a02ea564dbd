"""How kernels are compiled.

The cache notices an edit to a kernel's own file, to its constants, and to the file of each helper
that its module imports by name. Such a helper must take no constants from elsewhere.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import entrypoints

from corpusmill.tokenizers.fast.kernel_cache import use_kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

int64: Any = np.int64  # numba compiles a helper anew for each type of argument, and each constant
unsigned: Any = np.uint64  # as an index, it saves numba the test for a negative one

# Kernels allocate nothing, so they can do without reference counts, which cost more than a lookup.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}

_TYPES = vars(numba.types) | {"Text": numba.types.Array(numba.uint8, 1, "C", readonly=True)}


def kernel(spelled: str, **names: Any) -> Callable[[Function], Function]:
    """Compile now, or load what an earlier process compiled. `u1[]` is a contiguous array."""
    signature = eval(spelled.replace("[]", "[::1]"), _TYPES | names)  # as numba does

    def compiled(function: Function) -> Function:
        _skip_extensions()
        dispatcher = numba.njit(**_OPTIONS)(function)
        use_kernel_cache(dispatcher, (_OPTIONS, _HELPER_OPTIONS))
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compiled


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def _skip_extensions() -> None:
    """Keep numba from importing other packages' extensions, which takes most of a second."""
    entrypoints._already_initialized = True
