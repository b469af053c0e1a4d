"""XSPEC's statistics, and ours that equal them."""

from dataclasses import replace
from typing import NamedTuple

from specodds.data import Spectrum
from specodds.engine.statistic_kinds import kind_of
from specodds.exceptions import InputError

WEIGHTS = ("standard", "gehrels", "churazov", "model")
_INSTEAD = "Change it, or choose another statistic with --stat."


class XspecStatistic(NamedTuple):
    name: str = "chi"
    weight: str = "standard"


def as_xspec_has_it(spectrum: Spectrum, statistic: XspecStatistic) -> Spectrum:
    """With our name for that statistic. XSPEC's likelihoods leave systematic errors out."""
    spectrum = replace(spectrum, stat=_our_name(spectrum, statistic), floored=False)
    if not kind_of(spectrum.stat).is_poisson:
        return spectrum
    if (background := spectrum.background) and background.poisson and background.systematic.any():
        spectrum = replace(spectrum, background=background.with_systematic(0.0), amended=True)
    return spectrum.with_systematic(0.0) if spectrum.source.systematic.any() else spectrum


def _our_name(spectrum: Spectrum, statistic: XspecStatistic) -> str:
    match statistic, spectrum.background:
        case (("cstat" | "pgstat" | "pstat", _), None):
            return "cstat"
        case ("cstat", _), _:
            return "wstat"
        case ("pgstat", _), _:
            return "pgstat"
        case ("chi", "standard"), _:
            return "chi2"
        case ("chi", "gehrels"), _:
            return "chi2gehrels"
        case ("chi", "model"), None:
            return "chi2modvar"
        case ("chi", weight), _:
            raise InputError(f"specodds has nothing that equals XSPEC's {weight} weights here. {_INSTEAD}")
    raise InputError(f"specodds has nothing that equals XSPEC's {statistic.name}. {_INSTEAD}")


def nearest_in_xspec(spectrum: Spectrum, stat: str) -> XspecStatistic:
    kind, background = kind_of(stat), spectrum.background
    if kind.is_poisson:
        is_gaussian = background and (kind.background == "gaussian bins" or not background.poisson)
        return XspecStatistic("pgstat" if is_gaussian else "cstat")
    weights = {"chi2gehrels": "gehrels", "chi2modvar": "standard" if background else "model"}
    return XspecStatistic("chi", weights.get(stat, "standard"))
