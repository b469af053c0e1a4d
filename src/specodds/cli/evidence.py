"""`specodds evidence`"""

from typing import Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Data, Keywords, Outcome
from specodds.cli.options import Name
from specodds.exceptions import InputError


class Evidence(Command):
    """The marginal likelihood of a model, or a ranking of several by their Bayes factors.

    To rank a power law and a black body, with a prior on every free parameter:

    ```
    specodds evidence src.pi --range 0.5:7 \\
        --model "powerlaw(PhoIndex=uniform(0, 3), norm=loguniform(1e-6, 1))" \\
        --model "bbody(kT=uniform(0.1, 3), norm=loguniform(1e-8, 0.01))"
    ```

    Parameters
    ----------
    model
        The model, with a prior on each free parameter. Repeat it to rank models.
    method
        `auto`, `laplace`, `grid`, `cubature`, `prior-mc`, `harmonic`, `bridge`, `importance`, `nested`,
        or `all` to see them side by side. Only `auto` refuses to give an unreliable result.
    prior_odds
        A weight for each model, as in `10:1:1`. By default they are equal.
    """

    batch_example = '--model "powerlaw(PhoIndex=uniform(0, 3), norm=loguniform(1e-7, 1))"'
    takes_several_models = True

    model: Annotated[list[str], Parameter(metavar="EXPR")]
    method: Name = "auto"
    prior_odds: Annotated[str | None, Parameter(metavar="A:B")] = None

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        if len(self.model) > 1:
            return specodds.rank(
                data, self.model, prior_odds=self._odds(), method=self.method, **likelihood, **running
            )
        if self.prior_odds is not None:
            raise InputError("--prior-odds weighs several models. Repeat --model, or leave it out.")
        return specodds.evidence(data, self.model[0], method=self.method, **likelihood, **running)

    def _odds(self) -> list[float] | None:
        try:
            return None if self.prior_odds is None else [float(part) for part in self.prior_odds.split(":")]
        except ValueError:
            raise InputError(
                f"--prior-odds {self.prior_odds} is not odds. Write a number for each model, as in 10:1."
            ) from None
