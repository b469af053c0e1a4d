"""One model of XSPEC's library as a function, whose failures are errors that give their cause."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.xspec.failures import COMPLAINT, explained
from specodds.models.xspec.model_dat import Entry
from specodds.models.xspec.options import Settings
from specodds.models.xspec.process import Process, Stopped, borrowed

_EVERYWHERE = np.geomspace(1e-4, 1e5, 271)  # keV
_NEAR_ZERO = 0.1  # of the next edge: it replaces an edge at 0, where many models are infinite or crash
_NIL = 1e-30  # of the largest value
_REPEATABLE = 1e-4  # of the largest value
_REMEMBERS: dict["LibraryFunction", bool] = {}
"""Whether a model's values depend on the calls before. Each of its rows then gets a new process."""
_WORKING: set["LibraryFunction"] = set()
"""Those that have given a spectrum. Where they later have none, the row is NaN: a fit steps back from there,
and doubts a result that is near."""
_SPOILS: set["LibraryFunction"] = set()
"""Those that have given NaN only because of an earlier call. A process of theirs ends with any NaN."""
_FAILURES: Counter["LibraryFunction"] = Counter()
"""How many calls of each have had a NaN."""
_FIRST_FAILURES = 8  # of those, which are all tried again


class _Call(NamedTuple):
    edges: Floats
    values: Floats
    photons: Floats | None

    def of(self, rows: list[int]) -> "_Call":
        return _Call(self.edges, self.values[rows], None if self.photons is None else self.photons[rows])


class _Answer(NamedTuple):
    result: Floats
    has_past: bool
    """Whether its process began with other values than the last."""
    undefined: list[int]


@dataclass(frozen=True)
class LibraryFunction:
    entry: Entry
    settings: Settings
    version: str
    """Of the library. A worker with another is refused."""

    @classmethod
    def of(cls, entry: Entry, settings: Settings, version: str | None = None) -> "LibraryFunction":
        try:
            with borrowed(entry, settings) as process:
                function = cls(entry, settings, version or process.versions[0])
                function._require_version(process)
        except Stopped as stop:
            raise explained(Stopped("cannot be loaded", stop.words), entry, settings) from None
        return function

    @cached_property
    def atomdb(self) -> str:
        """The version that the library uses unless it is told another."""
        with borrowed(self.entry, self.settings) as process:
            return process.versions[1]

    def __call__(self, edges: Floats, values: Floats, photons: Floats | None = None) -> Floats:
        """(rows, bins): photons/cm²/s in each bin for a norm of 1, or the factor, for (rows, parameters)
        `values`. A convolution acts on (rows, bins) `photons`."""
        if edges[0] < 0:
            raise InputError(f"XSPEC's {self.entry.name} needs energies above 0, not {edges[0]:g} keV.")
        edges = np.r_[edges[0] or _NEAR_ZERO * edges[1], edges[1:]]
        result = np.full((len(values), len(edges) - 1), np.nan)
        if rows := np.flatnonzero(np.isfinite(values).all(axis=1)).tolist():  # other fits have failed already
            result[rows] = self._repeatable(_Call(edges, values, photons).of(rows))
        return result

    def heights(self, edges: Floats, values: Floats) -> Floats:
        """As `OnGrid` takes them."""
        result = self(edges, values)
        return result / np.diff(edges) if self.entry.kind == "add" else result

    def _repeatable(self, call: _Call) -> Floats:
        """The first result that earlier calls could have changed is compared with a new process's."""
        if not _REMEMBERS.get(self):
            result, has_past = self._unspoilt(call)
            if has_past and self not in _REMEMBERS and np.isfinite(result[-1]).all():
                change = np.abs(self._alone(call, -1) - result[-1]).max()
                _REMEMBERS[self] = change > _REPEATABLE * np.abs(result[-1]).max()
            if not _REMEMBERS.get(self):
                return result
        return np.array([self._alone(call, row) for row in range(len(call.values))])

    def _alone(self, call: _Call, row: int) -> Floats:
        return self._checked(call.of([row]), True).result[0]

    def _unspoilt(self, call: _Call) -> tuple[Floats, bool]:
        """One overflow can leave a NaN in a model's own arrays, as in nthcomp's, which spoils later calls. So
        a NaN is tried again in a new process: ever more rarely, unless that has once helped."""
        result, has_past, suspects = self._checked(call, False)
        if suspects and self not in _SPOILS:
            _FAILURES[self] += 1
            is_due = _FAILURES[self] <= _FIRST_FAILURES or _FAILURES[self].bit_count() == 1
            if not (is_due and np.isfinite(self._alone(call, suspects[-1])).all()):
                return result, has_past
            _SPOILS.add(self)
        while suspects:
            first, *rest = suspects
            result[first], suspects = self._alone(call, first), []
            if rest:
                result[rest], _, again = self._checked(call.of(rest), False)
                suspects = [rest[place] for place in again]
        return result, has_past

    def _checked(self, call: _Call, fresh: bool) -> _Answer:
        edges, values, _ = call
        try:
            with borrowed(self.entry, self.settings, fresh) as process:
                self._require_version(process)
                result, words = process.call(*call), process.words()
                if COMPLAINT.search(words):
                    raise Stopped("failed", words)
                undefined = [
                    row
                    for row in np.flatnonzero(
                        ~(np.isfinite(result).all(axis=1) & result.any(axis=1))
                    ).tolist()
                    if not (
                        _clear_overflow(result[row])
                        if result[row].any()
                        else self._is_rightly_zero(process, values[row])
                    )
                ]
                if len(undefined) == len(values) and self not in _WORKING:
                    raise Stopped(_symptom(edges, result[0]), words, 0)
                _WORKING.add(self)
                result[undefined], process.is_spoilt = np.nan, bool(undefined) and self in _SPOILS
                return _Answer(result, process.first_values != values[-1].tolist(), undefined)
        except Stopped as stop:
            raise explained(stop, self.entry, self.settings, values) from None

    def _is_rightly_zero(self, process: Process, values: Floats) -> bool:
        """So it is if the photons are outside the band, or if an opaque factor works at its defaults."""
        defaults = np.array([declared.default for declared in self.entry.parameters])
        tried = defaults if self.entry.kind == "mul" else values
        photons = np.diff(np.log(_EVERYWHERE))[None] if self.entry.kind == "con" else None
        try:
            return bool(np.nan_to_num(process.call(_EVERYWHERE, tried[None], photons)).any())
        except Stopped as stop:
            raise Stopped("gives zero in the band", stop.words) from None

    def _require_version(self, process: Process) -> None:
        if process.versions[0] != self.version:
            raise InputError(
                f"{self.entry.name} is meant for XSPEC {self.version}, but the library here is "
                f"{process.versions[0]}. Give every worker the same, or remove xspec={self.version!r} and "
                f"write xspec.{self.entry.name}."
            )


def _clear_overflow(spectrum: Floats) -> bool:
    """Far beyond an exponential cutoff, some models overflow. If so, that tail is set to zero."""
    finite = np.isfinite(spectrum)
    end = finite.sum()
    if overflowed := end > 0 and finite[:end].all() and 0 <= spectrum[end - 1] < _NIL * spectrum[:end].max():
        spectrum[end:] = 0.0
    return bool(overflowed)


def _symptom(edges: Floats, result: Floats) -> str:
    place = np.argmin(np.isfinite(result))
    return (
        f"gives {result[place]} near {edges[place]:.4g} keV" if result.any() else "gives zero at every energy"
    )
