"""Against what a spectrum is drawn, and over which energies."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from specodds.data import Spectrum
from specodds.data.axis import ENERGY, Axis, RestFrame, Velocity
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.instrument.resolution import line_sigmas
from specodds.report.axis_choice import AxisChoice

Band = tuple[float, float]
"""Observed energies, keV."""

_VELOCITY_SIGMAS, _MOST_SHIFT = (
    35,
    0.35,
)  # to each side of a line: 3,000 km/s in a calorimeter, 0.3 c in a CCD


def framing(
    ax: Axes, analysis: Analysis, axis: str | None = None, band: Band | None = None
) -> tuple[Axis, Band | None]:
    """The `axis` that is named here, or else for the whole figure, or else the analysis's in the source's
    frame. A velocity axis has a band of its own, unless one is given."""
    name = axis or getattr(ax.figure.figure, "spectral_axis", None)
    shown = AxisChoice.of(name).at_redshift(analysis.redshift) if name else analysis.rest_axis
    if band is None and isinstance(shown, Velocity):
        return shown, _around(shown.rest_energy / (1 + shown.redshift), analysis.spectra)
    if band is not None and not max(band[0], analysis.band[0]) < min(band[1], analysis.band[1]):
        raise InputError(
            f"The band {band[0]:g} to {band[1]:g} keV holds no data. Give observed energies, the lower first."
        )
    return shown, band


def observed_axis(axis: Axis) -> Axis:
    """Densities are per observed keV or Å, whatever the frame."""
    return axis.observed if isinstance(axis, RestFrame) else ENERGY if isinstance(axis, Velocity) else axis


def _around(energy: float, spectra: Sequence[Spectrum]) -> Band:
    covering = [s.binned for s in spectra if s.binned.bin_lo.min() <= energy <= s.binned.bin_hi.max()]
    if not covering:
        raise InputError(
            f"The velocity axis's line is observed at {energy:.4g} keV, outside the selected bins. Check its "
            "energy and the redshift."
        )
    sigma = min(float(line_sigmas(binned, np.array(energy))) for binned in covering)
    shift = 1 + min(_VELOCITY_SIGMAS * sigma / energy or _MOST_SHIFT, _MOST_SHIFT)
    lowest, highest = min(b.bin_lo.min() for b in covering), max(b.bin_hi.max() for b in covering)
    return max(energy / shift, lowest), min(energy * shift, highest)
