"""A task in another process, be that a local one or a Dask worker: the two ends of the exchange.

A request first goes without its large arrays. A worker that lacks some answers with their checksums, is sent
them, and keeps them. So a response travels to each worker once, whenever that worker joined.
"""

import pickle
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from specodds.engine.parallel import single_threaded_blas
from specodds.engine.parcel import Packed, Parcel, Part, pack, unpack
from specodds.exceptions import InputError, UntrustworthyError
from specodds.provenance import own_version

_SPARE_BYTES = 256 * 2**20  # kept beyond what the largest request needs
_TASKS_KEPT = 2


class WorkerLost(UntrustworthyError):
    """Every worker that was given this item died of it."""

    def __init__(self) -> None:
        super().__init__(
            "Several workers in a row died on the same piece of work, probably for want of memory. "
            "Give each worker more memory, or use fewer workers."
        )


class Missing(NamedTuple):
    checksums: tuple[str, ...]


def other_version(worker: str, theirs: str, ours: str) -> InputError:
    return InputError(
        f"{worker} has {theirs}, but the work comes from specodds {ours}. "
        "Install the same version for every worker, and start the workers again."
    )


class Sender:
    """The near end, for one task and any number of its items."""

    def __init__(self, task: Callable[[Any], Any]) -> None:
        self._task = _packed(task)

    def request(self, item: object) -> tuple[bytes, dict[str, Part]]:
        """What to send, and the parts that the worker may ask for."""
        packed = _packed(item)
        parcels = tuple(self._task.parcel), tuple(packed.parcel)
        return pickle.dumps((own_version(), *parcels)), self._task.parts | packed.parts

    def outcome(self, reply: Future[bytes]) -> Any:
        """The task's result, or its exception, as if it had run here."""
        value, error = unpack(*pickle.loads(reply.result()))
        if error is not None:
            raise error
        return value


def _packed(value: object) -> Packed:
    try:
        return pack(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The work cannot be sent to another process ({error}). "
            "Keep open files and locks out of your own functions, or use workers=1."
        ) from error


class _Shelf:
    """What a worker keeps between requests. The least recently used goes first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts: OrderedDict[str, Part] = OrderedDict()
        self._tasks: OrderedDict[Parcel, Callable[[Any], Any]] = OrderedDict()
        self._size = self._largest_request = 0

    def parts(self, needs: tuple[str, ...], supplied: Mapping[str, Part]) -> dict[str, Part] | Missing:
        with self._lock:
            for checksum in supplied.keys() - self._parts.keys():
                self._parts[checksum] = supplied[checksum].copy()  # as received, it may not be aligned
                self._size += supplied[checksum].size
            found = {checksum: self._parts[checksum] for checksum in needs if checksum in self._parts}
            for checksum in found:
                self._parts.move_to_end(checksum)
            self._largest_request = max(self._largest_request, sum(part.size for part in found.values()))
            while self._size > self._largest_request + _SPARE_BYTES:
                self._size -= self._parts.popitem(last=False)[1].size
        missing = tuple(checksum for checksum in dict.fromkeys(needs) if checksum not in found)
        return Missing(missing) if missing else found

    def task(self, parcel: Parcel, parts: Mapping[str, Part]) -> Callable[[Any], Any]:
        """Unpacked once for all its items, so that what it caches is worked out once."""
        with self._lock:
            if parcel not in self._tasks:
                self._tasks[parcel] = unpack(parcel, parts)
                if len(self._tasks) > _TASKS_KEPT:
                    self._tasks.popitem(last=False)
            return self._tasks[parcel]


_shelf = _Shelf()


def perform(request: bytes, supplied: Mapping[str, Part]) -> bytes | Missing:
    """The far end."""
    senders_version, *parcels = pickle.loads(request)
    if senders_version != own_version():
        raise other_version("A worker", f"specodds {own_version()}", senders_version)
    task, item = (Parcel(*parcel) for parcel in parcels)
    parts = _shelf.parts(task.needs + item.needs, supplied)
    if isinstance(parts, Missing):
        return parts
    value = error = None
    try:
        with single_threaded_blas():
            value = _shelf.task(task, parts)(unpack(item, parts))
    except Exception as raised:
        raised.add_note(f"On a worker:\n{traceback.format_exc()}")
        error = raised
    reply = pack((value, error))
    return pickle.dumps((reply.parcel, reply.parts))
