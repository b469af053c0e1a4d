"""The work on one source, wherever that runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any, NamedTuple

from specodds.catalogue.rows import row_of
from specodds.catalogue.sources import DATA_SETTINGS, Source
from specodds.data import Spectrum
from specodds.data.ogip_response import MatrixStore
from specodds.exceptions import InputError, UntrustworthyError
from specodds.files import one_run
from specodds.progress import stage
from specodds.provenance import files_in, own_version

Entry = dict[str, Any]
"""What is kept of a source: its `cells`, their `units`, its `files` with checksums, and our `version`.

In the journal it also has the `series` of rows that are known to come from one analysis, or is `migrated`."""


class Job(NamedTuple):
    place: int
    source: Source
    seed: int
    data: list[Spectrum] | None = None
    """Already read, for a worker that may not see the files."""
    failure: Entry | None = None
    """Why they could not be read."""
    is_repeat: bool = False
    """Whether it is done only to check its journalled row."""


@dataclass(frozen=True)
class Task:
    analysis: Callable[..., object]
    settings: Mapping[str, Any]
    workers: int = 1
    _matrices: MatrixStore = field(default_factory=MatrixStore)

    def __post_init__(self) -> None:
        try:
            signature(self.analysis).bind(None, **self._keywords(0))
        except TypeError as error:
            raise InputError(
                f"The analysis cannot be called with a spectrum and these settings ({error}). "
                "Pass a function such as specodds.find_lines, and its keywords."
            ) from None

    def __call__(self, job: Job) -> Entry:
        """The entry comes with all the `inputs` that were read, which another process cannot know."""
        with one_run(apart=True) as run, stage(job.source.name, aside=True):
            run.is_repeat = job.is_repeat
            entry = job.failure or self._analyse(job)
        return entry | {"inputs": list(run.inputs.values())}

    def _analyse(self, job: Job) -> Entry:
        files: list[dict[str, str]] = []
        try:
            data = job.data or self.read(job.source)
            files += [file for spectrum in data for file in spectrum.provenance()["files"]]
            keywords = {key: job.source.filled(value) for key, value in self._keywords(job.seed).items()}
            row, provenance = row_of(self.analysis(data if data[1:] else data[0], **keywords))
        except Exception as error:  # one source must not stop the rest
            return failure(error) | {"files": files}
        files += ({"role": "model", **file} for file in files_in(provenance.get("model_files")))
        return {"cells": row.cells, "units": row.units, "files": files, "version": own_version()}

    def read(self, source: Source) -> list[Spectrum]:
        with self._matrices.in_use():
            return source.load(self.settings)

    def _keywords(self, seed: int) -> dict[str, Any]:
        parameters = signature(self.analysis).parameters
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
        running = {"seed": seed, "workers": self.workers}
        return {key: value for key, value in self.settings.items() if key not in DATA_SETTINGS} | {
            key: value for key, value in running.items() if takes_any or key in parameters
        }


def failure(error: Exception) -> Entry:
    status = "refused" if isinstance(error, UntrustworthyError) else "error"
    if isinstance(error, MemoryError):
        message = "There was not enough memory. Narrow the range, group the spectrum or use fewer workers."
    elif isinstance(error, InputError | UntrustworthyError):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}"
    return {"cells": {"status": status, "message": " ".join(message.split())}, "units": {}, "files": []}
