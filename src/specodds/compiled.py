"""The settings with which every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from specodds.compiler import Kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: _Function) -> _Function:
    """Compile once, keep the result on disk, and run without the GIL."""
    return _compile(function)


def inner_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, so it does without reference counting and compiles faster."""
    return _compile(function, _nrt=False)


def scalar_kernel(function: _Function) -> _Function:
    """An inner kernel whose loops gain nothing when LLVM vectorises them, so it is spared the attempt."""
    return _compile(function, vectorises=False, _nrt=False)


def inlined_kernel(function: _Function) -> _Function:
    """An inner kernel that is always inlined, so that the loop about it can vectorise."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: _Function, vectorises: bool = True, **options: Any) -> _Function:
    settings = {"fastmath": _FAST_MATH, "error_model": "numpy"}
    return cast(_Function, Kernel(function, settings | options, vectorises))
