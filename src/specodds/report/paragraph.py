"""A line search's method and result, worded for a paper."""

import math
from collections.abc import Iterator

import numpy as np

from specodds.data.axis import ENERGY
from specodds.lines.candidate import Candidate
from specodds.lines.hypothesis import PREFIX
from specodds.lines.measure import Interval
from specodds.lines.naming import is_named
from specodds.lines.result import LineSearch
from specodds.models.named.identify import Identification
from specodds.provenance import own_version
from specodds.report.frame import (
    is_over_velocity,
    rest_band_text,
    velocity_sentence,
    velocity_text,
)
from specodds.report.limits import bound_definition, bound_sentences, sensitivity_sentences, width_name
from specodds.report.lines import further_lines, kind_text
from specodds.report.method_words import fit_sentences, prior_words
from specodds.report.model_words import noun_of, parameter_words, with_article
from specodds.report.numbers import plain, with_error, with_interval
from specodds.report.setting import band_text
from specodds.report.summary import listed
from specodds.report.verdicts import delta_symbol, odds_text, p_clause

_QUOTED = (
    "instrumental_edge",
    "instrumental_line",
    "poor_fit",
    "other_explanation",
    "area_error",
    "at_edge",
    "on_wing",
    "width_on_bound",
)
"""The doubts whose first sentence a paper can print. Most others are about how to run the program."""
_NAMED_WIDTH = 0.03  # of its energy; a broader line spans too many names for a paper to give one
_WHOLE_BAND = 0.99
_REWORDED = {
    "continuum_on_bound": "The continuum then reaches a bound, so widths and strengths are not reliable.",
    "max_lines": "We stopped the search there; more lines may be significant.",
    "local_only": "This significance does not allow for the search.",
    "biased_statistic": "The statistic is biased at so few counts.",
}
_FINDINGS = {
    "marginal": "We find only marginal evidence for {a_line}.",
    "not_significant": "We find no significant {line}.",
    "perhaps_significant": "We ran too few simulations to establish {a_line}.",
}


def paragraph(result: LineSearch) -> str:
    """With numbers as the terminal has them, for `typesetting` to finish."""
    method = [*fit_sentences(result.continuum.analysis), _search(result)]
    if not result.trusted:
        reasons = [_opening(result, doubt.text) for doubt in result.doubts if doubt.disqualifies]
        refusal = f"We therefore make no claim about {_one(result)}."
        return " ".join([*method, *reasons, refusal, *_limits_despite_doubts(result)])
    doubts = (
        _opening(result, doubt.text) if doubt.code in _QUOTED else _REWORDED.get(doubt.code, "")
        for doubt in result.doubts
    )
    findings = *_best(result), *_bayesian(result), *_further(result), *_limits(result)
    convention = _flux_convention(result, " ".join(findings))
    return " ".join(filter(None, (*method, *findings, convention, *dict.fromkeys(doubts))))


def _one(result: LineSearch) -> str:
    return with_article(result.hypothesis.noun)


def _opening(result: LineSearch, doubt: str) -> str:
    for spectrum in result.continuum.analysis.spectra:
        doubt = doubt.replace(f" of {spectrum.name} ", " ")
    return f"{doubt.partition('. ')[0].rstrip('.')}."


def _search(result: LineSearch) -> str:
    scan, position = result.scan, result.hypothesis.position
    lo, hi = scan.energy.min(), scan.energy.max()
    place = f"from {band_text(scan.axis, lo, hi, 4)}" if position else f"at {scan.axis.text(lo, 4)}"
    if is_over_velocity(result):
        velocities = f"{velocity_text(result, hi)} to {velocity_text(result, lo)} km/s"
        place = (
            f"at velocities from {velocities} about z = {result.continuum.analysis.redshift:g}, or {place}"
        )
    elif position and position.spec.role == "redshift":
        place = f"Doppler-shifted to anywhere {place}"
    elif position and hi - lo > _WHOLE_BAND * np.ptp(result.continuum.analysis.band):
        place = "across the whole band"
    return (
        f"With specodds {own_version()} (seed {result.seed}) we then {'searched' if position else 'tested'} "
        f"for {_sought(result)} {place}{rest_band_text(result, lo, hi)}, refitting the continuum."
    )


def _sought(result: LineSearch) -> str:
    """an unresolved Gaussian emission line."""
    hypothesis, kind = result.hypothesis, kind_text(result)
    first, *others = hypothesis.line.sources or hypothesis.line.components
    noun = noun_of(first).removeprefix("redshifted ")
    if not noun.endswith(" line"):
        return with_article(noun) + f" in {kind}" * first.additive
    if first.additive:
        noun = noun.replace(" line", f" {kind} line")
    if others:
        noun = f"complex of {len(others) + 1} {noun}s"
    widths = [p for p in hypothesis.layout.parameters.values() if p.component == first.name]
    if not (width := next((p for p in widths if p.spec.role == "width"), None)):
        return with_article(noun)
    symbol = "σ" if width.spec.name == "Sigma" else "width"
    if result.scan.width is not None:
        least, most = (plain(end(result.scan.width), 2) for end in (np.min, np.max))
        unit = "of its energy" if result.scan.is_relative else "keV"
        return f"{with_article(noun)} ({symbol} = {least} to {most} {unit})"
    if width.value:
        return f"{with_article(noun)} ({symbol} = {plain(width.value, 3)} keV)"
    return f"an unresolved {noun.replace('Gaussian ', '')}"


