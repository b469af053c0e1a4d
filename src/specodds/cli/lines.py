"""`specodds lines`"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Keywords
from specodds.cli.options import Expression, ModelText, Simulations, closed_range

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result

Name = Annotated[str, Parameter(metavar="NAME")]


@dataclass(frozen=True, kw_only=True)
class Lines(Command):
    """Is there a line, where, and how sure is it once the search is counted?

    To search 0.5 to 7 keV for a narrow emission line, and write a page for a referee:

    ```
    specodds lines src.pi --model "tbabs*powerlaw" --range 0.5:7 \\
        --report src.html
    ```

    To search only the iron band, for emission or absorption:

    ```
    specodds lines src.pi --model "tbabs*powerlaw" --range 0.5:7 --kind both \\
        --line "gaussian(LineE=uniform(6, 7), Sigma=fixed(0.02))"
    ```

    Quote the global p-value, which counts the search, and not the local one.

    Parameters
    ----------
    line
        The line to look for; by default an unresolved `gaussian`. Its bounds and priors set what is searched.
    kind
        `emission`, `absorption` or `both`.
    width
        A width to try; may repeat.
    velocity
        Doppler shifts to search, in km/s, for lines of fixed energy; negative is approaching.
    compute
        Any of `p-value,ppp,bayes,limits`; by default all.
    sampling
        `auto`, `plain` or `importance`, which reaches far tails.
    alpha
        Global p-value below which a line is accepted, and the false-alarm rate of upper limits.
    power
        Chance that a line at the upper limit is found.
    max_lines
        The most searches, each with the lines accepted so far.
    """

    name = "lines"

    model: ModelText
    line: Expression | None = None
    kind: Name = "emission"
    width: Annotated[tuple[float, ...], Parameter(metavar="KEV", show_default=False)] = ()
    velocity: Annotated[str | None, Parameter(metavar="LO:HI", allow_leading_hyphen=True)] = None
    compute: Annotated[str | None, Parameter(metavar="LIST")] = None
    sims: Simulations = None
    sampling: Name = "auto"
    alpha: Annotated[float, Parameter(metavar="P")] = 0.00135
    power: Annotated[float, Parameter(metavar="P")] = 0.9
    max_lines: Annotated[int, Parameter(metavar="N")] = 5

    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        return specodds.find_lines(
            data,
            self.model,
            self.line,
            kind=self.kind,
            widths=self.width,
            velocity=None if self.velocity is None else closed_range(self.velocity, "--velocity"),
            compute=self.compute,
            sims=self.sims,
            sampling=self.sampling,
            alpha=self.alpha,
            power=self.power,
            max_lines=self.max_lines,
            **likelihood,
            **running,
        )
