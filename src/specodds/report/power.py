"""The view of a power study."""

from specodds.comparison.power import Curve, Power
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, on_axes, opening
from specodds.report.fit import parameter_table
from specodds.report.fit_figures import spectrum_panel
from specodds.report.numbers import plain, with_error
from specodds.report.setting import setting
from specodds.report.verdicts import delta_symbol


def _table(label: str, curve: Curve) -> Table:
    rows = [
        (plain(factor, 3), f"{power:.3f} ± {error:.3f}")
        for factor, power, error in zip(curve.factor, curve.power, curve.error, strict=True)
    ]
    return Table((label, "Power"), rows)


def summarise(result: Power) -> list[Block]:
    verdict = (
        f"If the alternative is true, the test finds it in {result.power:.1%} ± {result.power_error:.1%} "
        "of observations like this one, "
        f"at a false-alarm rate of {plain(result.alpha, 3)} "
        f"({delta_symbol(result.null)} above {result.threshold:.1f})."
    )
    needs = []
    if strength := result.by_strength.needed(result.target):
        needs.append(f"{with_error(*strength)} times the signal")
    if exposure := result.by_exposure.needed(result.target):
        seconds = [spectrum.exposure for spectrum in result.null.analysis.spectra]
        total = f" ({plain(exposure.value * sum(seconds) / 1e3, 3)} ks)" if 1 not in seconds else ""
        needs.append(f"{with_error(*exposure)} times the exposure{total}")
    if needs:
        verdict += f" A power of {result.target:.0%} takes {', or '.join(needs)}."
    simulated = (
        f"{len(result.null_sample.delta):,} null spectra and "
        f"{len(result.alt_sample.delta):,} for each power, seed {result.seed}"
    )
    facts = ("Alternative", repr(result.truth.analysis.model)), ("Simulated", simulated)
    return [
        *opening(result, verdict),
        Topic.POWER,
        _table("Signal ×", result.by_strength),
        _table("Exposure ×", result.by_exposure),
        Topic.DATA,
        setting(result.null.analysis, *facts, model_label="Null"),
        parameter_table(result.truth, "The alternative's true values"),
    ]


def tabulate(result: Power) -> Records:
    rows = [
        {"strength": 1.0, "exposure_factor": 1.0, "power": result.power, "power_error": result.power_error}
    ]
    for name, curve in (("strength", result.by_strength), ("exposure_factor", result.by_exposure)):
        rows += [
            rows[0] | {name: factor, "power": power, "power_error": error}
            for factor, power, error in zip(curve.factor, curve.power, curve.error, strict=True)
        ]
    caption = f"Power at a false-alarm rate of {plain(result.alpha, 3)}, with factors on signal and exposure."
    return Records(caption, rows)


def figures(result: Power) -> Figures:
    from specodds.report.plots import power as plots

    caption = (
        "Beyond the threshold the null is rejected. The shaded areas are the false-alarm rate α and the "
        "power 1 − β."
    )
    panels = [
        Panel(
            Topic.RESULT,
            "The test under both models",
            caption,
            on_axes(plots.plot_distributions),
            name="distributions",
        ),
        spectrum_panel(result.null, "Data, the null's best fit and residuals"),
    ]
    for curve, plot, varied, scaled in (
        (result.by_strength, plots.plot_strength, "signal", "The difference between the two models' spectra"),
        (result.by_exposure, plots.plot_exposure, "exposure", "The exposure of each spectrum"),
    ):
        if curve.factor:
            caption = f"{scaled} is scaled by the factor. Error bars are Monte Carlo errors."
            panels.append(
                Panel(Topic.POWER, f"Power against the {varied}", caption, on_axes(plot), 2.6, varied)
            )
    return Figures("Power of the test", plots.draw, panels, result.null.analysis)
