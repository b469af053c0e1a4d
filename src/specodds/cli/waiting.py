"""Show a run's progress on standard error: as bars on a terminal, and otherwise as a line now and then."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from specodds.cli.options import Flag
from specodds.progress import LOG, Watch, current, stage
from specodds.report.summary import printable

if TYPE_CHECKING:
    from rich.live import Live

Quiet = Annotated[Flag, Parameter(env_var="SPECODDS_QUIET")]
_BAR_WIDTH, _NARROW = 16, 100  # columns; a narrower terminal needs them all for the words


class _Printer(logging.Handler):
    live: "Live | None" = None

    def emit(self, record: logging.LogRecord) -> None:
        text = f"specodds: {printable(record.getMessage().removeprefix('specodds: '))}"
        with suppress(OSError):  # a full log must not cost the result
            if not self.live:
                sys.stderr.write(f"{text}\n")
                sys.stderr.flush()
            elif not hasattr(record, "is_status"):
                self.live.console.out(text, highlight=False)


@contextmanager
def shown(name: str, quiet: bool) -> Iterator[None]:
    """The stage `name`, with all that goes on inside it."""
    printer = _Printer()
    with ExitStack() as undo:
        undo.callback(LOG.setLevel, LOG.level)
        undo.callback(LOG.removeHandler, printer)
        LOG.setLevel(logging.ERROR if quiet else logging.INFO)
        LOG.addHandler(printer)
        undo.enter_context(stage(name))
        if sys.stderr.isatty() and not quiet and (watch := current()) and (live := _bars(watch)):
            printer.live = undo.enter_context(live)
            live.console.show_cursor()  # or a run that is killed would leave it hidden
            undo.callback(setattr, printer, "live", None)
        yield


def _bars(watch: Watch) -> "Live | None":
    """None on a terminal that cannot redraw."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console = Console(stderr=True)

    def rows() -> Table:
        table = Table.grid(padding=(0, 1))
        for place, (text, share) in enumerate(watch.parts()):
            bar = ProgressBar(1.0, share or 0.0, _BAR_WIDTH)
            cells = Text("" if place else watch.elapsed), Text(printable(text))
            table.add_row(*cells, *[bar] * (share is not None and console.width >= _NARROW))
        return table

    if not console.is_interactive:
        return None
    return Live(get_renderable=rows, console=console, transient=True, redirect_stdout=False)
