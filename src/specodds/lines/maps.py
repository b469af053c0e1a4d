"""ΔC over a line's energy and its norm or width, with the continuum refitted at each point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.blas import single_threaded_blas
from specodds.engine.optimiser import PRECISE, row_bounds
from specodds.engine.refit import Refits
from specodds.exceptions import InputError
from specodds.lines.candidate import Candidate
from specodds.lines.chunks import in_chunks
from specodds.lines.flux import flux_per_norm
from specodds.lines.hypothesis import Hypothesis
from specodds.lines.line_fit import TOLERANCE, Fitted, Trials
from specodds.lines.result import LineSearch
from specodds.lines.search import Search
from specodds.models import Model, fixed, free, tied, uniform
from specodds.models.model import Component

_MOST_ENERGIES = 400  # of the scan; more could not be told apart on a page
_NORM_STEPS = 7  # on each side of zero
_WORSE = 1.0  # rise of the statistic that the outermost norms must reach
_WIDTHS, _WIDEST = 12, 6.0  # observed σ of the narrowest line
_FACTOR_REACH = 0.4  # in ln E
_MOST_DOUBLINGS = 12


@dataclass(frozen=True, eq=False)
class LineMap:
    """Points in rows of one energy. `delta_statistic` is the statistic without the line less that with it,
    so it is positive where the line helps, and NaN where a fit failed."""

    energy: Floats
    """(energies,): observed keV, rising."""
    norm: Floats
    flux: Floats
    """The photons/cm²/s that arrive, before any absorption; or a factor's strength."""
    width: Floats
    """keV, in the line's own frame; NaN if it has none."""
    delta_statistic: Floats
    """These four are (energies, points). The norm is negative for any absorption."""
    stretch: Floats
    """(energies,): energies in the line's own frame over the observed."""


def can_map(result: LineSearch) -> bool:
    return len(np.unique(result.scan.energy)) > 2


def width_names(hypothesis: Hypothesis) -> list[str]:
    """The widths in keV that the line's other widths follow, or that stand alone. A factor has none here."""
    own, parameters = (
        {part.name for part in hypothesis.line.sources},
        hypothesis.layout.parameters.values(),
    )
    widths = (p for p in parameters if p.component in own and p.spec.role == "width")
    return [p.name for p in widths if p.spec.unit == "keV" and not p.tie]


