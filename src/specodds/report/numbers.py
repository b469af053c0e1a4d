"""Numbers, rounded to what their errors allow."""

import math


def plain(value: float, digits: int = 6) -> str:
    """To `digits` significant digits, with no power of ten from 0.0001 to 100,000."""
    text = f"{value:.{digits}g}"
    if 10 <= abs(float(text)) < 1e5 and "e" in text:
        return f"{float(text):.0f}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def with_error(value: float, error: float) -> str:
    """0.148 ± 0.004, or (3.7 ± 0.3)e-7."""
    return _with_offsets(value, error, error)


def with_interval(value: float, lower: float, upper: float) -> str:
    """1.735 −0.031 +0.042, or (7.13 −0.15 +0.30)e-5."""
    return _with_offsets(value, value - lower, upper - value)


def _with_offsets(value: float, below: float, above: float) -> str:
    """Errors have two digits if they are small and one if they are large, and the value matches them."""
    sizes = [size for size in (below, above) if 0 < size < math.inf]
    if not sizes or not math.isfinite(value):
        return plain(value, 4)
    last = math.floor(math.log10(max(min(sizes), max(sizes) / 100) / 3.55))
    power = math.floor(math.log10(max(abs(value), *sizes)))
    has_few_zeros = -3 < power < 5 or (power == -3 and last >= -4)  # 0.0015 ± 0.0004, but (1.49 ± 0.09)e-3
    power = 0 if has_few_zeros or last <= 0 < power else power
    decimals = min(power - last, 12)
    centre, minus, plus = (
        f"{round(number / 10.0**power, decimals):z.{max(decimals, 0)}f}" if math.isfinite(number) else "∞"
        for number in (value, below, above)
    )
    text = f"{centre} ± {plus}" if minus == plus else f"{centre} −{minus} +{plus}"
    return f"({text})e{power}" if power else text


def end_text(end: float, width: float) -> str:
    """An end of an interval, with enough digits to show its `width`."""
    digits = 4
    while digits < 15 and abs(end) > width * 10.0 ** (digits - 3):
        digits += 1
    return plain(end, digits).replace("inf", "∞")


def limit_text(lower: float, upper: float, is_upper: bool) -> str:
    """< 0.0045, for an interval of which the data set one end only. It is rounded outward."""
    end = upper if is_upper else lower
    scale = min(upper - lower, abs(end)) or 1.0
    last = math.floor(math.log10(scale)) - 1
    steps = (math.ceil if is_upper else math.floor)(round(end / 10.0**last, 2))
    return f"{'<' if is_upper else '>'} {plain(steps * 10.0**last, len(str(abs(steps))))}"


def percent(level: float) -> str:
    """With enough digits that no level reads as 100%."""
    return f"{100 * level:.{max(3, 1 - math.floor(math.log10(1 - level)))}g}%"


def level_text(level: float, sigma: float) -> str:
    return f"{percent(level)} ({plain(sigma, 3)}σ)"


def probability(log_p: float) -> str:
    """A probability from its logarithm, which may be far below what a float can hold."""
    if log_p > -700:
        return plain(math.exp(log_p), 2)
    return f"1e{round(log_p / math.log(10))}"


def model_probability(log_p: float) -> str:
    """Never rounded to certainty."""
    p = math.exp(log_p)
    return "> 0.999" if p > 0.999 else f"{p:.3f}" if p > 0.9 else probability(log_p)


def log_text(value: float, error: float) -> str:
    """A logarithm, which has no power of ten however large it is."""
    if not math.isfinite(value):
        return "none"
    if not 0 < error < math.inf:
        return f"{value:.3f}"
    decimals = min(max(-math.floor(math.log10(error / 3.55)), 1), 4)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
