"""The options that ask for fluxes and the like."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from specodds.cli.options import Names, Ranges, closed_range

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
    """Name of a line component, such as `gaussian`."""

    def quantities(self, analysis: "Analysis") -> list["Quantity"]:
        from specodds.inference.derived import band_flux, equivalent_width

        fluxes = [
            band_flux(analysis, *closed_range(band, option, of_energies=True), **kind)
            for option, bands, kind in (
                ("--flux", self.flux, dict[str, Any]()),
                ("--photon-flux", self.photon_flux, {"photons": True}),
                ("--unabsorbed-flux", self.unabsorbed_flux, {"unabsorbed": True}),
            )
            for band in bands
        ]
        return [*fluxes, *(equivalent_width(analysis, name) for name in self.equivalent_width)]
