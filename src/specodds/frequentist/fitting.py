"""The best fit of a model to one or more spectra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from specodds.engine.analysis import Analysis, Data, as_spectra
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.files import StrPath
from specodds.frequentist.checked_fit import CheckedFit
from specodds.frequentist.intervals.errors import errors as intervals_of
from specodds.frequentist.region_result import Region
from specodds.frequentist.regions import region
from specodds.inference.result import recorded
from specodds.models import Model


@dataclass(frozen=True, eq=False, repr=False)
class Fit(CheckedFit):
    """A best fit. `fit["powerlaw.PhoIndex"]` is a parameter's value."""

    errors = intervals_of

    def to_xcm(self, path: StrPath, *, overwrite: bool = False) -> list[Path]:
        """Write an XSPEC session, with a copy of each spectrum whose bins are not its file's. Returns the
        files written."""
        from specodds.xcm.writing import write_xcm

        return write_xcm(self, path, overwrite)

    @recorded
    def region(
        self,
        *parameters: str,
        sigma: float | Sequence[float] | None = None,
        level: float | Sequence[float] | None = None,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        steps: int | Sequence[int] | None = None,
        log: str | Sequence[str] = (),
        hold: bool = False,
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Region[Self]:
        """The profile of one parameter or the joint region of two, by default at 1, 2 and 3σ.

        The other parameters are refitted at each node, unless `hold` is set. An axis without an entry in
        `ranges` contains the outermost level; those named in `log` have logarithmic steps.
        """
        return region(
            self, parameters, sigma, level, ranges, steps, log, hold, Runner.of(0, workers, progress)
        )


def fit(
    data: Data,
    model: Model | str,
    *,
    redshift: float | None = None,
    stat: str | None = None,
    background_model: Model | str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit `model` to a spectrum, or jointly to a list of them. No starting values are needed.

    `stat` defaults to the right likelihood for the data. A background is described by adaptive blocks,
    unless `background_model` is given or the statistic has its own treatment. `seed`, `workers` and
    `progress` serve the goodness of fit, where that is simulated; the seed is 0 by default. `redshift` is
    the source's; see `Spectrum.with_redshift`.
    """
    Runner.of(seed, workers)  # refuses bad values before the work
    best = Fit.of(Analysis.of(as_spectra(data, redshift), model, stat, background_model), workers=workers)
    return replace(best, seed=seed, progress=progress)
