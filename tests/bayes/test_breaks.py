"""A break beside a line, where the break fits in two places."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammainc, gammaln, logsumexp

import specodds as so

EDGES = np.geomspace(0.5, 8, 41)
CONTINUUM = (
    "bknpower(PhoIndx1=uniform(0, 4), BreakE=uniform(0.6, 7), PhoIndx2=uniform(0, 4), "
    "norm=loguniform(1e2, 1e6))"
)
STRONGEST, DRAWS = 300.0, 400
LINE = f"gaussian(LineE=uniform(0.5, 8), Sigma=fixed(0), norm=uniform(0, {STRONGEST}))"


def broken(x, knee):
    """The counts for rows of ln norm and the two indices."""
    norm, first, second = np.exp(x[:, :1]), x[:, 1:2], x[:, 2:]
    below, above = np.minimum(EDGES, knee) ** (1 - first), np.maximum(EDGES, knee) ** (1 - second)
    return norm * (np.diff(below) / (1 - first) + knee ** (second - first) * np.diff(above) / (1 - second))


def evidences_at(counts, knee, rng):
    """ln Z for a known break, without a line and with one. The line's norm and bin are summed exactly."""
    centres = np.sqrt(EDGES[1:] * EDGES[:-1])
    design = np.c_[np.ones(40), -np.log(np.minimum(centres, knee)), -np.log(np.maximum(centres / knee, 1))]
    proposals = []
    for taken in (0.0, STRONGEST):  # by a line in the first bin
        left, centre = counts - taken * (np.arange(40) == 0), np.array([9.0, 2.0, 2.0])
        for _ in range(12):
            means = broken(centre[None], knee)[0]
            covariance = np.linalg.inv(design.T * means @ design)
            centre += np.clip(covariance @ design.T @ (left - means), -0.5, 0.5)
        proposals.append(stats.multivariate_t(centre, 1.5 * covariance, df=6, seed=rng))
    x = np.vstack([proposal.rvs(DRAWS) for proposal in proposals])
    x = x[((x[:, 1:] > 0) & (x[:, 1:] < 4)).all(axis=1)]
    means = broken(x, knee)
    each = counts * np.log(means) - means - gammaln(counts + 1)
    plain = each.sum(axis=1) - np.logaddexp(*(own.logpdf(x) for own in proposals))
    plain -= np.log(16 * np.log(1e4) * DRAWS)
    with_line = (gammainc(counts + 1, means + STRONGEST) - gammainc(counts + 1, means)) / STRONGEST
    gains = logsumexp(np.log(with_line * np.diff(EDGES) / 7.5 + 1e-300) - np.maximum(each, -600), axis=1)
    return logsumexp(plain), logsumexp(plain + gains)


@pytest.mark.parametrize(("soft", "tail", "allowed"), [(0.4, 1.0, 0.03), (0.9, 3.15, 0.15)])
def test_both_places_of_a_break_enter_a_lines_bayes_factor(soft, tail, allowed):
    """In the second, the break leaves the soft excess to the line, which adds 12 to ln B. The sum made here
    is then good to 0.05."""
    centres = np.sqrt(EDGES[1:] * EDGES[:-1])
    shape = centres**-2 * np.minimum(centres / 0.8, 1) ** -soft * np.maximum(centres / 5, 1) ** -tail
    counts = np.round(8000 * shape * np.diff(EDGES))
    counts[20] += 45
    cuts, rng = np.geomspace(0.6, 7, 121), np.random.default_rng(1)
    parts = np.array([evidences_at(counts, knee, rng) for knee in np.sqrt(cuts[1:] * cuts[:-1])])
    parts += np.log(np.diff(cuts) / 6.4)[:, None]
    without, with_line = logsumexp(parts, axis=0)
    assert np.exp(logsumexp(parts[:60, 0]) - without) > 0.1
    assert np.exp(logsumexp(parts[60:, 1]) - with_line) > 0.1

    data = so.Spectrum.from_arrays(counts, e_lo=EDGES[:-1], e_hi=EDGES[1:])
    found = so.evidence(data, f"{CONTINUUM} + {LINE}", method="importance", seed=1, workers=1)
    assert found.reliable and found.log_evidence == pytest.approx(with_line, abs=allowed)
    odds = so.find_lines(data, CONTINUUM, LINE, compute="bayes", seed=1, workers=1).log_bayes_factor
    assert odds == pytest.approx(with_line - without, abs=allowed)


def test_a_cyclotron_line_with_its_harmonic_leaves_a_bayes_factor():
    edges = np.geomspace(5, 70, 121)
    blank = so.Spectrum.from_arrays(np.zeros(120), e_lo=edges[:-1], e_hi=edges[1:])
    shape = "cyclabs(Depth0=0.4, E0=%s, Width0=fixed(5), Depth2=free(1), Width2=fixed(10))"
    data = so.simulate(blank, shape % "25" + "*powerlaw(PhoIndex=1.2, norm=5e5)", seed=1)
    free, known = (
        so.find_lines(data, shape % energy + "*powerlaw", compute="bayes", seed=1, workers=1).log_bayes_factor
        for energy in ("25", "fixed(25)")
    )
    assert free == pytest.approx(known, abs=0.2)
