"""The settings with which every Numba kernel is compiled."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_GENERATION = 3
"""Raise it when a type that kernels take is renamed, or a kernel changes that another file's kernel calls.
Numba fails on the files of the one, and does not notice the other."""


def kernel(function: _Function) -> _Function:
    """Compile once, keep the result on disk, and run without the GIL."""
    return _compile(function)


def inner_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing and is called in hot loops, so it does without reference counting."""
    return _compile(function, _nrt=False)


def inlined_kernel(function: _Function) -> _Function:
    """An inner kernel that is always inlined, so that the loop about it can vectorise."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: _Function, **options: Any) -> _Function:
    function.__qualname__ += f"_{_GENERATION}"  # which names its files
    compiler = partial(njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)
    try:
        return cast(_Function, compiler(cache=True)(function))
    except RuntimeError:  # Numba found no folder to write to, as in a read-only container
        _say_uncached()
        return cast(_Function, compiler(cache=False)(function))


@cache
def _say_uncached() -> None:
    logging.getLogger("specodds").warning(
        "specodds: Compiled code cannot be kept, as neither the installation nor HOME is writable, so every "
        "run compiles anew. Set NUMBA_CACHE_DIR to a writable folder."
    )
