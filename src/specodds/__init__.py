"""Model comparison and parameter estimation on counts spectra.

data = specodds.load("src.pi").select(0.5, 7)
specodds.find_lines(data, "tbabs*powerlaw")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from specodds import showing

if TYPE_CHECKING:
    from specodds.bayes.evidence import evidence as evidence
    from specodds.bayes.posterior import posterior as posterior
    from specodds.bayes.ranking import rank as rank
    from specodds.catalogue.run import batch as batch
    from specodds.comparison.compare import compare as compare
    from specodds.comparison.formulas import f_test as f_test
    from specodds.comparison.formulas import likelihood_ratio_test as likelihood_ratio_test
    from specodds.comparison.power import power as power
    from specodds.data import Response as Response
    from specodds.data import Spectrum as Spectrum
    from specodds.data import load as load
    from specodds.engine.simulation import simulate as simulate
    from specodds.engine.simulation import simulator as simulator
    from specodds.exceptions import InputError as InputError
    from specodds.exceptions import SpecoddsError as SpecoddsError
    from specodds.exceptions import UntrustworthyError as UntrustworthyError
    from specodds.frequentist.fitting import fit as fit
    from specodds.frequentist.goodness import goodness_of_fit as goodness_of_fit
    from specodds.frequentist.intervals.errors import errors as errors
    from specodds.lines.find import find_lines as find_lines
    from specodds.models import each as each
    from specodds.models import fixed as fixed
    from specodds.models import free as free
    from specodds.models import loguniform as loguniform
    from specodds.models import normal as normal
    from specodds.models import tied as tied
    from specodds.models import uniform as uniform
    from specodds.models.named.lookup import line_list as line_list
    from specodds.report.saved.result import open as open
    from specodds.xcm.session import read_xcm as read_xcm

# Names load on first use, so that `--help` and a mistyped option answer at once.
_MODULES = {
    "bayes.evidence": ("evidence",),
    "bayes.posterior": ("posterior",),
    "bayes.ranking": ("rank",),
    "catalogue.run": ("batch",),
    "comparison.compare": ("compare",),
    "comparison.formulas": ("f_test", "likelihood_ratio_test"),
    "comparison.power": ("power",),
    "data": ("Response", "Spectrum", "load"),
    "engine.simulation": ("simulate", "simulator"),
    "exceptions": ("InputError", "SpecoddsError", "UntrustworthyError"),
    "frequentist.fitting": ("fit",),
    "frequentist.goodness": ("goodness_of_fit",),
    "frequentist.intervals.errors": ("errors",),
    "lines.find": ("find_lines",),
    "models": ("each", "fixed", "free", "loguniform", "normal", "tied", "uniform"),
    "models.named.lookup": ("line_list",),
    "report.saved.result": ("open",),
    "xcm.session": ("read_xcm",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = [name for name in _HOMES if name != "open"]  # `import *` must not hide Python's own


def _views() -> showing.Views:
    from specodds.report import views

    return views


showing.views = _views


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module(f"{__name__}.provenance").own_version()
    if name in ("data", "examples", "models"):
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "examples", "models"]
