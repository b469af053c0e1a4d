"""Run an analysis, and print or save its result."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from specodds.cli.options import Flag
from specodds.cli.waiting import Quiet, shown
from specodds.exceptions import InputError
from specodds.files import one_run, reserve
from specodds.progress import stage
from specodds.report.blocks import MAIN
from specodds.report.destinations import check_plot, check_report
from specodds.report.figure_choices import check_figures, check_saved, possible_figures
from specodds.report.summary import printable

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result

command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())
"""The words after the program's name, which a report repeats."""


@Parameter(name="*", group=Group("Output", sort_key=4))
@dataclass(frozen=True)
class Output:
    json: Flag = False
    """Print one JSON object instead of text."""
    plot: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Save the figure to this .png, .pdf or .svg file."""
    figure: Annotated[tuple[str, ...], Parameter(metavar="NAME", show_default=False)] = ()
    """Which figure `--plot` saves, and `--report` and `--save` add: `main`, `data`, `ratio`,
    `continuum-ratio`, or the unfolded `ufspec`, `eufspec` and `eeufspec`; of `lines` also `scan`, `close-up`,
    `map-norm`, `map-width` and more. Repeat it for several, and each file gets the figure's name."""
    axis: Annotated[str | None, Parameter(metavar="AXIS")] = None
    """Draw spectra against `energy`, `wavelength`, `rest-energy`, `rest-wavelength`, or `velocity:LINE` about
    a rest energy in keV or a line's name. With a redshift, the default is the rest frame."""
    report: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Write one .html page for a referee: the verdict, figures, tables, and how to repeat the run."""
    save: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Keep the whole result in this file, for `specodds show`."""
    overwrite: Flag = False
    """Replace output files that exist."""
    quiet: Quiet = False
    """Show no progress and no provisional lines."""

    def deliver(self, analyse: Callable[[], "Result"], command: str) -> None:
        with one_run(), shown("preparing", self.quiet):
            check_figures(self._figures, possible_figures(command), command)
            if self.axis and command == "batch":
                raise InputError("A batch's figures show no spectrum. Leave out --axis.")
            self.check()
            result = analyse()
            with stage("checking the result"):  # some checks are made only when it is shown
                text = self.text_of(result)
        self.present(result, text)

    def check(self) -> None:
        """Before the long work. An input that turns out to be one of these is refused as it is read."""
        if self.axis:
            from specodds.report.axis_choice import AxisChoice

            AxisChoice.of(self.axis)
        if not (self.plot or self.report or self.save):
            for name in self._figures:
                raise InputError(f"--figure chooses what --plot saves. Add --plot {name}.png.")
            if self.axis:
                raise InputError("--axis is the axis of figures. Add --plot, --report or --save.")
        if self.save:
            reserve(self.save, overwrite=self.overwrite)
        self._check()

    def check_spectra(self, spectra: Sequence["Spectrum"]) -> None:
        if self.axis:
            from specodds.report.axis_choice import check_axis

            check_axis(self.axis, spectra)

    def check_saved(self, result: "Result") -> None:
        if self.figure or self.axis:
            check_saved(self._figures, result.figures, self.axis)
            check_figures(self._figures, result.figures)

    def text_of(self, result: "Result") -> str:
        return result.to_json() if self.json else str(result)

    def present(self, result: "Result", text: str) -> None:
        """Each step is taken even if the one before fails, as printing does when `head` has seen enough."""
        with ExitStack() as steps:
            steps.callback(self._save, result)
            if self.save:
                steps.callback(self._keep, result, self.save)
            print(text, flush=True)

    def _keep(self, result: "Result", path: Path) -> None:
        from specodds.report.views import save

        with shown("saving", self.quiet):
            try:
                save(result, path, self.overwrite, command_line.get(), self._held(result), self.axis)
            except InputError:  # the disk has filled, or the name was taken during the work
                rescue = Path(tempfile.mkdtemp(prefix="specodds-")) / path.name
                with suppress(InputError):
                    save(result, rescue, False, command_line.get(), self._held(result), self.axis)
                    print(
                        f"specodds: The result is kept in {printable(str(rescue))} for now.", file=sys.stderr
                    )
                raise
        announce(path)

    def _check(self) -> None:
        if self.plot and self.report and self.plot.resolve() == self.report.resolve():
            raise InputError(f"--plot and --report both name {self.report}. Give each its own file.")
        for path in self._plots.values():
            check_plot(path, self.overwrite)
        if self.report:
            check_report(self.report, self.overwrite)

    @property
    def _figures(self) -> list[str]:
        return list(dict.fromkeys(name.strip() for names in self.figure for name in names.split(",")))

    @property
    def _plots(self) -> dict[str, Path]:
        """The file of each figure."""
        if not (plot := self.plot):
            return {}
        names = self._figures or [MAIN]
        return {
            name: plot.parent / f"{plot.stem}-{name}{plot.suffix}" if names[1:] else plot for name in names
        }

    def _save(self, result: "Result") -> None:
        if self.report:
            with shown("writing the report", self.quiet):
                from specodds.report.views import page

                page(result, self.report, self.overwrite, command_line.get(), self._held(result), self.axis)
            announce(self.report)
        for name in self._held(result) if self.figure else [MAIN]:
            if path := self._plots.get(name):
                with shown(f"drawing {name}", self.quiet):
                    result.plot(path, figure=name, axis=self.axis, overwrite=self.overwrite)
                announce(path)
        if self.figure:  # last, since one that the result lacks must not cost the others
            check_figures(self._figures, result.figures)

    def _held(self, result: "Result") -> list[str]:
        """The figures that are asked for, and that the result has."""
        known = result.figures if self.figure else ()
        return [name for name in self._figures if name in known]


def announce(path: Path) -> None:
    print(f"Wrote {printable(str(path))}", file=sys.stderr)
