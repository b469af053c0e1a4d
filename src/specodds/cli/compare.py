"""`specodds compare`"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import ABSORBED, Command, Keywords
from specodds.cli.options import Expression, Simulations

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result


@dataclass(frozen=True, kw_only=True)
class Compare(Command):
    """Test one model against another: by formula where that is valid, and by simulation elsewhere.

    To ask whether the power law needs absorption:

    ```
    specodds compare src.pi --range 0.5:7 \\
        --null powerlaw --alt "tbabs*powerlaw"
    ```

    A Bayes factor comes too if every free parameter has a prior, as in `nH=uniform(0, 1)`.

    Parameters
    ----------
    null
        The simpler model, or the one to be rejected.
    alt
        The alternative.
    method
        `auto`, `simulation`, `lrt` or `ftest`. A formula is refused where it does not hold.
    compute
        Any of `p-value,ppp,bayes`; by default all that the priors allow.
    prior_odds
        For the alternative, before the data.
    """

    name = "compare"
    batch_example = f'--null {ABSORBED} --alt "tbabs(nH=fixed({{nH}}))*logpar"'

    null: Expression
    alt: Expression
    method: Annotated[str, Parameter(metavar="NAME")] = "auto"
    compute: Annotated[str | None, Parameter(metavar="LIST")] = None
    sims: Simulations = None
    prior_odds: Annotated[float, Parameter(metavar="ODDS")] = 1.0

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        return specodds.compare(
            data,
            self.null,
            self.alt,
            method=self.method,
            compute=self.compute,
            prior_odds=self.prior_odds,
            sims=self.sims,
            **likelihood,
            **running,
        )
