"""Prior × likelihood, for a batch of points.

Points are in coordinates t in which a prior is flat or normal: ln x under a log-uniform prior, else x.
Background levels are profiled, which is Laplace's approximation to their integral under Jeffreys's prior.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.arrays import Bools, Floats, spread_points
from specodds.bayes.brightness import Brightness
from specodds.engine.imperfect_evaluators import unshifted
from specodds.engine.narrow_lines import with_narrow_lines
from specodds.engine.penalties import NormalConstraints
from specodds.engine.problem import Problem
from specodds.engine.reduction import covariance_of
from specodds.engine.refit import Refitter
from specodds.exceptions import InputError, UntrustworthyError
from specodds.inference.locations import location_grid
from specodds.inference.modes import Modes, find_modes
from specodds.inference.undefined import is_undefined, place_text, suspect_columns
from specodds.models.component_type import LEAST_ROOT
from specodds.models.layout import Layout
from specodds.models.priors import LogUniform, Normal, Prior, Uniform

_SHARP_FALL = 3.0  # of ln L from one energy bin to the next
_WINDOW, _MOST_STEPS = 3.0, 100_000  # observed σ to each side of a labelled line; σ in a band
_PRIOR_PROBES = 512  # an undefined share of the prior that they miss hardly moves ln Z
_COLD, _ABSURD_NORM = 0.02, 1e20  # of the lowest energy; and what then makes up for the factor exp(−50)
_WIDEST = 1e90  # that a prior can compute with
ROUNDED_AWAY = 1e13  # a statistic whose rounding error would rival its changes


@dataclass(frozen=True, eq=False)
class Density:
    problem: Problem
    priors: tuple[Prior, ...]
    best: Floats
    """The x of greatest likelihood."""
    defaulted: tuple[str, ...] = ()
    """Parameters whose prior the user did not give: it is flat, and far wider than the posterior."""
    labelled: bool = False
    """Whether lines keep their labels. A default prior then holds a line near its fitted energy and width.
    Under other priors the copies of a peak in which lines have changed places are left out: they multiply two
    models' evidences alike, and predict the same spectra."""

    @classmethod
    def of(cls, problem: Problem, best: Floats, labelled: bool = False) -> "Density":
        if any(s.statistic.kind.has_model_variance or s.statistic.kind.iterated for s in problem.segments):
            raise InputError("That statistic is no likelihood, so it has no posterior. Leave --stat out.")
        _refuse_cold_tails(layout := problem.layout, best)
        sigma = np.sqrt(np.diag(covariance_of(problem.curvature(best[None]).fisher[0])))
        priors = tuple(
            p.prior or _wide_prior(layout, index, best[index], sigma[index])
            for index, p in enumerate(layout.free)
        )
        if labelled:
            priors = tuple(_own_window(problem, i, best, sigma[i], prior) for i, prior in enumerate(priors))
        defaulted = tuple(p.name for p in layout.free if p.prior is None)
        return cls(problem, priors, np.array(best), defaulted, labelled)

    def with_priors(self, priors: tuple[Prior, ...], best: Floats) -> "Density":
        """It shares the fast likelihood, so `best` must be near its own."""
        changed = replace(self, priors=priors, best=best)
        vars(changed)["refitter"] = self.refitter
        return changed

    @property
    def layout(self) -> Layout:
        return self.problem.layout

    @property
    def size(self) -> int:
        return len(self.priors)

    @cached_property
    def logarithmic(self) -> Bools:
        return np.array([isinstance(prior, LogUniform) for prior in self.priors], bool)

    @cached_property
    def bounds(self) -> Floats:
        """(2, size): the priors' support in x."""
        return np.array(
            [[prior.lower for prior in self.priors], [prior.upper for prior in self.priors]], float
        )

    @cached_property
    def box(self) -> Floats:
        """(2, size): the priors' support in t."""
        return self.to_t(self.bounds)

    def to_x(self, t: Floats) -> Floats:
        return np.exp(np.minimum(t, 700), out=np.array(t, float), where=self.logarithmic)

    def to_t(self, x: Floats) -> Floats:
        return np.log(np.maximum(x, 1e-300), out=np.array(x, float), where=self.logarithmic)

    def from_unit(self, cube: Floats) -> Floats:
        """Points of the unit cube, under which the prior is uniform, as t."""
        x = np.empty_like(cube)
        for index in range(self.size):
            x[:, index] = self.quantile(index, cube[:, index])
        return self.to_t(x)

    def quantile(self, index: int, p: Floats) -> Floats:
        """Of one prior, in x. It is finite even where `p` rounds to 0 or 1."""
        prior = self.priors[index]
        if isinstance(prior, Normal):
            return np.clip(prior.quantile(p), prior.mean - 40 * prior.sd, prior.mean + 40 * prior.sd)
        return prior.quantile(p)

    def quantiles_around(self, index: int, values: Floats, even: int) -> Floats:
        """For each row: the prior's quantiles at `values`, sorted with so many that are evenly spaced."""
        near = np.clip(self.priors[index].cdf(np.clip(values, *self.bounds[:, index])), 0, 1)
        return np.sort(np.hstack([np.tile(np.linspace(0, 1, even), (len(values), 1)), near]))

    def log_prior(self, t: Floats, columns: Sequence[int] | None = None) -> Floats:
        """The prior's density in t, of all coordinates or of some; −∞ outside its support."""
        columns = range(self.size) if columns is None else columns
        own, (low, high) = t[:, columns], self.box[:, columns]
        out = np.zeros(len(t))
        for index in columns:
            prior = self.priors[index]
            flat = not isinstance(prior, Normal)
            out += (
                -math.log(self.box[1, index] - self.box[0, index]) if flat else prior.log_density(t[:, index])
            )
        return np.where(((own >= low) & (own <= high)).all(axis=1), out, -np.inf)

    def log_likelihood(self, x: Floats) -> Floats:
        """With all its constants."""
        # Lines are evaluated as far as the widest among neighbouring rows reaches.
        order = np.argsort(x[:, self._line_widths].max(axis=1, initial=0.0), kind="stable")
        out = np.empty(len(x))
        if len(x):
            out[order] = self._constant - 0.5 * self.refitter.value(x[order])
        return out

    def log_density(self, t: Floats) -> Floats:
        """ln(prior × likelihood) in t, whose integral is the evidence."""
        out = self.log_prior(t)
        inside = np.isfinite(out)
        out[inside] += self.log_likelihood(self.to_x(t[inside]))
        return out

    def height_of_fits(self, x: Floats) -> Floats:
        """`log_density` at rows of x, which rounding may have left just beyond a prior's end."""
        return self.log_density(np.clip(self.to_t(x), *self.box))

    def likelihood_across(self, columns: list[int]) -> Problem:
        """The fastest problem that holds near the best fit and across the priors of `columns`."""
        (low, high), (lower, upper) = self.refitter.box[:, columns], self.bounds[:, columns]
        return self.refitter.reduced if ((low <= lower) & (high >= upper)).all() else self.refitter.problem

    @cached_property
    def refitter(self) -> Refitter:
        """The likelihood made fast: lines folded only where they reach, the rest in a reduced basis."""
        moving = {
            self.layout.free[index].component for index in self.layout.columns_with("location", "redshift")
        }
        around = Refitter.around(with_narrow_lines(self.problem, moving, keep_lines=False), self.best.copy())
        narrow = with_narrow_lines(self.problem, moving)
        parts = zip(around.reduced.segments, around.problem.segments, narrow.segments, strict=True)
        reduced = [
            replace(own, folds=(*small.folds, *own.folds[len(smooth.folds) :]))
            for small, smooth, own in parts
        ]
        unused = [
            index
            for index in range(self.size)
            if all(index not in s.columns for s in around.problem.segments)
        ]
        around.box[:, unused] = [[-np.inf], [np.inf]]
        narrow = replace(narrow, penalties=())  # what constrains an instrument in a fit is here its prior
        return Refitter(narrow, replace(narrow, segments=tuple(reduced)), around.box)

    @cached_property
    def brightness(self) -> Brightness:
        return Brightness.around(self.refitter.problem, self.best)

    @cached_property
    def penalised(self) -> Problem:
        """Whose statistic is −2 ln(density in t), up to a constant, as a function of x."""
        return self.with_pulls(self.refitter.reduced)

    def with_pulls(self, likelihood: Problem) -> Problem:
        """With the normal priors as penalties."""
        normal = {index: prior for index, prior in enumerate(self.priors) if isinstance(prior, Normal)}
        if not normal:
            return likelihood
        means, sigmas = np.array([(prior.mean, prior.sd) for prior in normal.values()], float).T
        return likelihood.penalised(NormalConstraints(np.array(list(normal)), means, sigmas))

    def modes(self, starts: Floats, held: list[int] | None = None) -> Modes:
        """The peak that each of `starts` climbs to, in x."""
        return find_modes(self.penalised, starts, held=held, bounds=self.bounds, tolerance=1e-4, steps=60)

    @cached_property
    def nearest_mode(self) -> Floats:
        """The peak that the best fit climbs to. Only a normal prior moves it."""
        pulls = any(isinstance(prior, Normal) for prior in self.priors)
        return self.modes(self.best[None]).x[0] if pulls else self.best

    def require_resolved(self) -> None:
        if not self.penalised.curvature(self.nearest_mode[None].copy()).value[0] < ROUNDED_AWAY:
            raise UntrustworthyError(
                "Within its priors the model is so far from the data that its posterior is lost in rounding. "
                "Check the priors and the fixed values, the norms first."
            )

    def precision(self, x: Floats, likelihood: Problem | None = None) -> tuple[Floats, Floats]:
        """The gradient of −ln density in t, and an inverse covariance that feels the priors' ends."""
        _, gradient, fisher, _ = (self.with_pulls(likelihood) if likelihood else self.penalised).curvature(x)
        stretch = np.where(self.logarithmic, x, 1.0)
        # A width has no slope at 0, though its square has. It takes the slope at its own error.
        for index in (i for i, parameter in enumerate(self.layout.free) if parameter.spec.squared):
            width = np.maximum(x[:, index], LEAST_ROOT)
            error = np.sqrt(width / np.sqrt(np.fmax(fisher[:, index, index], 1e-300)))
            stretch[:, index] *= 1.0 if self.logarithmic[index] else np.clip(error / width, 1, 1e15)
        gradient, fisher = gradient * stretch, fisher * stretch[:, :, None] * stretch[:, None, :]
        at_end = (x <= self.bounds[0]) | (x >= self.bounds[1])
        walls = 12 / np.ptp(self.box, axis=0) ** 2 + (at_end * np.minimum(np.abs(gradient), 1e150)) ** 2
        return gradient, fisher + walls[:, :, None] * np.eye(self.size)

    def peak_precision(self, x: Floats) -> Floats:
        """That inverse covariance, mended for a line within one energy bin, where no derivative helps."""
        precision = np.nan_to_num(self.precision(x)[1])
        grid = unshifted(self.problem.segments[0].folds[0]).evaluator
        if not (locations := self.layout.columns_with("location")) or not len(x):
            return precision
        moved, steps = np.tile(x, (1 + 2 * len(locations), 1, 1)), np.empty((len(locations), len(x)))
        for index, step, pair in zip(locations, steps, moved[1:].reshape(-1, 2, *x.shape), strict=True):
            stretch = self.layout.free[index].stretch
            step[:] = stretch * np.interp(x[:, index] / stretch, grid.lo, grid.hi - grid.lo)
            pair[:, :, index] = np.clip(x[:, index] + np.outer([-1, 1], step), *self.bounds[:, index])
        here, *beside = self.log_likelihood(moved.reshape(-1, self.size)).reshape(len(moved), -1)
        for index, step, below, above in zip(locations, steps, beside[::2], beside[1::2], strict=True):
            step = step / x[:, index] if self.logarithmic[index] else step
            sharp = (here > np.minimum(below, above) + _SHARP_FALL) & (
                precision[:, index, index] * step**2 < 1
            )
            precision[sharp, index, index] += 4 / step[sharp] ** 2
        return precision

    def require_proper(self) -> None:
        """An evidence is proportional to the priors' densities, so no default can stand in for them, and
        the model must be defined wherever they reach."""
        if self.defaulted:
            index = self.layout.names.index(self.defaulted[0])
            parameter = self.layout.free[index]
            (low, high), value = self.layout.typical[:, index], abs(self.best[index])
            scale = parameter.spec.role == "norm" and value > 0
            example = (
                f"loguniform({value / 100:.0e}, {value * 100:.0e})"
                if scale
                else f"uniform({low:.3g}, {high:.3g})"
            )
            if parameter.spec.role == "gain":
                raise InputError(
                    f"An evidence needs a proper prior on {parameter.name}. Give it one, as in "
                    f'--gain "{parameter.spec.name}={example}"; or fix it.'
                )
            component = re.sub(r"^background\.|_\d+$", "", parameter.component)
            raise InputError(
                "An evidence needs a proper prior on every free parameter, and there is none on "
                f"{', '.join(self.defaulted)}. Give each one uniform(a, b), loguniform(a, b) or "
                f"normal(mean, sd), as in {component}({parameter.spec.name}={example}); or fix it."
            )
        if suspect_columns(self.problem):
            x = self.to_x(self.from_unit(spread_points(_PRIOR_PROBES, self.size)))
            if (undefined := is_undefined(self.problem, x)).any():
                raise InputError(
                    f"The model is undefined (NaN) in about {100 * undefined.mean():.2g}% of its prior, "
                    f"as at {place_text(self.problem, x[undefined.argmax()])}, so its evidence would be too "
                    "low. Mend the function, or narrow the priors to where it is defined."
                )

    def describe_priors(self) -> dict[str, str]:
        pairs = (pair for pair in zip(self.layout.free, self.priors, strict=True) if pair[0].is_listed)
        return {p.name: repr(prior) + " (default)" * (p.name in self.defaulted) for p, prior in pairs}

    @cached_property
    def _line_widths(self) -> list[int]:
        evaluators = (fold.evaluator for segment in self.problem.segments for fold in segment.folds)
        lines = {part.name for own in evaluators for part in own.model.sources if part.component_type.support}
        return [i for i in self.layout.columns_with("width") if self.layout.free[i].component in lines]

    @cached_property
    def _constant(self) -> float:
        return sum(segment.statistic.log_constant for segment in self.problem.segments)


