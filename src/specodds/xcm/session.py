"""An XSPEC session as spectra and a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from specodds.data import Spectrum, load
from specodds.data.choosing import only_value, values_for_each
from specodds.data.loading import TIME_SETTINGS, for_each, refuse_counting_twice
from specodds.data.ogip_response import MatrixStore
from specodds.engine.statistic_kinds import kind_of
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.files import StrPath
from specodds.models import Model, parse
from specodds.xcm.gains import gains_of
from specodds.xcm.selection import selected
from specodds.xcm.state import Slot, State
from specodds.xcm.statistics import as_xspec_has_it

DEFAULT = "default"
"""In place of a statistic's name: the right likelihood for the data."""
_SUFFIXES = {"rmf": ".rsp", "arf": ".arf", "bkg": ".pha", "corr": ".pha"}


class Session:
    """Make one with `read_xcm`. Its data and its model are each read when first used."""

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        self._state = State(self.path)

    def __repr__(self) -> str:
        return f"<XSPEC session {self.path}, with {self.size} spectra>"

    @property
    def size(self) -> int:
        """The number of spectra."""
        return len(self._state.slots)

    @cached_property
    def data(self) -> list[Spectrum]:
        """The spectra, each with its noticed channels, grouping, gain and statistic."""
        return self.spectra({})

    @cached_property
    def model(self) -> Model:
        """The model, with the session's values, limits, links and abundances."""
        state = self._state
        for objection in state.objections.values():
            raise objection
        if state.model is None:
            raise InputError(f"{self.path} holds no model. Give one as --model.")
        groups = sorted({slot.group for slot in state.slots})
        return state.model.model(state.environment, [groups.index(slot.group) for slot in state.slots])

    @property
    def has_model(self) -> bool:
        return bool(self._state.model or self._state.objections)

    def parse(self, text: str) -> Model:
        """Another model, with the session's abundances unless the text chooses its own."""
        is_own = "abundances" in text.lower() or "cross_sections" in text.lower()
        return parse(text) if is_own else self._state.environment.imposed_on(parse(text))

    def spectra(self, options: Mapping[str, Any]) -> list[Spectrum]:
        """`data`, with the files and statistics that a command's `options` give. Where they give a range, a
        gain or a systematic error, the session's own is left out, for the caller to apply theirs."""
        slots = self._state.slots
        if not slots:
            raise InputError(f"{self.path} loads no data. Name the spectra, and give it as --start.")
        overrides = self._overrides(options)
        gains = [""] * len(slots) if all("gain" in own for own in overrides) else gains_of(self._state)
        with MatrixStore().in_use():
            spectra = [self._spectrum(*own) for own in zip(slots, overrides, gains, strict=True)]
        refuse_counting_twice(spectra)
        return spectra

    def _overrides(self, options: Mapping[str, Any]) -> list[dict[str, Any]]:
        given = {key: value for key, value in options.items() if value not in (None, ())}
        for option in given.keys() & {"row", "responses", *TIME_SETTINGS}:
            flag = option.replace("_", "-")
            raise InputError(f"{self.path} chooses its own files. Leave --{flag} out, or name the spectra.")
        columns: dict[str, Sequence[Any]] = {}
        for option in given.keys() & {*_SUFFIXES, "corr_scale", "gain"}:
            values = given[option] if isinstance(given[option], list | tuple) else [given[option]]
            columns[option] = for_each(option.replace("_", "-"), values, self.size)
        for option in ("range", "systematic"):
            columns[option] = [own or None for own in values_for_each(option, given.get(option), self.size)]
        numbered = values_for_each("stat", given.get("stats"), self.size)
        columns["stat"] = [only_value("stat", own) or given.get("stat") for own in numbered]
        return [
            {option: column[n] for option, column in columns.items() if column[n] is not None}
            for n in range(self.size)
        ]

    def _spectrum(self, slot: Slot, overrides: Mapping[str, Any], gain: str) -> Spectrum:
        state = self._state
        files = {key: value for key, value in overrides.items() if key in _SUFFIXES}
        for key, (name, line) in slot.files.items():
            with line.blamed():
                files[key] = files.get(key) or state.places.find(name, _SUFFIXES[key])
        if (scale := overrides.get("corr_scale", slot.cornorm)) is not None:
            files["corr_scale"] = scale
        with slot.line.blamed():
            spectrum = load(state.places.find(slot.name, ".pha"), **files)
            changes = [own for own in slot.changes if "range" not in overrides or own.ends is None]
            spectrum = replace(
                selected(spectrum, changes, "range" not in overrides), sessions=tuple(state.files)
            ).group("file")
            spectrum = spectrum.with_gain(gain) if gain else spectrum
        if "cosmo" in state.environment.lines:
            spectrum = replace(spectrum, cosmology=state.environment.cosmology)
        stat = overrides.get("stat")
        if not stat and slot.own_stat and slot.own_stat[0] == slot.statistic:
            stat = slot.own_stat[1]
        with slot.statistic_line.blamed():
            if not stat:
                spectrum = as_xspec_has_it(spectrum, slot.statistic)
                if kind_of(spectrum.stat).is_poisson and not spectrum.source.poisson:
                    Statistic.choose(spectrum.stat, spectrum.binned, spectrum.name)  # says why not
            elif stat != DEFAULT:
                spectrum = spectrum.with_stat(stat)
        is_likelihood = kind_of(spectrum.stat, spectrum.source.poisson).is_poisson
        if state.systematic and not is_likelihood and "systematic" not in overrides:
            fraction = state.systematic.rest.split()[-1]
            raise state.systematic.fault(
                "XSPEC takes this error as a fraction of the model, and specodds has only one that is a "
                f"fraction of the counts. Pass --systematic {fraction} to use that, or remove the line."
            )
        return spectrum


def read_xcm(path: StrPath) -> Session:
    """Read an XSPEC session, which is parsed and never run: `fit(session.data, session.model)`."""
    return Session(path)
