"""`specodds errors`"""

from typing import Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Data, Keywords, Outcome
from specodds.cli.derived import Derived
from specodds.cli.options import Count, ModelText, Names, Probability, Sigma
from specodds.cli.sessions import OutputWithSession


class Errors(Derived, Command):
    """Find confidence intervals of parameters, fluxes and equivalent widths.

    For 90% intervals, as XSPEC's `error` gives by default, and that of the 2-10 keV flux:

    ```
    specodds errors src.pi --model "tbabs*powerlaw" --range 0.5:7 \\
        --level 0.9 --flux 2:10
    ```

    Parameters
    ----------
    parameter
        A parameter whose interval is wanted; may repeat. By default all.
    method
        `uncertainty`, `projection`, `covariance`, `bootstrap`, `neyman`, or `all` for the first three side
        by side. The default is projection where that holds, and `neyman` near a bound, for few counts, or
        for blends.
    level
        Confidence level, such as 0.9.
    sigma
        The level as a number of σ; by default 1.
    sims
        Simulated spectra: by default 1,000 at each end for `neyman` and 4,000 for `bootstrap`. Given
        to the default method, it simulates wherever a formula would have stood in.
    """

    output_options = OutputWithSession

    model: ModelText
    parameter: Names = ()
    method: Annotated[str, Parameter(metavar="NAME", show_default=False)] = "auto"
    level: Probability | None = None
    sigma: Sigma | None = None
    sims: Count | None = None

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        best = specodds.fit(data, self.model, **likelihood)
        options = {name: getattr(self, name) for name in ("level", "sigma", "method", "sims")}
        quantities = self.quantities(best.analysis)
        return specodds.errors(best, self.parameter, quantities=quantities, **options, **running)
