"""Running text with numbers and units as a journal prints them: in Unicode, or in LaTeX."""

import re

from specodds.report.latex import as_math, escape
from specodds.report.summary import printable

_PLAIN = r"-?\d+(?:\.\d+)?"
_WITH_ERRORS = rf"{_PLAIN} (?:± {_PLAIN}|−{_PLAIN} \+{_PLAIN})"
_NUMBER = re.compile(
    rf"(?<![\w.+])((?:\({_WITH_ERRORS}\)|{_PLAIN})e-?\d+|{_WITH_ERRORS}|-\d+(?:\.\d+)?)(?!\w)"
)
_RAISED, _LEVEL = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789"
_UNITS = {
    "photons/keV/cm²/s": "photons keV⁻¹ cm⁻² s⁻¹",
    "photons/cm²/s": "photons cm⁻² s⁻¹",
    "km/s": "km s⁻¹",
}
_SYMBOLS = {
    "Å": r"\AA{}",
    "≈": r"$\approx$",
    "≲": r"$\leq$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "δ": r"$\delta$",
    "θ": r"$\theta$",
    "×": r"$\times$",
    "−": "$-$",
    r"$\Delta$C": r"$\Delta C$",
    "ln B ": r"$\ln B$ ",
    " p ": " $p$ ",
    "(p ": "($p$ ",
    " z = ": " $z$ = ",
    "et al. ": r"et al.\ ",
}


def as_unicode(text: str) -> str:
    def typeset(number: re.Match[str]) -> str:
        digits, _, power = number[0].partition("e")
        factor = "10" + power.translate(str.maketrans(_LEVEL, _RAISED))
        return (digits if not power else factor if digits == "1" else f"{digits} × {factor}").replace(
            "-", "−"
        )

    return printable(_with_units(_NUMBER.sub(typeset, text)))


def as_latex_text(text: str) -> str:
    """It needs no package. Whatever a user or a file's header wrote stays text."""
    pieces = _NUMBER.split(_with_units(text))
    return "".join(as_math(piece) if number % 2 else _words(piece) for number, piece in enumerate(pieces))


def _with_units(text: str) -> str:
    for unit, spelling in _UNITS.items():
        text = text.replace(unit, spelling)
    return text


def _words(text: str) -> str:
    pieces = re.split(f"([{_RAISED}]+)", text)
    text = "".join(
        f"$^{{{piece.translate(str.maketrans(_RAISED, _LEVEL))}}}$" if number % 2 else escape(piece)
        for number, piece in enumerate(pieces)
    )
    for symbol, spelling in _SYMBOLS.items():
        text = text.replace(symbol, spelling)
    return text
