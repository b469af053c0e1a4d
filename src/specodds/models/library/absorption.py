"""Photoelectric absorption, from XSPEC's cross-sections, and scattering out of the beam."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files

import numpy as np

from specodds.arrays import Floats
from specodds.exceptions import InputError
from specodds.models.component_type import POSITIVE, Bins, ComponentType, Evaluation, Spec, stacked
from specodds.models.registry import Maker, maker

COLUMN = Spec(
    "nH", 1.0, (0.0, 1e6), (0.005, 50.0), "1e22 cm⁻²", domain=POSITIVE, logarithmic=True, vanishes_at=0.0
)
_COVERED = Spec("pcf", 0.5, (0.0, 1.0), (0.05, 0.95), domain=(0.0, 1.0), vanishes_at=0.0, share=True)
ABUNDANCES = {
    "tbabs": ("wilm", "angr", "aspl"),
    "ztbabs": ("wilm", "angr", "aspl"),
    "phabs": ("angr", "aspl", "wilm"),
    "wabs": ("angr",),
}
"""The tables that exist for each model, the default first. Unlike tbabs, ztbabs has no grains."""

_STEP = 2e-3  # in ln E, of the entries that are computed; linear interpolation is then good to 1e-5
_LOWEST, _HIGHEST = 1e-3, 1e6  # keV; σ is constant beyond
_SLOPE_SPAN = 20  # table entries over which the slope of an extrapolation is taken
_ELECTRON = 510.99895  # keV
_THOMSON = 1.21 * 6.65e-3  # 1e-22 cm² for each hydrogen atom, with the electrons and rounding of XSPEC's cabs


def _klein_nishina(energy: Floats) -> Floats:
    """The total cross-section over Thomson's: the mean over angles, which keeps its digits at low energy."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    x = energy[:, None] / _ELECTRON
    reach = np.log1p(2 * x)
    loss = reach * (1 + nodes) / 2  # ln of the photon's energy before over that after
    versine = np.expm1(loss) / x
    return 3 / 16 * (reach / x * (1 + np.exp(-2 * loss) - versine * (2 - versine) * np.exp(-loss))) @ weights


def _continued(table: Floats, end: float) -> Floats:
    """(2, entries): the power law from a table's last entry to the energy `end`."""
    energy, sigma = table
    index = np.log(sigma[-1] / sigma[-_SLOPE_SPAN]) / np.log(energy[-1] / energy[-_SLOPE_SPAN])
    ratios = np.geomspace(1, end / energy[-1], int(abs(np.log(end / energy[-1])) / _STEP))[1:]
    return np.array([energy[-1] * ratios, sigma[-1] * ratios**index])


@cache
def _table(table: str) -> tuple[Floats, Floats]:
    """E and σ, between whose entries σ is linear. The first and last intervals are level."""
    if table == "cabs":
        energy = np.exp(np.arange(np.log(_LOWEST), np.log(_HIGHEST), _STEP))
        sigma = _THOMSON * _klein_nishina(energy)
    else:
        with files("specodds.models").joinpath("cross_sections.npz").open("rb") as file, np.load(file) as npz:
            stored = npz[table].astype(float)
        below, above = _continued(stored[:, ::-1], _LOWEST), _continued(stored, _HIGHEST)
        energy, sigma = np.hstack([below[:, ::-1], stored, above])
    return np.r_[0.0, energy, 2 * energy[-1]], np.pad(sigma, 1, "edge")


def cross_section(table: str, energy: Floats) -> Floats:
    """σ(E) in 1e-22 cm²."""
    return np.interp(energy, *_table(table))


def opacity_nodes(table: str, lo: Floats, hi: Floats) -> Bins:
    """See `two_nodes`; then the bins' edges."""
    from specodds.models.library.opacity import two_nodes  # Numba is slow to import

    return *two_nodes(*_table(table), lo.flatten(), hi.flatten()).reshape(4, *lo.shape), lo, hi


def transmission(table: str, bins: Bins, column: Floats) -> Evaluation:
    from specodds.models.library.opacity import mend_deep_bins, transmit

    nodes, columns = stacked(bins), column.flatten()
    planes = np.empty((2, len(columns), nodes.shape[2]))
    if transmit(nodes, columns, planes):
        mend_deep_bins(*_table(table), nodes[3:], columns, *planes)
    return planes[0], {"nH": planes[1].view}


def _attenuator(name: str, table: str, description: str) -> ComponentType:
    return ComponentType(
        name,
        additive=False,
        parameters=(COLUMN,),
        formula=partial(transmission, table),
        prepare=partial(opacity_nodes, table),
        description=description,
    )


def _partial_covering(
    absorb: Callable[..., Evaluation], name: str, bins: Bins, column: Floats, covered: Floats
) -> Evaluation:
    through, slopes = absorb(bins, column)
    return 1 - covered + covered * through, {
        "nH": lambda: covered * slopes["nH"](),
        name: lambda: through - 1,
    }


def _absorber(
    name: str, tables: str, fraction: str | None, shifted: bool, abundances: str | None = None
) -> ComponentType:
    choices = ABUNDANCES[tables]
    chosen = choices[0] if abundances is None else str(abundances).lower()
    if chosen not in choices:
        raise InputError(
            f"{name} has no table for abundances={abundances!r}. Choose from: {', '.join(choices)}."
        )
    whole = _attenuator(name, f"{tables}_{chosen}", f"exp(−nH σ({'E(1 + z)' if shifted else 'E'}))")
    built = replace(whole, options={"abundances": chosen})
    if fraction:
        built = replace(
            built,
            parameters=(COLUMN, replace(_COVERED, name=fraction)),
            formula=partial(_partial_covering, whole.formula, fraction),
            description=f"1 − {fraction} + {fraction} {whole.description}",
        )
    return built.redshifted() if shifted else built


def _maker(name: str, tables: str, fraction: str | None = None, shifted: bool = False) -> Maker:
    """`fraction` names the covered share of the source, for an absorber that covers only part."""
    return Maker(
        name, partial(_absorber, name, tables, fraction, shifted), {"abundances": ABUNDANCES[tables]}
    )


tbabs = _maker("tbabs", "tbabs")
ztbabs = _maker("ztbabs", "ztbabs", shifted=True)
tbpcf = _maker("tbpcf", "tbabs", "pcf", shifted=True)
phabs = _maker("phabs", "phabs")
zphabs = _maker("zphabs", "phabs", shifted=True)
pcfabs = _maker("pcfabs", "phabs", "CvrFract")
zpcfabs = _maker("zpcfabs", "phabs", "CvrFract", shifted=True)
wabs = _maker("wabs", "wabs")
zwabs = _maker("zwabs", "wabs", shifted=True)
cabs = maker(_attenuator("cabs", "cabs", "exp(−1.21 nH σ(E)), with the Klein-Nishina cross-section"))
