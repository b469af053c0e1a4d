"""The options that say which data to use, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from specodds.cli.files import Files
from specodds.cli.options import Expression, Name, Ranges, repeated

if TYPE_CHECKING:
    from specodds.data import Spectrum


@Parameter(name="*", group=Group("Data", sort_key=1))
@dataclass(frozen=True)
class Instrument:
    gain: Annotated[tuple[str, ...], repeated("HOW")] = ()
    """Shift the response: `fit`, `none`, or settings such as `"slope=free, offset=normal(0, 0.005)"`, in keV.
    Give it once for all spectra, or once for each."""
    area_error: Annotated[tuple[float, ...], repeated("FRACTION")] = ()
    """Smooth error of the effective area, such as 0.03 for 3%; once, or once for each spectrum."""
    arfs: Annotated[tuple[str, ...], repeated("FILES"), Parameter(consume_multiple=True)] = ()
    """An ensemble of ARFs, which gives the area and its errors: their names, or for each spectrum a pattern
    in quotes or `none`."""

    def calibrated(self, spectra: Sequence["Spectrum"]) -> list["Spectrum"]:
        from specodds.data.calibrating import calibrated

        return calibrated(spectra, self.gain, self.area_error, self.arfs)


@Parameter(name="*", group=Group("Data", sort_key=1))
@dataclass(frozen=True)
class Inputs(Instrument, Files):
    range: Ranges = ()
    """Energies to use, in keV; may repeat."""
    group: Annotated[str | None, Parameter(metavar="HOW")] = None
    """`file`, `none`, `counts:N`, `effective:N` or `optimal`. The default is `file`, but `none` in a line
    search of raw counts."""
    stat: Name | None = None
    """`cstat`, `cash`, `wstat`, `pgstat`, `chi2`, `chi2datavar`, `chi2modvar`, `chi2gehrels`,
    `chi2churazov` or `primini`. The default is the right likelihood for the data."""
    bkg_model: Expression | None = None
    """A model of the background, fitted jointly, in place of the adaptive blocks."""
    systematic: Annotated[float | None, Parameter(metavar="FRACTION")] = None
    """Systematic error of the counts, such as 0.02 for 2%, in place of the file's SYS_ERR."""

    def spectra(self, paths: Sequence[str]) -> list["Spectrum"]:
        from specodds.data.ranges import range_of_text

        ranges = [range_of_text(text) for text in self.range]
        spectra = [spectrum.select(*ranges) if ranges else spectrum for spectrum in self.load(paths)]
        if self.systematic is not None:
            spectra = [spectrum.with_systematic(self.systematic) for spectrum in spectra]
        spectra = self.calibrated(spectra)
        return [spectrum.group(self.group) if self.group else spectrum for spectrum in spectra]

    @property
    def likelihood(self) -> dict[str, Any]:
        """The keywords with which every analysis chooses its likelihood."""
        return {"stat": self.stat, "background_model": self.bkg_model}
