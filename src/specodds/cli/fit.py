"""`specodds fit`"""

from typing import TYPE_CHECKING

import specodds
from specodds.cli.options import Derived, Inputs, ModelText, Running, Spectra
from specodds.cli.output import Output

if TYPE_CHECKING:
    from specodds.engine.parallel import Progress
    from specodds.inference.result import Result


def fit(
    spectra: Spectra,
    /,
    *,
    model: ModelText,
    inputs: Inputs = Inputs(),
    derived: Derived = Derived(),
    running: Running = Running(),
    output: Output = Output(),
) -> None:
    """Find a model's best fit, and test its goodness. No starting values are needed.

    ```
    specodds fit src.pi --model "tbabs*powerlaw" --range 0.5:7 --flux 2:10
    ```
    """

    def analyse(progress: "Progress | None") -> "Result":
        best = specodds.fit(
            inputs.spectra(spectra), model, **inputs.likelihood, **vars(running), progress=progress
        )
        return best.with_quantities(*derived.quantities(best.analysis))

    output.deliver(analyse)
