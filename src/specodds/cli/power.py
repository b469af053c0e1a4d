"""`specodds power`"""

from typing import Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import ABSORBED, Command, Data, Keywords, Outcome
from specodds.cli.options import Count, Expression, Probability, repeated
from specodds.exceptions import InputError

Factors = Annotated[tuple[float, ...], repeated("FACTOR")]


class Power(Command):
    """How often would a test find a signal, and what strength or exposure would it take?

    For a line of 1e-6 photons/cm²/s that is known to lie at 6.4 keV:

    ```
    specodds power src.pi --model "tbabs*powerlaw" --range 0.5:7 \\
        --line "gaussian(LineE=fixed(6.4), Sigma=fixed(0.02), norm=1e-6)"
    ```

    Parameters
    ----------
    null
        The model without the signal.
    alt
        The model with it. Values given for its own parameters are the truth; the rest are fitted.
    line
        In place of `--alt`: a line to add. With a free `LineE` the test is a blind search.
    alpha
        False-alarm rate of the test; 3 σ is 0.00135.
    target
        The power for which the strength and exposure are worked out.
    strength
        A factor on the signal; may repeat. By default, factors that span the rise of the power.
    exposure_factor
        A factor on the exposure; likewise.
    sims
        Simulated spectra for each value of the power.
    """

    batch_example = (
        f'--model {ABSORBED} \\\n    --line "gaussian(LineE=fixed(6.4), Sigma=fixed(0), norm=1e-6)"'
    )
    model_option = "null"

    null: Annotated[str, Parameter(alias="--model", metavar="EXPR")]
    alt: Expression | None = None
    line: Expression | None = None
    alpha: Probability = 0.05
    target: Probability = 0.9
    strength: Factors = ()
    exposure_factor: Factors = ()
    sims: Count = 1000

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        signal = self.alt or self.line
        if signal is None or (self.alt and self.line):
            raise InputError("Give the signal as either --alt or --line.")
        parse = specodds.models.parse
        return specodds.power(
            data,
            self.null,
            self.alt or parse(self.null).with_term(parse(signal)),
            alpha=self.alpha,
            target=self.target,
            strengths=self.strength or None,
            exposures=self.exposure_factor or None,
            sims=self.sims,
            **likelihood,
            **running,
        )