def map_band(result: LineSearch) -> tuple[float, float]:
    """The energies searched; or, if they resolve too much for one page, those about the best candidate."""
    scan = result.scan
    nodes = np.unique(scan.energy if scan.width is None else scan.energy[scan.width == scan.width[0]])
    if result.hypothesis.is_factor:  # far away, one of the same width would be no feature but a continuum
        reach = np.abs(np.log(nodes / result.candidates[0].peak.energy))
        nodes = nodes[reach <= max(_FACTOR_REACH, np.sort(reach)[2])]
    middle = int(np.searchsorted(nodes, result.candidates[0].peak.energy))
    first = max(min(middle - _MOST_ENERGIES // 2, len(nodes) - _MOST_ENERGIES), 0)
    return float(nodes[first]), float(nodes[first : first + _MOST_ENERGIES][-1])


def norm_map(result: LineSearch, band: tuple[float, float] | None = None) -> LineMap:
    """For a line with the best candidate's width. Each energy has its own norms, which run through zero and
    the best one to where the fit is worse than without a line."""
    hypothesis, width = result.hypothesis, result.hypothesis.width
    best = hypothesis.layout.values(result.candidates[0].peak.x)
    line = _with(hypothesis.line, {width.name: fixed(best[width.name])} if width else {})
    with single_threaded_blas():
        fits = _Fits(_search(result, line, band))
        nodes = np.argsort(fits.search.hypothesis.energies(fits.search.bank.coordinates))
        norms = fits.norms(nodes)
        delta = fits.at_norms(nodes, norms)
    widths = np.full(norms.shape, next((best[name] for name in width_names(hypothesis)), np.nan))
    return _map(fits.search, nodes, norms, widths, delta)


def width_map(result: LineSearch, band: tuple[float, float] | None = None) -> LineMap:
    """With the best norm, of either sign, at each point."""
    if not (names := width_names(result.hypothesis)):
        raise InputError(
            f"The line {result.line} is no additive line with a width in keV. Draw map-norm instead."
        )
    line = _with(result.hypothesis.line, {name: tied(names[0]) for name in names[1:]} | {names[0]: free()})
    widths = _widths(result.candidates[0])
    with single_threaded_blas():
        fits = _Fits(_search(result, line, band, tuple(widths.tolist())))
        coordinates = fits.search.bank.coordinates
        tracks = [np.flatnonzero(coordinates[:, -1] == width) for width in widths]
        widths, tracks = widths[[len(track) > 0 for track in tracks]], [t for t in tracks if len(t)]
        positions = coordinates[tracks[0], 0]
        # The nearest node of each width's own, sparser track says where its fit should start.
        nodes = np.ravel([t[np.abs(coordinates[t, :1] - positions).argmin(axis=0)] for t in tracks], "F")
        points = np.column_stack([np.repeat(positions, len(widths)), np.tile(widths, len(positions))])
        fitted = fits.best(nodes, points)
    hypothesis, shape = fits.search.hypothesis, (len(positions), len(widths))
    order = np.argsort(hypothesis.energies(coordinates[tracks[0]]))
    columns = (
        fitted.x[:, hypothesis.amplitude],
        points[:, 1],
        np.where(fitted.failed, np.nan, fitted.delta),
    )
    return _map(fits.search, tracks[0][order], *(column.reshape(shape)[order] for column in columns))


def _map(search: Search, nodes: Ints, norms: Floats, widths: Floats, delta: Floats) -> LineMap:
    hypothesis, coordinates = search.hypothesis, search.bank.coordinates[nodes]
    flux = norms * flux_per_norm(search, coordinates)[:, None]
    return LineMap(
        hypothesis.energies(coordinates), norms, flux, widths, delta, hypothesis.stretch(coordinates)
    )


def _widths(best: Candidate) -> Floats:
    """Closer where they are small. The widest reaches well beyond the best candidate's own."""
    stretch = float(best.line.hypothesis.stretch(best.peak.coordinates[None])[0])
    own = best.measures.width.value if best.measures.width else 0.0
    widest = max(stretch * min(_WIDEST * best.line.observed_width, 0.15 * best.peak.energy), 3 * own)
    return widest * np.sinh(np.linspace(0, 2, _WIDTHS)) / np.sinh(2)


def _with(line: Model, settings: dict[str, object]) -> Model:
    def change(part: Component) -> Component:
        own = {name.removeprefix(f"{part.name}."): given for name, given in settings.items()}
        known = {spec.name for spec in part.component_type.parameters}
        return part.set(**{name: given for name, given in own.items() if name in known})

    return line.map(change)


def _search(
    result: LineSearch, line: Model, band: tuple[float, float] | None, widths: tuple[float, ...] = ()
) -> Search:
    """For `line` within the band, with both signs unless it is a factor."""
    hypothesis, energies = result.hypothesis, result.scan.energy
    if not can_map(result):
        raise InputError("A map needs a line whose energy is searched. Leave LineE free.")
    assert hypothesis.position is not None
    ends = np.clip(band or map_band(result), energies.min(), energies.max())
    if ends[0] >= ends[1]:
        raise InputError("No line was searched for in the map's band. Choose one inside the search's.")
    window = uniform(*np.sort(hypothesis.positions_at(ends)).tolist())
    line = _with(line, {hypothesis.position.name: window})
    kind = hypothesis.kind if hypothesis.is_factor else "both"
    return Search.of(
        replace(hypothesis, line=line, kind=kind, widths=widths),
        result.continuum.problem,
        result.continuum.x,
    )


@dataclass(frozen=True, eq=False)
class _Fits:
    """Of the data, with a line at the nodes of a search."""

    search: Search

    @cached_property
    def _null(self) -> Refits:
        search = self.search
        return search.refit_null(search.continuum[None], search.null.observed, tolerance=PRECISE)

    @cached_property
    def _estimates(self) -> Floats:
        """The counts of the best line at each node, roughly."""
        search = self.search
        curve = search.scan(1)[0]
        return np.sign(curve) * np.sqrt(np.abs(curve)) * self._errors * search.bank.yields

    @property
    def _errors(self) -> Floats:
        return np.nan_to_num(self.search.norm_errors, posinf=0.0)

    def best(self, nodes: Ints, coordinates: Floats) -> Fitted:
        """With the norm free: the better of emission and absorption. Only the first is tried where the
        estimate leaves no doubt, and likewise the second."""
        counts, error = self._estimates[nodes], (self._errors * self.search.bank.yields)[nodes]
        doubtful = np.flatnonzero((np.abs(counts) < 1.5 * error) & (len(self.search.hypothesis.signs) > 1))
        owners = np.r_[np.arange(len(nodes)), doubtful]
        starts = np.r_[counts, np.where(counts < 0, 0.1, -0.1)[doubtful] * error[doubtful]]
        trials = Trials(0 * owners, nodes[owners], coordinates[owners], starts, *np.zeros((2, len(owners))))
        fitted, chosen = (
            self.search.fit_lines(trials, self.search.null.observed, self._null),
            owners[: len(nodes)],
        )
        better = np.flatnonzero(fitted.delta[len(nodes) :] > fitted.delta[doubtful])
        chosen[doubtful[better]] = len(nodes) + better
        return Fitted(*(column[chosen] for column in fitted))

    def norms(self, nodes: Ints) -> Floats:
        """(nodes, points): rising, with zero in the middle."""
        search, coordinates = self.search, self.search.bank.coordinates[nodes]
        best = search.hypothesis.polarity * self.best(nodes, coordinates).x[:, search.hypothesis.amplitude]
        profiles = search.hypothesis.profiles(search.continuum, coordinates)
        deepest = search.fit_lines.deepest(search.continuum[None], profiles)
        limits = np.column_stack([deepest, np.full(len(nodes), np.inf)])
        signs, rows = np.array([-1, 1]), np.arange(len(nodes))
        limits[:, ~np.isin(signs, search.hypothesis.signs)] = 0.0
        reach = np.minimum(
            2.2 * np.maximum(np.outer(best, signs), 0) + 1.3 * self._errors[nodes, None], limits
        )
        for _ in range(_MOST_DOUBLINGS):  # few counts make the statistic far from a parabola
            short = (self.at_norms(nodes[rows], signs * reach[rows]) > -_WORSE) & (reach < limits)[rows]
            reach[rows] = np.minimum(reach[rows] * (1 + short), limits[rows])
            if not len(rows := rows[short.any(axis=1)]):
                break
        steps = np.linspace(0, 1, _NORM_STEPS + 1)
        return np.hstack([np.outer(reach[:, 0], -steps[:0:-1]), np.outer(reach[:, 1], steps)])

    def at_norms(self, nodes: Ints, norms: Floats) -> Floats:
        """The fall of the statistic for each of the (nodes, points) `norms`. As in the search, an emission
        line is compared with a background that may hold it."""
        held = np.column_stack([norms, np.zeros(len(nodes))])
        owners, flat = np.repeat(nodes, held.shape[1]), held.ravel()
        (values,) = in_chunks(
            lambda part: (self._values(owners[part], flat[part]),), len(flat), self.search.null.bins
        )
        values = values.reshape(held.shape)
        return np.where(norms < 0, self._null.value[0], values[:, -1:]) - values[:, :-1]

    def _values(self, nodes: Ints, norms: Floats) -> Floats:
        search, hypothesis, fitter = self.search, self.search.hypothesis, self.search.fit_lines
        coordinates, guarded = (
            search.bank.coordinates[nodes],
            search.sensitivity.guarded[nodes] & (norms >= 0),
        )
        start, bounds = (
            hypothesis.point(search.continuum, norms, coordinates),
            row_bounds(hypothesis.layout, len(nodes)),
        )
        bounds[:, :, hypothesis.amplitude] = start[:, hypothesis.amplitude]
        bounds[:, ~guarded, hypothesis.features] = 0.0
        seen = search.null.observed
        if hypothesis.featured:
            profiles = hypothesis.profiles(search.continuum, coordinates)
            seen = fitter.with_features(np.repeat(seen, len(nodes), axis=0), profiles, guarded)
        fits = fitter.refit(
            start, seen, None, bounds, TOLERANCE, None, (norms < 0) & (not hypothesis.is_factor)
        )
        return np.where(fits.failed | ~np.isfinite(fits.value), np.nan, fits.value)
