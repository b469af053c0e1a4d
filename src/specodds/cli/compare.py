"""`specodds compare`"""

from typing import Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import ABSORBED, Command, Data, Keywords, Outcome
from specodds.cli.options import Answers, Expression, Name, Simulations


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

    batch_example = f'--null {ABSORBED} --alt "tbabs(nH=fixed({{nH}}))*logpar"'
    model_option = "null"

    null: Expression
    alt: Expression
    method: Name = "auto"
    compute: Answers = None
    sims: Simulations = None
    prior_odds: Annotated[float, Parameter(metavar="ODDS")] = 1.0

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        return specodds.compare(data, **vars(self), **likelihood, **running)
