"""What an analysis was done on, as every summary states it."""

from pathlib import Path

from specodds.data import Spectrum
from specodds.data.axis import ENERGY, Axis
from specodds.data.channels import describe_channels
from specodds.data.file_parts import selection_of
from specodds.engine.analysis import Analysis
from specodds.report.blocks import Table
from specodds.report.numbers import plain
from specodds.report.summary import listed

_MOST_RANGES = 6
_BACKGROUNDS = {"none": "no background", "subtracted": "background subtracted"}
_HELD = {
    "nothing": "Nothing is held, so errors include the background's, but its lines stay near that fit.",
    "lines": "Its lines' energies and widths are held at that fit, and errors leave theirs out.",
    "shapes": "All but its norms is held at that fit, so errors may be too small.",
}


def band_text(axis: Axis, lo: float, hi: float, digits: int = 3) -> str:
    first, last = (plain(end, digits).replace("inf", "∞") for end in axis.span(lo, hi))
    return f"{first} to {last} {axis.unit}"


def calibration_text(spectrum: Spectrum) -> str:
    stated = spectrum.calibration
    facts = [f"a smooth area error of {100 * stated.area_error:g}%"] * bool(stated.area_error)
    facts += [f"the area errors of {len(stated.files):,} ARFs"] * bool(stated.files)
    facts += [f"the gain ({stated.gain})"] * bool(stated.gain)
    return listed(facts) if facts else ""


def _origins(spectrum: Spectrum) -> list[tuple[str, str]]:
    """What went into the spectrum that its name does not tell."""
    rows, background = [], spectrum.background
    if background and background.file and "bkg_time" in (fitted := selection_of(background.file)):
        rows.append(
            ("Background", f"a polynomial of order {fitted['bkg_order']} through {fitted['bkg_time']} s")
        )
    if correction := spectrum.source.correction:
        rows.append(
            ("Correction", f"{Path(correction.file.path).name} × {correction.scale:g}, in the model's counts")
        )
    matrices = [Path(file.path).name for file in spectrum.require_response().files if file.role == "rmf"]
    if matrices[1:]:
        rows.append(("Response", f"the sum of {listed(matrices)}"))
    return rows


def setting(analysis: Analysis, *more: tuple[str, str], model_label: str = "Model") -> Table:
    rows = []
    for spectrum, segment in zip(analysis.spectra, analysis.problem.segments, strict=False):
        binned = spectrum.binned
        treatment = segment.statistic.background_treatment
        background = _BACKGROUNDS.get(treatment, f"background as {treatment}")
        if analysis.background_model and binned.background:
            background = "background fitted by its own model"
        band = band_text(analysis.axis, binned.bin_lo.min(), binned.bin_hi.max(), digits=4)
        is_any_x = analysis.axis is ENERGY and not (binned.bin_hi > binned.bin_lo).any()
        facts = [
            band.removesuffix(" keV") if is_any_x else band,
            f"{len(binned.counts):,} bins",
        ]
        facts += [f"{binned.counts.sum():,.0f} counts"] if binned.poisson else []
        facts += [f"grouping {spectrum.grouping_in_force}", background]
        facts += [describe_channels(spectrum.channels)] if 0 < len(spectrum.channels) <= _MOST_RANGES else []
        facts += [segment.statistic.name] if "+" in analysis.statistic_name else []
        if binned.scatter:
            least, most = (f"{100 * end(binned.scatter.fraction):.2g}%" for end in (min, max))
            facts += [f"systematic errors of {most if least == most else f'up to {most}'}"]
        rows.append(("Spectrum", f"{spectrum.name}: {', '.join(facts)}"))
        rows += _origins(spectrum)
        if calibration := calibration_text(spectrum):
            rows.append(("Calibration", calibration))
    if analysis.redshift is not None:
        frames = "Parameters are in their component's frame; all else is observed, unless called rest-frame."
        rows.append(("Redshift", f"{analysis.redshift:g}. {frames}"))
    rows.append((model_label, repr(analysis.model)))
    if analysis.background_model:
        rows.append(("Background", repr(analysis.background_model)))
    if analysis.first_fit:
        rows.append(("", f"It was fitted to its own region first. {_HELD[analysis.first_fit.hold]}"))
    return Table((), [*rows, *more])
