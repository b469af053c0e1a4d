"""Numba's compiler and cache, spared the work that no kernel needs.

Numba turns every function into machine code with wrappers for Python and C, does so again for each constant
that it is called with, and optimises it anew inside each caller. Here a kernel that a kernel calls is only
translated, once, and the kernel that Python calls is optimised as a whole. All use of Numba's internals is in
this file."""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from specodds.progress import LOG, compiling


class _EntryLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Callees become private, so that LLVM may drop their unused arguments and fold the constant ones."""
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN8specodds"):
                function.linkage = "internal"
        super()._optimize_final_module()


class _CalleeLibrary(JITCodeLibrary):
    """Is only ever linked into others."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with compiling(), _without_collecting():
            return super().compile_extra(function)


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True
        return super().compile_extra(function)


class _Callee(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        """With no machine code to stand for it, its description does."""
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)


class _Cache(FunctionCache):
    """Numba's own notices a change only to the kernel's file, and not to what it takes from others."""

    def __init__(self, function: Callable[..., Any], stamp: bytes) -> None:
        super().__init__(function)
        self._stamp = stamp

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), self._stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would also import all that it needs for compiling
        try:
            return self._load_overload(signature, context)
        except Exception:  # the files are damaged, or name a type that has gone since
            self.flush()
            return None


class Kernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_EntryCompiler)

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    def compile(self, signature: Any) -> Any:
        if not self.overloads:  # only now are all of its callees defined
            try:
                self._cache = _Cache(self.py_func, self._stamp)
            except RuntimeError:  # Numba found no folder to write to, as in a read-only container
                _say_uncached()
        return super().compile(signature)

    @property
    def _numba_type_(self) -> types.Dispatcher:
        """What another kernel sees of this one."""
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> _Callee:
        return _Callee(self.py_func, targetoptions=self.targetoptions, pipeline_class=_CalleeCompiler)

    @cached_property
    def _stamp(self) -> bytes:
        """A digest of its source and options, and of the kernels, constants and types that it uses."""
        function = self.py_func
        digest = hashlib.sha256(_digest_of(__file__) + _digest_of(function.__code__.co_filename))
        digest.update(
            repr(self.targetoptions | {"fastmath": sorted(self.targetoptions["fastmath"])}).encode()
        )
        for used in (
            *map(function.__globals__.get, _names(function.__code__)),
            *function.__annotations__.values(),
        ):
            if isinstance(used, Kernel):
                digest.update(used._stamp)
            elif isinstance(used, np.ndarray):
                digest.update(used.tobytes())
            elif isinstance(used, int | float | tuple | np.number):
                digest.update(repr(used).encode())
            elif (module := getattr(used, "__module__", "")).startswith("specodds."):  # a type or intrinsic
                digest.update(_digest_of(sys.modules[module].__file__))
        return digest.digest()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _digest_of(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects. Looking for garbage among them would add a seventh."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _say_uncached() -> None:
    LOG.warning(
        "specodds: Compiled code cannot be kept, as neither the installation nor HOME is writable, so every "
        "run compiles anew. Set NUMBA_CACHE_DIR to a writable folder."
    )
