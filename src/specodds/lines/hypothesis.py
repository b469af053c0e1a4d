"""What is searched for: a line's shape, its sign, and where it may lie."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Floats, Ints
from specodds.engine.analysis import Analysis
from specodds.engine.imperfect_evaluators import unshifted
from specodds.engine.problem import Fold, Problem
from specodds.exceptions import InputError, suggestion
from specodds.lines.chunks import chunks
from specodds.lines.factors import no_strength, with_factor, with_free_width, with_strength
from specodds.models import Model, as_model, fixed, free, gaussian, tied
from specodds.models.component_type import POSITIVE, ComponentType, Spec
from specodds.models.layout import Layout, Parameter
from specodds.models.marks import refuse_marks
from specodds.models.model import Component
from specodds.models.named.component import is_multiple
from specodds.models.priors import Normal

KINDS = {"emission": (1,), "absorption": (-1,), "both": (1, -1)}
PREFIX = "line."

MAX_RELATIVE_WIDTH = 0.1
"""An additive line's free width without bounds stays below this part of its energy."""
FACTOR_WIDTHS = 0.05, 0.3
"""A factor's is searched between these parts of its energy. Cyclotron lines have 0.1 to 0.25."""

_OPPOSED = 0.2  # of the counts that a factor moves, the most that may go against the rest
_FEATURE_SCALE = 15  # a table's strongest feature is sought against the median of this part of the grid
_NORMAL_WINDOW = 4.0  # standard deviations of a normal prior that are searched on each side
_GAP_BINS = 8  # a gap this wide splits the window; narrower ones are bad channels
_BACKGROUND_LINE = ComponentType(
    "background_line",
    True,
    (Spec("counts", 0.0, POSITIVE, role="linear"),),
    lambda bins, counts: (0 * bins[0], {}),
)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A continuum, and one line that is added to it or multiplies it.

    A factor's strength takes the place of the norm. To first order it gives a line whose profile is the
    continuum × the optical depth. Where a method takes a norm, that is negative for any dip; x holds it
    times the `polarity`.

    The alternative's x is the continuum's free parameters, the line's norm, the counts of the same line in
    each spectrum's background, and last the line's coordinates: its position and width, where they vary.
    """

    analysis: Analysis
    line: Model
    """With one free norm, and its components' names prefixed."""
    kind: str
    widths: tuple[float, ...] = ()
    """The widths to try, if the user listed them."""

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        line: Model | str | None,
        kind: str = "emission",
        widths: Sequence[float] = (),
    ) -> "Hypothesis":
        if kind not in KINDS:
            raise InputError(f"A line cannot be of the kind {kind}. {suggestion(str(kind), KINDS)}")
        model = gaussian(Sigma=free() if widths else fixed(0)) if line is None else as_model(line)
        refuse_marks(model)
        if analysis.fitted_shifts:
            raise InputError(
                f"A line is searched in the frame of the outermost shift, but {analysis.fitted_shifts[0]} is "
                "free, so trial lines would not stay in place. Fit the model, and fix that at its best value."
            )
        tried = tuple(sorted(set(map(float, widths))))
        model = model.prefixed(PREFIX)
        if not model.additive:
            model = model.map(with_free_width)
            model = with_strength(model, _free_parameters(model, analysis))
        hypothesis = cls(analysis, _as_one_line(model, analysis), kind, tried)
        if widths and (hypothesis.width is None or not 0 <= min(widths) <= max(widths) < math.inf):
            raise InputError(
                "A list of widths needs a line whose width is free, and widths of 0 keV or more."
            )
        _ = hypothesis._leader, hypothesis.norm  # refuse what is no line before any work is done
        return replace(hypothesis, kind=hypothesis._kind_of_factor()) if hypothesis.is_factor else hypothesis

    @cached_property
    def is_factor(self) -> bool:
        return not self.line.additive

    @property
    def polarity(self) -> int:
        """−1 for a factor that absorbs, whose strength is positive where the counts fall."""
        return self.signs[0] if self.is_factor else 1

    @property
    def noun(self) -> str:
        return "edge" if self.is_edge else "line"

    @property
    def strength_label(self) -> str:
        """What a factor is measured by, with its unit."""
        spec = self.norm.spec
        return spec.name + f" ({spec.unit})" * bool(spec.unit)

    @property
    def is_edge(self) -> bool:
        """Whether it is a factor with an energy and no width."""
        roles = {spec.role for part in self.line.components for spec in part.component_type.parameters}
        return self.is_factor and "location" in roles and "width" not in roles

    @cached_property
    def relative_widths(self) -> tuple[float, float] | None:
        """The parts of its energy between which the width is searched, if the user gave it no bounds."""
        width = self.width
        if width is None or self.widths:
            return None
        if self.is_factor:
            return FACTOR_WIDTHS if (width.lower, width.upper) == width.spec.limits else None
        return (0.0, MAX_RELATIVE_WIDTH) if math.isinf(width.upper) else None

    def joined(self, model: Model, line: Model) -> Model:
        """The named `model` with this line, or a renamed copy of it."""
        return with_factor(model, line) if self.is_factor else model.with_term(line)

    @property
    def signs(self) -> tuple[int, ...]:
        return KINDS[self.kind]

    @cached_property
    def norm(self) -> Parameter:
        """Or a factor's strength."""
        norm = next((p for p in self._declared if _role(p, self.line) == "norm"), None)
        if norm is None:
            name = "strength" if self.is_factor else "norm"
            raise InputError(
                f"The line {self.line} has no free {name}, so there is nothing to test. Free it."
            )
        return norm

    @cached_property
    def position(self) -> Parameter | None:
        """The energy or redshift that is searched."""
        return self._free("location", "redshift")

    @cached_property
    def width(self) -> Parameter | None:
        return self._free("width")

    @property
    def amplitude(self) -> int:
        """Where x holds the line's norm."""
        return len(self.analysis.problem.layout.free)

    @property
    def features(self) -> slice:
        """Where x holds the counts of the lines in the backgrounds."""
        return slice(self.amplitude + 1, len(self.layout.free))

    @cached_property
    def featured(self) -> list[int]:
        """The spectra whose background may hold the line too, where blocks are too coarse to follow it."""
        segments = self.analysis.problem.segments
        coarse = [n for n, s in enumerate(segments) if 0 < len(s.statistic.levels.variance) < s.bins]
        return coarse if 1 in self.signs and not self.is_factor else []

    @cached_property
    def observed(self) -> Model:
        """The line with the factors and convolutions that act on it; for a factor, the whole model."""
        whole = self.joined(self.analysis.named_model, self.line).named()
        return whole if self.is_factor else whole.only({part.name for part in self.line.sources})

    @cached_property
    def framed(self) -> Model:
        """The line alone, but in the frame that the continuum's shifts give it."""
        if self.is_factor:
            placed = {part.name: part for part in self.observed.components}
            return self.line.map(lambda part: placed[part.name])
        return self.observed.without({part.name for part in self.analysis.components})

    @cached_property
    def layout(self) -> Layout:
        # A prior on the norm serves the Bayes factor; the likelihood ratio is bounded by its sign alone.
        owner, key = self.norm.component, self.norm.spec.name
        line = self.framed.map(lambda part: part.set(**{key: free()}) if part.name == owner else part)
        features = [Component(_BACKGROUND_LINE, name=f"background_line_{n + 1}") for n in self.featured]
        given = [p.name for p in (self.position, self.width) if p]
        components = (*self.analysis.components, *line.components, *features)
        return Layout(components, len(self.analysis.spectra), self.analysis.band, given)

    @cached_property
    def folds(self) -> list[Fold]:
        """The observed line in each spectrum."""
        wholes = [
            segment.folds[0] for segment in self.analysis.problem.segments[: len(self.analysis.spectra)]
        ]
        return [
            Fold(whole.evaluator.of(self.observed, self.layout), whole.matrix, narrow=not self.is_factor)
            for whole in wholes
        ]

    def added_to(self, null: Problem) -> Problem:
        """The alternative, from the null problem or a reduced one."""
        segments = list(null.segments)
        for number, fold in enumerate(self.folds):
            feature = self.amplitude + 1 + self.featured.index(number) if number in self.featured else None
            own = segments[number].folds
            folds = (fold, *own[1:]) if self.is_factor else (*own, fold)
            segments[number] = replace(segments[number], folds=folds, feature=feature)
        return replace(null, layout=self.layout, segments=tuple(segments))

    def point(self, continuum: Floats, norm: Floats | float, coordinates: Floats) -> Floats:
        """Rows of the alternative's x, with no line in the backgrounds."""
        x = np.zeros((len(coordinates), len(self.layout.names)))
        x[:, : self.amplitude], x[:, self.amplitude] = continuum, self.polarity * norm
        x[:, self.features.stop :] = coordinates
        return x

    def profiles(self, continuum: Floats, coordinates: Floats) -> Floats:
        """(rows, bins): the counts that a line of unit norm gives; of a factor, to first order."""
        return self._folded(self.point(continuum, 1.0, coordinates), self.unit_photons)

    def excess(self, continuum: Floats, norms: Floats, coordinates: Floats) -> Floats:
        """(rows, bins): the counts that lines of these norms add, exactly."""
        if not self.is_factor:
            return norms[:, None] * self.profiles(continuum, coordinates)
        x, bare = self.point(continuum, norms, coordinates), self.point(continuum, 0.0, coordinates[:1])
        return self._folded(x, _photons) - self._folded(bare, _photons)

    def unit_photons(self, fold: Fold, x: Floats) -> tuple[Floats, Ints | None]:
        """The photons behind `profiles`, as `Fold.photons` gives them."""
        if not self.is_factor:
            return _photons(fold, x)
        return self.polarity * self._by_strength(fold, x)[:, 1:], None

    def _by_strength(self, fold: Fold, x: Floats) -> Floats:
        """(rows, 2, grid): the photons at a strength of 0, and their derivative by it."""
        columns, bare = fold.evaluator.columns, x.copy()
        bare[:, self.amplitude] = 0.0
        planes = [0, 1 + columns.index(self.amplitude)]
        parts = chunks(len(x), fold.matrix.shape[0] * len(columns))
        return np.vstack([fold.evaluator.expand(bare[part], columns)[:, planes] for part in parts])

    def _folded(self, x: Floats, photons: Callable[[Fold, Floats], tuple[Floats, Ints | None]]) -> Floats:
        null = self.analysis.problem
        out = np.zeros((len(x), null.bins))
        for fold, bins in zip(self.folds, null.slices if len(x) else [], strict=False):
            counts = np.empty((len(x), 1, fold.matrix.shape[1]))
            fold.matrix.apply(*photons(fold, x), counts, False)
            out[:, bins] = counts[:, 0]
        return out

    def _kind_of_factor(self) -> str:
        """Whether it takes counts or adds them. One that is no feature, or does both, is refused."""
        name, null = self.norm.name.removeprefix(PREFIX), self.analysis.problem
        if self.is_delta or 0 in self.widths:
            raise InputError(
                "A factor of no width absorbs nothing. Give it a width, or search for a gaussian."
            )
        x = self.point(null.layout.start, 0.0, self._middle)
        changes = []
        for fold, segment in zip(map(unshifted, self.folds), null.segments, strict=False):
            bare, change = self._by_strength(fold, x)[0]
            continuum = unshifted(segment.folds[0]).evaluator.photons(null.layout.start[None])[0]
            if not np.allclose(bare, continuum, rtol=1e-4, atol=1e-9 * np.abs(continuum).max()):
                raise no_strength(name)
            changes.append(change * np.sign(continuum) * fold.matrix.efficiency)
        added, taken = (np.maximum(sign * np.concatenate(changes), 0).sum() for sign in (1, -1))
        if min(added, taken) > _OPPOSED * max(added, taken):
            raise InputError(
                f"As {name} grows, the factor both adds counts and takes them, which a scan cannot follow. "
                "Search for one of its parts, or test it with compare."
            )
        if added > taken and self.kind == "absorption":
            raise InputError(f"The factor adds counts as {name} grows. Leave out --kind absorption.")
        return "emission" if added > taken else "absorption"

    @cached_property
    def _middle(self) -> Floats:
        """The coordinates of one typical line."""
        given = [p.value for p in (self.position, self.width) if p]
        if (position := self.position) and position.spec.role == "location":
            given[0] = float(np.mean(max(self.windows(), key=np.ptp)))
        elif position and position.prior:
            given[0] = float(position.prior.quantile(np.array(0.5)))
        return np.array([given], dtype=float)

    def yield_slopes(self, continuum: Floats, coordinates: Floats) -> Floats:
        """(rows, continuum): how ln of a line's counts follows the factors that act on it, such as nH."""
        if self.is_factor:  # local fits of a factor only shape the tilts, which need not be exact
            return np.zeros((len(coordinates), self.amplitude))
        x = self.point(continuum, 1.0, coordinates)
        counts = np.zeros((len(x), len(self.layout.free)))
        for fold in self.folds:
            counts[:, fold.evaluator.columns] += fold.total_counts(x)[:, 1:]
        return counts[:, : self.amplitude] / np.maximum(counts[:, self.amplitude, None], 1e-300)

    def energies(self, coordinates: Floats) -> Floats:
        """The observed energy of the line, or of the first of a complex, or of a table's sharpest feature."""
        x, part = self.point(np.zeros(self.amplitude), 1.0, coordinates), self._leader
        location = next((spec for spec in part.component_type.parameters if spec.role == "location"), None)
        own = self.layout.link(part, location, 0).at(x) if location else self._sharpest_energy
        return own / self.stretch(coordinates)

    @cached_property
    def _sharpest_energy(self) -> float:
        """In its own frame, of a component that has no parameter for it."""
        from scipy.ndimage import median_filter  # slow to import

        fold, binned = unshifted(self.folds[0]), self.analysis.spectra[0].binned
        x, grid = self.point(self.analysis.problem.layout.start, 1.0, self._middle), fold.evaluator
        centres = (grid.lo + grid.hi) / 2
        if self.is_factor:
            continuum, change = self._by_strength(fold, x)[0]
            heights = np.divide(np.abs(change), continuum, out=np.zeros(len(change)), where=continuum > 0)
        else:
            heights = grid.photons(x)[0] * centres / np.where(grid.hi > grid.lo, grid.hi - grid.lo, 1.0)
        contrast = heights - median_filter(heights, max(len(heights) // _FEATURE_SCALE, 3), mode="nearest")
        selected = (centres > binned.bin_lo.min()) & (centres < binned.bin_hi.max())
        sharpest = np.argmax(contrast * np.sqrt(np.abs(fold.matrix.efficiency)) * selected)
        return float(centres[sharpest] * self.stretch(self._middle)[0])

    def stretch(self, coordinates: Floats) -> Floats:
        """By how much energies in the line's own frame exceed the observed ones."""
        x = self.point(np.zeros(self.amplitude), 1.0, coordinates)
        return self.layout.frame(self._leader, 0).stretch(x) * np.ones(len(x))

    def positions_at(self, energies: Floats) -> Floats:
        """The positions at which the line is observed at `energies`."""
        assert self.position is not None
        reference = self.energies(self._unit_coordinates)[0]
        return energies / reference if self.position.spec.role == "location" else 2 * reference / energies - 1

    def regained(self, coordinates: Floats, old: Floats, new: Floats) -> Floats:
        """The coordinates of the lines that fall in the same channels under the gain of each `new` continuum,
        as these do under that of the `old`; in several spectra, on average."""
        if self.position is None or not self.layout.columns_with("gain"):
            return coordinates
        energies = self.energies(coordinates)
        moves = [
            f.evaluator.apparent(old, energies) - f.evaluator.apparent(new, energies) for f in self.folds
        ]
        moved = np.maximum(energies + np.mean(moves, axis=0), energies / 2)
        return np.column_stack([self.positions_at(moved), coordinates[:, 1:]])

    @cached_property
    def on_tables(self) -> bool:
        """Whether no response or convolution spreads a delta, so that it is the same anywhere in a bin."""
        return not self.observed.convolved and all(fold.evaluator.outer is None for fold in self.folds)

    @cached_property
    def is_delta(self) -> bool:
        """Whether the line is a single one, of no width."""
        x = self.point(np.zeros(self.amplitude), 1.0, self._unit_coordinates)
        widths = [
            self.layout.link(part, spec, 0).at(x)[0]
            for part in self.line.components
            for spec in part.component_type.parameters
            if spec.role == "width"
        ]
        return widths == [0.0] and not any(map(is_multiple, self.line.components))

    def windows(self) -> list[tuple[float, float]]:
        """The intervals of the position that are searched: inside its bounds and the selected bins."""
        position = self.position
        assert position is not None
        low, high = position.lower, position.upper
        if isinstance(prior := position.prior, Normal):
            low = max(low, prior.mean - _NORMAL_WINDOW * prior.sd)
            high = min(high, prior.mean + _NORMAL_WINDOW * prior.sd)
        ends = np.sort(self.positions_at(np.maximum(self._covered, 1e-30)), axis=1)
        windows = sorted((max(a, low), min(b, high)) for a, b in ends.tolist() if max(a, low) < min(b, high))
        if not windows:
            first, last = self.analysis.band
            raise InputError(
                f"With {position.name.removeprefix(PREFIX)} from {low:g} to {high:g}, the line lies "
                f"outside the selected {first:.4g} to {last:.4g} keV. Change its bounds or --range."
            )
        return windows

    @property
    def _unit_coordinates(self) -> Floats:
        return np.ones((1, len(self.layout.names) - len(self.layout.free)))

    @cached_property
    def _covered(self) -> Floats:
        """(intervals, 2): the energies that the selected bins cover."""
        binned = [spectrum.binned for spectrum in self.analysis.spectra]
        lo, hi = np.concatenate([b.bin_lo for b in binned]), np.concatenate([b.bin_hi for b in binned])
        order = np.argsort(lo)
        lo, reached = lo[order], np.maximum.accumulate(hi[order])
        size = (hi - np.concatenate([b.bin_lo for b in binned]))[order]
        size = size if size.any() else np.full(len(lo), np.ptp(lo) / len(lo))
        gaps = np.flatnonzero(lo[1:] - reached[:-1] > _GAP_BINS * np.minimum(size[1:], size[:-1]))
        return np.column_stack([lo[np.r_[0, gaps + 1]], reached[np.r_[gaps, -1]]])

    @cached_property
    def _leader(self) -> Component:
        parts = self.framed.components if self.is_factor else self.framed.sources
        for part in parts:
            if any(spec.role == "location" for spec in part.component_type.parameters):
                return part
        for part in parts:
            if part.component_type.file or (self.position and self.position.component == part.name):
                return part
        raise InputError(f"{self.line} has no energy, so it is no line. To test a continuum, use compare.")

    @cached_property
    def _declared(self) -> list[Parameter]:
        return _free_parameters(self.line, self.analysis)

    def _free(self, *roles: str) -> Parameter | None:
        return next((p for p in self._declared if p.spec.role in roles), None)


def _photons(fold: Fold, x: Floats) -> tuple[Floats, Ints | None]:
    return fold.photons(x, [], None)


def _role(parameter: Parameter, line: Model) -> str:
    return "norm" if not line.additive and parameter.spec.vanishes_at == 0 else parameter.spec.role


def _free_parameters(line: Model, analysis: Analysis) -> list[Parameter]:
    layout = Layout((*analysis.components, *line.components), len(analysis.spectra), analysis.band)
    return list(layout.free[len(analysis.problem.layout.free) :])


def _as_one_line(line: Model, analysis: Analysis) -> Model:
    """In a complex, tie the norms in the ratio of their values, and share one redshift and one width."""
    leaders: dict[str, Parameter] = {}
    ties: dict[str, dict[str, object]] = {}
    for parameter in _free_parameters(line, analysis):
        role = _role(parameter, line)
        leader = leaders.setdefault("position" if role in ("location", "redshift") else role, parameter)
        shareable = role != "location" and role == _role(leader, line)
        if role == "norm" and leader is not parameter and not line.additive:
            shareable = parameter.spec.name == leader.spec.name  # a depth is no multiple of a covering
        if role in ("shape", "linear") or parameter.spectrum or not (leader is parameter or shareable):
            raise InputError(
                f"A line is searched over one energy or redshift, one width and one norm, but "
                f"{parameter.name.removeprefix(PREFIX)} is free as well. Fix it or tie it."
            )
        if leader is not parameter:
            ratio = (
                parameter.value / leader.value if role == "norm" and leader.chosen and leader.value else 1.0
            )
            ties.setdefault(parameter.component, {})[parameter.spec.name] = tied(leader.name, ratio)
    return line.map(lambda part: part.set(**ties.get(part.name, {})))
