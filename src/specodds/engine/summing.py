"""Spectra that see one model through one response tell no more than their sum, which costs as one.

Poisson counts with proportional means add up to a sufficient statistic. So the sum has the same best fit,
likelihood ratios and posterior, and their distributions are the same too. Its goodness of fit is another.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from specodds.arrays import read_only
from specodds.data import Spectrum
from specodds.data.binned import Binned
from specodds.data.stored_matrix import StoredMatrix
from specodds.engine.analysis import Analysis
from specodds.engine.statistics import Statistic

_ROUNDING = 1e-12  # relative, between the elements of two responses that differ by an exposure


@dataclass(frozen=True, eq=False, repr=False)
class _Rebinned(Spectrum):
    given: Binned | None = None

    @property
    def binned(self) -> Binned:
        assert self.given is not None
        return self.given


def with_binned(spectrum: Spectrum, binned: Binned) -> Spectrum:
    """A spectrum that the engine sees as `binned`."""
    return _Rebinned(*(getattr(spectrum, field.name) for field in fields(Spectrum)), binned)  # type: ignore[call-arg]


def summed(analysis: Analysis) -> Analysis:
    """With each set of such spectra as one, and the same parameters; or `analysis` itself if it has none."""
    if len(analysis.spectra) < 2 or not shares_all_parameters(analysis):
        return analysis
    spectra, open_places = list[Spectrum](), list[int]()
    for spectrum, segment in zip(analysis.spectra, analysis.problem.segments, strict=True):
        if _is_plain(segment.statistic):
            sums = ((place, _sum(spectra[place].binned, spectrum.binned)) for place in open_places)
            place, total = next((pair for pair in sums if pair[1]), (0, None))
            if total:
                spectra[place] = with_binned(spectra[place], total)
                continue
            open_places.append(len(spectra))
        spectra.append(spectrum)
    return analysis if len(spectra) == len(analysis.spectra) else replace(analysis, spectra=tuple(spectra))


def shares_all_parameters(analysis: Analysis) -> bool:
    """Whether every spectrum has the same model, and an instrument that is taken as perfect."""
    if analysis.background_model or analysis.instruments.after(()):
        return False
    return not any(parameter.spectrum for parameter in analysis.problem.layout.parameters.values())


def _is_plain(statistic: Statistic) -> bool:
    binned = statistic.binned
    extras = binned.background or binned.scatter or binned.correction is not None
    return statistic.kind.is_poisson and not extras


def _sum(one: Binned, other: Binned) -> Binned | None:
    """None unless their responses are proportional."""
    names = ("grid_lo", "grid_hi", "bin_lo", "bin_hi")
    pairs = [(getattr(one, name), getattr(other, name)) for name in names]
    pairs += [(one.stored.row_sizes, other.stored.row_sizes)]
    if not all(np.array_equal(*pair) for pair in pairs):
        return None
    first, second = one.matrix, other.matrix
    if not np.array_equal(first.indices, second.indices):
        return None
    ratios = second.data / first.data
    if not np.ptp(ratios) <= _ROUNDING * ratios[0]:
        return None
    return replace(
        one,
        counts=read_only(one.counts + other.counts),
        errors=None,
        stored=StoredMatrix(first * (1 + ratios[0])),
        exposure=one.exposure + other.exposure,
    )
