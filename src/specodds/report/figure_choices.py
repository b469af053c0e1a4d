"""The figures that a user may name. Nothing heavy is imported, so a bad name is refused at once."""

from collections.abc import Collection, Iterable

from specodds.exceptions import InputError
from specodds.report.blocks import MAIN
from specodds.report.summary import printable

_OF_A_FIT = "data ratio continuum-ratio ufspec eufspec eeufspec"
_FIGURES = {
    "fit": _OF_A_FIT,
    "errors": f"{_OF_A_FIT} profiles",
    "region": "region data",
    "lines": f"{_OF_A_FIT} close-up spectra scan map-norm map-width null location priors limits",
    "compare": "data null",
    "power": "distributions data signal exposure",
    "posterior": f"{_OF_A_FIT} marginals pairs",
    "evidence": "data methods ranking",
    "batch": "sources",
}


def possible_figures(command: str) -> list[str]:
    """A result lacks those that show what was not computed."""
    return [MAIN, *_FIGURES[command].split()]


def check_figures(names: Iterable[str], known: Collection[str], owner: str = "This result") -> None:
    for name in names:
        if name not in known:
            raise InputError(printable(f"{owner} has no figure {name}. Choose from: {', '.join(known)}."))


def check_saved(names: Iterable[str], known: Collection[str], axis: str | None) -> None:
    """A saved result holds drawings and no data, so it cannot draw anew."""
    if axis:
        raise InputError("A saved result's figures keep their axis. Give --axis to the run that saves it.")
    for name in {"map-norm", "map-width"}.intersection(names).difference(known):
        raise InputError(
            f"A map is saved only if asked for. Run lines again with --save and --figure {name}."
        )