def _best(result: LineSearch) -> Iterator[str]:
    best, searched = result.candidates[0], result.hypothesis.position is not None
    if best.delta_statistic == 0:
        anywhere = " anywhere" * searched
        yield f"We find no {result.hypothesis.noun}: adding one does not improve the fit{anywhere}."
        return
    gain = f"{delta_symbol(result.continuum)} = {best.delta_statistic:.1f} ({best.sigma_local:.1f} σ locally)"
    if best.significant:
        yield f"We detect {_described(result, best)} (errors are 1 σ)."
        yield velocity_sentence(result, best)
        yield _identified(best)
        yield f"The {result.hypothesis.noun} improves the fit by {gain}."
    else:
        yield _FINDINGS.get(result.finding, "").format(line=result.hypothesis.noun, a_line=_one(result))
        subject = f"{_one(result).capitalize()} there"
        if searched:
            moving = f" or {velocity_text(result, best.energy)} km/s" if is_over_velocity(result) else ""
            subject = f"The strongest candidate, at {_place(result, best, None)}{moving},"
        yield f"{subject} improves the fit by {gain}."
    if (null := result.null) and (p := best.significance):
        how = "" if null.weights is None else ", with importance sampling,"
        tail = " The tail is extrapolated by the method of Gross & Vitells (2010)."
        yield (
            f"The same {'search' if searched else 'test'} of {len(null.delta):,} spectra simulated from the "
            f"best-fit continuum{how} gives {'a global ' * searched}{_chance(p_clause(p))}."
        ) + tail * (p.basis == "extrapolation" and searched)
    if best.significant and best.contest and best.contest.alternatives:
        rivals = "edge, further absorption or line of the opposite sign"
        rivals = "further absorption or line" if result.hypothesis.is_edge else rivals
        yield f"No broad or curved component, {rivals} explains the feature as well."


def _names(candidate: Candidate) -> tuple[Identification, ...]:
    width = candidate.measures.width
    is_broad = width is not None and width.value > _NAMED_WIDTH * (candidate.rest_energy or candidate.energy)
    return () if is_broad or is_named(candidate.line) else candidate.identifications


def _identified(candidate: Candidate) -> str:
    if not (names := _names(candidate)):
        return ""
    first, *others = names
    text = f"For z = {candidate.naming_redshift or 0:.5g} the likeliest identification is {first.name}"
    if candidate.line.hypothesis.position and not candidate.measures.velocity:  # which is stated already
        text += f", at a velocity of {with_error(first.velocity, first.velocity_error)} km/s"
    return text + (f"; {others[0].name} is also possible." if others else ".")


def _chance(clause: str) -> str:
    """p = 0.004 ± 0.001 (2.7 σ)."""
    p, _, sigma = clause.replace(" (extrapolated)", "").partition(", ")
    return f"{p} ({sigma})" if sigma else p


def _measure(interval: Interval, factor: float = 1.0) -> str:
    scaled = interval.times(factor)
    if scaled.is_open_above:
        return f"more than {plain(scaled.lower, 2)}"
    return with_interval(*scaled) if all(map(math.isfinite, scaled)) else f"about {plain(scaled.value, 3)}"


def _place(result: LineSearch, candidate: Candidate, interval: Interval | None) -> str:
    scan, rest = result.scan, candidate.at_rest if interval else None
    if interval is None:
        return candidate.place_text(scan)
    text = f"{_measure(interval)} {scan.axis.unit}"
    return (
        f"{text} ({_measure(rest.place)} {scan.axis.unit} in the rest frame)" if rest and rest.place else text
    )


def _described(result: LineSearch, candidate: Candidate) -> str:
    """an emission line at 6.40 ± 0.01 keV, with a flux of …"""
    axis, sizes, facts = result.scan.axis, candidate.at_rest or candidate.placed, []
    if (width := sizes.width) and (line := candidate.line).widths:
        frame = "rest-frame " * bool(candidate.at_rest)
        name = "width σ" if line.widths[0].spec.name == "Sigma" else "width"
        is_broad = axis is ENERGY and width.upper > 1
        factor, unit = (1.0, axis.unit) if is_broad else (1e3, axis.fine_unit)
        size = (
            f"below {plain(factor * width.upper, 2)}" if width.lower == 0 else f"of {_measure(width, factor)}"
        )
        facts.append(f"a {frame}{name} {size} {unit}")
    if flux := candidate.measures.flux:
        facts.append(f"a flux of {_measure(flux)} photons/cm²/s")
    elif strength := candidate.measures.norm:
        spec = result.hypothesis.norm.spec
        facts.append(f"{with_article(parameter_words(spec))} of {_measure(strength)} {spec.unit}".rstrip())
    if equivalent := sizes.equivalent_width:
        is_large = axis is ENERGY and abs(equivalent.value) > 1 and result.hypothesis.is_factor
        factor, unit = (1.0, axis.unit) if is_large else (1e3, axis.fine_unit)
        facts.append(f"{with_article(width_name(result))} of {_measure(equivalent, factor)} {unit}")
    kind = "absorption" if candidate.line.is_dip else "emission"
    text = f"an {kind} {result.hypothesis.noun} at {_place(result, candidate, candidate.placed.place)}"
    return f"{text}, with {listed(facts)}" if facts else text


