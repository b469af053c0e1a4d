"""What local processes and Dask workers share: how work is pickled, and how it runs on arrival."""

import pickle
from collections.abc import Callable
from functools import lru_cache

import cloudpickle

from specodds.engine.blas import single_threaded_blas
from specodds.exceptions import InputError, UntrustworthyError


class WorkerLost(UntrustworthyError):
    """Every worker that was given this item died of it."""

    def __init__(self) -> None:
        super().__init__(
            "Several workers in a row died on the same piece of work, probably for want of memory. "
            "Give each worker more memory, or use fewer workers."
        )


def pickled(value: object, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    try:
        return cloudpickle.dumps(value, buffer_callback=buffer_callback)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The work cannot be sent to another process ({error}). "
            "Keep open files and locks out of your own functions, or use workers=1."
        ) from error


# A task is unpickled once for all its items, so that what it caches is worked out once.
_unpickled_task = lru_cache(2)(pickle.loads)


def perform(task: bytes, item: bytes, *buffers: bytes) -> bytes:
    with single_threaded_blas():
        return pickled(_unpickled_task(task)(pickle.loads(item, buffers=buffers)))
