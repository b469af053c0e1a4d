"""`specodds batch`: the other commands, with their own options, over a catalogue."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Group, Parameter

import specodds
from specodds.cli.batch_help import batch_help
from specodds.cli.compare import compare
from specodds.cli.errors import errors
from specodds.cli.evidence import evidence
from specodds.cli.fit import fit
from specodds.cli.lines import lines
from specodds.cli.options import Derived, Inputs, Running
from specodds.cli.output import Output
from specodds.cli.posterior import posterior
from specodds.cli.power import power
from specodds.cli.region import region
from specodds.exceptions import InputError

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.engine.parallel import Progress
    from specodds.inference.result import Result

_ANALYSES: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (lines, fit, errors, region, compare, power, posterior, evidence)
}
batch = App(
    name="batch",
    group_parameters=Group("Options", sort_key=0),
    group_arguments=Group("Arguments", sort_key=-1),
)


@Parameter(name="*", group=Group("Catalogue", sort_key=0.5))
@dataclass(frozen=True)
class Results:
    output: Annotated[Path, Parameter(metavar="FILE")]
    """The table of results: .ecsv, .fits or .csv."""
    fdr: Annotated[float, Parameter(metavar="P")] = 0.05
    """The false-discovery rate across sources, for `lines` and `compare`."""


@dataclass(frozen=True)
class _Loaded(Inputs):
    data: list["Spectrum"] = field(default_factory=list)

    def spectra(self, paths: object) -> list["Spectrum"]:
        return self.data


@dataclass(frozen=True)
class _Kept(Output):
    results: list["Result"] = field(default_factory=list)

    def deliver(self, analyse: Callable[["Progress | None"], "Result"]) -> None:
        self.results.append(analyse(None))


class _Command:
    """Runs a command on spectra that are loaded, and returns its result in place of printing it."""

    is_command = True

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, data: Any, seed: int, workers: int, **options: Any) -> "Result":
        likelihood = {name: options.pop(name, None) for name in ("stat", "bkg_model")}
        if derived := {part.name: options.pop(part.name) for part in fields(Derived) if part.name in options}:
            options["derived"] = Derived(**derived)
        inputs, kept = _Loaded(data=data if isinstance(data, list) else [data], **likelihood), _Kept()
        _ANALYSES[self.__name__]([], inputs=inputs, running=Running(seed, workers), output=kept, **options)
        return kept.results[0]


def _over_catalogue(name: str) -> Callable[..., None]:
    def run(sources: list[str], /, *, results: Results, **given: Any) -> None:
        running, output = given.pop("running", None) or Running(), given.pop("output", Output())
        settings = asdict(given.pop("inputs", Inputs())) | asdict(given.pop("derived", Derived())) | given
        for option in ("rmf", "arf", "bkg", "row"):
            if settings[option][1:]:
                raise InputError(f"Give --{option} once, or give the catalogue a column {option}.")
            settings[option] = next(iter(settings[option]), None)
        changed = {
            key: value for key, value in settings.items() if value not in (None, (), defaults.get(key))
        }
        try:
            output.deliver(
                lambda progress: specodds.batch(
                    _Command(name),
                    sources,
                    results.output,
                    fdr=results.fdr,
                    overwrite=output.overwrite,
                    progress=progress,
                    **vars(running),
                    **changed,
                )
            )
        except KeyboardInterrupt:
            print("specodds: The same command resumes the run.", file=sys.stderr)
            raise

    own, single = inspect.signature(run).parameters, inspect.signature(_ANALYSES[name]).parameters
    options = [parameter for key, parameter in single.items() if key not in ("spectra", "samples")]
    defaults = {parameter.name: parameter.default for parameter in options}
    sources = own["sources"].replace(
        annotation=Annotated[list[str], Parameter(help="A catalogue, a pattern in quotes, or spectra.")]
    )
    signature = inspect.Signature([sources, own["results"], *options])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
    summary, _, text = (inspect.getdoc(_ANALYSES[name]) or "").partition("\n")
    run.__doc__ = "\n".join([batch_help(summary, name), "".join(text.partition("Parameters\n")[1:])])
    return run


for order, analysis in enumerate(_ANALYSES):
    batch.command(_over_catalogue(analysis), name=analysis, sort_key=order)
