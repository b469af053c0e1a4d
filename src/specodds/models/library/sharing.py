"""Lines in bins, which may be wider than they are.

Integrated over a response's bins, a narrow line would jump from one row to the next. So it is shared
among them by the quadratic B-splines whose knots are the bins' edges. On any grid these sum to 1, keep the
centroid and have continuous slopes. On an even one they add a variance of h²/4 wherever the line lies, the
least that positive shares can; integration adds h²/12.

Equivalently, each edge is blurred by a triangle that reaches the edges beside it. The blur fades, edge by
edge, as the line becomes resolved, so that photons are conserved throughout.

`knots` is (4, rows or 1, bins): the edge before each bin, its own two, and the edge after it. With only its
own two, each bin gets its integral. `lines` is (rows, 3), and `out` is (4, rows, bins): the value, and its
derivatives by those three.
"""

import math

import numpy as np

from specodds.arrays import Floats
from specodds.compiled import inlined_kernel, inner_kernel, kernel
from specodds.elementary import exp
from specodds.models.library.profiles import NOTHING, UNDERFLOW, Sloped, integrals
from specodds.models.library.quadrature import NO_WIDTH, PANEL

_ONSET = 0.5  # of the resolved width; from here on, plain integrals hardly ripple with the line's energy
_FWHM_AS_SIGMA = 1 / 3  # a bin resolves a σ of one bin, or a Lorentzian's FWHM of three
_CORE, _WINGS = 8.0, 300.0  # bins, beyond which blurring an edge moves a negligible share of the line
_THREE_NODES = 0.7  # the roughness up to which they are good to 1e-7
_SERIES = 0.5  # and that up to which a series about the bin's centre is
_WIDE, _STEEP = 0.25, 1.0  # a Gaussian's series holds to this half-width in σ, and this many e-foldings in it
_FAINT = 8.0  # σ, beyond which the series' error is below the rounding of the line's flux
_ROOT_2_PI = math.sqrt(2 * math.pi)
_RULES = np.hstack([np.polynomial.legendre.leggauss(order) for order in (3, 8)])


@inner_kernel
def emitted(knots: Floats, lines: Floats, wings: bool | None, out: Floats) -> None:
    """The share in each bin of Voigt profiles (energy, σ, FWHM) that are renormalised over E > 0.
    `out` must hold zeros."""
    own = len(knots) // 4
    for row in range(len(lines)):
        energy, sigma, fwhm, grid = lines[row, 0], lines[row, 1], lines[row, 2], row % knots.shape[1]
        below = _tail(0.0, 0.0, 0.0, energy, sigma, fwhm, wings)
        kept, reach = 1 - below[0], UNDERFLOW * sigma if wings is None else math.inf
        befores, los, his, afters = knots[0, grid], knots[own, grid], knots[own + 1, grid], knots[-1, grid]
        resolved = 0
        if wings is None:
            for i in range(len(los)):
                resolved += _is_resolved(befores[i], los[i], his[i], afters[i], energy, sigma)
            for i in range(len(los) if resolved else 0):
                share, by_energy, by_sigma = _emitted_by_series(los[i] - energy, his[i] - energy, sigma)
                value = out[0, row, i] = share / kept
                out[1, row, i] = (by_energy + value * below[1]) / kept
                out[2, row, i] = (by_sigma + value * below[2]) / kept
        last, upper = math.nan, NOTHING
        for i in range(len(los) if resolved < len(los) else 0):
            before, lo, hi, after = befores[i], los[i], his[i], afters[i]
            if before > energy + reach or after < energy - reach:
                continue
            if resolved and _is_resolved(before, lo, hi, after, energy, sigma):
                continue
            lower = upper if lo == last else _tail(before, lo, hi if own else lo, energy, sigma, fwhm, wings)
            last, upper = hi, _tail(lo if own else hi, hi, after, energy, sigma, fwhm, wings)
            value = max(upper[0] - lower[0] + (lo <= energy < hi), 0.0) / kept
            out[0, row, i] = value
            for k in range(1, 4):
                out[k, row, i] = (upper[k] - lower[k] + value * below[k]) / kept


