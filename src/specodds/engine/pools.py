"""One task over many items, on any kind of worker. Few items are under way at once, so memory stays flat
and a stop is quick."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from specodds.progress import as_worker, current

_Item = TypeVar("_Item")
_AHEAD = 2  # items for each worker, so that none waits for its next


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many items it works on at once."""

    def submit(self, item: Any) -> Future[Any]: ...

    def outcome(self, reply: Future[Any]) -> Any:
        """Wait for an item's result."""

    def close(self, interrupted: bool) -> None:
        """Drop the items that are left."""


class Threads:
    def __init__(self, task: Callable[[Any], Any], size: int) -> None:
        self.size, self._task = size, task
        self._executor = ThreadPoolExecutor(size, initializer=as_worker, initargs=(current(),))

    def submit(self, item: Any) -> Future[Any]:
        return self._executor.submit(self._task, item)

    def outcome(self, reply: Future[Any]) -> Any:
        return reply.result()

    def close(self, interrupted: bool) -> None:
        self._executor.shutdown(wait=not interrupted, cancel_futures=True)


def in_order(pool: Pool, items: Iterable[Any], rounds: int = 0) -> Iterator[Any]:
    """In the first `rounds`, of one item for each worker, none begins until the last is used up."""
    waiting, pending = iter(items), deque[Future[Any]]()
    with _closing(pool):
        for _ in range(rounds):
            yield from map(pool.outcome, [pool.submit(item) for item in islice(waiting, pool.size)])
        for item in waiting:
            pending.append(pool.submit(item))
            if len(pending) > _AHEAD * pool.size:
                yield pool.outcome(pending.popleft())
        while pending:
            yield pool.outcome(pending.popleft())


def as_finished(pool: Pool, items: Iterable[_Item]) -> Iterator[tuple[_Item, Future[Any]]]:
    """Each item with its reply, for `Pool.outcome`. A slow item holds up no other."""
    waiting, pending = iter(items), dict[Future[Any], _Item]()
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    with _closing(pool):
        while True:
            for item in islice(waiting, max(_AHEAD * pool.size - len(pending), 0)):
                reply = pool.submit(item)
                pending[reply] = item
                reply.add_done_callback(finished.put)
                if not finished.empty():  # making an item may be slow, and a reply should not wait
                    break
            if not pending:
                return
            reply = finished.get()
            yield pending.pop(reply), reply


@contextmanager
def _closing(pool: Pool) -> Iterator[None]:
    interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.close(interrupted)
