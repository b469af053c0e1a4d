"""A Dask cluster as a `Pool`. This module is imported only when one is used."""

import hashlib
import logging
import math
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from specodds.engine.remote import WorkerLost, perform, pickled
from specodds.exceptions import InputError, UntrustworthyError
from specodds.provenance import own_version

try:
    import dask
    import distributed
except ImportError:
    raise InputError(
        'A cluster needs Dask. Install it with pip install ".[cluster]" in the folder of specodds, '
        "or leave --scheduler out to use this machine's cores."
    ) from None

_PATIENCE = 3  # seconds, for the scheduler and again for a first worker
_LARGE = 1 << 16  # bytes of an array that is worth a task of its own


def connect(address: str) -> distributed.Client:
    """A client of the scheduler at `address`, or of the one that a scheduler file names."""
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # a lost scheduler gets one message
    where = {"scheduler_file" if Path(address).is_file() else "address": address}
    try:
        return distributed.Client(**where, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200] or "no answer"
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({cause}). Give the address that `dask scheduler` "
            "printed, such as tcp://HOST:8786, or leave --scheduler out."
        ) from None


def check(client: Any) -> None:
    """Refuse a cluster on which the work would wait for ever, or come out differently."""
    if client.status != "running" or client.asynchronous:
        raise InputError("The Dask client is closed or asynchronous. Make a new, ordinary Client.")
    address = client.scheduler.address
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise InputError(
            f"The Dask scheduler at {address} has no workers. Start some with `dask worker {address}`; "
            "if they are queued, wait for them (client.wait_for_workers(1) in Python)."
        ) from None
    for worker, found in client.run(version, "specodds", on_error="return").items():
        if found != own_version() and not isinstance(found, OSError):  # which means that it has just died
            theirs = f"specodds {found}" if isinstance(found, str) else "no specodds"
            raise _other_version(f"The Dask worker {worker}", theirs, own_version())


class Cluster:
    """Dask gives the items of a lost worker to another."""

    def __init__(self, task: Callable[[Any], Any], client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._version, self._task = own_version(), self._upload(pickled(task))
        self._arrays: WeakValueDictionary[bytes, distributed.Future[bytes]] = WeakValueDictionary()
        self._size, self._counted = 1, -math.inf

    @property
    def size(self) -> int:
        """Counted again now and then, as queued workers join."""
        if time.monotonic() > self._counted + _PATIENCE and self._client.status == "running":
            with suppress(OSError):  # the items under way report a lost scheduler
                self._size = max(sum(self._client.nthreads().values()), 1)
            self._counted = time.monotonic()
        return self._size

    def submit(self, item: Any) -> Future[bytes]:
        """A large read-only array, such as a response, goes once for all the items under way that hold it."""
        arrays = []

        def stays_in_item(buffer: pickle.PickleBuffer) -> bool:
            memory = buffer.raw()
            if memory.nbytes < _LARGE or not memory.readonly:
                return True
            checksum = hashlib.sha256(memory).digest()
            arrays.append(self._arrays.get(checksum) or self._upload(bytes(memory)))
            self._arrays[checksum] = arrays[-1]
            return False

        payload = pickled(item, stays_in_item)
        with self._sending():
            reply = self._executor.submit(_work, self._version, self._task, payload, *arrays)
        reply.add_done_callback(lambda _: arrays)  # which keeps them for as long as the reply
        return reply

    def outcome(self, reply: Future[bytes]) -> Any:
        try:
            return pickle.loads(reply.result())
        except distributed.KilledWorker:
            raise WorkerLost from None
        except CancelledError:
            raise _scheduler_lost() from None

    def close(self, interrupted: bool) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._executor.shutdown(wait=False)
        self._task.release()

    def _upload(self, payload: bytes) -> "distributed.Future[bytes]":
        """As a task, which Dask can run again: what `scatter` sends is lost with its worker."""
        with self._sending():
            return self._client.submit(bytes, payload, pure=False)

    @contextmanager
    def _sending(self) -> Iterator[None]:
        if self._client.status != "running":
            raise _scheduler_lost()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield


def _scheduler_lost() -> UntrustworthyError:
    return UntrustworthyError(
        "The Dask scheduler was lost, or cancelled the work. Start the cluster again, then the command."
    )


def _other_version(worker: str, theirs: str, ours: str) -> InputError:
    return InputError(
        f"{worker} has {theirs}, but the work comes from specodds {ours}. "
        "Install the same version for every worker, and start the workers again."
    )


def _work(senders_version: str, *payloads: bytes) -> bytes:
    if senders_version != own_version():  # a worker that joined after the check
        raise _other_version("A worker", f"specodds {own_version()}", senders_version)
    return perform(*payloads)
