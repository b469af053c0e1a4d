"""`specodds lines`"""

from typing import Annotated

from cyclopts import Parameter

import specodds
from specodds.cli.command import Command, Data, Keywords, Outcome
from specodds.cli.options import (
    Answers,
    Count,
    Expression,
    Name,
    Probability,
    Simulations,
    closed_range,
    repeated,
)


class Lines(Command):
    """Is there a line, where, and how sure is it once the search is counted?

    To search the usable band for a narrow emission line, on a flexible continuum:

    ```
    specodds lines src.pi
    ```

    To search 0.5 to 7 keV on your own continuum, and write a page for a referee:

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
    model
        The continuum, such as `"tbabs*powerlaw"`; `specodds models` lists components. By default `smooth`,
        with which `--range` defaults to the band where the instrument and the data are usable.
    line
        The line to look for: a name such as `"Fe XXV+XXVI"` (see `specodds names`), or a model; by default
        an unresolved `gaussian`. Its bounds and priors set what is searched,
        in the rest frame if there is a `--redshift`.
    kind
        `emission`, `absorption` or `both`.
    width
        A width to try; may repeat.
    velocity
        Doppler shifts to search, in km/s, about `--redshift`, for lines of fixed energy; negative is
        approaching.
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

    needs_model = False

    model: Expression | None = None
    line: Expression | None = None
    kind: Name = "emission"
    width: Annotated[tuple[float, ...], repeated("KEV")] = ()
    velocity: Annotated[str | None, Parameter(metavar="LO:HI", allow_leading_hyphen=True)] = None
    compute: Answers = None
    sims: Simulations = None
    sampling: Name = "auto"
    alpha: Probability = 0.00135
    power: Probability = 0.9
    max_lines: Count = 5

    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        options = vars(self) | likelihood | running
        options["widths"] = options.pop("width")
        if self.velocity is not None:
            options["velocity"] = closed_range(self.velocity, "--velocity")
        return specodds.find_lines(data, options.pop("model"), **options)
