"""A model as a paper names it: "an absorbed power law plus a blackbody"."""

import re
from collections import Counter
from typing import cast

from specodds.models.component_type import Spec
from specodds.models.library.spline import is_smooth
from specodds.models.model import Component, Model, Sum
from specodds.report.summary import listed

# A noun or adjective that begins with z, and is not listed, is the same thing redshifted.
_NOUNS = {
    "powerlaw": "power law",
    "powerlw": "power law",
    "pegpwrlw": "power law",
    "cutoffpl": "cut-off power law",
    "bknpower": "broken power law",
    "bkn2pow": "doubly broken power law",
    "grbm": "Band function",
    "logpar": "log-parabola",
    "polynomial": "polynomial",
    "bbody": "blackbody",
    "bbodyrad": "blackbody",
    "diskbb": "multicolour disc blackbody",
    "diskpbb": "disc blackbody with a free temperature profile",
    "bremss": "thermal bremsstrahlung spectrum",
    "apec": "thermal plasma (APEC)",
    "vapec": "thermal plasma (APEC) with separate abundances",
    "bapec": "velocity-broadened thermal plasma (APEC)",
    "bvapec": "velocity-broadened thermal plasma (APEC) with separate abundances",
    "gaussian": "Gaussian line",
    "gauss": "Gaussian line",
    "lorentz": "Lorentzian line",
    "voigt": "Voigt line",
    "gabs": "Gaussian absorption line",
    "cyclabs": "cyclotron absorption line",
    "edge": "absorption edge",
    "smedge": "smeared absorption edge",
    "highecut": "high-energy cut-off",
    "highect": "high-energy cut-off",
    "constant": "constant factor",
    "cabs": "factor for Compton scattering",
    "partcov": "covering fraction",
}
_ADJECTIVES = (
    dict.fromkeys(("tbabs", "phabs", "wabs"), "absorbed")
    | dict.fromkeys(("ztbabs", "zphabs", "zwabs"), "intrinsically absorbed")
    | dict.fromkeys(("tbpcf", "pcfabs", "zpcfabs"), "partially covered")
    | dict.fromkeys(("zashift", "zmshift"), "redshifted")
    | dict.fromkeys(("vashift", "vmshift"), "Doppler-shifted")
    | {"gsmooth": "Gaussian-broadened", "simpl": "Comptonised"}
)
_PARAMETERS = {
    "PhoIndex": "photon index",
    "nH": "column density",
    "kT": "temperature",
    "Tin": "inner temperature",
    "Abundanc": "abundance",
    "HighECut": "cut-off energy",
    "Strength": "strength",
    "Depth0": "depth",
    "MaxTau": "optical depth",
}
_ROLES = {"norm": "normalisation", "location": "energy", "width": "width", "redshift": "redshift"}
_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine")


def model_words(model: Model) -> str:
    terms = _counted(_terms(model))
    return (", plus " if any("," in term for term in terms) else " plus ").join(terms)


def noun_of(part: Component) -> str:
    """Without an article. A component that is not ours keeps its name, by which its readers know it."""
    kind = part.component_type
    if is_smooth(part):
        knots = len(str(kind.options["knots"]).split())
        return f"absorbed cubic spline with {knots} knots in log flux against log energy"
    if kind.name == "polynomial":
        return f"polynomial of degree {kind.options['degree']}"
    if kind.name == "atomic":
        return f"{str(kind.options['lines']).replace(' + ', ' and ')} line"
    if kind.name in _ADJECTIVES:
        return "absorber" if "nH" in (spec.name for spec in kind.parameters) else f"{kind.name} convolution"
    if kind.name in _NOUNS:
        return _NOUNS[kind.name]
    if kind.name.startswith("z") and kind.name[1:] in _NOUNS:
        return f"redshifted {_NOUNS[kind.name[1:]]}"
    role = "component" if kind.additive else "convolution" if kind.is_convolution else "factor"
    origin = "XSPEC " if "xspec" in kind.options else "tabulated " if kind.file else ""
    return f"{origin}{kind.name.removeprefix('xspec.')} {role}"


def parameter_words(spec: Spec) -> str:
    return _ROLES.get(spec.role) or _PARAMETERS.get(spec.name) or f"parameter {spec.name}"


def with_article(noun: str) -> str:
    return f"{'an' if re.match('[aeiouAEIOUX]|(Fe|Mg|Mn|N[aei]?|Si?) ', noun) else 'a'} {noun}"


def _counted(nouns: list[str]) -> list[str]:
    """With articles, and the same noun twice as "two …s"."""
    phrases = []
    for noun, count in Counter(nouns).items():
        head, tail = re.split(r"(?=,| \(| with | of | for |$)", noun, maxsplit=1)
        number = _NUMBERS[count - 2] if 1 < count < 10 else str(count)
        plural = re.sub("ys$", "ies", f"{head}s").replace("spectrums", "spectra")
        phrases.append(with_article(noun) if count == 1 else f"{number} {plural}{tail}")
    return phrases


def _parts(model: Model) -> tuple[Model, ...]:
    """The operands of a sum, a product or a bracket."""
    return cast(Sum, model).parts


def _terms(model: Model) -> list[str]:
    """The nouns of what is summed."""
    if isinstance(model, Component):
        return [noun_of(model)]
    if isinstance(model, Sum):
        return [term for part in model.parts for term in _terms(part)]
    terms = [term for part in _parts(model) if part.additive for term in _terms(part)]
    factors = [own for part in _parts(model) if not part.additive for own in part.components]
    factors = [own for own in factors if not own.component_type.meter]  # which only measures a flux
    names = [own.component_type.name for own in factors]
    adjectives = listed(list(dict.fromkeys(_ADJECTIVES[name] for name in names if name in _ADJECTIVES)))
    adjectives = adjectives.replace(
        "absorbed and intrinsically absorbed", "locally and intrinsically absorbed"
    )
    nouns = [noun_of(own) for own, name in zip(factors, names, strict=True) if name not in _ADJECTIVES]
    if not terms:
        return nouns or [f"{adjectives} spectrum"]
    if not factors:
        return terms
    subject = f"sum of {listed(_counted(terms))}" if terms[1:] else terms[0]
    return [f"{adjectives} {subject}".strip() + (f", modified by {listed(_counted(nouns))}" if nouns else "")]
