"""The same observation, made for longer or shorter."""

import math
from dataclasses import replace

import numpy as np

from specodds.data.stored_matrix import StoredMatrix
from specodds.engine.analysis import Analysis
from specodds.engine.summing import with_binned
from specodds.frequentist.fitting import Fit


def with_exposure(fit: Fit, factor: float, rng: np.random.Generator) -> Analysis:
    """The fit's analysis on spectra drawn from it, in the same bins, with both regions exposed `factor` times
    as long."""
    problem, spectra = fit.problem, []
    mean = factor * (problem.predict(fit.x[None])[0, 0] + (bkg := problem.background(fit.x)))
    modelled = iter(problem.slices[len(fit.analysis.spectra) :])
    for spectrum, bins in zip(fit.analysis.spectra, problem.slices, strict=False):
        binned, background = spectrum.binned, spectrum.binned.background
        if background:
            off = (
                mean[next(modelled)]
                if fit.analysis.background_model
                else factor * bkg[bins] / background.scale
            )
            if background.errors is None:
                background = replace(background, counts=rng.poisson(np.maximum(off, 0)).astype(float))
            else:
                background = replace(background, counts=off, errors=background.errors * math.sqrt(factor))
        scaled = replace(
            binned,
            counts=rng.poisson(np.maximum(mean[bins], 0)) * 1.0 if binned.poisson else mean[bins],
            errors=None if binned.errors is None else binned.errors * math.sqrt(factor),
            systematic=binned.systematic * factor,
            stored=StoredMatrix(binned.matrix * factor),
            exposure=binned.exposure * factor,
            background=background,
            correction=None if binned.correction is None else binned.correction * factor,
        )
        spectra.append(with_binned(spectrum, scaled))
    return replace(fit.analysis, spectra=tuple(spectra))
