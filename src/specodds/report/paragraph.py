"""A line search's method and result, worded for a paper."""

from specodds.data.axis import ENERGY
from specodds.lines.result import LineSearch
from specodds.models.library.spline import has_smooth
from specodds.provenance import own_version
from specodds.report.lines import further_lines, kind_text, searched_text
from specodds.report.numbers import with_error
from specodds.report.setting import band_text, calibration_text
from specodds.report.summary import listed
from specodds.report.verdicts import delta_symbol, p_clause


def paragraph(result: LineSearch) -> str:
    analysis, best, hypothesis = result.continuum.analysis, result.candidates[0], result.hypothesis
    names, kind = listed([spectrum.name for spectrum in analysis.spectra]), kind_text(result)
    background = ""
    if any(spectrum.binned.background for spectrum in analysis.spectra):
        treatment = result.continuum.problem.segments[0].statistic.background_treatment
        background = f" with the background {'subtracted' if treatment == 'subtracted' else 'fitted too'}"
    sentences = [
        f"We fitted {names} from {band_text(analysis.axis, *analysis.band)} "
        f"with {analysis.model}, using {analysis.statistic_name}{background}, "
        f"and tested for an {kind} line, {result.line}, "
        f"{'over ' * bool(hypothesis.position)}{searched_text(result)} "
        f"(specodds {own_version()}, seed {result.seed})."
    ]
    if has_smooth(analysis.model):
        sentences[0] += (
            " Here smooth is a natural cubic spline in log flux against log energy, with knots at those "
            "energies in keV and photoelectric absorption."
        )
    if calibrations := dict.fromkeys(filter(None, map(calibration_text, analysis.spectra))):
        sentences[0] += f" We allowed for {'; and for '.join(calibrations)}."
    if not result.trusted:
        reasons = [doubt.text.partition(". ")[0].rstrip(".") for doubt in result.doubts if doubt.disqualifies]
        return f"{sentences[0]} {'. '.join(reasons)}. We therefore make no claim about a line."
    sentences += [
        f"The largest improvement is {delta_symbol(result.continuum)} = {best.delta_statistic:.1f} "
        f"at {result.scan.place_text(best.energy)} ({best.sigma_local:.1f} σ locally).",
    ]
    if analysis.axis is not ENERGY:
        sentences[0] += " The models' parameters are in keV."
    if result.null and best.significance:
        how = "" if result.null.weights is None else ", with importance sampling,"
        sentences.append(
            f"Repeating the whole procedure on {len(result.null.delta):,} spectra simulated from the "
            f"best-fit continuum{how} gives {'a global ' * bool(hypothesis.position)}"
            f"{p_clause(best.significance)}."
        )
    if result.predictive and result.predictive_p:
        sentences.append(
            f"With {len(result.predictive.delta):,} spectra from the continuum's "
            f"posterior, the posterior predictive {p_clause(result.predictive_p)}."
        )
    if odds := result.odds:
        priors = "; ".join(f"{name} {text.removesuffix(' (default)')}" for name, text in odds.priors.items())
        factor = with_error(*odds.log_bayes_factor)
        sentences.append(f"The Bayes factor for a line is ln B = {factor}, for the priors {priors}.")
    if best.contest and best.contest.alternatives:
        sentences.append(
            "Neither a broad or curved component, an edge, further absorption nor a line of the opposite "
            "sign explains the feature."
        )
    further = [
        f"{result.scan.place_text(c.energy)} ({p_clause(c.significance)})"
        for c in further_lines(result)
        if c.significance
    ]
    if further:
        sentences.append(
            "Adding each significant line to the model and searching "
            f"again gives {'further features' if further[1:] else 'a further feature'} at {listed(further)}."
        )
    sentences += [doubt.text for doubt in result.doubts if doubt.code == "on_wing"]
    return " ".join(sentences)
