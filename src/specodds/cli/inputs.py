"""The options that say which data to use, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from specodds.cli.files import Files
from specodds.cli.options import Expression, Names, Ranges, repeated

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
    """Energies to use, in keV; `10:20A` is in ångström and `3:50ch` in XSPEC's channels. It may repeat.
    `2=28:250` is for the second spectrum alone, here and in the next three options and `--systematic`."""
    ignore: Ranges = ()
    """Drop every bin that reaches into this range, as XSPEC's `ignore` does; may repeat."""
    group: Annotated[tuple[str, ...], repeated("HOW")] = ()
    """`file`, `none`, `counts:N`, `effective:N` or `optimal`. The default is `file`, but `none` in a line
    search of raw counts."""
    stat: Names = ()
    """`cstat`, `cash`, `wstat`, `pgstat`, `chi2`, `chi2datavar`, `chi2modvar`, `chi2gehrels`,
    `chi2churazov` or `primini`. The default is the right likelihood for the data."""
    bkg_model: Expression | None = None
    """A model of the background, fitted jointly, in place of the adaptive blocks."""
    systematic: Annotated[tuple[str, ...], repeated("FRACTION")] = ()
    """Systematic error of the counts, such as 0.02 for 2%, in place of the file's SYS_ERR."""
    redshift: Annotated[str | None, Parameter(metavar="Z", allow_leading_hyphen=True)] = None
    """The source's redshift, for results in its rest frame. It fills each Redshift that the model leaves
    unset. `--range` stays as observed."""

    def spectra(self, paths: Sequence[str]) -> list["Spectrum"]:
        return self.applied(self.load(paths))

    def applied(self, spectra: Sequence["Spectrum"]) -> list["Spectrum"]:
        """The spectra with all options but those that name their files."""
        from specodds.data.choosing import chosen

        return self.calibrated(chosen(spectra, self.choices))

    @property
    def choices(self) -> dict[str, Any]:
        """The options that may differ between spectra, as `batch` takes them and its journal holds them."""
        from specodds.data.choosing import fraction_of, is_numbered, only_value
        from specodds.data.redshift import checked_redshift

        def compact(values: tuple[str, ...]) -> Any:
            return values[0] if len(values) == 1 else values or None

        systematic = compact(self.systematic)
        if isinstance(systematic, str) and not is_numbered(systematic) and "{" not in systematic:
            systematic = fraction_of(systematic)
        return {
            "range": self.range or None,
            "ignore": self.ignore or None,
            "group": compact(self.group),
            "systematic": systematic,
            "redshift": self.redshift if "{" in (self.redshift or "{") else checked_redshift(self.redshift),
            "stat": only_value("stat", [name for name in self.stat if not is_numbered(name)]),
            "stats": tuple(filter(is_numbered, self.stat)) or None,
        }

    @property
    def likelihood(self) -> dict[str, Any]:
        """The keywords with which every analysis chooses its likelihood."""
        return {"stat": self.choices["stat"], "background_model": self.bkg_model}
