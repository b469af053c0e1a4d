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
    saved, given = saved_model(start, options.name in _ON_A_CONTINUUM), getattr(options, options.model_option)
    texts = [model_text(text, session, saved) for text in (given if isinstance(given, list) else [given])]
    changes = {options.model_option: texts if options.takes_several_models and texts[0] else texts[0]}
    if getattr(options, "alt", None):
        changes["alt"] = model_text(options.alt, session, None)
    return replace(options, **changes)


def model_text(given: str | None, session: "Session | None", saved: "Model | None") -> str | None:
    """The given model, with the session's abundances and the saved values. Else either's own."""
    from specodds.models import parse
    from specodds.models.starting import stated_values, with_starts

    if given is None:
        model = saved or (session.model if session and session.has_model else None)
        return repr(model) if model else None
    if session is None and saved is None:
        return given
    model = session.parse(given) if session else parse(given)
    return repr(with_starts(model, stated_values(saved)) if saved else model)


def saved_model(path: str | None, continuum: bool = False) -> "Model | None":
    if path is None:
        return None
    if session := session_among([path]):
        return session.model
    from specodds.report.saved.result import SavedResult

    saved = SavedResult(path)
    return saved.continuum_model if continuum and saved.kind == "lines" else saved.model
