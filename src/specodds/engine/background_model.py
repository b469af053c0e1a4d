"""A user's model of the background, fitted to the source's region and the background's together.

It describes the source's region. Its sky terms pass through the whole response, and those that `particle`
multiplies through the redistribution alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import diags_array

from specodds.data import Spectrum
from specodds.data.binned import Binned
from specodds.data.stored_matrix import StoredMatrix
from specodds.engine.problem import Fold, Segment
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.instrument.matrix import response_of
from specodds.models import Model
from specodds.models.layout import Layout
from specodds.models.marks import marked, marks_in, particle
from specodds.models.model import Component
from specodds.models.settings import Each, Value

PREFIX = "background."

_regions: WeakKeyDictionary[Binned, Binned] = WeakKeyDictionary()


class FirstFit(NamedTuple):
    """The model's fit to the background's region alone, by its parameters' full names."""

    values: Mapping[str, float]
    settings: Mapping[str, Value]
    """What takes the place of the user's settings in the joint fit."""
    hold: str
    """The option of `prefit`."""


def named_background(model: Model, first_fit: FirstFit | None = None) -> Model:
    """With its components' names prefixed, and its particle terms' norms in counts."""
    named = model.prefixed(PREFIX)
    particles = _particle_terms(named)
    named = named.map(lambda part: _in_counts(part) if part.name in particles else part)
    return (named.map(lambda part: _set(part, first_fit.settings)) if first_fit else named).named()


def background_parts(
    model: Model, layout: Layout, number: int, spectrum: Spectrum, stat: str | None
) -> tuple[tuple[Fold, ...], Segment]:
    """For the named background model: its folds in the source's region, and the background's region."""
    particles = _particle_terms(model)
    sky = {part.name for part in model.sources} - particles
    unmarked = model.without({mark.name for mark in marks_in(model)})
    routes = [(unmarked.only(sky), spectrum.binned)] if sky else []
    routes += [(unmarked.only(particles), spectrum.binned_without_area)] if particles else []
    on = tuple(Fold.of(terms, layout, number, binned) for terms, binned in routes)
    off = tuple(
        replace(fold, matrix=response_of(_background_region(binned)))
        for fold, (_, binned) in zip(on, routes, strict=True)
    )
    region, name = _background_region(spectrum.binned), f"the background of {spectrum.name}"
    return on, Segment(
        name, Statistic.choose((spectrum.stat or stat) if region.poisson else None, region, name), off
    )


def _particle_terms(model: Model) -> set[str]:
    names = marked(model, particle)
    if model.entangled & names and model.entangled - names:
        raise InputError(
            "A convolution that is not linear cannot act on both sky and particle terms. Give each its own."
        )
    return names


def _set(part: Component, settings: Mapping[str, Value]) -> Component:
    changed = dict(part.settings)
    for spec in part.component_type.parameters:
        name, given = f"{part.name}.{spec.name}", part.settings.get(spec.name)
        if name in settings:
            changed[spec.name] = settings[name]
        elif isinstance(given, Each):
            numbers = [int(key[len(name) + 1 : -1]) for key in settings if key.startswith(f"{name}[")]
            own = given.settings + given.settings[-1:] * (max(numbers, default=0) - len(given.settings))
            changed[spec.name] = Each(
                tuple(settings.get(f"{name}[{n}]", old) for n, old in enumerate(own, 1))
            )
    return replace(part, settings=changed)


def _in_counts(part: Component) -> Component:
    kind = part.component_type
    specs = tuple(
        replace(spec, unit=spec.unit.replace("photons", "counts").replace("/cm²", ""))
        if spec.unit.startswith("photons")
        else spec
        for spec in kind.parameters
    )
    return replace(part, component_type=replace(kind, parameters=specs))


def _background_region(binned: Binned) -> Binned:
    """The background's own spectrum, made once for all analyses. It sees the model divided by the scale."""
    if binned not in _regions:
        background = binned.background
        assert background is not None
        _regions[binned] = replace(
            binned,
            counts=background.counts,
            poisson=background.errors is None,
            errors=background.errors,
            systematic=np.zeros_like(background.counts),
            stored=StoredMatrix((binned.matrix @ diags_array(1 / background.scale)).tocsr().sorted_indices()),
            background=None,
            correction=None,
        )
    return _regions[binned]
