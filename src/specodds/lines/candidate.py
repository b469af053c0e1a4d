"""A peak of the scan, with its significance and all else that is known of it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from specodds.data.axis import ENERGY, WAVELENGTH, Axis, RestFrame
from specodds.engine.blas import single_threaded_blas
from specodds.frequentist.fitting import Fit
from specodds.inference.p_values import PValue, one_sided_sigma
from specodds.lines import naming
from specodds.lines.alternatives import Contest
from specodds.lines.area_error import AreaError
from specodds.lines.instrumental import Coincidence, coincidence
from specodds.lines.joint import Line
from specodds.lines.measure import Measures, Placed, measure_alone
from specodds.lines.scan import Peak, Scan
from specodds.lines.search import Search
from specodds.models.named.identify import Feature, Identification
from specodds.models.named.line_list import in_ascii

_AT_BOUND, _AT_END = 0.02, 0.5  # observed σ


@dataclass(frozen=True, eq=False)
class Candidate:
    line: Line = field(repr=False)
    null: Fit = field(repr=False)
    """The continuum with the significant peaks before this one."""
    significance: PValue | None
    """The global p-value, on that null."""
    significant: bool
    """Whether that is at most alpha, so that the peak became part of the null."""
    on_wing_of: float | None
    """The energy of a stronger line so near that this may be only a misfit of its shape."""
    summed: Search = field(repr=False)
    """Its search, with any spectra that can be added up without loss as their sum."""
    contest: Contest | None = None
    """How it fares against other explanations, if it is significant or a marginal headline."""
    joint: Measures | None = None
    area_error: AreaError | None = None
    """The error of the effective area that would explain it, if it is significant or a marginal headline."""

    @property
    def peak(self) -> Peak:
        return self.line.peak

    @property
    def accepted(self) -> bool:
        """Whether it is significant, and neither explained otherwise nor cut off by the search's edge."""
        return self.significant and not self.explained_by and not self.at_edge

    @property
    def explained_by(self) -> tuple[str, ...]:
        """What would do away with it; empty if it stands."""
        if self.contest and self.contest.explanation:
            return self.contest.explanation
        if self.area_error and self.area_error.explains:
            return ("an error of the effective area",)
        own = self.contest and self.coincidence  # only a claim is contested
        return (f"the instrument's {in_ascii(own.name)}",) if own and own.explains else ()

    @cached_property
    def at_edge(self) -> bool:
        """Whether it peaks where the search ends, so that its true peak, if any, may lie beyond."""
        hypothesis = self.line.hypothesis
        if hypothesis.position is None or self.peak.delta == 0:
            return False
        bounds = hypothesis.position.lower, hypothesis.position.upper
        ends = np.ravel(hypothesis.windows())
        # Where the data end, half of a line is enough to hide what it is. Beside a bound, all of it shows.
        margins = np.where(np.isin(ends, bounds), _AT_BOUND, _AT_END) * self.line.spread
        return bool((np.abs(ends - self.peak.coordinates[0]) < margins).any())

    @cached_property
    def measures(self) -> Measures:
        """From the final, joint fit if it is significant; else from its own, worked out on first use."""
        if self.joint:
            return self.joint
        null, search = self.null, self.summed
        if search is not self.line.search:
            null = Fit.at(search.hypothesis.analysis, search.null, search.continuum)
        with single_threaded_blas():
            return measure_alone(null, replace(self.line, search=search))

    @property
    def energy(self) -> float:
        """keV, as observed: from the joint fit if it is significant, else from the search. So is `norm`."""
        return self.joint.energy.value if self.joint and self.joint.energy else self.peak.energy

    def place_text(self, scan: Scan) -> str:
        """Where it lies, in both frames."""
        analysis, text = self.null.analysis, scan.place_text(self.energy)
        if analysis.redshift is None:
            return text
        digits = len(scan.number_text(self.energy).replace(".", "").lstrip("0"))
        rest = f"{analysis.rest_axis.at(self.energy):#.{digits}g}".rstrip(".")
        return f"{text} ({rest} {scan.axis.unit} in the rest frame)"

    @property
    def rest_energy(self) -> float | None:
        """keV, in the frame of the source; None if its redshift was not given."""
        redshift = self.null.analysis.redshift
        return None if redshift is None else self.energy * (1 + redshift)

    @cached_property
    def feature(self) -> Feature | None:
        """Its observed energy, error and width, as naming takes them; None if it can have no name."""
        return naming.observed_feature(self.line, self.energy, self.joint)

    @cached_property
    def naming_redshift(self) -> float | None:
        """The redshift given, or else the model's. With neither, names assume 0."""
        return naming.naming_redshift(self.null, self.line)

    @cached_property
    def identifications(self) -> tuple[Identification, ...]:
        """What it could be if it is real, the likeliest first; empty if no listed line is near."""
        if self.feature is None:
            return ()
        return tuple(naming.identifications(self.null, self.line, self.feature, self.naming_redshift or 0.0))

    @cached_property
    def coincidence(self) -> Coincidence | None:
        """The instrument's own line or edge that could have made it."""
        is_expected = any(found.is_expected for found in self.identifications)
        return self.feature and coincidence(self.line, self.feature, self.area_error, is_expected)

    def name_fields(self) -> dict[str, Any]:
        return {
            "identifications": [found.fields() for found in self.identifications],
            "identification_redshift": self.naming_redshift,
            "instrumental": self.coincidence and self.coincidence.name,
        }

    @property
    def wavelength(self) -> float:
        """Å, as observed."""
        return float(WAVELENGTH.at(self.energy))

    @property
    def placed(self) -> Placed:
        """The measures on the analysis's axis. On any but energy, the width is as observed."""
        return self._on(self.null.analysis.axis)

    @property
    def at_rest(self) -> Placed | None:
        """The same, all in the source's frame; None if its redshift was not given."""
        analysis = self.null.analysis
        return None if analysis.redshift is None else self._on(analysis.rest_axis)

    def _on(self, axis: Axis) -> Placed:
        found = self.measures
        if axis is ENERGY:
            return Placed(found.energy, found.width, found.equivalent_width)
        factor = float(axis.per_kev(found.energy.value if found.energy else self.energy))
        coordinates = self.peak.coordinates.copy()
        if found.position:
            coordinates[0] = found.position.value
        stretch = float(self.line.hypothesis.stretch(coordinates[None])[0])
        return Placed(
            found.energy and found.energy.on(axis),
            found.width and found.width.times(factor / stretch),
            found.equivalent_width and found.equivalent_width.times(factor),
        )

    @property
    def norm(self) -> float:
        return self.joint.norm.value if self.joint and self.joint.norm else self.peak.norm

    @property
    def delta_statistic(self) -> float:
        return self.peak.delta

    @property
    def p_local(self) -> float:
        """From the asymptotic distribution, as if this line alone had been tried."""
        return max(math.exp(self.peak.log_p_local), 1e-300)

    @property
    def sigma_local(self) -> float:
        return one_sided_sigma(self.peak.log_p_local)

    @property
    def p_global(self) -> float | None:
        return self.significance and self.significance.value

    @property
    def p_global_error(self) -> float | None:
        return self.significance and self.significance.error

    @property
    def sigma_global(self) -> float | None:
        return self.significance and self.significance.sigma

    def fields(self) -> dict[str, Any]:
        names = (
            "energy norm delta_statistic p_local sigma_local "
            "p_global p_global_error sigma_global significant accepted on_wing_of explained_by"
        )
        measures, analysis, place = dict(vars(self.measures)), self.null.analysis, {}
        measures["velocity_over_c"] = self.measures.velocity_over_c
        axes = list(dict.fromkeys([ENERGY, analysis.axis]))
        if analysis.redshift is not None:
            axes += [RestFrame(axis, analysis.redshift) for axis in axes]
        for axis in axes[1:]:
            stem = axis.quantity.removesuffix(f"_{ENERGY.quantity}")
            keys = axis.quantity, f"{stem}_width", f"{stem}_equivalent_width"
            measures |= zip(keys, self._on(axis), strict=True)
            place[axis.quantity] = float(axis.at(self.energy))
        intervals = {name: interval and interval._asdict() for name, interval in measures.items()}
        return (
            place
            | {name: getattr(self, name) for name in names.split()}
            | (self.significance.fields("p_global") if self.significance else {})
            | {
                "area_error": self.area_error and self.area_error.size,
                "area_error_sigma": self.area_error and self.area_error.error,
                "ordinary_area_error": self.area_error and self.area_error.ordinary,
                "intervals": intervals,
            }
        )
