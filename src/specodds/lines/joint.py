"""A peak of the scan as a component of the model, so that lines can be fitted together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specodds.exceptions import UntrustworthyError
from specodds.frequentist.fitting import Fit
from specodds.frequentist.refitting import refitted
from specodds.lines.hypothesis import PREFIX, Hypothesis
from specodds.lines.scan import Peak
from specodds.lines.search import Search
from specodds.models import Model, fixed, free
from specodds.models.layout import Parameter
from specodds.models.model import Component
from specodds.models.settings import Tie, Value

_RESOLVED = 6.0  # fall in C for which a line's position and width are set free
_ROAM = 3.0  # observed σ that a line may move from its peak; further off it would be another
_SETTLE = 1.0  # the same, while further lines are searched for
_WIDEST = 0.03  # of its energy; or twice its observed σ. A wider feature is hardly a line

FOUND_LINE = re.compile(r"line(\d+)(_|$)")
Settings = Mapping[str, Value]
"""By the names of the parameters in a fit."""


@dataclass(frozen=True, eq=False)
class Line:
    search: Search
    peak: Peak
    number: int
    """Its components are called `line1`, or `line1_gaussian_2` in a complex, and so on."""

    @property
    def hypothesis(self) -> Hypothesis:
        return self.search.hypothesis

    @property
    def is_dip(self) -> bool:
        """Whether it takes counts away: by a negative norm, or as an absorbing factor."""
        return self.peak.norm * self.hypothesis.polarity < 0

    def name(self, searched: str) -> str:
        """What a fit calls the component or parameter that the search calls `searched`."""
        if len(self.hypothesis.line.components) > 1:
            return searched.replace(PREFIX, f"line{self.number}_")
        return searched.replace(self.hypothesis.line.components[0].name, f"line{self.number}")

    @cached_property
    def values(self) -> dict[str, float]:
        """The best fit of the search."""
        return {self.name(name): value for name, value in self.hypothesis.layout.values(self.peak.x).items()}

    @cached_property
    def spread(self) -> float:
        """Its observed σ, in the units of its position; 0 if that is fixed."""
        return self.search.bank.spread(self.peak.node) if self.hypothesis.position else 0.0

    @cached_property
    def observed_width(self) -> float:
        """Its observed σ in keV."""
        counts = np.abs(self.hypothesis.profiles(self.search.continuum, self.peak.coordinates[None])[0])
        for spectrum, bins in zip(self.hypothesis.analysis.spectra, self.search.null.slices, strict=False):
            if counts[bins].max() == counts.max():
                centres = (spectrum.binned.bin_lo + spectrum.binned.bin_hi) / 2
                sizes = spectrum.binned.bin_hi - spectrum.binned.bin_lo
                density = counts[bins] / (sizes if sizes.all() else np.abs(np.gradient(centres)))
        # The half maximum holds 76% of a normal profile, and none of a response's shelf or escape peak.
        top = int(density.argmax())
        low = np.r_[-1, np.flatnonzero(density < density[top] / 2), len(density)]
        first, end = low[np.searchsorted(low, top) - 1] + 1, low[np.searchsorted(low, top)]
        return float((density / density[top] * np.abs(np.gradient(centres)))[first:end].sum() / 1.91)

    @property
    def widest(self) -> float:
        """The largest σ, as observed, at which it still counts as this line."""
        return max(2 * self.observed_width, _WIDEST * abs(self.peak.energy))

    @cached_property
    def widths(self) -> list[Parameter]:
        if self.hypothesis.is_factor:  # its depth is tied up with its width, so one that is fixed stays so
            return [self.hypothesis.width] if self.hypothesis.width else []
        parameters = self.hypothesis.layout.parameters.items()
        return [
            p for name, p in parameters if name.startswith(PREFIX) and p.spec.role == "width" and not p.tie
        ]

    @property
    def adjustable(self) -> list[str]:
        """The parameters that a fit may set free, as the search calls them."""
        return [p.name for p in (self.hypothesis.position, *self.widths, self.hypothesis.norm) if p]

    def held(self) -> Settings:
        """Only the norm is free."""
        hypothesis, norm = self.hypothesis, self.peak.norm
        shape = [self.name(p.name) for p in (hypothesis.position, hypothesis.width) if p]
        amplitude = free(norm, *((0, None) if norm > 0 else (1e3 * norm, 0)))
        return {name: fixed(self.values[name]) for name in shape} | {
            self.name(hypothesis.norm.name): amplitude
        }

    def as_searched(self) -> Settings:
        """What the search varied is free, near the peak."""
        settings, width = dict(self._moving(_ROAM)), self.hypothesis.width
        if width:
            tried = self.search.bank.coordinates[:, -1]
            if tried.min() < tried.max():
                settings[self.name(width.name)] = free(
                    self.values[self.name(width.name)], tried.min(), tried.max()
                )
        return settings

    def loosened(self, widest: float | None = None) -> Settings:
        """The position and width are free, the latter up to `widest` as observed, or else only a little: a
        line that is free to swell would take in its neighbours before they are found."""
        if self.hypothesis.is_factor:
            return self.as_searched()
        settings = dict(self._moving(_SETTLE))
        layout, sources = self.hypothesis.layout, self.hypothesis.framed.sources
        stretch = max(float(layout.frame(part, 0).stretch(self.peak.x)) for part in sources)
        for name in (self.name(width.name) for width in self.widths):
            searched, step = self.values[name], self.observed_width * stretch
            settings[name] = free(max(searched, 0.4 * step), 0, max(searched + step, (widest or 0) * stretch))
        return settings

    def added_to(self, fit: Fit, settings: Settings) -> Fit:
        def rename(part: Component) -> Component:
            ties = {
                key: replace(tie, target=self.name(tie.target))
                for key, tie in part.settings.items()
                if isinstance(tie, Tie) and tie.target.startswith(PREFIX)
            }
            return replace(part.set(**ties), name=self.name(part.name))

        line = _with_settings(self.hypothesis.line.map(rename), {**self.held(), **settings})
        model = self.hypothesis.joined(fit.analysis.named_model, line)
        near = self.values if fit.problem is self.search.null else fit.parameters
        try:
            return refitted(fit, model, {name: near[name] for name in fit.free}, interim=True)
        except UntrustworthyError:  # in another shape, a deep dip may take more counts than there are
            return refitted(
                fit, model, {**fit.parameters, self.name(self.hypothesis.norm.name): 0.0}, interim=True
            )

    def _moving(self, reach: float) -> Settings:
        position = self.hypothesis.position
        if position is None or self.spread == 0:
            return {}
        name = self.name(position.name)
        place, reach = self.values[name], reach * self.spread
        low, high = min(self.hypothesis.windows(), key=lambda ends: max(ends[0] - place, place - ends[1]))
        return {name: free(place, min(max(place - reach, low), place), max(min(place + reach, high), place))}


def next_number(fit: Fit) -> int:
    """After those of its lines, which may come from an earlier search."""
    found = (FOUND_LINE.match(part.name) for part in fit.analysis.components)
    return 1 + max((int(match[1]) for match in found if match), default=0)


def accept(fit: Fit, line: Line, keep_shape: bool) -> Fit:
    """The fit with the line added. Its position and width are free if that fits clearly better: a strong
    line that is broader than the searched one would otherwise leave false candidates on its wings."""
    held = line.added_to(fit, {})
    if keep_shape or line.spread == 0:
        return held
    loose = line.added_to(fit, line.loosened())
    return loose if loose.deviance < held.deviance - _RESOLVED else held


def widened(fit: Fit, lines: Sequence[Line]) -> Fit | None:
    """The fit with more room for the lines that are as wide as `accept` let them be, if there are any."""
    parameters, settings = fit.problem.layout.parameters, {}
    for line in (line for line in lines if not line.hypothesis.is_factor):
        for name, roomy in line.loosened(line.widest).items():
            own = parameters[name]
            if own.spec.role == "width" and own.free and fit[name] == own.upper < (roomy.upper or 0):
                settings[name] = roomy
    return (
        refitted(fit, _with_settings(fit.analysis.named_model, settings), fit.parameters, interim=True)
        if settings
        else None
    )


def without(fit: Fit, line: Line) -> Fit:
    """The fit with one of its lines switched off."""
    settings = {name: fixed(fit[name]) for name in map(line.name, line.adjustable)} | {
        line.name(line.hypothesis.norm.name): fixed(0)
    }
    return refitted(fit, _with_settings(fit.analysis.named_model, settings), fit.parameters, interim=True)


def jointly(fit: Fit, lines: Sequence[Line]) -> Fit:
    """The fit in which all that the searches varied is free at once."""
    settings = {name: value for line in lines for name, value in line.as_searched().items()}
    for name in (line.name(width.name) for line in lines for width in line.widths):
        if name in fit.free:  # it may be wider than any that was searched
            settings.pop(name, None)
    return _in_order(refitted(fit, _with_settings(fit.analysis.named_model, settings), fit.parameters), lines)


def _in_order(fit: Fit, lines: Sequence[Line]) -> Fit:
    """Blended lines can change places in a fit. Each peak, strongest first, gets the one nearest to it."""
    position = lines[0].hypothesis.position
    if position is None:
        return fit
    left, settings = list(lines), {}
    for line in lines:
        alike = [other for other in left if other.peak.norm * line.peak.norm > 0]
        nearest = min(alike, key=lambda other: abs(fit[other.name(position.name)] - line.peak.coordinates[0]))
        left.remove(nearest)
        for name in line.adjustable if nearest is not line else ():
            own = fit.problem.layout.parameters[nearest.name(name)]
            bounds = own.lower, own.upper if own.upper < np.inf else None
            settings[line.name(name)] = free(fit[own.name], *bounds) if own.free else fixed(fit[own.name])
    kept = {name: value for name, value in fit.parameters.items() if name not in settings}
    return refitted(fit, _with_settings(fit.analysis.named_model, settings), kept) if settings else fit


def _with_settings(model: Model, settings: Settings) -> Model:
    def change(part: Component) -> Component:
        names = {spec.name: f"{part.name}.{spec.name}" for spec in part.component_type.parameters}
        return part.set(**{key: settings[name] for key, name in names.items() if name in settings})

    return model.map(change)
