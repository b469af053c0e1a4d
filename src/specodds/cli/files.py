"""The options that name a spectrum's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from specodds.cli.options import repeated
from specodds.files import note_named

if TYPE_CHECKING:
    from specodds.data import Spectrum

_FileNames = Annotated[tuple[str, ...], repeated("FILE")]
_Times = Annotated[tuple[str, ...], repeated("START:STOP"), Parameter(allow_leading_hyphen=True)]

FOR_EACH = ("rmf", "arf", "bkg", "row", "corr", "corr_scale")
"""The options that are given once, or once for each spectrum."""


@Parameter(name="*", group=Group("Data", sort_key=1))
@dataclass(frozen=True)
class Files:
    rmf: _FileNames = ()
    """Response, if not the header's. Give it once for all spectra, or once for each. `1.rmf,2.rmf` sums
    overlapping orders, with as many ARFs."""
    arf: _FileNames = ()
    """Effective area, if not the header's; or `none`."""
    bkg: _FileNames = ()
    """Background, if not the header's; or `none`."""
    row: Annotated[tuple[int | str, ...], repeated("N")] = ()
    """Row of a type II file, from 1. `3:7` sums those rows of a time-resolved file."""
    corr: _FileNames = ()
    """Correction file, if not the header's; or `none`."""
    corr_scale: Annotated[tuple[float, ...], repeated("X")] = ()
    """Its factor, if not the header's CORRSCAL."""
    responses: Annotated[tuple[str, ...], repeated("FILES"), Parameter(consume_multiple=True)] = ()
    """RMFs and ARFs in any order, or a pattern. Each spectrum takes those of its detector, arm and order."""
    time: _Times = ()
    """Sum the rows of a time-resolved file whose middles lie in this time: seconds from the trigger, or else
    of the mission. May repeat."""
    bkg_time: _Times = ()
    """Take the background from a polynomial through these times, such as `-50:-10,100:200`. May repeat."""
    bkg_order: Annotated[int | None, Parameter(metavar="N")] = None
    """The order of that polynomial, 0 to 4; by default what its light curve needs."""

    def load(self, paths: Sequence[str]) -> list["Spectrum"]:
        from specodds.data.loading import each_row, for_each, load_together
        from specodds.data.ogip_response import MatrixStore

        note_named([*paths, *self.rmf, *self.arf, *self.bkg, *self.corr, *self.responses])
        names = [name for path in paths for name in each_row(path)]
        columns = {option: for_each(option, getattr(self, option), len(names)) for option in FOR_EACH}
        files = [
            {"path": name} | {option: column[n] for option, column in columns.items()}
            for n, name in enumerate(names)
        ]
        timing = {"time": self.time or None, "bkg_time": self.bkg_time or None, "bkg_order": self.bkg_order}
        with MatrixStore().in_use():
            return load_together(files, responses=self.responses or None, **timing)