def _bayesian(result: LineSearch) -> Iterator[str]:
    if result.predictive and result.predictive_p:
        yield (
            f"The posterior predictive test (Protassov et al. 2002), with {len(result.predictive.delta):,} "
            f"spectra, gives {_chance(p_clause(result.predictive_p))}."
        )
    if not (odds := result.odds):
        return
    log_factor = odds.log_bayes_factor
    yield (
        f"The Bayes factor is ln B = {with_error(*log_factor)}, or odds of "
        f"{odds_text(abs(log_factor.value))} to 1 "
        f"{'for' if log_factor.value > 0 else 'against'} {_one(result)}."
    )
    hypothesis, stated = result.hypothesis, []
    for parameter in filter(None, (hypothesis.norm, hypothesis.position, hypothesis.width)):
        prior = odds.priors[f"line {parameter.name.removeprefix(PREFIX)}"]
        stated.append(
            f"{prior_words(prior, parameter.spec.unit)} for the {hypothesis.noun}'s "
            f"{parameter_words(parameter.spec)}"
        )
    parts = {part.name: part for part in result.continuum.analysis.components}
    continuum = [p for p in result.continuum.problem.layout.free if p.name in odds.priors]
    given = [p for p in continuum if not odds.priors[p.name].endswith("(default)")]
    for p in given:
        owner = f" of the {noun_of(parts[p.component])}" if p.component in parts else ""
        stated.append(
            f"{prior_words(odds.priors[p.name], p.spec.unit)} for the {parameter_words(p.spec)}{owner}"
        )
    if len(given) < len(continuum):
        rest = "other parameters" if given else "continuum"
        stated.append(f"wide for the {rest}, where they cancel between the two models")
    yield f"Its priors are {'; '.join(stated[:-1])}{'; and ' * (len(stated) > 1)}{stated[-1]}."


def _further(result: LineSearch) -> Iterator[str]:
    lines = [
        f"{_described(result, line)} ({p_clause(line.significance).replace(' (extrapolated)', '')})"
        + "".join(f", which may be {found.name}" for found in _names(line)[:1])
        for line in further_lines(result)
        if line.significance
    ]
    if lines:
        yield (
            f"Adding each significant {result.hypothesis.noun} to the model and searching again, we also "
            f"find {'; '.join(lines[:-1])}{'; and ' * (len(lines) > 1)}{lines[-1]}."
        )
        yield "These values come from a joint fit of them all."
    if doubted := [
        result.scan.number_text(peak.energy)
        for peak in result.candidates[1:]
        if peak.significant and not (peak.accepted and peak.on_wing_of is None)
    ]:
        peaks = "further significant peaks" if doubted[1:] else "a further significant peak"
        yield f"The final fit also holds {peaks}, at {listed(doubted)} {result.scan.axis.unit}."


def _limits(result: LineSearch) -> Iterator[str]:
    """Of a non-detection."""
    if not result.candidates[0].significant and (sentences := bound_sentences(result)):
        yield from sentences
        narrowest = ", for the narrowest line searched" * (result.scan.width is not None)
        yield f"Limits are at {bound_definition(result)}{narrowest}."
        yield from sensitivity_sentences(result)


def _limits_despite_doubts(result: LineSearch) -> list[str]:
    """One search of pure noise in twenty has a marginal peak, which something else may well explain. That is
    still a non-detection, and its bounds allow for the peak being a line."""
    grave = {doubt.code for doubt in result.doubts if doubt.disqualifies}
    if not (grave <= {"other_explanation", "area_error"} and (limits := list(_limits(result)))):
        return []
    opening = (
        "Even against noise alone it is not significant, so we give limits, for the continuum as fitted."
    )
    return list(filter(None, (opening, *limits, _flux_convention(result, " ".join(limits)))))


def _flux_convention(result: LineSearch, findings: str) -> str:
    """A line's flux is its own, before the continuum's factors act on it."""
    kinds = [part.component_type for part in result.hypothesis.observed.components]
    has_factor = any(not (kind.additive or kind.is_convolution) for kind in kinds)
    text = "Line fluxes are given before absorption, or any other factor of the model, acts on them."
    return text * (has_factor and " flux" in findings)
