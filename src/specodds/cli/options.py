"""The options that commands share."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from specodds.exceptions import InputError
from specodds.files import note_named

if TYPE_CHECKING:
    from specodds.engine.parallel import Workers

connections = ExitStack()
"""Closed when the command ends."""


def repeated(metavar: str) -> Parameter:
    """An option that may repeat. Its default is an empty tuple, which the help need not show."""
    return Parameter(metavar=metavar, show_default=False)


Spectra = Annotated[
    list[str],
    Parameter(
        name="SPECTRA", help="OGIP spectra or tables; several are analysed jointly. Or one .xcm session."
    ),
]
Expression = Annotated[str, Parameter(metavar="EXPR")]
ModelText = Annotated[
    Expression, Parameter(help='The model, such as `"tbabs*powerlaw"`. `specodds models` lists components.')
]
Flag = Annotated[bool, Parameter(show_default=False)]
Name = Annotated[str, Parameter(metavar="NAME")]
Names = Annotated[tuple[str, ...], repeated("NAME")]
Count = Annotated[int, Parameter(metavar="N")]
Probability = Annotated[float, Parameter(metavar="P")]
Sigma = Annotated[float, Parameter(metavar="N")]
Answers = Annotated[str | None, Parameter(metavar="LIST")]
Simulations = Annotated[
    int | None,
    Parameter(
        metavar="N", help="Spectra to simulate; by default enough to know the p-value to 10%, up to 10,000."
    ),
]
_Address = Annotated[str | None, Parameter(metavar="ADDRESS")]
Ranges = Annotated[tuple[str, ...], repeated("LO:HI")]


def closed_range(text: str, option: str, *, of_energies: bool = False) -> tuple[float, float]:
    from specodds.data.ranges import energy_range, range_of_text

    lo, hi = energy_range(text, option)[0] if of_energies else range_of_text(text, option)
    if lo is None or hi is None:
        raise InputError(f"{option} {text} needs both ends, as in 0.5:7.")
    return lo, hi


@Parameter(name="*", group=Group("Running", sort_key=3))
class Running:
    """`vars` of it are the keywords `seed` and `workers` of every analysis.

    Parameters
    ----------
    seed
        Seed of any random numbers. By default a new one, which is printed.
    workers
        Cores to use; by default all. Results do not depend on it.
    scheduler
        Run on the Dask cluster with this address or scheduler file.
    """

    def __init__(
        self, seed: Count | None = None, workers: Count | None = None, scheduler: _Address = None
    ) -> None:
        self.seed = seed
        self.workers: Workers = workers
        if scheduler is not None:
            if workers is not None:
                raise InputError("--workers counts local cores, and --scheduler uses a cluster's. Give one.")
            from specodds.engine.cluster import connect

            note_named([scheduler])
            self.workers = connect(scheduler)
            connections.callback(self.workers.close)
