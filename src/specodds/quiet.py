"""Silence a library's warnings, in a way that is safe among threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ONE_AT_A_TIME = threading.RLock()  # Astropy swaps the process's filters too, and must not race with itself


class _OwnThread:
    """Stands in for a filter's pattern, and matches the warnings of one thread."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, _message: str) -> bool:
        return threading.get_ident() == self.thread


@contextmanager
def without_warnings() -> Iterator[None]:
    """`warnings.catch_warnings` swaps the list of filters. If another thread does so meanwhile, as Numba and
    many imports do, the silence is never lifted. So one filter is put into the list, and taken out again."""
    with _ONE_AT_A_TIME:
        filters: Any = warnings.filters
        pattern = _OwnThread()
        entry = ("ignore", pattern, Warning, None, 0)
        filters.insert(0, entry)
        try:
            yield
        finally:
            pattern.thread = None  # for any copy of the list that outlives this
            with suppress(ValueError):  # after `warnings.resetwarnings`
                filters.remove(entry)
