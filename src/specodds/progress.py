"""What is being done and how long it will take, for a terminal's bar and for the logger `specodds`.

Code at any depth names its `stage` and says how far it has `advanced`. None of this changes a result."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import TypeVar

_Item = TypeVar("_Item")
LOG = logging.getLogger("specodds")
FIRST_LINE = 5.0
"""Seconds for which a run stays silent. The pauses then grow, so that a day's log has 300 lines."""
_PAUSE_SHARE, _LONGEST_PAUSE = 0.25, 300.0
_SLOW_LOOP, _SHOWN_LOOPS = 1.0, 2  # seconds after which an inner loop is shown; and how many are
FINDINGS_HELD = 2.0
"""The age of a run until which a lone finding waits, so that a quick run gives only its result."""


@dataclass(eq=False)
class _Count:
    purpose: str
    done: int
    total: int
    at_most: bool
    """Whether the work may end before its total."""
    limit: int
    """The total as it was reported, which `expect` may lower."""
    first: tuple[float, int]
    """The time and the count at the first report."""
    latest: float

    def seconds_left(self) -> float | None:
        """At the mean pace so far, as workers report in bursts. None if that is unknown, or has not held."""
        start, before = self.first
        if self.done <= before:
            return None
        pace = (self.latest - start) / (self.done - before)
        left = pace * (self.total - self.done) - (time.monotonic() - self.latest)
        return left if left > 0 else None

    def __str__(self) -> str:
        text = f"{self.purpose}, {self.done:,} of {'at most ' * self.at_most}{self.total:,}"
        left = self.seconds_left()
        return f"{text}, {'up to ' * self.at_most}about {_duration(left)} left" if left else text


@dataclass(eq=False)
class _Stage:
    name: str
    is_aside: bool
    count: _Count | None = None


class Watch:
    """The stages of one run, the outermost first. Another thread may read it."""

    def __init__(self) -> None:
        self.stages: list[_Stage] = []
        self.loops: list[_Count] = []
        """The inner loops that are under way in any of its threads, the oldest first."""
        self._start, self._held, self._findings = time.monotonic(), list[str](), 0
        self._lock = threading.Lock()

    @property
    def elapsed(self) -> str:
        return f"[{timedelta(seconds=int(time.monotonic() - self._start))}]"

    def parts(self) -> list[tuple[str, float | None]]:
        """All that is being counted, with the share that is done, and then what is being done."""
        stages = self.stages[:]
        counts = [(str(count), count.done / count.total) for stage in stages if (count := stage.count)]
        names = [stage.name for stage in stages[-1:] if not stage.count]
        slow = [loop for loop in self.loops[:] if time.monotonic() - loop.first[0] > _SLOW_LOOP]
        return [
            *counts,
            *((name, None) for name in names),
            *((str(loop), loop.done / loop.total) for loop in slow[:_SHOWN_LOOPS]),
            *[("compiling", None)] * _is_compiling.is_set(),
        ]

    def hold(self, finding: str) -> None:
        self._held.append(finding)
        self._findings += 1
        if self._findings > 1 or time.monotonic() - self._start >= FINDINGS_HELD:
            self.release()

    def release(self) -> None:
        with self._lock:
            while self._held:
                LOG.info("%s", self._held.pop(0))

    def log_until(self, ended: threading.Event) -> None:
        if ended.wait(FINDINGS_HELD):
            return
        self.release()
        pause = FIRST_LINE - FINDINGS_HELD
        while not ended.wait(pause):
            status = "; ".join(text for text, _ in self.parts())
            LOG.info("%s %s", self.elapsed, status, extra={"is_status": True})
            pause = min(max(_PAUSE_SHARE * (time.monotonic() - self._start), FIRST_LINE), _LONGEST_PAUSE)


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)
_is_compiling = threading.Event()


def current() -> Watch | None:
    return _watch.get()


def as_worker(employer: Watch | None) -> None:
    """The stages of this thread are details of another's work. Only its slow loops are shown."""
    _watch.set(watch := Watch())
    watch.loops = employer.loops if employer else []
    watch.stages.append(_Stage("", is_aside=True))


@contextmanager
def stage(name: str, aside: bool = False) -> Iterator[None]:
    """Name what a block or a function does. What is found in an `aside` is not the user's result."""
    watch = _watch.get()
    if watch is None:
        if LOG.isEnabledFor(logging.INFO):
            with _watching(), stage(name, aside):
                yield
        else:
            yield
        return
    watch.stages.append(_Stage(name, aside))
    try:
        yield
    finally:
        watch.stages.pop()


@contextmanager
def _watching() -> Iterator[None]:
    watch, ended = Watch(), threading.Event()
    token, writer = _watch.set(watch), threading.Thread(target=watch.log_until, args=(ended,), daemon=True)
    writer.start()
    try:
        yield
    except KeyboardInterrupt:
        watch.release()
        raise
    finally:
        _watch.reset(token)
        ended.set()
        writer.join()


def advanced(purpose: str, done: int, total: int, at_most: bool = False) -> None:
    """How far the present stage has come. With `at_most`, it may end before the total."""
    if not (watch := _watch.get()):
        return
    present, now = watch.stages[-1], time.monotonic()
    old = present.count
    if done >= total or total == 1:
        present.count = None
    elif not old or (old.purpose, old.limit) != (purpose, total) or done < old.done:
        present.count = _Count(purpose, done, total, at_most, total, (now, done), now)
    elif done > old.done:
        expected = old.total if done < old.total else total
        present.count = replace(old, done=done, total=expected, latest=now)


def expect(total: float) -> None:
    """For simulation that stops at a precision: how many it now seems to need in all."""
    if (watch := _watch.get()) and (old := watch.stages[-1].count) and total > old.done:
        watch.stages[-1].count = replace(old, total=math.ceil(min(total, old.limit)))


def counted(purpose: str, items: Sequence[_Item]) -> Iterator[_Item]:
    """The items of a loop whose rounds take about equally long."""
    for done, item in enumerate(items):
        advanced(purpose, done, len(items))
        yield item
    advanced(purpose, len(items), len(items))


def inner_loop(purpose: str, items: Sequence[_Item], at_most: bool = False) -> Iterator[_Item]:
    """Like `counted`, for a loop that is mostly quick. It is shown beside its stage, once it is slow."""
    if len(items) < 2 or not (watch := _watch.get()):
        yield from items
        return
    now = time.monotonic()
    watch.loops.append(count := _Count(purpose, 0, len(items), at_most, len(items), (now, 0), now))
    try:
        for count.done, item in enumerate(items):
            count.latest = time.monotonic()
            yield item
    finally:
        watch.loops.remove(count)


@contextmanager
def part_of_stage() -> Iterator[None]:
    """Work with a count of its own, which leaves that of the present stage standing."""
    watch = _watch.get()
    with stage(watch.stages[-1].name) if watch else nullcontext():
        yield


def advanced_to(share: float) -> None:
    """For work that has no natural unit: in percent, under its stage's name."""
    if watch := _watch.get():
        advanced(watch.stages[-1].name, int(100 * share), 100)


def announce(text: str) -> None:
    """Give a result before the run ends, in case it never does."""
    if (watch := _watch.get()) and not any(stage.is_aside for stage in watch.stages):
        watch.hold(text)


@contextmanager
def compiling() -> Iterator[None]:
    """Only one thread compiles at a time, and the others wait for it."""
    _say_compiling()
    _is_compiling.set()
    try:
        yield
    finally:
        _is_compiling.clear()


@cache
def _say_compiling() -> None:
    LOG.warning("specodds: Compiling, which adds some seconds to a first run.")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
