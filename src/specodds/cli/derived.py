"""The options that ask for fluxes and the like."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from specodds.cli.options import Names, Ranges, closed_range
from specodds.exceptions import InputError

if TYPE_CHECKING:
    from specodds.engine.analysis import Analysis
    from specodds.inference.derived import Quantity

_DERIVED = Parameter(group=Group("Derived quantities", sort_key=2))


@dataclass(frozen=True)
class Derived:
    flux: Annotated[Ranges, _DERIVED] = ()
    """Band of an energy flux, in keV or as `10:20A`; may repeat."""
    photon_flux: Annotated[Ranges, _DERIVED] = ()
    """Band of a photon flux."""
    unabsorbed_flux: Annotated[Ranges, _DERIVED] = ()
    """Band of an energy flux without photoelectric absorption."""
    equivalent_width: Annotated[Names, _DERIVED] = ()
    """Name of a line or an absorbing factor, such as `gaussian` or `gabs`."""
    luminosity: Annotated[Ranges, _DERIVED] = ()
    """Rest-frame band of an unabsorbed luminosity, in keV; may repeat. It needs a redshift or a distance."""
    cosmology: Annotated[str | None, _DERIVED, Parameter(metavar="NAME")] = None
    """One of Astropy's, such as `WMAP9`, or `"H0=70, Om=0.3"`. By default a session's, else `Planck18`."""
    distance: Annotated[str | None, _DERIVED, Parameter(metavar="LENGTH")] = None
    """Luminosity distance with its unit, such as `8.5kpc`, in place of a cosmology's."""

    def quantities(self, analysis: "Analysis") -> list["Quantity"]:
        from specodds.inference.derived import band_flux, equivalent_width
        from specodds.inference.luminosity import luminosity

        if not self.luminosity and (self.cosmology or self.distance):
            raise InputError("--cosmology and --distance serve only luminosities. Add --luminosity LO:HI.")
        luminosities = [
            luminosity(
                analysis,
                *closed_range(band, "--luminosity", of_energies=True),
                cosmology=self.cosmology,
                distance=self.distance,
            )
            for band in self.luminosity
        ]
        fluxes = [
            band_flux(analysis, *closed_range(band, option, of_energies=True), **kind)
            for option, bands, kind in (
                ("--flux", self.flux, dict[str, Any]()),
                ("--photon-flux", self.photon_flux, {"photons": True}),
                ("--unabsorbed-flux", self.unabsorbed_flux, {"unabsorbed": True}),
            )
            for band in bands
        ]
        return [*fluxes, *luminosities, *(equivalent_width(analysis, name) for name in self.equivalent_width)]