@inlined_kernel
def _is_resolved(before: float, lo: float, hi: float, after: float, energy: float, sigma: float) -> bool:
    """Whether a Gaussian changes so little across a bin that its series holds."""
    twice = abs(lo + hi - 2 * energy)
    gentle = ((hi - lo) * twice < 4 * _STEEP * sigma * sigma) | (twice > 2 * _FAINT * sigma)
    return gentle & (not _is_wider(before, lo, hi, after, 2 * _WIDE * sigma, sigma))


@inlined_kernel
def _emitted_by_series(lo: float, hi: float, sigma: float) -> tuple[float, float, float]:
    """A Gaussian's share between two offsets, and its derivatives by the energy and σ: Taylor's series about
    their middle, whose terms are Hermite's polynomials."""
    z, half = (lo + hi) / (2 * sigma), (hi - lo) / (2 * sigma)
    height = 2 * exp(-z * z / 2) / _ROOT_2_PI
    z, half = (z, half) if height > 0 else (0.0, 0.0)
    even, odd, weight = 1.0, z, half
    share = by_energy = by_sigma = 0.0
    for order in (0.0, 2.0, 4.0, 6.0, 8.0):
        share, by_energy = share + weight * even, by_energy + weight * odd
        even = z * odd - (order + 1) * even
        odd = z * even - (order + 2) * odd
        by_sigma += weight * even
        weight *= half * half / ((order + 2) * (order + 3))
    return height * share, height * by_energy / sigma, height * by_sigma / sigma


@kernel
def lost(lines: Floats, wings: bool | None) -> Floats:
    """(4, rows): the share of each of `emitted`'s profiles that would lie below zero energy."""
    out = np.empty((4, len(lines)))
    for row in range(len(lines)):
        below = _tail(0.0, 0.0, 0.0, lines[row, 0], lines[row, 1], lines[row, 2], wings)
        for k in range(4):
            out[k, row] = below[k]
    return out


@inner_kernel
def _tail(
    before: float, edge: float, after: float, energy: float, sigma: float, fwhm: float, wings: bool | None
) -> Sloped:
    """The share of a line below an edge, less 1 if the edge is above the line: that keeps its digits."""
    side, size = 1.0 if edge <= energy else -1.0, (after - before) / 2
    blur = fading = 0.0
    if abs(edge - energy) < size * (_CORE if wings is None else _WINGS):
        blur, fading = _blurring(sigma**2 + (_FWHM_AS_SIGMA * fwhm) ** 2, size)
    if blur == 0 and max(sigma, fwhm) < NO_WIDTH:
        return NOTHING
    sigma, half = max(sigma, NO_WIDTH), max(fwhm / 2, NO_WIDTH)
    (share, by_offset, by_sigma, by_half), middle = integrals(side * (edge - energy), sigma, half, wings)
    if blur == 1:  # a delta's own slopes are huge, and the compiler may reorder the sums that remove them
        by_offset = by_sigma = by_half = 0.0
    if blur > 0:
        first = integrals(side * (before - energy), sigma, half, wings)[1]
        last = integrals(side * (after - energy), sigma, half, wings)[1]
        # The mean of a function over a triangle is a second divided difference of its second integral.
        down, up = 1 / (size * (edge - before)), 1 / (size * (after - edge))
        change = down * (first[0] - middle[0]) + up * (last[0] - middle[0]) - share
        share += blur * change
        by_offset = (1 - blur) * by_offset + blur * (
            down * (first[1] - middle[1]) + up * (last[1] - middle[1])
        )
        by_sigma = (1 - blur) * by_sigma + blur * (down * (first[2] - middle[2]) + up * (last[2] - middle[2]))
        by_half = (1 - blur) * by_half + blur * (down * (first[3] - middle[3]) + up * (last[3] - middle[3]))
        by_sigma += fading * change * 2 * sigma
        by_half += fading * change * 4 * fwhm * _FWHM_AS_SIGMA**2
    return side * share, -by_offset, side * by_sigma, side * by_half / 2