def _refuse_cold_tails(layout: Layout, best: Floats) -> None:
    """A default prior follows the best fit's norm, and would then leave no room for any other shape."""
    for norm in (index for index in layout.columns_with("norm") if layout.free[index].prior is None):
        for index in layout.columns_of(layout.free[norm].component):
            is_cold = layout.free[index].spec.is_thermal and best[index] < _COLD * layout.band[0]
            if is_cold and best[norm] > _ABSURD_NORM:
                raise UntrustworthyError(
                    f"The best fit has {layout.names[index]} = {best[index]:.2g} keV, far below the band, "
                    f"with a norm of {best[norm]:.0e}. No default prior can be built on that. Give that "
                    "component's parameters priors, or leave it out."
                )


def _wide_prior(layout: Layout, index: int, value: float, sigma: float) -> Prior:
    """Flat far beyond the posterior; in the logarithm for a lone norm, which is a pure scale."""
    role, (lower, upper), (low, high) = (
        layout.free[index].spec.role,
        layout.bounds[:, index],
        layout.typical[:, index],
    )
    if layout.columns_with("norm") == [index] and value > 0 and lower >= 0:
        return LogUniform(max(_rounded(value * 1e-6, -1), lower), min(_rounded(value * 1e6, 1), upper))
    if role in ("norm", "linear"):
        reach = max(min(100 * sigma, _WIDEST), 100 * abs(value)) or 1.0
        low, high = _rounded(value - reach, -1), _rounded(value + reach, 1)
    elif role == "width":
        low, high = 0.0, _rounded(max(high, 3 * value), 1)
    elif role == "location":
        low, high = min(low, 0.9 * value), max(high, 1.1 * value)
    else:
        reach = 2 * (high - low) + 3 * abs(value)
        low, high = _rounded(value - reach, -1), _rounded(value + reach, 1)
    return Uniform(max(low, lower), min(high, upper))


