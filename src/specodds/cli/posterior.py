"""`specodds posterior`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Keywords
from specodds.cli.options import Derived, ModelText
from specodds.cli.output import Output, announce

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result


@dataclass(frozen=True)
class OutputWithSamples(Output):
    samples: Annotated[Path | None, Parameter(metavar="FILE", group="Options")] = None
    """Save the samples to this .ecsv file."""

    def _check(self) -> None:
        from specodds.bayes.posterior_export import check_samples_destination

        super()._check()
        if self.samples:
            check_samples_destination(self.samples, self.overwrite)

    def _save(self, result: Any) -> None:
        if self.samples:
            result.save_samples(self.samples, overwrite=self.overwrite)
            announce(self.samples)
        super()._save(result)


@dataclass(frozen=True, kw_only=True)
class Posterior(Derived, Command):
    """Sample the posterior, and find credible intervals and regions.

    For 90% credible intervals and the 2-10 keV flux, with a flat prior on the column:

    ```
    specodds posterior src.pi --range 0.5:7 \\
        --model "tbabs(nH=uniform(0, 1))*powerlaw" \\
        --level 0.9 --flux 2:10 --plot corner.png
    ```

    Parameters
    ----------
    level
        Probability that an interval holds, such as 0.9.
    sigma
        The level as a number of σ; by default 1.
    effective_samples
        How many independent samples the chains must be worth; by default 10,000, or 2,000 if they are slow.
    marginal
        Also find each marginal by `laplace` or by `integration`; may repeat.
    """

    name = "posterior"
    output_options = OutputWithSamples

    model: ModelText
    level: Annotated[float | None, Parameter(metavar="P")] = None
    sigma: Annotated[float | None, Parameter(metavar="N")] = None
    effective_samples: Annotated[int | None, Parameter(metavar="N")] = None
    marginal: Annotated[tuple[str, ...], Parameter(metavar="METHOD", show_default=False)] = ()

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        from specodds.bayes.posterior import check_marginal_method
        from specodds.engine.analysis import Analysis

        # Everything is checked before the time for sampling is spent.
        for method in self.marginal:
            check_marginal_method(method)
        quantities = self.quantities(Analysis.of(data, self.model, **likelihood))
        result = specodds.posterior(
            data,
            self.model,
            level=self.level,
            sigma=self.sigma,
            effective_samples=self.effective_samples,
            **likelihood,
            **running,
        )
        return result.with_marginals(*self.marginal).with_quantities(*quantities)
