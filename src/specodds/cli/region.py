"""`specodds region`"""

from typing import Annotated

import specodds
from specodds.cli.command import ABSORBED, Command, Data, Keywords, Outcome
from specodds.cli.options import Flag, ModelText, Names, closed_range, repeated
from specodds.cli.sessions import OutputWithSession
from specodds.exceptions import InputError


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

    batch_example = f"--model {ABSORBED} --parameter PhoIndex"

    output_options = OutputWithSession

    model: ModelText
    parameter: Annotated[tuple[str, ...], repeated("NAME[=LO:HI]")] = ()
    sigma: Annotated[tuple[float, ...], repeated("N")] = ()
    level: Annotated[tuple[float, ...], repeated("P")] = ()
    steps: Annotated[tuple[int, ...], repeated("N")] = ()
    log: Names = ()
    hold: Flag = False

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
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
        )


def _range(name: str, ends: str) -> tuple[float, float]:
    try:
        return closed_range(ends, "--parameter")
    except InputError:
        raise InputError(
            f"--parameter {name}={ends} gives no range. Write {name}=LO:HI, or just {name}."
        ) from None