@inner_kernel
def _blurring(variance: float, size: float) -> tuple[float, float]:
    """An edge's blur, from 1 for a narrow line to 0 for a σ of the bins' `size`, and its derivative by σ².

    It fades slowly enough for the line's observed variance always to grow with its width.
    """
    span = (1 - _ONSET**2) * size**2
    way = min(max((variance - (_ONSET * size) ** 2) / span, 0.0), 1.0)
    return 1 - way * way * (3 - 2 * way), -6 * way * (1 - way) / span


@inner_kernel
def transmitted(knots: Floats, lines: Floats, out: Floats) -> None:
    """The mean in each bin of exp(−strength × the normal density, renormalised over E > 0), for lines
    (energy, σ, strength). If `out` has one plane, only the value."""
    derive, own = len(out) > 1, len(knots) // 4
    for row in range(len(lines)):
        energy, sigma, grid = lines[row, 0], max(lines[row, 1], NO_WIDTH), row % knots.shape[1]
        zero = energy / sigma
        kept = math.erfc(-zero / math.sqrt(2)) / 2
        area = lines[row, 2] / kept  # of the whole Gaussian
        shrinking = area * math.exp(-zero * zero / 2) / (_ROOT_2_PI * kept * sigma)
        saturated = 2 * math.log1p(abs(area) / sigma)
        line = sigma, area, math.sqrt(saturated + 45), 5 + 4 * math.sqrt(saturated)
        befores, los, his, afters = knots[0, grid], knots[own, grid], knots[own + 1, grid], knots[-1, grid]
        if derive:
            for i in range(len(los)):
                mean = _passed_by_series(los[i] - energy, his[i] - energy, sigma, area)
                out[0, row, i], out[3, row, i] = mean[0], mean[3] / kept
                out[1, row, i] = mean[1] - mean[3] * shrinking
                out[2, row, i] = mean[2] + mean[3] * shrinking * zero
        else:
            for i in range(len(los)):
                out[0, row, i] = _passed_by_series(los[i] - energy, his[i] - energy, sigma, area)[0]
        rough, widest = 0, sigma * _SERIES / line[3]
        for i in range(len(los)):
            rough += _is_wider(befores[i], los[i], his[i], afters[i], widest, sigma)
        for i in range(len(los) if rough else 0):
            before, lo, hi, after = befores[i] - energy, los[i] - energy, his[i] - energy, afters[i] - energy
            reached = before <= line[2] * sigma and after >= -line[2] * sigma
            if reached and _is_wider(befores[i], los[i], his[i], afters[i], widest, sigma):
                mean = _passed_by_quadrature(before, lo, hi, after, own > 0, line)
                out[0, row, i] = mean[0]
                if derive:
                    out[1, row, i] = mean[1] - mean[3] * shrinking
                    out[2, row, i] = mean[2] + mean[3] * shrinking * zero
                    out[3, row, i] = mean[3] / kept


@inlined_kernel
def _is_wider(before: float, lo: float, hi: float, after: float, widest: float, sigma: float) -> bool:
    """Whether a bin is wider than `widest`, or has an edge that is blurred for this σ."""
    return (hi - lo > widest) | (hi - before > 2 * sigma) | (after - lo > 2 * sigma)


@inlined_kernel
def _passed_by_series(lo: float, hi: float, sigma: float, strength: float) -> Sloped:
    """The mean transmission between two offsets: Taylor's series about their middle, to the fourth order.
    It is exp(−depth) times a polynomial in the depth and in q, the squared offset in σ."""
    z, half = (lo + hi) / (2 * sigma), (hi - lo) / (2 * sigma)
    half = 1.0 if half > 1.0 else half  # finite, for a bin out of a narrow line's reach
    q = 1500.0 if z * z > 1500.0 else z * z
    profile = exp(-q / 2) / (_ROOT_2_PI * sigma)
    depth = 750.0 if strength * profile > 750.0 else strength * profile
    through, second, fourth = exp(-depth), half * half / 6, half * half * half * half / 120
    c1, c2, c3, c4 = (6 - q) * q - 3, (7 * q - 18) * q + 3, 6 * q * (1 - q), q * q
    low = second * depth * (1 - q + depth * q)
    high = fourth * depth * (c1 + depth * (c2 + depth * (c3 + depth * c4)))
    by_depth = second * (1 - q + 2 * depth * q) - (1 + low + high)
    by_depth += fourth * (c1 + depth * (2 * c2 + depth * (3 * c3 + depth * 4 * c4)))
    by_q = second * depth * (depth - 1)
    by_q += fourth * depth * (6 - 2 * q + depth * (14 * q - 18 + depth * (6 - 12 * q + depth * 2 * q)))
    outward = depth * by_depth - 2 * by_q
    return (
        through * (1 + low + high),
        through * outward * z / sigma,
        through * (q * outward - depth * by_depth - 2 * low - 4 * high) / sigma,
        through * by_depth * profile,
    )