def observed_sigma(problem: Problem, index: int, x: Floats) -> float:
    """Of the line whose energy is at `index`."""
    return float(observed_sigmas(problem, index, x, x[[index]])[0])


def observed_sigmas(problem: Problem, index: int, x: Floats, places: Floats) -> Floats:
    """The same, were it at each of these `places`."""
    layout, location = problem.layout, problem.layout.free[index]
    kind = location.component, "width", location.spec.unit
    widths = [
        name for name, p in layout.parameters.items() if (p.component, p.spec.role, p.spec.unit) == kind
    ]
    grid = location_grid(problem, index, 1.0, _MOST_STEPS)
    resolution = np.interp(places, grid[1:], np.diff(grid))
    return np.hypot(resolution, layout.values(x)[widths[0]] if widths else 0.0)


def _own_window(problem: Problem, index: int, best: Floats, sigma: float, prior: Prior) -> Prior:
    """The `prior`, but if it is the default for a line's energy or width, only its part around the fitted
    line. A line that swelled into a hump would be another, and would leave its place to a new one."""
    layout, parameter = problem.layout, problem.layout.free[index]
    roles = {p.spec.role for p in layout.parameters.values() if p.component == parameter.component}
    own = [i for i in layout.columns_with("location") if i in layout.columns_of(parameter.component)]
    if parameter.prior or parameter.spec.role not in ("location", "width") or not (own and "width" in roles):
        return prior
    if parameter.spec.unit != layout.free[own[0]].spec.unit:
        return prior
    if parameter.spec.role == "width":  # near 0 it acts by its square, and its error says nothing
        sigma = min(sigma, max(best[index], observed_sigma(problem, own[0], best)))
    reach = _WINDOW * max(
        observed_sigma(problem, own[0] if parameter.spec.role == "width" else index, best), 2 * sigma
    )
    digits = 1 - math.floor(math.log10(reach))
    low, high = (round(float(best[index] + side * reach), digits) for side in (-1, 1))
    return Uniform(max(low, prior.lower), min(high, prior.upper))


def _rounded(value: float, direction: int) -> float:
    """To one digit, upward or downward."""
    unit = 10.0 ** math.floor(math.log10(abs(value))) if value else 1.0
    return float(f"{direction * math.ceil(direction * value / unit) * unit:.1g}")
