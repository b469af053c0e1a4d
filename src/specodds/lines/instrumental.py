"""The instruments' own lines and edges, and whether one of them could have made a candidate.

A coincidence of energy is not enough: the candidate must also be as faint as such a feature can be.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from specodds.data import Spectrum
from specodds.data.missions import mission
from specodds.inference.doubts import Doubt
from specodds.lines.area_error import AreaError
from specodds.lines.joint import Line
from specodds.lines.naming import covering
from specodds.models.named.identify import NEAR, Feature
from specodds.models.named.line_list import Transition, transitions

_CCD = "C K, N K, O K, Al K, Si K"
_GOLD = "Au M5, Au M4, Au M3, Au L3, Au L2, Au L1"
_EPIC = "Mg Kα, Al Kα, Au Mα, Cr Kα, Cr Kβ, Fe Kα, Fe Kβ, Ni Kα, Zn Kα, Au Lα, Au Lβ"
_CALORIMETER = "Mn Kα, Mn Kβ, Au Lα, Au Lβ", f"{_CCD}, {_GOLD}, Hg L3, Hg L2, Hg L1"
_KNOWN = {  # by TELESCOP and the start of the detector's name: the lines, and the edges
    ("XMM", "EPN"): (f"{_EPIC}, Cu Kα, Cu Kβ", f"{_CCD}, {_GOLD}"),
    ("XMM", "EMOS"): (f"{_EPIC}, Si Kα", f"{_CCD}, {_GOLD}"),
    ("XMM", "RGS"): ("", "O K, Al K, Si K"),
    ("CHANDRA", ""): ("Al Kα, Si Kα, Au Mα, Ni Kα, Au Lα", f"{_CCD}, F K, Ir M5, Ir M4, Ir M3, Ir L3"),
    ("NUSTAR", ""): ("I Kα, I Kβ, Cs Kα, Cs Kβ", "W L3, Pt L3, Pt L2, W K, Pt K"),
    ("HITOMI", ""): _CALORIMETER,
    ("XRISM", "RESOLVE"): _CALORIMETER,
    ("XRISM", "XTEND"): ("", f"{_CCD}, {_GOLD}"),
    ("SWIFT", ""): ("", f"{_CCD}, {_GOLD}"),
    ("NICER", ""): ("", f"{_CCD}, {_GOLD}"),
    ("ASCA", "SIS"): ("", f"{_CCD}, {_GOLD}"),
    ("SUZAKU", "XIS"): ("", f"{_CCD}, {_GOLD}"),
    ("GLAST", "NAI"): ("", "I K"),
}
_GREATEST_WIDTH = 5.0  # keV: an equivalent width on the particles' continuum that no listed line reaches
_BANDS = 4  # in which the spectrum's lowest level is looked for
_EDGE_RESIDUAL, _EDGE_MENTION = 0.1, 0.25  # of the continuum: what calibration may leave at an edge


class Coincidence(NamedTuple):
    """A feature of the instrument, at a candidate's energy, that could be strong enough to make it."""

    name: str
    energy: float
    explains: bool
    """Whether nothing in the analysis, and no expected line of the source, speaks against it."""
    has_background: bool

    def doubt(self, feature: str, headline: bool) -> Doubt:
        claim = "is not established as the source's: it lies" if self.explains else "lies"
        text = f"{feature} {claim} at the instrument's own {self.name} ({self.energy:.3g} keV), "
        if self.name.endswith("edge"):
            text += "where calibration leaves larger residuals. Look for it in another source's spectrum"
            text += ", or state the area's error with --area-error." if self.explains else "."
            return Doubt("instrumental_edge", text, headline and self.explains)
        if self.has_background:
            text += "which the background allows for. Such lines vary over a detector, so try another region."
        else:
            text += "and no background was given. Pass one with --bkg."
        return Doubt("instrumental_line", text, headline and self.explains)


