"""`specodds fit`"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import specodds
from specodds.cli.command import Command, Keywords
from specodds.cli.options import Derived, ModelText

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result


@dataclass(frozen=True, kw_only=True)
class Fit(Derived, Command):
    """Find a model's best fit, and test its goodness. No starting values are needed.

    ```
    specodds fit src.pi --model "tbabs*powerlaw" --range 0.5:7 --flux 2:10
    ```
    """

    name = "fit"

    model: ModelText

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        best = specodds.fit(data, self.model, **likelihood, **running)
        return best.with_quantities(*self.quantities(best.analysis))
