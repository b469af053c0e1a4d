"""Where a command's data and model come from, if not from its own options: a session, or --start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import specodds
from specodds.cli.inputs import Inputs
from specodds.cli.output import Output, announce
from specodds.exceptions import InputError

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.models import Model
    from specodds.xcm.session import Session

_ON_A_CONTINUUM = ("lines", "compare", "power")
"""These begin at a saved search's continuum, as they add the line themselves."""

Start = Annotated[
    str | None,
    Parameter(
        metavar="FILE",
        help="Begin at the best fit of a saved result, or at an .xcm's values. Its model is the default.",
    ),
]


@dataclass(frozen=True)
class OutputWithSession(Output):
    xcm: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Write the best fit as an XSPEC session, to this .xcm file."""

    def _check(self) -> None:
        super()._check()
        if self.xcm:
            from specodds.xcm.writing import check_session_destination

            check_session_destination(self.xcm, self.overwrite)

    def _save(self, result: Any) -> None:
        super()._save(result)
        if self.xcm:
            for path in getattr(result, "fit", result).to_xcm(self.xcm, overwrite=self.overwrite):
                announce(path)


def session_among(paths: Sequence[str]) -> "Session | None":
    from specodds.xcm.script import is_session

    if not (sessions := list(filter(is_session, paths))):
        return None
    if len(paths) > 1:
        raise InputError(
            f"{sessions[0]} stands in place of the spectra, so give it alone. To use just its model, give it "
            "as --start."
        )
    return specodds.read_xcm(sessions[0])


def spectra_of(session: "Session", inputs: Inputs) -> list["Spectrum"]:
    """Each option that is given replaces what the session says. --ignore adds to it."""
    spectra = inputs.applied(session.spectra(vars(inputs) | inputs.choices))
    refuse_second_background(spectra, inputs.bkg_model)
    return spectra


def refuse_second_background(spectra: Sequence["Spectrum"], background_model: str | None) -> None:
    for spectrum in spectra:
        if background_model and spectrum.sessions and spectrum.stat in ("wstat", "pgstat"):
            raise InputError(
                f"The statistic of {spectrum.sessions[0].path} has its own background. Add --stat cstat to "
                "use --bkg-model."
            )


def with_models(options: Any, session: "Session | None", start: str | None) -> Any:
    """A command's options, with the texts of its models as the session and --start make them."""
    from specodds.models import parse
    from specodds.models.starting import stated_values, with_starts

    name = options.model_option
    saved = _saved_model(start, options.name in _ON_A_CONTINUUM) if start else None

    def completed(text: str, started: bool = True) -> str:
        model = session.parse(text) if session else parse(text)
        return repr(with_starts(model, stated_values(saved)) if saved and started else model)

    changes: dict[str, Any] = {}
    if session and getattr(options, "alt", None):
        changes["alt"] = completed(options.alt, started=False)
    if given := getattr(options, name):
        changes[name] = completed(given) if isinstance(given, str) else list(map(completed, given))
    elif model := saved or (session.model if session and session.has_model else None):
        changes[name] = [repr(model)] if options.takes_several_models else repr(model)
    return replace(options, **changes)


def _saved_model(path: str, continuum: bool) -> "Model":
    from specodds.report.saved.result import SavedResult

    if session := session_among([path]):
        return session.model
    saved = SavedResult(path)
    return saved.continuum_model if continuum and saved.kind == "lines" else saved.model
