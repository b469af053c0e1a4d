"""Local processes, for work that holds the GIL. Unlike those of `multiprocessing`, loky's do not run the
user's script again."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from typing import Any

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend.resource_tracker import ensure_running

from specodds.engine.remote import WorkerLost, perform, pickled
from specodds.progress import LOG

_ATTEMPTS = 3
_FILES_PER_WORKER = 10
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1"}

_workers_task = b""


class Processes:
    """A `Pool`. A death breaks a whole executor and does not tell which item caused it, so each worker has an
    executor of its own, and a thread that waits for it."""

    def __init__(self, task: Callable[[Any], Any], size: int) -> None:
        self.size, self._task, self._threads = size, pickled(task), ThreadPoolExecutor(size)
        self._executors: dict[int, ProcessPoolExecutor] = {}
        self._lock, self._closed = threading.Lock(), False
        _allow_open_files(256 + _FILES_PER_WORKER * size)
        _start_tracker()

    def submit(self, item: Any) -> Future[bytes]:
        return self._threads.submit(self._attempt, pickled(item))

    def outcome(self, reply: Future[bytes]) -> Any:
        return pickle.loads(reply.result())

    def close(self, interrupted: bool) -> None:
        with self._lock:
            self._closed = True
            for executor in self._executors.values():
                executor.shutdown(kill_workers=True)
        self._threads.shutdown(cancel_futures=True)

    def _attempt(self, item: bytes) -> bytes:
        thread = threading.get_ident()
        for _ in range(_ATTEMPTS):
            try:
                with self._lock:
                    if self._closed:
                        break
                    if thread not in self._executors:
                        self._executors[thread] = self._new_executor()
                    reply = self._executors[thread].submit(_work, item)
                return reply.result()
            except BrokenProcessPool:
                with self._lock:
                    self._executors.pop(thread).shutdown()
        raise WorkerLost

    def _new_executor(self) -> ProcessPoolExecutor:
        # One worker is enough to say that they are compiling.
        arguments = self._task, os.getpid(), logging.ERROR if self._executors else LOG.getEffectiveLevel()
        executor = ProcessPoolExecutor(1, initializer=_start, initargs=arguments, env=_ENVIRONMENT)
        _block_ctrl_c()
        return executor


def _allow_open_files(needed: int) -> None:
    """The usual limit of 1,024 is too low for a machine with 200 cores."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(needed, most)), most))


def _start_tracker() -> None:
    """Loky's tracker frees the semaphores of a parent that is killed, and would warn that they had leaked.
    It is a process of its own, and takes its filters from `sys.warnoptions`."""
    sys.warnoptions.append(quiet := "ignore:resource_tracker")
    try:
        ensure_running()
    finally:
        sys.warnoptions.remove(quiet)


def _block_ctrl_c() -> None:
    """Ctrl-C is for the parent alone. A worker inherits the signal mask of the thread that starts it."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # first, since starting it clears the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _start(task: bytes, parent: int, log_level: int) -> None:
    global _workers_task
    _workers_task = task
    LOG.setLevel(max(log_level, logging.WARNING))
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Loky's workers would outlive a parent that is killed."""
    while (found := psutil.Process().parent()) and found.pid == parent:
        time.sleep(0.2)
    os._exit(0)


def _work(item: bytes) -> bytes:
    return perform(_workers_task, item)
