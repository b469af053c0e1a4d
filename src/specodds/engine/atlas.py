"""Expansions that cover a slow formula's parameters: a box about the best fit, then ever wider shells.

Which expansion serves a point does not depend on what was asked before, so neither do results on the workers.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.engine.chebyshev import Expansion, fitted_expansions, sample_points
from specodds.exceptions import InputError

_DEGREES = (2, 3, 4, 6, 8)
_MOST_TERMS, _MOST_COEFFICIENTS = 500, 10_000_000  # they bound the true calls and the memory
CHECKS = 12
"""Points at which an approximation is compared with the true formula."""
_SAMPLES_A_TERM = 2, 6  # of a smooth formula and a ragged one
_MOST_NOISE, _FADING = 0.25, 3.0  # a χ²; and the most that it falls by in two shrinkings
_WIDER, _SHELLS = 3.0, 6
_LOOSER = 10.0  # the χ² that is wanted of a shell, over that of the central box
_HALVINGS = 3  # of a shell whose expansion fails; each may double the true calls
_FEW_DIMENSIONS = 5  # in more, so few halvings do not help
_SHRINKINGS = 5
_STRAYS = 60, 600  # rows of a slow formula and a quick one; fewer are cheaper to call than to chart far out
_BUILDING = threading.RLock()


class Spectra(Protocol):
    @property
    def is_quick(self) -> bool:
        """Whether a call costs far less than one of a chart's checks."""

    def __call__(self, points: Floats) -> Floats:
        """The true formula, from (rows, dimensions) to (rows, bins)."""

    def sampled(self, points: Floats) -> Floats:
        """The same, or an approximation that will do to build an expansion from."""


class Judge(Protocol):
    @property
    def band(self) -> tuple[float, float]: ...
    @property
    def information(self) -> float:
        """The χ² of a relative error of 1 in every bin, at the most."""

    def misfit_to(self, true: Floats) -> Callable[[Floats], float]:
        """The largest χ² between rows of these spectra and of others, as the data would see it."""

    def shares(self, spectrum: Floats) -> Floats:
        """Each bin's share of the counts."""


class Accuracy(NamedTuple):
    """As χ² between the true and the emulated counts, at points that the expansion was not built from."""

    wanted: float
    needed: float
    """What will do where a higher degree does not help, as when the true formula is itself rough."""
    is_ragged: bool = False
    """Whether these are set by the formula's own numerical noise, which an expansion should average out."""


class Chart(NamedTuple):
    expansion: Expansion | None
    """None if the check failed."""
    roughest: int = 0
    typical: Floats = np.zeros((2, 0))
    """(2, bins): the mean spectrum at the checked points, and its mean error."""
    misfit: float = math.inf
    """With which the check failed."""


