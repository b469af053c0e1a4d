"""Components, the settings of their parameters, and the expression syntax."""

from specodds.models import library, xspec
from specodds.models.astropy_model import from_astropy
from specodds.models.at_energies import at_energies
from specodds.models.components import COMPONENTS, catalogue
from specodds.models.custom import additive, multiplicative
from specodds.models.expression import as_model, parse
from specodds.models.library import *  # noqa: F403
from specodds.models.marks import particle, prefit
from specodds.models.model import Model
from specodds.models.named.component import atomic
from specodds.models.priors import loguniform, normal, uniform
from specodds.models.settings import each, fixed, free, tied
from specodds.models.sherpa_model import from_sherpa
from specodds.models.table import atable, etable, mtable

Model._at_energies = at_energies

__all__ = [
    "COMPONENTS",
    "Model",
    "additive",
    "as_model",
    "atable",
    "atomic",
    "catalogue",
    "each",
    "etable",
    "fixed",
    "free",
    "from_astropy",
    "from_sherpa",
    "loguniform",
    "mtable",
    "multiplicative",
    "normal",
    "parse",
    "particle",
    "prefit",
    "tied",
    "uniform",
    "xspec",
]
__all__ += library.__all__
