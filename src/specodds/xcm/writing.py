"""A fit as a session that XSPEC can load."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from specodds.arrays import Bools, read_only
from specodds.data import Spectrum
from specodds.data.channels import channel_numbers, runs
from specodds.data.file_names import split_row
from specodds.data.file_parts import selection_of, selector_of
from specodds.data.fits_tables import fits_tables
from specodds.data.input_file import InputFile, read_file
from specodds.data.region import BAD, GOOD
from specodds.data.time_slices import are_time_slices
from specodds.data.writing import background_path
from specodds.engine.calibration import GAIN
from specodds.engine.statistics import Statistic
from specodds.exceptions import InputError
from specodds.files import StrPath, atomic_write, check_writable
from specodds.inference.minimum import Minimum
from specodds.provenance import own_version
from specodds.xcm.model_writing import expression, parameter_lines, real, settings_lines, xspec_specs
from specodds.xcm.script import OWN_STATISTIC, SUFFIX, is_session, quoted
from specodds.xcm.session import DEFAULT
from specodds.xcm.statistics import XspecStatistic, as_xspec_has_it, nearest_in_xspec

_SAME = 1e-6  # of the statistic


def check_session_destination(path: StrPath, overwrite: bool) -> Path:
    if not is_session(path):
        raise InputError(f"{path} would not be known for a session. End its name in {SUFFIX}.")
    return check_writable(path, overwrite=overwrite)


def write_xcm(fit: Minimum, path: StrPath, overwrite: bool) -> list[Path]:
    target, analysis = check_session_destination(path, overwrite), fit.analysis
    _refuse_what_xspec_lacks(fit)
    folder, layout = target.parent.resolve(), fit.problem.layout
    statistics = [segment.statistic for segment in fit.problem.segments]
    nearest = [
        nearest_in_xspec(own, used.name) for own, used in zip(analysis.spectra, statistics, strict=True)
    ]
    theirs = list(map(as_xspec_has_it, analysis.spectra, nearest))
    has_groups = any(layout.parameters[name].spectrum for name in _names(fit, 1))

    copies: dict[Path, Spectrum] = {}
    lines = list(_heading(fit, theirs))
    for n, spectrum in enumerate(analysis.spectra, start=1):
        own_stat = _own_stat(spectrum, statistics[n - 1], theirs[n - 1])
        copy = None
        if _needs_copy(spectrum, keeps_systematic=bool(own_stat) or nearest[n - 1].name == "chi"):
            copy = target.with_name(f"{target.stem}_{n}.pha")
            spectrum = copies[copy] = _as_analysed(spectrum)
        lines += _data_lines(spectrum, copy, n, n if has_groups else 1, folder)
        if own_stat:
            lines.append(
                f"{OWN_STATISTIC} {own_stat} for spectrum {n}, where XSPEC has {' '.join(nearest[n - 1])}"
            )
    lines += _statistic_lines(nearest)

    groups = range(1, len(analysis.spectra) + 1 if has_groups else 2)
    names = [name for group in groups for name in _names(fit, group)]
    answers, links = parameter_lines(layout, dict(fit.parameters), names, "newpar")
    lines += ["", *settings_lines(analysis.named_model), "systematic 0"]
    lines += [
        f"model {expression(analysis.named_model, folder)}",
        *answers,
        *links,
        *_gain_lines(fit),
        "bayes off",
    ]

    for copy, spectrum in copies.items():
        for place in _files_of(spectrum, copy):
            check_writable(place, overwrite=overwrite)
    written = [place for copy, spectrum in copies.items() for place in spectrum.write(copy, overwrite)]
    with atomic_write(target, overwrite=overwrite) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="surrogateescape")
    return [target, *written]


def _refuse_what_xspec_lacks(fit: Minimum) -> None:
    analysis = fit.analysis
    expression(analysis.named_model, Path.cwd())
    if analysis.background_model:
        raise InputError("An XSPEC session cannot hold a background's model. Fit without --bkg-model.")
    if fit.problem.penalties or any(spectrum.calibration.ensemble for spectrum in analysis.spectra):
        raise InputError(
            "An XSPEC session cannot hold area errors, or a prior on a gain. Fit without --area-error and "
            "--arfs, and fix or free the gain."
        )
    for spectrum in analysis.spectra:
        if spectrum.require_response().is_points:
            raise InputError(
                f"{spectrum.name} is a table of points, and XSPEC needs bins. Give e_lo and e_hi."
            )


def _heading(fit: Minimum, theirs: list[Spectrum]) -> Iterator[str]:
    ours = fit.statistic
    problem = replace(fit.analysis, spectra=tuple(theirs), stat=None).problem
    value = float(problem.value(fit.x[None])[0])
    yield f"# Written by specodds {own_version()}. Start XSPEC in this folder, and load it with @."
    yield f"# At these values XSPEC should give a total fit statistic of {value:.2f} in {ours.bins} bins."
    if not abs(value - ours.value) <= _SAME * max(abs(value), 1):
        yield f"# The fit itself has {ours.name} = {ours.value:.2f}, which XSPEC cannot compute."
        yield "# Its nearest statistic stands here, so a fit in XSPEC may move from these values."
    if fit.analysis.instruments.gain:
        yield "# XSPEC applies a gain to the response's energies, not to the counts, so its value may differ."
    if any(parameter.prior for parameter in fit.problem.layout.free):
        yield "# Priors only bound a fit, and stand here as hard limits."


def _own_stat(spectrum: Spectrum, used: Statistic, theirs: Spectrum) -> str:
    """The statistic with which the fit is repeated here, unless that is XSPEC's."""
    if used.widened and used.binned.scatter:
        return used.name if used.kind.is_poisson else DEFAULT
    return "" if used.name == theirs.stat else used.name


