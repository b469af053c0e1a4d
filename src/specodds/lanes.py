"""Sixteen floats that a kernel handles as one, in the processor's vector registers.

The compiler vectorises long, simple loops by itself. Lanes are for short loops, and for several sums that
must stay in registers together. They can be added, subtracted, multiplied and divided.

An `array` here is a C-contiguous array of floats, or the address of one. Places count from its start, and
are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from specodds.arrays import Floats

LANES = 16
"""The same on every processor, as arrays that are laid out by it travel to the workers of a cluster."""
SUMS_IN_REGISTERS = 4 if "+avx512f" in get_host_cpu_features() else 2
"""So many sums of lanes leave room for their terms. More would spill to memory."""
_CACHE_LINE = 8  # floats

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_FLAGS = ("reassoc", "contract", "nsz")


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(partial(models.PrimitiveModel, be_type=_VECTOR))


def aligned_zeros(size: int) -> Floats:
    """An array that begins at a cache line, so that no load straddles two."""
    spare = np.zeros(size + _CACHE_LINE)
    return spare[-(spare.ctypes.data // 8) % _CACHE_LINE :][:size]


def _define(function: Any, arguments: tuple[Any, ...], result: Any, write: Callable[..., Any]) -> None:
    """In kernels, `function` of these types becomes the code that `write` gives to LLVM's builder."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            if len(given) != len(arguments) or any(
                wanted is _LANES and kind != _LANES for kind, wanted in zip(given, arguments, strict=True)
            ):
                return None
            pairs = zip(given, arguments, strict=True)
            return result(*(kind if isinstance(kind, types.Array) else wanted for kind, wanted in pairs))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        )
        return write(builder, *plain)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, *(kind if kind is _LANES else types.Any for kind in arguments))(lower)


def _primitive(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A function for kernels alone, which call it without its first argument."""

    def declare(write: Callable[..., Any]) -> Callable[..., Any]:
        _define(write, arguments, result, write)
        return write

    return declare


def _pointer(builder: Any, array: Any, place: Any, to: Any = _VECTOR) -> Any:
    start = builder.inttoptr(array, _DOUBLE.as_pointer()) if array.type == _INT64 else array
    return builder.bitcast(builder.gep(start, [place]), to.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _first(builder: Any, count: Any) -> Any:
    places = ir.VectorType(_INT32, LANES)([_INT32(lane) for lane in range(LANES)])
    return builder.icmp_signed("<", places, _repeated(builder, builder.trunc(count, _INT32)))


@_primitive(_LANES, types.float64)
def spread(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _repeated(builder, value)


@_primitive(_LANES, types.int64, types.int64)
def load(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(_pointer(builder, array, place), align=8)


@_primitive(_LANES, types.int64, types.int64, types.int64)
def load_some(builder: Any, array: Any, place: Any, count: Any) -> Any:
    """No more than `count` floats, and zeros after them."""
    where, mask = _pointer(builder, array, place), _first(builder, count)
    return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _VECTOR, where, _INT32(8), mask, _VECTOR(None))


@_primitive(types.none, types.int64, types.int64, _LANES)
def store(builder: Any, array: Any, place: Any, lanes: Any) -> None:
    builder.store(lanes, _pointer(builder, array, place), align=8)


@_primitive(types.none, types.int64, types.int64, types.int64, _LANES)
def add_some(builder: Any, array: Any, place: Any, count: Any, lanes: Any) -> None:
    """Add no more than `count` of the lanes to the array."""
    where = _pointer(builder, array, place)
    with builder.if_else(builder.icmp_signed(">=", count, _INT64(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.fadd(builder.load(where, align=8), lanes), where, align=8)
        with part:
            sums, mask = builder.fadd(load_some(builder, array, place, count), lanes), _first(builder, count)
            _call(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), sums, where, _INT32(8), mask)


@_primitive(types.float64, _LANES)
def total(builder: Any, lanes: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{LANES}f64"
    return _call(builder, name, _DOUBLE, _DOUBLE(0.0), lanes, fastmath=_FLAGS)


@_primitive(_LANES, _LANES)
def magnitude(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{LANES}f64", _VECTOR, lanes)


@_primitive(types.float64, types.int64, types.int64)
def float_at(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(_pointer(builder, array, place, _DOUBLE))


@_primitive(types.int64, types.int64, types.int64)
def integer_at(builder: Any, address: Any, place: Any) -> Any:
    """An element of the array of 64-bit integers at `address`."""
    return builder.load(_pointer(builder, address, place, _INT64))


for _operator, _instruction in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    _define(_operator, (_LANES, _LANES), _LANES, partial(_instruction, flags=_FLAGS))