def own_features(spectrum: Spectrum) -> list[Transition]:
    """The strongest line of each of the instrument's fluorescence lines, and its edges."""
    response = spectrum.require_response()
    telescope = mission(response.telescope) or response.telescope
    detector = next((each.name for each in response.detectors if each.name), "")
    dispersed = any(each.arm for each in response.detectors)  # a grating spreads the lines over all energies
    for (known, start), (lines, edges) in _KNOWN.items():
        if known == telescope and detector.startswith(start):
            names = [*lines.split(", ") * (not dispersed), *(f"{edge} edge" for edge in edges.split(", "))]
            listed = sorted((t for t in transitions() if t.name in names), key=lambda t: t.strength)
            return list({line.name: line for line in listed}.values())
    return []


def coincidence(
    line: Line, feature: Feature, area: AreaError | None, is_expected: bool
) -> Coincidence | None:
    """`is_expected` says whether a principal line of the source lies there too."""
    spectra = covering(line.hypothesis.analysis.spectra, feature.energy)
    each = [list(_coincidences(line, spectrum, feature, area)) for spectrum in spectra]
    found = [own for owns in each for own in owns]
    if not found:
        return None
    nearest = min(found, key=lambda own: (not own.explains, abs(own.energy - feature.energy)))
    in_every_spectrum = all(any(own.explains for own in owns) for owns in each)
    return nearest._replace(explains=in_every_spectrum and not is_expected)


def _coincidences(
    line: Line, spectrum: Spectrum, feature: Feature, area: AreaError | None
) -> Iterator[Coincidence]:
    has_background = spectrum.background is not None or line.hypothesis.analysis.background_model is not None
    is_area_known = spectrum.calibration.area_error or spectrum.calibration.ensemble
    for own in own_features(spectrum):
        offset = abs(own.energy - feature.energy)
        if own.kind == "edge":
            # A step that is wrong in the response shows as a peak or dip on either side of it.
            if area and offset < feature.spread + NEAR * feature.error and abs(area.size) < _EDGE_MENTION:
                explains = abs(area.size) < _EDGE_RESIDUAL and not is_area_known
                yield Coincidence(own.name, own.energy, explains, has_background)
        elif not line.is_dip and offset < NEAR * feature.error:
            is_from_calibration_source = own.element == "Mn"  # of ⁵⁵Fe, which may be of any brightness
            if is_from_calibration_source or _is_faint_enough(line, spectrum, own.energy):
                yield Coincidence(own.name, own.energy, not has_background, has_background)


def _is_faint_enough(line: Line, spectrum: Spectrum, energy: float) -> bool:
    hypothesis = line.hypothesis
    bins = line.search.null.slices[hypothesis.analysis.spectra.index(spectrum)]
    profile = hypothesis.profiles(line.search.continuum, line.peak.coordinates[None])[0, bins]
    counts = line.peak.norm * profile
    if background := spectrum.binned.background:  # which would have to be wrong by all of itself
        core = profile >= profile.max() / 2
        return bool(counts[core].sum() < (background.counts * background.scale)[core].sum())
    return bool(counts.sum() < _GREATEST_WIDTH * _lowest_level(spectrum, energy))


def _lowest_level(spectrum: Spectrum, energy: float) -> float:
    """Counts/keV. The particles that excite a line also give a nearly flat continuum, which can be no higher
    than the spectrum is anywhere above the line."""
    channels = spectrum.all_channels()
    centres = (channels.bin_lo + channels.bin_hi) / 2
    # Events may have been filtered by energy, and the last channels are often cut short.
    top = 0.9 * centres[channels.counts > 0].max(initial=energy)
    edges = np.linspace(min(energy, 0.7 * top), top, _BANDS + 1)
    lowest = max(np.histogram(centres, edges, weights=channels.counts)[0].min(), 0) + 1
    return float(
        (lowest + 2 * np.sqrt(lowest)) / (edges[1] - edges[0])
    )  # the least of several is low by chance
