"""A result that was read from a file."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from specodds.exceptions import InputError
from specodds.files import StrPath
from specodds.inference.doubts import Doubt
from specodds.inference.result import Result
from specodds.report.saved import schema
from specodds.report.saved.archive import Archive, damage_explained, figure_member
from specodds.report.saved.inputs import Input, checked_inputs, notice, relative_to
from specodds.report.saved.summary import blocks_of, page_of
from specodds.report.summary import printable

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from specodds.arrays import Floats
    from specodds.models import Model


def open(path: StrPath) -> "SavedResult":
    """Read what `result.save` or `--save` wrote. It warns if an input has changed or is missing."""
    result = SavedResult(path)
    if result.notice:
        warnings.warn(printable(f"{path}: {result.notice}"), stacklevel=2)
    return result


class SavedResult(Result):
    """It shows all that the result showed, and computes nothing. `to_dict()` has its numbers."""

    view = "saved"

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._archive = Archive.read(path)
        with damage_explained(path):
            self._contents = schema.checked(self._archive.get("result.json"), schema.RESULT)
            figures = [figure_member(entry["name"]) for entry in self._contents["figures"]]
            if not all(name in self._archive for name in ("fields.json", "table.json", *figures)):
                raise ValueError("a part is missing")
            self._summary = blocks_of(self._contents["summary"])
            self._page = page_of(self._contents["page"])
            self.inputs: tuple[Input, ...] = checked_inputs(self._contents["inputs"], path)
            """The data files, each with its `state` when this was opened."""

    @property
    def kind(self) -> str:
        """fit, intervals, region, lines, comparison, power, posterior, evidence, ranking or batch."""
        return printable(self._contents["kind"])

    @property
    def notice(self) -> str:
        """Which inputs have changed or are missing; empty if none."""
        return notice(self.inputs)

    @property
    def finding(self) -> str:
        return printable(self._contents["finding"])

    @property
    def model(self) -> "Model":
        """The best-fit model with the fitted values, still free. That of a line search has its lines."""
        return self._model("best")

    @property
    def continuum_model(self) -> "Model":
        """The same for a line search's continuum, as it was fitted without lines."""
        return self._model("continuum")

    @property
    def paragraph(self) -> str:
        """A line search's method and result, worded for a paper."""
        return self._paragraph("paragraph")

    @property
    def paragraph_latex(self) -> str:
        """The same for LaTeX."""
        return self._paragraph("paragraph_latex")

    def _paragraph(self, key: str) -> str:
        if not isinstance(text := self._fields().get(key), str):
            raise InputError(f"{self.path} holds no such paragraph. Save a run of `lines` to get one.")
        return printable(text)

    @cached_property
    def draws(self) -> Mapping[str, "Floats"]:
        """A posterior's (chains, draws) values of each parameter that varies and each derived quantity."""
        with damage_explained(self.path):
            draws = self._samples["draws"]
            return MappingProxyType({name: np.asarray(values, float) for name, values in draws.items()})

    def save_samples(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write a posterior's ECSV table, with a row for each draw."""
        from specodds.bayes.posterior_export import write_samples

        self._spare(path)
        with damage_explained(self.path):
            write_samples(path, self.draws, self._samples["units"], self.to_dict()["provenance"], overwrite)

    def to_arviz(self) -> Any:
        """A posterior's chains as ArviZ holds them. This needs the extra `arviz`."""
        from specodds.bayes.posterior_export import as_arviz

        return as_arviz(self.draws, self._samples["log_density"], self.to_dict()["provenance"])

    def to_dict(self) -> dict[str, Any]:
        return self._fields()

    def to_json(self) -> str:
        with damage_explained(self.path):
            return super().to_json()

    def to_table(self) -> "Table":
        with damage_explained(self.path):
            return super().to_table()

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        with damage_explained(self.path):
            return super().to_latex(columns)

    def report(
        self, path: StrPath, *, figures: Sequence[str] = (), axis: str | None = None, overwrite: bool = False
    ) -> Path:
        with damage_explained(self.path):
            return super().report(path, figures=figures, axis=axis, overwrite=overwrite)

    def plot(
        self,
        path: StrPath | None = None,
        *,
        figure: str | None = None,
        axis: str | None = None,
        overwrite: bool = False,
    ) -> "Figure":
        with damage_explained(self.path):
            return super().plot(path, figure=figure, axis=axis, overwrite=overwrite)

    def _copy_for(self, path: StrPath) -> Archive:
        """The archive, for a file in another place."""
        inputs = [
            entry | {"relative": relative_to(path, file.location)}
            for entry, file in zip(self._contents["inputs"], self.inputs, strict=True)
        ]
        archive = self._archive.copy()
        archive.put("result.json", self._contents | {"inputs": inputs})
        return archive

    def _fields(self) -> dict[str, Any]:
        with damage_explained(self.path):
            return dict(self._archive.get("fields.json").items())

    def _doubts(self) -> Iterator[Doubt]:
        stored = schema.without_controls(self._contents["doubts"])
        return (Doubt(each["code"], each["text"], each["disqualifies"]) for each in stored)

    def _kept_files(self) -> Iterator[StrPath]:
        yield from (file.location for file in self.inputs)
        for stored in map(self._contents["models"].get, ("best", "continuum")):
            yield from (file["path"] for file in stored.get("files", ()))

    @property
    def _samples(self) -> Any:
        if "samples.json" not in self._archive:
            raise InputError(f"{self.path} holds no samples. Only the result of posterior has them.")
        with damage_explained(self.path):
            return schema.without_controls(self._archive.get("samples.json"))

    def _model(self, which: str) -> "Model":
        from specodds.models import parse
        from specodds.models.expression_text import Source

        stored = self._contents["models"][which]
        if "absent" in stored:
            raise InputError(printable(f"{self.path} holds no such model: {stored['absent']}. Give a model."))
        expression = stored["expression"]
        keywords = (node for node in ast.walk(Source(expression).tree) if isinstance(node, ast.keyword))
        if any(str(keyword.arg).lower() == "local" for keyword in keywords):
            raise InputError(
                f"The model in {self.path} loads a library of code, which a saved file may not do. If you "
                f"trust the library, give the model yourself: {printable(expression)}"
            )
        model = parse(expression)
        now = {file["sha256"] for file in model.provenance()["files"]}
        for file in stored["files"]:
            if file["sha256"] not in now:
                warnings.warn(
                    printable(f"{file['path']} has changed since {self.path} was saved."), stacklevel=3
                )
        return model
