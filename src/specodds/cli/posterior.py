"""`specodds posterior`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Data, Keywords, Outcome
from specodds.cli.derived import Derived
from specodds.cli.options import Count, ModelText, Probability, Sigma, repeated
from specodds.cli.output import Output, announce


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

    output_options = OutputWithSamples

    model: ModelText
    level: Probability | None = None
    sigma: Sigma | None = None
    effective_samples: Count | None = None
    marginal: Annotated[tuple[str, ...], repeated("METHOD")] = ()

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        from specodds.bayes.posterior import check_marginal_method
        from specodds.engine.analysis import Analysis

        # Everything is checked before the time for sampling is spent.
        for method in self.marginal:
            check_marginal_method(method)
        quantities = self.quantities(Analysis.of(data, self.model, **likelihood))
        options = {name: getattr(self, name) for name in ("level", "sigma", "effective_samples")}
        result = specodds.posterior(data, self.model, **options, **likelihood, **running)
        return result.with_marginals(*self.marginal).with_quantities(*quantities)