def _noticed(spectrum: Spectrum) -> Bools:
    noticed = np.zeros(spectrum.source.counts.size, dtype=bool)
    noticed[spectrum.bins().channels] = True
    return noticed


def _needs_copy(spectrum: Spectrum, keeps_systematic: bool) -> bool:
    """Whether XSPEC could not make these bins from the spectrum's own files."""
    source, background, bins = spectrum.source, spectrum.background, spectrum.bins()
    if not source.file or selection_of(source.file) or source.correction or not _has_own_response(spectrum):
        return True
    if background and (not background.file or background.file.sha256 == source.file.sha256):
        return True
    if spectrum.systematic is not None and keeps_systematic:
        return True
    numbers = channel_numbers(source)
    is_whole = np.array_equal(np.isin(numbers, numbers[bins.channels]), _noticed(spectrum))
    return not (
        is_whole and np.array_equal(np.flatnonzero(np.diff(numbers[bins.channels], prepend=0)), bins.starts)
    )


def _has_own_response(spectrum: Spectrum) -> bool:
    """Whether it is one file's, and no sum of orders or mean of time slices."""
    matrices = [file for file in spectrum.require_response().files if file.role == "rmf"]
    if len(matrices) != 1:
        return False
    file, contents = read_file(matrices[0].location, "rmf")
    tables = [table for table in fits_tables(file.path, contents) if table.has("MATRIX")]
    return bool(selector_of(matrices[0])) or not are_time_slices(tables)


def _as_analysed(spectrum: Spectrum) -> Spectrum:
    """With the bins of the fit as its file's grouping. Only the flagged channels within them are dropped."""
    source, bins = spectrum.source, spectrum.bins()
    grouping = bins.flags(source.counts.size)
    quality = np.where(
        ~_noticed(spectrum) & (grouping < 0), BAD, np.where(spectrum.usable, GOOD, source.quality)
    )
    source = replace(source, grouping=read_only(grouping), quality=read_only(quality.astype(float)))
    channels = runs(channel_numbers(source)[bins.channels])
    if not _has_own_response(spectrum):
        spectrum = replace(spectrum, response=replace(spectrum.require_response(), files=(), detectors=()))
    return replace(spectrum, source=source, ranges=(), channels=channels, grouping="file")


def _files_of(spectrum: Spectrum, copy: Path) -> list[Path]:
    response = (
        [] if spectrum.require_response().files else [copy.with_suffix(end) for end in (".rmf", ".arf")]
    )
    return [copy, *([background_path(copy)] if spectrum.background else []), *response]


def _data_lines(spectrum: Spectrum, copy: Path | None, n: int, group: int, folder: Path) -> Iterator[str]:
    def named(file: InputFile, row: int | None = None) -> str:
        place = os.path.relpath(file.location.parent.resolve() / file.location.name, home)
        return quoted(place + selector_of(file) + (f"{{{row}}}" if row else ""))

    # XSPEC looks for the files that a header names in the current folder.
    source, background = spectrum.source.file, spectrum.background
    home = source.location.parent.resolve() if source and not copy else folder
    yield ""
    if home != folder:
        yield f"cd {quoted(os.path.relpath(home, folder))}"
    if copy:
        yield f"data {group}:{n} {quoted(copy.name)}"
    elif source:
        yield f"data {group}:{n} {named(source, spectrum.row)}"
        files = {file.role: named(file) for file in spectrum.require_response().files}
        yield f"response 1:{n} {files['rmf']}"
        yield f"arf 1:{n} {files.get('arf', 'none')}"
        own = (
            named(background.file, split_row(background.name)[1])
            if background and background.file
            else "none"
        )
        yield f"backgrnd {n} {own}"
    if home != folder:
        yield f"cd {quoted(os.path.relpath(folder, home))}"
    numbers = channel_numbers(spectrum.source)
    if ignored := runs(numbers[~_noticed(spectrum)]):
        yield f"ignore {n}:" + ",".join(f"{first}-{last}" for first, last in ignored)


def _statistic_lines(nearest: list[XspecStatistic]) -> list[str]:
    if len(set(nearest)) == 1:
        return ["", f"statistic {nearest[0].name}", f"weight {nearest[0].weight}"]
    return ["", *(f"statistic {own.name} {own.weight} {n}" for n, own in enumerate(nearest, start=1))]


def _names(fit: Minimum, spectrum: int) -> list[str]:
    """Of the model's parameters for one spectrum, in XSPEC's order."""
    names = [
        f"{part.name}.{spec.name}"
        for part in fit.analysis.named_model.components
        for spec in xspec_specs(part)
    ]
    return [_of_spectrum(fit, name, spectrum) for name in names]


def _of_spectrum(fit: Minimum, name: str, spectrum: int) -> str:
    return name if name in fit.parameters else f"{name}[{spectrum}]"


def _gain_lines(fit: Minimum) -> list[str]:
    layout, lines = fit.problem.layout, []
    names = {
        n + 1: [_of_spectrum(fit, f"gain.{spec.name}", n + 1) for spec in GAIN.parameters]
        for n in fit.analysis.instruments.shifted
    }
    if not any(layout.parameters[name].free for own in names.values() for name in own):
        return [
            f"gain {n} " + " ".join(real(fit.parameters[name]) for name in own) for n, own in names.items()
        ]
    ordered = [name for own in names.values() for name in own]
    answers, links = parameter_lines(layout, dict(fit.parameters), ordered, "rnewpar")
    for place, n in enumerate(names):
        lines += [f"gain fit {n}", *answers[2 * place : 2 * place + 2]]
    return lines + links