@dataclass(frozen=True, eq=False)
class Atlas:
    spectra: Spectra
    judge: Judge
    accuracy: Accuracy
    corners: Sequence[Floats]
    """For each dimension, where the formula is known to have a kink."""
    boxes: list[Floats] = field(default_factory=list)
    """The central box and its shells; each holds the one before."""
    home: Floats | None = None
    """The part of the central box whose expansion holds the best fit."""
    _charts: dict[bytes, Chart] = field(default_factory=dict)

    def about(
        self, box: Floats, centre: Floats | None = None, limits: Floats | None = None
    ) -> "Atlas | None":
        """Of `box`, which shrinks to `centre` until it passes, and of shells out to `limits`. None if no
        box passes, unless the formula is merely ragged."""
        whole, home, misfits = box, box, list[float]()
        while not (chart := self._chart(home, self.accuracy)).expansion:
            if centre is not None and (smoothing := self._smoothing([*misfits, chart.misfit])):
                return smoothing.about(whole, centre, limits)
            if centre is None or len(misfits) == _SHRINKINGS:
                return None
            home = home.copy()
            if corner := self._corner(home):
                axis, place = corner
                home[int(centre[axis] <= place), axis] = place
            else:
                axis, box, misfits = chart.roughest, box.copy(), [*misfits, chart.misfit]
                box[:, axis] = (box[:, axis] + centre[axis]) / 2
                home = np.clip(home, *box)
        middle, half = box.mean(axis=0), np.outer([-0.5, 0.5], np.ptp(box, axis=0))
        boxes = [box]
        if limits is not None:
            boxes += [np.clip(middle + half * _WIDER**shell, *limits) for shell in range(1, 1 + _SHELLS)]
        return replace(self, boxes=boxes, home=home)

    def _smoothing(self, misfits: list[float]) -> "Atlas | None":
        """One that lets the formula's noise pass, if the misfits of ever smaller boxes show some. It is
        slight, and unlike a kink or a curve it does not fade."""
        if self.accuracy.is_ragged or len(misfits) < 3:
            return None
        if not (misfits[-3] < _FADING * misfits[-1] and (noise := min(misfits)) < _MOST_NOISE):
            return None
        return replace(self, accuracy=Accuracy(noise / 4, min(5 * noise, 2 * _MOST_NOISE), True), _charts={})

    @property
    def central(self) -> Chart:
        assert self.home is not None
        return self._charts[self.home.tobytes()]

    def is_home(self, points: Floats) -> Bools:
        assert self.home is not None
        return _inside(points, self.home)

    def divide(self, points: Floats, rows: Ints) -> Iterator[tuple[Chart, Ints]]:
        """Those of `rows` that an expansion serves, with its chart."""
        if (at_home := self.is_home(points[rows])).any():
            yield self.central, rows[at_home]
        if not (len(rows := rows[~at_home]) and self.boxes):
            return
        halvings = _HALVINGS if points.shape[1] <= _FEW_DIMENSIONS or any(map(len, self.corners)) else 0
        near = self.boxes[:2] + (self._neighbours if halvings else [])
        for place, box in enumerate(near + self.boxes[2:]):
            if not len(rows):
                return
            if place == len(near) and not halvings and not self._chart(near[1], self._looser).expansion:
                return  # what fails in a box fails in a wider one
            inside = _inside(points[rows], box)
            fewest = 1 if place < len(near) else _STRAYS[self.spectra.is_quick]
            cuts = 0 if 1 < place < len(near) else halvings  # a single row may start these, so they stay few
            yield from self._within(box, points, rows[inside], cuts, fewest, place > 0)
            rows = rows[~inside]

    @cached_property
    def _neighbours(self) -> list[Floats]:
        """The parts of the second shell that lie against a face of the first. A fit that leaves that mostly
        does so along one parameter, and then asks for hundreds of rows, one at a time."""
        boxes = []
        for axis, side in product(range(self.boxes[0].shape[1]) if self.boxes[2:] else (), (0, 1)):
            box = self.boxes[1].copy()
            box[1 - side, axis], box[side, axis] = box[side, axis], self.boxes[2][side, axis]
            if box[0, axis] < box[1, axis]:
                boxes.append(box)
        return boxes

    def _within(
        self, box: Floats, points: Floats, rows: Ints, halvings: int, fewest: int, shell: bool
    ) -> Iterator[tuple[Chart, Ints]]:
        if len(rows) < fewest:
            return
        chart = self._chart(box, self._looser if shell else self.accuracy)
        if chart.expansion:
            yield chart, rows
        elif halvings:
            axis, place = self._corner(box) or (chart.roughest, box[:, chart.roughest].mean())
            above = points[rows, axis] > place
            for face, own in ((1, ~above), (0, above)):
                part = box.copy()
                part[face, axis] = place
                yield from self._within(part, points, rows[own], halvings - 1, fewest, shell)

    @property
    def _looser(self) -> Accuracy:
        return self.accuracy._replace(wanted=min(_LOOSER * self.accuracy.wanted, self.accuracy.needed))

    def _corner(self, box: Floats) -> tuple[int, float] | None:
        """The dimension and place of the kink that lies deepest in the box."""
        depths = [
            (min(place - low, high - place) / (high - low), axis, float(place))
            for axis, (low, high) in enumerate(box.T)
            for place in self.corners[axis]
            if low < place < high
        ]
        return max(depths)[1:] if depths else None

    def _chart(self, box: Floats, accuracy: Accuracy) -> Chart:
        if (key := box.tobytes()) not in self._charts:
            with _BUILDING:
                if key not in self._charts:
                    if self._corner(box):  # a cut there helps where a higher degree does not
                        accuracy = accuracy._replace(needed=accuracy.wanted)
                    self._charts[key] = _chart(self.spectra, self.judge, accuracy, box)
        return self._charts[key]


def _inside(points: Floats, box: Floats) -> Bools:
    return ((points >= box[0]) & (points <= box[1])).all(axis=1)


@np.errstate(all="ignore")
def _chart(spectra: Spectra, judge: Judge, accuracy: Accuracy, box: Floats) -> Chart:
    """Raise the degree until the check passes, or plainly will not."""
    dimensions, samples = box.shape[1], _SAMPLES_A_TERM[accuracy.is_ragged]
    points = sample_points(box, CHECKS + samples * _MOST_TERMS)
    best, lowest, last = None, math.inf, (0, math.inf)
    try:
        known = checks = spectra(points[:CHECKS])
        misfit_of = judge.misfit_to(checks)
        most = min(_MOST_TERMS, _MOST_COEFFICIENTS // checks.shape[1])
        degrees = [degree for degree in _DEGREES if math.comb(dimensions + degree, degree) <= most]
        for degree in degrees:
            end = CHECKS + samples * math.comb(dimensions + degree, degree)
            known = np.vstack([known, spectra.sampled(points[len(known) : end])])
            for expansion in fitted_expansions(box, degree, points[CHECKS:end], known[CHECKS:]):
                misfit = misfit_of(expansion.spectra(points[:CHECKS]))
                if misfit < lowest:
                    best, lowest = expansion, misfit
                if lowest <= accuracy.wanted:
                    break
            gain = (last[1] / lowest) ** (1 / (degree - last[0])) if 0 < lowest < math.inf else 1.0
            stalled = gain < 1.5 and lowest <= accuracy.needed
            hopeless = lowest > accuracy.needed * (2 * gain) ** (degrees[-1] - degree)
            if lowest <= accuracy.wanted or stalled or hopeless:
                break
            last = degree, lowest
    except InputError:  # the formula has no value somewhere in the box
        best = None
    if best is None:
        return Chart(None, int(np.ptp(box, axis=0).argmax()))
    if lowest > accuracy.needed:
        return Chart(None, best.roughest(judge.shares(checks[0])), misfit=lowest)
    # Noise in the coefficients would give the spectra as many dimensions as terms, and no reduced basis.
    for simpler in best.of_lower_ranks(judge.shares(checks[0])) if accuracy.is_ragged else ():
        if misfit_of(simpler.spectra(points[:CHECKS])) <= max(1.5 * lowest, accuracy.wanted):
            best = simpler
            break
    errors = np.abs(best.spectra(points[:CHECKS]) - checks)
    return Chart(best, typical=np.array([np.abs(checks).mean(axis=0), errors.mean(axis=0)]))
