"""Do the native components agree with XSPEC's library, at random parameters and in every significant bin?

python validation/native_components.py [draws] [component ...]

XSPEC takes many components at a bin's edges or centre. So the bins that differ are cut finer for the
library, and summed. Where its formula itself is an approximation, both are compared with a quadrature.
Plasmas and convolutions have their own scripts. It needs `specodds[xspec]`.
"""

import runpy
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.integrate import quad
from scipy.special import voigt_profile

from specodds.models import COMPONENTS, fixed, polynomial, xspec
from specodds.models.evaluator import Evaluator
from specodds.models.grids import Grid
from specodds.models.layout import Layout

TOLERANCE = 1e-3
EDGES = np.geomspace(0.2, 70, 1001)
FINE_BINS, MOST_PARTS = 60_000, 4000  # in all, and in each bin that is cut
FAINTEST = {True: 1e-6, False: 1e-3}  # significant: of an additive component's brightest bin; of a factor
RANGES = {  # where the typical range follows the band, or lies outside the library's limits
    "kT": (0.1, 50), "Tin": (0.1, 5), "HighECut": (1, 300), "foldE": (1, 100), "tem": (10, 1000),
    "BreakE": (0.5, 30), "BreakE1": (0.5, 5), "BreakE2": (5, 30), "cutoffE": (1, 30), "pivotE": (0.5, 10),
    "LineE": (0.5, 30), "edgeE": (0.5, 30), "E0": (5, 60), "eMin": (0.3, 3), "eMax": (4, 100),
    "Sigma": (0.003, 5), "Width": (0.003, 5), "Gamma": (0.003, 5), "Strength": (0.003, 10),
}  # fmt: skip
NAMES = [
    name
    for name, maker in COMPONENTS.items()
    if not (
        name.endswith(("table", "apec"))
        or name in ("polynomial", "particle", "prefit", "smooth", "atomic")
        or maker.outline().convolution
    )
]
sommerfeld = runpy.run_path(str(Path(__file__).parents[1] / "scripts/make_gaunt_factors.py"))["sommerfeld"]


def bremsstrahlung(energy, kT, Redshift=0.0):
    """With Sommerfeld's Gaunt factor, averaged by Gauss's rule over the electrons' speeds."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    speed, u = 2.5 * (1 + nodes), energy[:, None] * (1 + Redshift) / kT
    gaunt = 0.0
    for charge, number in ((1, 1.0), (2, 0.085)):
        coupling = charge * np.sqrt(0.013605693 / kT)
        before, after = np.broadcast_arrays(coupling / np.sqrt(u + speed**2), coupling / speed)
        factors = sommerfeld(before.ravel(), after.ravel()).reshape(before.shape)
        gaunt += number * charge**2 * factors @ (5 * weights * speed * np.exp(-(speed**2)))
    return gaunt * np.exp(-u[:, 0]) / (u[:, 0] * kT**1.5)


@np.vectorize
def disc(energy, Tin, p):
    def ring(log_t):
        return np.exp(-2 / p * log_t) / np.expm1(energy / Tin * np.exp(-log_t))

    return 2.78e-3 * 0.75 / p * energy**2 * quad(ring, np.log(energy / (energy + 80 * Tin)), 0, epsabs=0)[0]


def three_nodes(density, lo, hi, **values):
    nodes, weights = np.polynomial.legendre.leggauss(3)
    energies = lo[:, None] + (hi - lo)[:, None] * (1 + nodes) / 2
    return density(energies.ravel(), **values).reshape(-1, 3) @ weights * (hi - lo) / 2


@np.vectorize
def line(lo, hi, LineE, Sigma, Gamma=0.0, Redshift=0.0):
    def between(start, end):
        cuts = np.clip(Sigma * np.array([-np.inf, -100, -10, 0, 10, 100, np.inf]), start - LineE, end - LineE)
        return sum(quad(voigt_profile, *ends, (Sigma, Gamma / 2), epsabs=1e-18)[0] for ends in pairwise(cuts))

    return between(lo * (1 + Redshift), hi * (1 + Redshift)) / (0.5 + between(0, LineE)) / (1 + Redshift)


DEFINITIONS = {
    "diskpbb": partial(three_nodes, disc),
    **dict.fromkeys(("bremss", "zbremss"), partial(three_nodes, bremsstrahlung)),
    **dict.fromkeys(("gaussian", "zgauss", "voigt", "zvoigt"), line),
}


def binned(component, edges):
    """Each bin's photons, or the integral of a factor over it."""
    model = (component if component.additive else component * polynomial(0, c0=fixed(1))).named()
    layout = Layout(model.components, 1, (edges[0], edges[-1]))
    return Evaluator(model, layout, 0, Grid(edges[:-1], edges[1:])).photons(layout.start[None])[0]


def draw(name, rng):
    values = {}
    for spec in COMPONENTS[name].outline().parameters:
        if spec.role != "norm":
            low, high = RANGES.get(spec.name, spec.typical)
            values[spec.name] = low * (high / low) ** rng.random() if low > 0 else rng.uniform(low, high)
    return values


def errors(name, rng, edges=EDGES, fine_bins=FINE_BINS):
    """At one draw, the worst relative differences: ours from the library on the same bins, and on finer ones;
    then, if there is a definition to integrate, ours and the finer library's from that, and the share of all
    photons in which the two differ."""
    maker, values = COMPONENTS[name], draw(name, rng)
    settings = {key: fixed(value) for key, value in values.items()}
    settings |= {option: rng.choice(words).item() for option, words in maker.choices.items()}
    native, library = maker(**settings), getattr(xspec, name)(**settings)
    ours, same = binned(native, edges), binned(library, edges)
    floor = FAINTEST[native.additive] * (same.max() if native.additive else np.diff(edges))
    significant = np.flatnonzero(np.maximum(ours, same) > floor)
    cut = significant[np.abs(ours - same)[significant] > TOLERANCE / 3 * ours[significant]]
    parts = min(fine_bins // max(len(cut), 1), MOST_PARTS)
    fine = np.union1d(edges, np.linspace(edges[cut], edges[cut + 1], parts, endpoint=False))
    finer = np.add.reduceat(binned(library, fine), np.searchsorted(fine, edges[:-1]))
    found = [np.abs(each[significant] / ours[significant] - 1) for each in (same, finer)]
    if name in DEFINITIONS:
        some = np.append(rng.choice(significant, 4), significant[found[1].argmax()])
        exact = DEFINITIONS[name](edges[some], edges[some + 1], **values)
        found += [np.abs(each[some] / exact - 1) for each in (ours, finer)]
        found.append(np.abs(finer - ours)[significant].sum(keepdims=True) / ours.sum())
    return np.array([each.max(initial=0.0) for each in found])


def agrees(worst):
    if len(worst) > 2:  # the bound on the library's approximations keeps a wrong definition from passing
        return worst[2] < TOLERANCE / 100 and worst[4] < 0.05
    return worst[1] < TOLERANCE


if __name__ == "__main__":
    draws, failed = int(sys.argv[1]) if len(sys.argv) > 1 else 20, []
    print(*(f"{title:>10}" for title in ("", "same bins", "finer bins", "ours off", "XSPEC off", "photons")))
    for name in sys.argv[2:] or NAMES:
        rng = np.random.default_rng(1)
        worst = np.max([errors(name, rng) for _ in range(draws)], axis=0)
        failed += [] if agrees(worst) else [name]
        print(f"{name:10}", *(f"{error:10.1e}" for error in worst), flush=True)
    sys.exit(f"Beyond {TOLERANCE}: {', '.join(failed)}" if failed else 0)
