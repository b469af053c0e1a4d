"""A break or cut-off of unknown energy may fit nearly as well in other places.

Unlike a line it bends all the spectrum beyond it, so its peaks lie far apart, and a coarse scan finds them.
A worse place may still be the best, once a line takes over what the break has left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from specodds.arrays import Floats
from specodds.bayes.density import Density, observed_sigma
from specodds.bayes.features import NEGLIGIBLE, Feature, firm_features
from specodds.bayes.location import Table
from specodds.inference.locations import lowest_dips
from specodds.inference.modes import find_modes

_IN_PRIOR, _IN_BAND = 12, 32  # places that are tried
_RELEASED = 5  # dips of the profile, from which the break is set free
_SAME_PLACE = 0.05  # of its energy
_ROOM = 10.0  # observed σ in a line's prior, beyond which a fit does not find its best place
_BROAD = 16.0  # the same, up to which the places that are tried lie half a σ apart
_SLIGHT = 8.0  # in ln Z, below which a peak is left out
_PEAKS = 4  # of each line
_TOLERANCE, _STEPS = 0.05, 60


def break_columns(density: Density) -> list[int]:
    """With the energies of lines that have no table, if they are so broad that the same scan serves."""
    layout, tabled = density.layout, {index for own in Feature.find_all(density) for index in own.coordinates}
    others = [index for index in layout.columns_with("location") if index not in tabled]
    return [index for index in others if layout.free[index].spec.is_break or _room(density, index) < _BROAD]


@dataclass(frozen=True, eq=False)
class BreakScan:
    density: Density
    held: Floats
    """The fits with each break held across its prior."""
    modes: Floats
    """The best fit, then the others to which those lead."""

    @classmethod
    def of(cls, density: Density) -> "BreakScan":
        best, columns = np.clip(density.nearest_mode, *density.bounds), break_columns(density)
        held, modes = [best[None]], [best]
        for index in columns:
            problem = density.with_pulls(density.likelihood_across(columns))
            starts = np.where(np.arange(density.size) == index, _places(density, index)[:, None], best)
            profile = find_modes(problem, starts, None, [index], density.bounds, _TOLERANCE, _STEPS, np.inf)
            dips = profile.x[np.unique(lowest_dips(profile.value, _RELEASED))]
            held.append(profile.x)
            for x in find_modes(problem, dips, None, None, density.bounds, _TOLERANCE, _STEPS, np.inf).x:
                if not any(np.allclose(x[columns], known[columns], _SAME_PLACE, 0) for known in modes):
                    modes.append(x)
        return cls(density, np.vstack(held), np.array(modes))

    def good_fits(self) -> Floats:
        x = np.vstack([self.held, self.modes])
        height = self.density.height_of_fits(x)
        return x[height >= height.max() - NEGLIGIBLE]

    def with_lines_moved(self, log_evidence: float) -> Iterator[tuple[list[Table], Floats]]:
        """At each other mode: the tables of the lines that may roam, and those of their peaks that count
        beside an evidence."""
        density = self.density
        loose = [own for own in Feature.find_all(density) if len(self.modes) > 1 and _has_room(density, own)]
        firm = firm_features(density, loose)
        for mode in self.modes[1:]:
            there = replace(density, best=mode)  # for a reduced basis that holds
            tables = [table for own in loose if own not in firm and (table := Table.scan(there, own, mode))]
            if not tables:
                continue
            x = there.modes(np.vstack([table.best_fits(_PEAKS) for table in tables])).x
            log_volumes = -np.linalg.slogdet(there.peak_precision(x) / (2 * np.pi))[1] / 2
            if len(x := x[there.height_of_fits(x) + log_volumes > log_evidence - _SLIGHT]):
                yield tables, x


def _has_room(density: Density, feature: Feature) -> bool:
    if (index := feature.location(density)) is None:
        return feature.moves(density)
    return _room(density, index) > _ROOM


def _room(density: Density, index: int) -> float:
    """The range of a line's energy under its prior, in its observed σ."""
    extent = np.ptp(density.quantile(index, np.array([0.01, 0.99])))
    return float(extent / observed_sigma(density.problem, index, density.best))


def _places(density: Density, index: int) -> Floats:
    across = density.quantile(index, (np.arange(_IN_PRIOR) + 0.5) / _IN_PRIOR)
    ends = density.quantile(index, np.array([1e-4, 1 - 1e-4]))
    low, high = np.clip(np.array(density.layout.band) * density.layout.free[index].stretch, *ends)
    return np.unique(np.r_[across, np.geomspace(max(low, 1e-4 * high), high, _IN_BAND + 2)[1:-1]])
