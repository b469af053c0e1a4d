"""`specodds batch`: the analyses, with their own options, over a catalogue."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

import specodds
from specodds.cli.command import Command, Outcome, default_of, with_optional_model
from specodds.cli.files import FOR_EACH
from specodds.cli.inputs import Inputs
from specodds.cli.options import Probability, Running
from specodds.cli.output import Output
from specodds.cli.registry import ANALYSES
from specodds.cli.sessions import refuse_second_background, with_models
from specodds.exceptions import InputError

Sources = Annotated[list[str], Parameter(help="A catalogue, a pattern in quotes, or spectra.")]


@Parameter(name="*", group=Group("Catalogue", sort_key=0.5))
@dataclass(frozen=True)
class Results:
    output: Annotated[Path, Parameter(metavar="FILE")]
    """The table of results: .ecsv, .fits or .csv."""
    fdr: Probability = 0.05
    """The false-discovery rate across sources, for `lines` and `compare`."""


class _OfSource:
    """A command as the analysis of one source, whose options have the source's own values filled in."""

    is_command = True

    def __init__(self, command: type[Command]) -> None:
        self.__name__, self._command = command.name, command

    def __call__(self, data: Any, seed: int, workers: int, **options: Any) -> Outcome:
        likelihood = {"stat": options.pop("stat", None), "background_model": options.pop("bkg_model", None)}
        running = {"seed": seed, "workers": workers}
        spectra = data if isinstance(data, list) else [data]
        chosen = self._command(**{self._command.model_option: None} | options)
        if sessions := spectra[0].sessions:
            refuse_second_background(spectra, likelihood["background_model"])
            chosen = with_models(chosen, specodds.read_xcm(sessions[0].location), None)
        chosen.require_model(sessions[0].path if sessions else None)
        return chosen.analyse(spectra, likelihood, running)


def _settings(inputs: Inputs, options: Any) -> dict[str, Any]:
    """The options that differ from their defaults, as the journal holds them."""
    settings = {
        field.name: value
        for group in (inputs, options)
        for field in fields(group)
        if (value := getattr(group, field.name)) != field.default
    }
    settings = {key: value for key, value in (settings | inputs.choices).items() if value is not None}
    for option in (option for option in FOR_EACH if option in settings):
        settings[option], *more = settings[option]
        if more:
            raise InputError(f"Give --{option} once, or give the catalogue a column {option}.")
    return settings


def _are_sessions(sources: list[str], settings: dict[str, Any]) -> bool:
    from specodds.catalogue.sources import Catalogue
    from specodds.xcm.script import is_session

    return any(map(is_session, Catalogue(sources, settings)[0].spectra))


def _over_catalogue(declared: type[Command]) -> Callable[..., None]:
    command = with_optional_model(declared)

    def run(
        sources: Sources,
        /,
        *,
        results: Results,
        options: Annotated[command, Parameter(name="*")] = default_of(command),  # type: ignore[valid-type]
        inputs: Inputs = Inputs(),
        running: Running = Running(),
        output: Output = Output(),
    ) -> None:
        keywords = _settings(inputs, options) | vars(results) | vars(running)
        chosen: Command = options
        if chosen.lacks_model and not _are_sessions(sources, keywords):
            chosen.require_model()
        analyse = partial(
            specodds.batch, _OfSource(declared), sources, overwrite=output.overwrite, **keywords
        )
        try:
            output.deliver(analyse, "batch")
        except KeyboardInterrupt:
            print("specodds: The same command resumes the run.", file=sys.stderr)
            raise

    return run


def _help(summary: str, command: type[Command]) -> str:
    return f"""{summary}

```
specodds batch {command.name} sources.csv --output results.ecsv --range 0.5:7 \\
    {command.batch_example}
```

`sources.csv` has a column `spectrum` of file names, and `{{nH}}` stands for each source's value in its column
nH. A pattern such as `"spectra/*.pi"` serves too. A spectrum that fails becomes an error row. If the run is
stopped, the same command resumes it.
"""


batch = App(
    name="batch",
    help=_help("Run an analysis on every source of a catalogue, with false-discovery control.", ANALYSES[0]),
    group_parameters=Group("Options", sort_key=0),
    group_arguments=Group("Arguments", sort_key=-1),
    sort_key=len(ANALYSES),
)
for order, analysis in enumerate(ANALYSES):
    summary = str(analysis.__doc__).partition("\n")[0]
    batch.command(
        _over_catalogue(analysis), name=analysis.name, help=_help(summary, analysis), sort_key=order
    )