@inner_kernel
def _passed_by_quadrature(
    before: float, lo: float, hi: float, after: float, shared: bool, line: Sloped
) -> Sloped:
    plain, lower, upper = _passed(lo, hi, False, line), NOTHING, NOTHING
    if shared and 2 * line[0] < max(hi - before, after - lo):
        lower, upper = _missing_below(before, lo, hi, line), _missing_below(lo, hi, after, line)
    if plain[0] + lower[0] - upper[0] < 0:  # a black bin between wider ones would give more than it has
        return NOTHING
    return (
        (plain[0] + lower[0] - upper[0]) / (hi - lo),
        (plain[1] + lower[1] - upper[1]) / (hi - lo),
        (plain[2] + lower[2] - upper[2]) / (hi - lo),
        (plain[3] + lower[3] - upper[3]) / (hi - lo),
    )


@inner_kernel
def _missing_below(before: float, edge: float, after: float, line: Sloped) -> Sloped:
    """The equivalent width that blurring an edge moves below it. Energies are offsets from the line's."""
    sigma, span = line[0], after - before
    blur, fading = _blurring(sigma**2, span / 2)
    down, up = _passed(edge, after, True, line), _passed(edge, before, True, line)
    above, below = (after - edge) / span, (edge - before) / span  # the shares of the triangle
    moved = above * ((after - edge) / 3 - down[0]) + below * ((before - edge) / 3 - up[0])
    first, second = -blur * above, -blur * below
    return (
        blur * moved,
        first * down[1] + second * up[1],
        first * down[2] + second * up[2] + fading * moved * 2 * sigma,
        first * down[3] + second * up[3],
    )


@inner_kernel
def _passed(near: float, far: float, tapered: bool, line: Sloped) -> Sloped:
    """The integral of the transmission between two offsets. If `tapered`, it is weighted by a parabola that
    falls from 1 to 0. `line` is σ, the strength, the reach in σ, and the roughness of each σ."""
    sigma, strength, reach, roughness = line
    start, end = min(max(near, -reach * sigma), reach * sigma), min(max(far, -reach * sigma), reach * sigma)
    inverse = 1 / (far - near)
    if tapered:  # beyond its reach, the line is transparent
        clear = (far - near - ((far - start) ** 3 - (far - end) ** 3) * inverse**2) / 3
    else:
        clear = (start - near) + (far - end)
    roughness *= abs(end - start) / sigma
    panels = int(roughness / PANEL) + 1 if roughness > 0 else 0
    first, last = (0, 3) if roughness <= _THREE_NODES and not tapered else (3, 11)
    half = (end - start) / (2 * max(panels, 1))
    value = by_energy = by_sigma = by_strength = 0.0
    for panel in range(panels):
        for node in range(first, last):
            offset = start + half * (2 * panel + 1 + _RULES[0, node])
            z, weight = offset / sigma, half * _RULES[1, node]
            if tapered:
                weight *= ((far - offset) * inverse) ** 2
            profile = math.exp(-z * z / 2) / (_ROOT_2_PI * sigma)
            through = weight * math.exp(-strength * profile)
            value += through
            by_energy -= through * profile * z
            by_sigma += through * profile * (1 - z * z)
            by_strength -= through * profile
    return clear + value, by_energy * strength / sigma, by_sigma * strength / sigma, by_strength
