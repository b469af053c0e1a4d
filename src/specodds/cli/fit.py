"""`specodds fit`"""

import specodds
from specodds.cli.command import Command, Data, Keywords, Outcome
from specodds.cli.derived import Derived
from specodds.cli.options import ModelText
from specodds.cli.sessions import OutputWithSession


class Fit(Derived, Command):
    """Find a model's best fit, and test its goodness. No starting values are needed.

    ```
    specodds fit src.pi --model "tbabs*powerlaw" --range 0.5:7 --flux 2:10
    ```
    """

    output_options = OutputWithSession

    model: ModelText

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        best = specodds.fit(data, self.model, **likelihood, **running)
        return best.with_quantities(*self.quantities(best.analysis))
