"""numba compilation that also works in a read-only installation."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel[Function: Callable](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit`, which caches the machine code on disk if a cache directory is writable.

    :param options: Keyword arguments of `numba.njit`, such as `fastmath`.
    """

    def compile_function(function: Function) -> Function:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba found no writable cache directory
            return njit(**options)(function)

    return compile_function
