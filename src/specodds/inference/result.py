"""What every result can do: print, show in a notebook, plot, report, save, and turn into JSON or a table."""

import copyreg
import json
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, wraps
from inspect import signature
from pathlib import Path
from types import FunctionType, MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, ParamSpec, TypeVar

import numpy as np

from specodds import showing
from specodds.files import StrPath, places_read, spare_inputs
from specodds.inference.doubts import Doubt
from specodds.inference.row import Fields, Row, scalars
from specodds.progress import stage
from specodds.provenance import files_in

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound="Result")


def _read_only_mapping(items: dict[Any, Any]) -> MappingProxyType[Any, Any]:
    return MappingProxyType(items)


# Results hand out read-only mappings, which Python could otherwise neither pickle nor copy.
copyreg.pickle(MappingProxyType, lambda mapping: (_read_only_mapping, (dict(mapping),)))


class Call(NamedTuple):
    """The call that made a result, with the seed that it drew."""

    name: str
    """Such as `find_lines` or `Fit.region`."""
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Result(ABC):
    view: ClassVar[str]
    """The name under which `report/views.py` finds its summary, figure and page."""
    _call: Call | None = None

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The JSON object; it may hold NumPy values and infinities."""

    def _row(self, fields: Fields) -> Row:
        """What a catalogue's table shows of its `fields`."""
        return scalars(fields)

    @property
    @abstractmethod
    def finding(self) -> str:
        """A short code for the headline at face value, whatever the doubts."""

    @property
    def verdict(self) -> str:
        """The `finding`, or `untrusted`."""
        return self.finding if self.trusted else "untrusted"

    def _doubts(self) -> Iterable[Doubt]:
        """The gravest first."""
        return ()

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        """What a reader must know before trusting the numbers; nothing, if all is well."""
        return tuple(dict.fromkeys(self._doubts()))

    @property
    def trusted(self) -> bool:
        """False if a doubt is so grave that the headline should not be published."""
        return not any(doubt.disqualifies for doubt in self.doubts)

    @property
    def caveats(self) -> list[str]:
        """The texts of the doubts."""
        return [doubt.text for doubt in self.doubts]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it. A number that is not finite becomes None."""
        doubts = [{"code": doubt.code, "text": doubt.text} for doubt in self.doubts]
        return plain_data(
            {"verdict": self.verdict, "trusted": self.trusted, "doubts": doubts} | self._fields()
        )

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_table(self) -> "Table":
        """The main numbers as an Astropy table, unrounded and with units."""
        return showing.views().table(self)

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        """`to_table`, or these of its `columns`, as a LaTeX table that is rounded to its errors."""
        return showing.views().latex(self.to_table(), columns)

    @stage("writing the report")
    def report(
        self, path: StrPath, *, figures: Sequence[str] = (), axis: str | None = None, overwrite: bool = False
    ) -> Path:
        """Write one self-contained HTML page: the verdict, figures, tables, and how to repeat the run.
        It gets these `figures` besides its own."""
        return showing.views().page(self, path, overwrite, None, _names(figures), axis)

    @property
    def figures(self) -> tuple[str, ...]:
        """The names of its figures: `main`, then the others."""
        return showing.views().figure_names(self)

    @stage("drawing")
    def plot(
        self,
        path: StrPath | None = None,
        *,
        figure: str | None = None,
        axis: str | None = None,
        overwrite: bool = False,
    ) -> "Figure":
        """The main figure, or another of `figures`; saved to `path` (.png, .pdf, .svg) if given.

        `axis` is energy, wavelength, rest-energy, rest-wavelength or velocity:LINE."""
        return showing.views().figure(self, path, figure, overwrite, axis)

    @stage("saving")
    def save(
        self, path: StrPath, *, figures: Sequence[str] = (), axis: str | None = None, overwrite: bool = False
    ) -> Path:
        """Keep all that it shows in one file, for `specodds.open` and `specodds show`. A map is kept only
        if it is among `figures`."""
        return showing.views().save(self, path, overwrite, None, _names(figures), axis)

    def _inputs(self) -> Iterable[dict[str, str]]:
        """The files that it was computed from, with their checksums."""
        return files_in(self.to_dict()["provenance"])

    def _kept_files(self) -> Iterable[StrPath]:
        """Those that none of its outputs may replace."""
        return (place for file in self._inputs() for place in places_read(file["path"]))

    def _spare(self, path: StrPath) -> None:
        spare_inputs(path, self._kept_files())

    def __repr__(self) -> str:
        return showing.views().text(self)

    def _repr_html_(self) -> str:
        return showing.views().html(self)


def recorded(analyse: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make an analysis leave its call on its result, so that a report can say how to repeat it."""
    is_seeded = "seed" in signature(analyse).parameters

    @wraps(analyse)
    def run(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        result: Any = analyse(*arguments, **keywords)
        kept = {key: _kept(value) for key, value in keywords.items() if key not in ("workers", "progress")}
        seed = {"seed": result.seed} if is_seeded else {}
        vars(result)["_call"] = Call(analyse.__qualname__, tuple(map(_kept, arguments)), kept | seed)
        return result

    return run


def is_ours(value: object) -> bool:
    """Whether it is a function of specodds. A user's wrapper of one may bear its name."""
    if not isinstance(value, FunctionType) or not str(value.__module__).startswith("specodds."):
        return False
    return getattr(sys.modules[value.__module__], value.__name__, None) is value


def _names(figures: Sequence[str]) -> Sequence[str]:
    return [figures] if isinstance(figures, str) else figures


def _kept(value: Any) -> Any:
    """The caller may go on to change a list. A generator is spent by now, and could not be pickled."""
    if isinstance(value, Iterator):
        return ...
    return copy(value) if isinstance(value, list | dict | np.ndarray) else value


def plain_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain_data(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
