"""`specodds region`"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import ABSORBED, Command, Keywords
from specodds.cli.options import Flag, ModelText, closed_range
from specodds.exceptions import InputError

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result


@dataclass(frozen=True, kw_only=True)
class Region(Command):
    """Map the profile of one parameter, or the joint confidence region of two.

    ```
    specodds region src.pi --model "tbabs*powerlaw" --parameter nH --parameter PhoIndex --plot region.png
    ```

    Parameters
    ----------
    parameter
        An axis; give one or two. Without a range it contains the outermost level.
    sigma
        A level in σ; may repeat. The default is 1, 2 and 3.
    level
        A level as a probability, such as 0.9; may repeat.
    steps
        Nodes on an axis, once for all or once for each. By default enough to resolve the innermost level.
    log
        An axis that gets logarithmic steps.
    hold
        Hold the other parameters at the best fit, and do not refit them.
    """

    name = "region"
    batch_example = f"--model {ABSORBED} --parameter PhoIndex"

    model: ModelText
    parameter: Annotated[tuple[str, ...], Parameter(metavar="NAME[=LO:HI]", show_default=False)] = ()
    sigma: Annotated[tuple[float, ...], Parameter(metavar="N", show_default=False)] = ()
    level: Annotated[tuple[float, ...], Parameter(metavar="P", show_default=False)] = ()
    steps: Annotated[tuple[int, ...], Parameter(metavar="N", show_default=False)] = ()
    log: Annotated[tuple[str, ...], Parameter(metavar="NAME", show_default=False)] = ()
    hold: Flag = False

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        axes = [text.partition("=") for text in self.parameter]
        ranges = {name: _range(name, ends) for name, equals, ends in axes if equals}
        return specodds.fit(data, self.model, **likelihood, **running).region(
            *(name for name, _, _ in axes),
            sigma=self.sigma,
            level=self.level,
            ranges=ranges,
            steps=self.steps or None,
            log=self.log,
            hold=self.hold,
            workers=running["workers"],
            progress=running["progress"],
        )


def _range(name: str, ends: str) -> tuple[float, float]:
    try:
        return closed_range(ends, "--parameter")
    except InputError:
        raise InputError(
            f"--parameter {name}={ends} gives no range. Write {name}=LO:HI, or just {name}."
        ) from None
