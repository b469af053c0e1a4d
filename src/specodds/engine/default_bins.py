"""The bins of a spectrum whose user chose none. No default applies χ² to bins that are too sparse for it."""

from dataclasses import replace

from specodds.data import Spectrum
from specodds.engine.statistic_kinds import kind_of

SPARSE, ENOUGH = 10, 25
"""Counts in a bin: below the first χ² is badly biased, and the second is what such bins are merged to."""


def for_fit(spectrum: Spectrum, stat: str | None) -> Spectrum:
    """The file's bins. Where they are too sparse for a χ² that the user did not ask for, they are merged."""
    return spectrum if spectrum.stat or stat or spectrum.grouping else _dense(spectrum)


def for_test(spectrum: Spectrum, stat: str | None) -> Spectrum:
    """The same, without the small errors that would make a chance deficit significant."""
    spectrum = for_fit(spectrum, stat)
    return (
        replace(spectrum, floored=True)
        if spectrum.count_variance and not (spectrum.stat or stat)
        else spectrum
    )


def for_search(spectrum: Spectrum, stat: str | None) -> Spectrum:
    """A likelihood gets every channel, since grouping blurs a line."""
    if spectrum.grouping is None:
        is_poisson = spectrum.source.poisson and kind_of(spectrum.stat or stat).is_poisson
        spectrum = spectrum.group("none") if is_poisson else _dense(spectrum)
    return for_test(spectrum, stat)


def _dense(spectrum: Spectrum) -> Spectrum:
    return spectrum.group(f"effective:{ENOUGH}") if sparse_bins(spectrum) else spectrum


def sparse_bins(spectrum: Spectrum) -> int:
    """How many bins have errors that were made from too few counts. Where none has few, those without any
    hold no data: some files pad with zeros."""
    if not spectrum.count_variance:
        return 0
    counts = spectrum.effective_counts()
    return int((counts < SPARSE).sum()) if (counts[counts > 0] < SPARSE).any() else 0
