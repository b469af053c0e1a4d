"""The isotropic luminosity in a band of the source's frame."""

import math
from collections.abc import Iterator
from functools import partial
from operator import mul
from typing import Any

from specodds.data.redshift import checked_redshift
from specodds.engine.analysis import Analysis
from specodds.exceptions import InputError
from specodds.inference.cosmology import DEFAULT_COSMOLOGY, distance_in_mpc, luminosity_distance
from specodds.inference.derived import Absorbers, Quantity, band_flux, is_line
from specodds.inference.doubts import Doubt
from specodds.models.model import Component
from specodds.models.source_frame import redshift_spec, redshifting

_CM_PER_MPC = 3.0856775814913673e24
_BEYOND = 0.02  # of an end's energy; a selection's edge bins fall short by about so much
_NEARBY = 0.01  # the redshift at which a galaxy's own 300 km/s moves its luminosity by a fifth
_DISAGREE = 0.01  # of 1 + z; more than motions within a cluster


def luminosity(
    analysis: Analysis,
    lo: float,
    hi: float,
    *,
    redshift: float | None = None,
    cosmology: Any = None,
    distance: Any = None,
    unabsorbed: Absorbers = True,
    component: str | None = None,
    spectrum: int = 1,
) -> Quantity:
    """4π D² times the flux observed from `lo` / (1 + z) to `hi` / (1 + z) keV, for the luminosity distance D.

    That holds whether or not the model's own components are redshifted.
    """
    if not 0 < lo < hi < math.inf:
        raise InputError(
            f"A luminosity needs a band of positive energies, the lower first, not {lo:g}:{hi:g}."
        )
    if cosmology is not None and distance is not None:
        raise InputError("--distance takes the place of a cosmology. Give only one of them.")
    stated = analysis.redshift if redshift is None else checked_redshift(redshift)
    z = _model_redshift(analysis) if stated is None else stated
    if distance is not None:
        mpc, universe = distance_in_mpc(distance), None
    elif z > 0:
        of_session = next((own.cosmology for own in analysis.spectra if own.cosmology), None)
        mpc, universe = luminosity_distance(
            z, (of_session or DEFAULT_COSMOLOGY) if cosmology is None else cosmology
        )
    else:
        raise InputError("A luminosity needs a distance. Give a positive --redshift, or --distance 8.5kpc.")
    band = lo / (1 + z), hi / (1 + z)
    flux = band_flux(analysis, *band, unabsorbed=unabsorbed, component=component, spectrum=spectrum)
    name = f"{'absorbed ' * (not unabsorbed)}luminosity {f'of {component} ' * bool(component)}{lo:g}:{hi:g}"
    origin = " (the model's)" if stated is None and z else ""
    length = f"{mpc:.5g} Mpc" if mpc >= 1 else f"{1e3 * mpc:.5g} kpc"
    note = (
        f"The {name} is {'unabsorbed, ' * bool(unabsorbed)}from {lo:g} to {hi:g} keV in the rest frame, for "
        f"z = {z:g}{origin} and a luminosity distance of {length} ({universe or 'as given'})."
    )
    doubts = [*_extrapolation(analysis, name, band), *_disagreement(analysis, z)]
    if universe and z < _NEARBY:
        text = f"At z = {z:g} the source's own motion spoils the distance of the {name}. Give --distance."
        doubts.append(Doubt("nearby_source", text))
    return Quantity(
        name,
        "erg/s",
        flux.mapped(partial(mul, 4 * math.pi * (mpc * _CM_PER_MPC) ** 2)),
        note,
        tuple(doubts),
        {"redshift": z, "distance_mpc": mpc, "cosmology": universe, "observed_band": band},
        among_parameters=True,
    )


def _redshift_of(analysis: Analysis, part: Component) -> float | None:
    """Its own and those of the `zashift`s above it, together; None if any is fitted."""
    owners = [own for own in (part, *redshifting(part.shifts)) if redshift_spec(own)]
    if part.component_type.meter:  # which shifts nothing, and states the source's redshift itself
        owners = [own for own in owners if own is part]
    layout = analysis.problem.layout
    links = [layout.link(own, spec, 0) for own in owners if (spec := redshift_spec(own))]
    if any(link.index >= 0 for link in links):
        return None
    return round(math.prod(1 + link.offset for link in links) - 1, 12)


def _model_redshift(analysis: Analysis) -> float:
    """The one redshift that the model states; 0 if it has none."""
    redshifts = {_redshift_of(analysis, part) for part in analysis.named_model.components} - {0.0}
    if None in redshifts or len(redshifts) > 1:
        cause = "a fitted redshift" if None in redshifts else "several redshifts"
        raise InputError(
            f"A luminosity needs the source's redshift, and the model has {cause}. Give --redshift."
        )
    return next(iter(redshifts), 0.0) or 0.0


def _disagreement(analysis: Analysis, redshift: float) -> Iterator[Doubt]:
    for part in analysis.named_model.sources:
        own = _redshift_of(analysis, part)
        if own and not is_line(part) and abs((1 + own) / (1 + redshift) - 1) > _DISAGREE:
            yield Doubt(
                "other_redshift",
                f"{part.name} is at z = {own:g}, but luminosities take all emission to be at {redshift:g}.",
            )


def _extrapolation(analysis: Analysis, name: str, band: tuple[float, float]) -> Iterator[Doubt]:
    low, high = analysis.band
    if band[0] < low * (1 - _BEYOND) or band[1] > high * (1 + _BEYOND):
        how = "wholly" if band[1] <= low or band[0] >= high else "partly"
        yield Doubt(
            "extrapolated_luminosity",
            f"The {name} is {how} an extrapolation of the model: its band is observed at {band[0]:.3g} to "
            f"{band[1]:.3g} keV, and the data cover {low:.3g} to {high:.3g} keV.",
        )
