"""Pack a task or a result for another process. Large arrays are kept apart, under their checksums, so
that a worker that has one already need not be sent it again."""

import hashlib
import io
import pickle
import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

_LARGE = 1 << 14  # bytes

Part = NDArray[np.uint8]
"""The memory of a large array."""

_checksums: dict[int, str] = {}


class Parcel(NamedTuple):
    body: bytes
    needs: tuple[str, ...]
    """The checksums of its parts."""


class Packed(NamedTuple):
    parcel: Parcel
    parts: dict[str, Part]


def pack(value: object) -> Packed:
    stream = io.BytesIO()
    packer = _Packer(stream)
    packer.dump(value)
    return Packed(Parcel(stream.getvalue(), tuple(packer.parts)), packer.parts)


def unpack(parcel: Parcel, parts: Mapping[str, Part]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, checksum: str) -> Part:
            return parts[checksum]

    return Unpacker(io.BytesIO(parcel.body)).load()


def checksum(array: NDArray[Any]) -> str:
    """Of the array's memory. That of a locked array, such as a response, is worked out once."""
    if id(array) in _checksums:
        return _checksums[id(array)]
    found = hashlib.sha256(_memory(array)[0].data).hexdigest()
    if array.flags.forc and not array.flags.writeable:
        _checksums[id(array)] = found
        weakref.finalize(array, _checksums.pop, id(array))
    return found


@dataclass(frozen=True)
class _Reference:
    checksum: str


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.parts: dict[str, Part] = {}

    def persistent_id(self, value: object) -> str | None:
        return value.checksum if type(value) is _Reference else None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and value.size and value.dtype.kind in "biufc" and value.flags.aligned:
            return self._reduce_array(value)
        if kind.__module__.startswith("specodds.") and isinstance(value, Exception):
            return _exception, (kind, value.args), vars(value)  # its constructor may not take `args`
        if _is_kernel(value):
            return value.__name__  # Numba would send the code, to be compiled again
        return super().reducer_override(value)

    def _reduce_array(self, array: NDArray[Any]) -> tuple[Any, ...]:
        """Strides are kept: they choose the compiled loop, and with it the rounding."""
        memory, offset = _memory(array)
        content: _Reference | bytes
        if memory.size < _LARGE:
            content = memory.tobytes()
        else:
            content = _Reference(checksum(array))
            self.parts[content.checksum] = memory
        return _array, (content, array.dtype.str, array.shape, array.strides, offset, array.flags.writeable)


def _is_kernel(value: Any) -> bool:
    names = getattr(value, "__dict__", {}) if callable(value) and not isinstance(value, type) else {}
    home = names.get("__module__", "")
    return home.startswith("specodds.") and getattr(sys.modules[home], names["__name__"], None) is value


def _memory(array: NDArray[Any]) -> tuple[Part, int]:
    """The bytes from an array's lowest address to its highest, and where its first element is in them."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    lowest = array[(*(slice(-1, None) if reach < 0 else slice(1) for reach in reaches), ...)]
    size = sum(map(abs, reaches)) + array.itemsize
    memory = as_strided(lowest.ravel().view(np.uint8), (size,), (1,), writeable=False)
    return memory, -sum(reach for reach in reaches if reach < 0)


def _array(
    content: Part | bytes,
    dtype: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
    writeable: bool,
) -> NDArray[Any]:
    memory = np.frombuffer(content, np.uint8)
    array: NDArray[Any] = np.ndarray(shape, dtype, memory.copy() if writeable else memory, offset, strides)
    array.flags.writeable = writeable
    return array


def _exception(kind: type[Exception], arguments: tuple[Any, ...]) -> Exception:
    return kind.__new__(kind, *arguments)
