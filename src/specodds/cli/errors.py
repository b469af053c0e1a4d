"""`specodds errors`"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Keywords
from specodds.cli.options import Derived, ModelText

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result


@dataclass(frozen=True, kw_only=True)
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

    name = "errors"

    model: ModelText
    parameter: Annotated[tuple[str, ...], Parameter(metavar="NAME", show_default=False)] = ()
    method: Annotated[str, Parameter(metavar="NAME", show_default=False)] = "auto"
    level: Annotated[float | None, Parameter(metavar="P")] = None
    sigma: Annotated[float | None, Parameter(metavar="N")] = None
    sims: Annotated[int | None, Parameter(metavar="N")] = None

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        best = specodds.fit(data, self.model, **likelihood)
        return specodds.errors(
            best,
            self.parameter,
            level=self.level,
            sigma=self.sigma,
            method=self.method,
            quantities=self.quantities(best.analysis),
            sims=self.sims,
            **running,
        )
