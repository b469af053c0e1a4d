"""Numba's compiler and cache, spared the work that no kernel needs.

Numba turns every function into machine code with wrappers for Python and C, does so again for each constant
that it is called with, and optimises it anew inside each caller. Here each kernel is translated once, and
only one that Python calls is optimised, as a whole. These classes rest on Numba's internals."""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from specodds.progress import LOG, compiling

_NEEDLESS = {"with_lifting", "inline_closure_likes", "nopython_rewrites"}
"""Numba's passes for `with`, comprehensions and array expressions, which kernels do without."""


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up. Numba would run most of the optimiser here, and all of it again later."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.add_instruction_combine_pass()
                passes.add_refprune_pass()  # counting references in a loop would keep it from vectorising
                passes.run(function, self._codegen._pass_builder())


class _Translation(_Library):
    """A kernel in LLVM's language, which is only ever linked into a `_Program`."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Program(_Library):
    """A kernel that Python calls, with all its callees."""

    vectorises = True

    def _optimize_final_module(self) -> None:
        """Kernels become private, so that LLVM may drop their unused arguments and fold the constant ones."""
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN8specodds"):
                function.linkage = "internal"
        if self.vectorises:
            super()._optimize_final_module()
        else:
            passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
            passes.run(self._final_module, builder)


class _Translator(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Translation(self.state.targetctx.codegen(), function.__qualname__)
        flags = self.state.flags
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, text) for step, text in pipeline.passes if step.name() not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


class _Callee(CPUDispatcher):
    """A kernel as other kernels see it."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        """With no machine code to stand for it, its description does."""
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)

    def as_program(self, vectorises: bool, arguments: tuple[Any, ...], _return_type: None) -> Any:
        with compiling(), _without_collecting(), _remembering_signatures():
            self.compile(arguments)
            result: Any = self.overloads[arguments]
            description, environment = result.fndesc, result.environment
            context = result.target_context.subtarget(environment=environment, fndesc=description)
            program = _Program(context.codegen(), description.qualname)
            program.vectorises = vectorises
            program.enable_object_caching()
            program.add_linking_library(result.library)
            with context.push_code_library(program):
                context.create_cpython_wrapper(program, description, environment, result.call_helper, True)
            entry = context.get_executable(program, description, environment)
            return result._replace(library=program, entry_point=entry, metadata={})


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
    def __init__(self, function: Callable[..., Any], options: dict[str, Any], vectorises: bool) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True})
        self._vectorises = vectorises

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    def compile(self, signature: Any) -> Any:
        if not self.overloads:  # only now are all of its callees defined
            self._compiler.compile = partial(self._callee.as_program, self._vectorises)
            try:
                self._cache = _Cache(self.py_func, self._stamp)
            except RuntimeError:  # Numba found no folder to write to, as in a read-only container
                _say_uncached()
        return super().compile(signature)

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> _Callee:
        return _Callee(self.py_func, targetoptions=self.targetoptions, pipeline_class=_Translator)

    @cached_property
    def _stamp(self) -> bytes:
        """A digest of its source and options, and of the kernels, constants and types that it uses."""
        function = self.py_func
        digest = hashlib.sha256(_digest_of(__file__) + _digest_of(function.__code__.co_filename))
        options = self.targetoptions | {"fastmath": sorted(self.targetoptions["fastmath"])}
        digest.update(repr((options, self._vectorises)).encode())
        named = map(function.__globals__.get, _names(function.__code__))
        for used in (*named, *function.__annotations__.values()):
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


@contextmanager
def _remembering_signatures() -> Iterator[None]:
    """Numba searches all its templates for each `a + b` of each pass, which takes a fifth of its time.
    It holds its compiler's lock meanwhile, so no other code meets the substitute."""
    search, known = types.Function.get_call_type, dict[Any, Any]()

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return search(function, context, arguments, keywords)
        key = function, context, *arguments
        if key not in known:
            known[key] = search(function, context, arguments, keywords)
        return known[key]

    types.Function.get_call_type = remembered  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        del types.Function.get_call_type  # it is inherited


@cache
def _say_uncached() -> None:
    LOG.warning(
        "specodds: Compiled code cannot be kept, as neither the installation nor HOME is writable, so every "
        "run compiles anew. Set NUMBA_CACHE_DIR to a writable folder."
    )
