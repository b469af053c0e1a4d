"""Run XSPEC's library in processes apart: it has global state, prints, crashes and hangs.

A process holds one model under one set of settings for all its life, so that no cache outlives a setting.
"""

import atexit
import os
import pickle
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from specodds.arrays import Floats
from specodds.models.xspec import server
from specodds.models.xspec.installation import require_installation
from specodds.models.xspec.model_dat import Entry
from specodds.models.xspec.options import Settings

DATA_LINK = "modelData"  # in the working folder: Fortran models cut long paths short
_MOST_BUSY, _MOST_IDLE = 8, 16  # processes; one that has read a plasma's tables holds 200 MB
_FLOOD = 1_000_000  # bytes printed in one call: it is asking for a file again and again
_GLANCE = 0.1  # s between looks at a silent process


class Stopped(Exception):
    """The library crashed, hung or gave no usable values, at this row of a batch if that is known."""

    def __init__(self, how: str, words: str, row: int | None = None) -> None:
        self.how, self.words, self.row = how, words, row


class Process:
    def __init__(self, entry: Entry, settings: Settings) -> None:
        installation = require_installation(entry.name)
        self.key, self._timeout = (entry, settings), settings.timeout
        self.number = np.float64 if entry.function.startswith(("C_", "c_", "F_")) else np.float32
        self._folder = Path(tempfile.mkdtemp(prefix="specodds-xspec-"))
        self._log, home = self._folder / "log", self._folder / "home"
        home.mkdir()
        (home / DATA_LINK).symlink_to(settings.model_data or installation.model_data)
        if settings.local:  # whose tables are often looked for in the working folder
            for file in filter(Path.is_file, Path(settings.local).parent.iterdir()):
                (home / file.name).symlink_to(file)
        environment = os.environ | {
            "HEADAS": str(installation.headas),
            "HOME": str(home),
            "GFORTRAN_UNBUFFERED_PRECONNECTED": "y",
            "XSPEC_MDATA_DIR": f"{DATA_LINK}/",
        }
        with self._log.open("ab") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", server.__file__, str(os.getpid()), self._folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                env=environment,
                start_new_session=True,  # away from the terminal, at which it would prompt
            )
        self._setup = settings._asdict() | {
            "libraries": [str(installation.functions), *filter(None, [settings.local])],
            "function": entry.function,
            "parameters": len(entry.parameters),
            "initialisation": entry.initialisation,
        }
        self.versions: list[str] = []
        """Of XSPEC and of AtomDB."""
        self.first_values: list[float] = []
        self.is_spoilt = False
        """Whether a call has left the library unfit for more."""

    @property
    def has_ended(self) -> bool:
        return self._child.poll() is not None or not self._log.exists()

    def start(self) -> None:
        self.versions = self._ask(self._setup, 1, server.VERSIONS_SIZE).decode().split()
        self.words()

    def call(self, edges: Floats, values: Floats, photons: Floats | None) -> Floats:
        def raw(array: Floats) -> bytes:
            return array.astype(self.number).tobytes()

        rows = [(raw(row), None if photons is None else raw(photons[n])) for n, row in enumerate(values)]
        bins = len(edges) - 1
        self.first_values = self.first_values or values[0].tolist()
        size = bins * np.dtype(self.number).itemsize
        answer = self._ask((bins, size, raw(edges), rows), len(rows), size)
        with np.errstate(invalid="ignore"):
            return np.frombuffer(answer, self.number).reshape(len(rows), bins).astype(float)

    def words(self) -> str:
        """What the library has printed since this was last asked."""
        if not self._log.stat().st_size:
            return ""
        with self._log.open("r+b") as log:
            text = log.read(_FLOOD)
            log.truncate(0)
        return text.decode(errors="replace")

    def close(self) -> None:
        with self._child:
            self._child.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _ask(self, request: object, rows: int, size: int) -> bytearray:
        assert self._child.stdin and self._child.stdout
        unsent = memoryview(pickle.dumps(request))
        with suppress(BrokenPipeError):  # its end shows in the answer
            while unsent:
                unsent = unsent[self._child.stdin.write(unsent) :]
        answer, waited, printed = bytearray(), 0.0, 0
        with selectors.PollSelector() as selector:
            selector.register(self._child.stdout, selectors.EVENT_READ)
            while len(answer) < rows * size:
                if selector.select(_GLANCE):
                    if not (part := self._child.stdout.read(min(rows * size - len(answer), 1 << 16))):
                        raise Stopped(self._ending(), self.words(), len(answer) // size)
                    answer += part
                    waited, printed = 0.0, self._log.stat().st_size
                    continue
                waited += _GLANCE  # not by the clock, which runs on while a job is suspended
                if self._log.stat().st_size > printed + _FLOOD:
                    raise Stopped("hung", self.words(), len(answer) // size)
                if waited > self._timeout:
                    how = f"gave no answer within timeout={self._timeout:g} seconds"
                    raise Stopped(how, self.words(), len(answer) // size)
        return answer

    def _ending(self) -> str:
        status = self._child.wait()
        return f"crashed ({signal.strsignal(-status)})" if status < 0 else "stopped"


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.idle: list[Process] = []
        self.lock, self.places = threading.Lock(), threading.Semaphore(_MOST_BUSY)

    def take(self, key: tuple[Entry, Settings]) -> Process | None:
        with self.lock:
            found = next((process for process in reversed(self.idle) if process.key == key), None)
            if found:
                self.idle.remove(found)
        if found and found.has_ended:  # as when the system ran out of memory
            found.close()
            return None
        return found

    def keep(self, process: Process) -> None:
        with self.lock:
            self.idle.append(process)
        self.trim(_MOST_IDLE)

    def trim(self, kept: int = 0) -> None:
        with self.lock:
            while len(self.idle) > kept:
                self.idle.pop(0).close()


_POOL = _Pool()
atexit.register(_POOL.trim)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_POOL.forget)


@contextmanager
def borrowed(entry: Entry, settings: Settings, fresh: bool = False) -> Iterator[Process]:
    """A process for this thread alone. After any error it is ended, since its state is unknown.
    A `fresh` one is new, and is used once."""
    with _POOL.places:
        process = (None if fresh else _POOL.take((entry, settings))) or Process(entry, settings)
        try:
            if not process.versions:
                process.start()
            yield process
        except BaseException:
            process.close()
            raise
        if fresh or process.is_spoilt:
            process.close()
        else:
            _POOL.keep(process)
