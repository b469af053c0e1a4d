"""The command line: one thin file for each command."""

import ctypes
import errno
import gc
import inspect
import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from typing import TextIO

from cyclopts import App, CycloptsError, Group, Parameter

from specodds.cli.batch import batch
from specodds.cli.command import on_spectra
from specodds.cli.models import models
from specodds.cli.names import names
from specodds.cli.options import connections
from specodds.cli.output import command_line
from specodds.cli.registry import ANALYSES
from specodds.cli.show import show
from specodds.cli.simulate import simulate
from specodds.cli.usage import explain
from specodds.exceptions import InputError, UntrustworthyError
from specodds.report.summary import printable_lines

BAD_INPUT, NO_ANSWER, INTERRUPTED = 2, 3, 130
_SECONDS_TO_TIDY_UP = 1.0
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SECONDS_TO_IMPORT = 2.0
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO)

app = App(
    name="specodds",
    help="Is that line real? Model comparison and parameter estimation on counts spectra.",
    help_format="markdown",
    default_parameter=Parameter(negative=(), consume_multiple=False),
    group_parameters=Group("Options", sort_key=0),
    group_arguments=Group("Arguments", sort_key=-1),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for order, analysis in enumerate(ANALYSES):
    app.command(on_spectra(analysis), name=analysis.name, help=inspect.getdoc(analysis), sort_key=order)
app.command(batch)
app.command(show, sort_key=len(ANALYSES) + 1)
app.command(simulate, sort_key=len(ANALYSES) + 2)
app.command(models, sort_key=len(ANALYSES) + 3)
app.command(names, sort_key=len(ANALYSES) + 4)
app.register_install_completion_command()


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with connections:
            command_line.set(arguments)
            app(list(arguments), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(explain(error), BAD_INPUT)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except UntrustworthyError as error:
        return _fail(str(error), NO_ANSWER)
    except MemoryError:
        return _fail(
            "There is not enough memory. Narrow --range, group the spectrum or use fewer --workers.",
            NO_ANSWER,
        )
    except KeyboardInterrupt:
        return _fail("Stopped.", INTERRUPTED)
    return 0


def main() -> None:
    # BLAS threads are never used, and starting them takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python gives a stream that was closed as None.
    sys.stderr = sys.stderr or io.StringIO()
    if sys.stdout is None:
        sys.exit(_fail("Standard output is closed. To discard it, send it to /dev/null.", BAD_INPUT))
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    _collect_garbage_later()
    _keep_freed_memory()
    _stop_soon_after_interrupt()
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _discard(sys.stdout)
        status = 0
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        _discard(sys.stdout)
        name = error.filename or "The output"
        status = _fail(
            f"{name} could not be written: {error.strerror}. Make room, or send it elsewhere.", BAD_INPUT
        )
    if status == INTERRUPTED:
        os._exit(status)  # files are tidied by now, and an ordinary exit would wait for busy threads
    gc.freeze()  # or the exit would collect every module first
    sys.exit(status)


def _discard(stream: TextIO) -> None:
    """Python would try to write the rest at its exit, and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _collect_garbage_later() -> None:
    """Importing makes many objects and little garbage. Looking for it would add a quarter to a fit's time."""

    def resume() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    timer = threading.Timer(_SECONDS_TO_IMPORT, resume)
    timer.daemon = True
    timer.start()


def _keep_freed_memory() -> None:
    """glibc would hand large arrays back to the system, and pay for each page again: 3% of a search."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def _stop_soon_after_interrupt() -> None:
    """Python acts on Ctrl-C only between calls of compiled code, and Numba's compiler may swallow it."""
    listener, notifier = socket.socketpair()
    notifier.setblocking(False)
    signal.set_wakeup_fd(notifier.detach())

    def watch() -> None:
        while listener.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(_SECONDS_TO_TIDY_UP)
        os.write(2, b"\n" * os.isatty(2) + b"specodds: Stopped.\n")
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def _fail(message: str, status: int) -> int:
    try:
        print("specodds:", printable_lines(message), file=sys.stderr)
    except OSError:  # the status still tells
        _discard(sys.stderr)
    return status
