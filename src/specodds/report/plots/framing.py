"""Against what a spectrum is drawn, and over which energies."""

from matplotlib.axes import Axes

from specodds.data.axis import ENERGY, Axis, RestFrame, Velocity
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.report.axis_choice import AxisChoice, velocity_band

Band = tuple[float, float]
"""Observed energies, keV."""


def framing(
    ax: Axes, analysis: Analysis, axis: str | None = None, band: Band | None = None
) -> tuple[Axis, Band | None]:
    """The `axis` that is named here, or else for the whole figure, or else the analysis's in the source's
    frame. A velocity axis has a band of its own, unless one is given."""
    name = axis or getattr(ax.figure.figure, "spectral_axis", None)
    shown = AxisChoice.of(name).at_redshift(analysis.redshift) if name else analysis.rest_axis
    if band is None and isinstance(shown, Velocity):
        return shown, velocity_band(shown, analysis.spectra)
    if band is not None and not max(band[0], analysis.band[0]) < min(band[1], analysis.band[1]):
        raise InputError(
            f"The band {band[0]:g} to {band[1]:g} keV holds no data. Give observed energies, the lower first."
        )
    return shown, band


def observed_axis(axis: Axis) -> Axis:
    """Densities are per observed keV or Å, whatever the frame."""
    return axis.observed if isinstance(axis, RestFrame) else ENERGY if isinstance(axis, Velocity) else axis
