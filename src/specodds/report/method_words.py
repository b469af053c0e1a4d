"""The data, statistic and priors of an analysis, as a paper names them."""

import re
from collections import Counter

from specodds.data import Spectrum
from specodds.data.detectors import Detector, in_common
from specodds.data.missions import mission
from specodds.engine.analysis import Analysis
from specodds.report.headers import DETECTORS, MISSIONS, header_of
from specodds.report.model_words import model_words
from specodds.report.numbers import plain
from specodds.report.setting import band_text, calibration_text
from specodds.report.summary import listed

_STATISTICS = {
    "cstat": "the C statistic (Cash 1979)",
    "cash": "the C statistic (Cash 1979)",
    "wstat": "the W statistic, which is the C statistic (Cash 1979) with a Poisson background",
    "pgstat": "the C statistic (Cash 1979) with a Gaussian background",
    "chi2": "χ²",
    "chi2datavar": "χ² with variances from the data",
    "chi2modvar": "χ² with variances from the model",
    "chi2gehrels": "χ² with the errors of Gehrels (1986)",
    "chi2churazov": "χ² with variances from neighbouring bins (Churazov et al. 1996)",
    "primini": "χ² with iterated model variances (Kearns, Primini & Alexander 1995)",
}
_UNSTATED = ("", "NONE", "UNKNOWN")
_PRIOR = re.compile(r"(\w+)\(([^,]+), ([^,)]+)")


def instrument_of(spectrum: Spectrum) -> str:
    """As the response's header has it; empty if that does not say."""
    response = spectrum.require_response()
    telescope = mission(response.telescope) or response.telescope
    if telescope in _UNSTATED:
        return ""
    detector = in_common(response.detectors) if response.detectors else Detector()
    name = detector.name or header_of(spectrum).get("Instrument", "")
    names = MISSIONS.get(telescope, telescope), DETECTORS.get(name, name), detector.arm
    return " ".join(name for name in names if name and name.upper() not in _UNSTATED)


def data_words(analysis: Analysis) -> str:
    """The instruments and the band; a band for each, where these differ."""
    described = Counter(
        (instrument_of(own), band_text(analysis.axis, own.binned.bin_lo.min(), own.binned.bin_hi.max()))
        for own in analysis.spectra
    )
    has_one_band, groups = len({band for _, band in described}) == 1, []
    for number, ((instrument, band), count) in enumerate(described.items(), start=1):
        article = "the" if instrument or len(described) == 1 else "one"
        words = article if count == 1 else str(count), instrument, "spectrum" if count == 1 else "spectra"
        is_due = number == len(described) or not has_one_band
        groups.append(" ".join(filter(None, words)) + f" from {band}" * is_due)
    return listed(groups)


def fit_sentences(analysis: Analysis) -> list[str]:
    statistics = [segment.statistic for segment in analysis.problem.segments]
    minimised = listed(list(dict.fromkeys(_STATISTICS[statistic.kind.name] for statistic in statistics)))
    sentences = [
        f"We {'jointly ' * (len(analysis.spectra) > 1)}fitted {data_words(analysis)} with "
        f"{model_words(analysis.model)}, by minimising {minimised}."
    ]
    treatments = {statistic.background_treatment for statistic in statistics} - {"none"}
    if analysis.background_model:
        sentences.append(f"The background was modelled as {model_words(analysis.background_model)}.")
    elif treatments:
        ways = {"subtracted" if how == "subtracted" else "fitted along with the source" for how in treatments}
        sentences.append(f"The background was {' or '.join(sorted(ways))}.")
    allowed = [
        f"systematic errors of up to {100 * scatter.fraction.max():.2g}%"
        for spectrum in analysis.spectra
        if (scatter := spectrum.binned.scatter)
    ]
    if allowed := list(dict.fromkeys(filter(None, (*allowed, *map(calibration_text, analysis.spectra))))):
        sentences.append(f"We allowed for {'; and for '.join(allowed)}.")
    return sentences


def prior_words(prior: str, unit: str) -> str:
    """From a prior as it is printed in a model."""
    found = _PRIOR.match(prior)
    assert found
    first, second = (plain(float(number), 3) for number in found.groups()[1:])
    if found[1] == "normal":
        return f"normal with mean {first} and standard deviation {second} {unit}".rstrip()
    return f"{found[1].replace('log', 'log-')} from {first} to {second} {unit}".rstrip()
