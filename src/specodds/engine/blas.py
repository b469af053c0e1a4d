"""One BLAS thread while we work, and the caller's setting afterwards."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the thread pools are looked up)
from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users: list[None] = []


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _control_of_blas() -> AbstractContextManager[Any]:
    """threadpoolctl obeys only the thread that first set a limit, until that leaves a `with` block. The last
    of our threads must be able to undo what the first did, so each acts in a block that limits nothing."""
    return _thread_pools().select(user_api=[]).limit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads only slow such small products, and would make rounding depend on the number of cores."""
    with _blas_lock:
        if not _blas_users:
            with _control_of_blas():
                _blas_limit.callback(_thread_pools().limit(limits=1, user_api="blas").restore_original_limits)
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                with _control_of_blas():
                    _blas_limit.close()
