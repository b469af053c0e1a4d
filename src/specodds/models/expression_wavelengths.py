"""Settings in ångström, as in `gaussian(LineE=uniform(12A, 13A), Sigma=fixed(5mA))`, rewritten in keV."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence

from specodds.data.axis import ENERGY, WAVELENGTH
from specodds.models.component_type import Spec
from specodds.models.expression_text import ANGSTROM, Source

_FIRST_BOUND = {"uniform": 0, "loguniform": 0, "free": 1}
_OPPOSITE = {"lower": "upper", "upper": "lower"}


def has_wavelength(node: ast.AST) -> bool:
    return any(_angstroms(part) is not None for part in ast.walk(node))


def in_kev(source: Source, settings: Mapping[str, ast.expr], specs: Sequence[Spec]) -> dict[str, ast.expr]:
    """A width is converted at the wavelength of its line, or in the middle of those that it is given."""
    roles = {spec.name.lower(): spec.role for spec in specs if spec.unit == ENERGY.unit}
    marked = {key: node for key, node in settings.items() if has_wavelength(node)}
    converted, wavelengths = dict(settings), list[float]()
    for key, node in sorted(marked.items(), key=lambda item: roles.get(item[0].lower()) != "location"):
        role = roles.get(key.lower())
        if role == "location":
            converted[key] = _place(source, node, wavelengths)
        elif role == "width" and wavelengths:
            per_kev = _per_kev((min(wavelengths) + max(wavelengths)) / 2)
            converted[key] = _scaled(source, node, 1 / per_kev)
        elif role == "width":
            raise source.fault(node, "A width in Å needs its line's place in Å too, as in LineE=12.1A.")
        else:
            raise source.fault(node, f"{key} is not the place or width of a feature, so it cannot be in Å.")
    return converted


def _angstroms(node: ast.AST) -> float | None:
    match node:
        case ast.Call(ast.Name(name), [ast.Constant(int() | float() as number)], []) if name == ANGSTROM:
            return float(number) if number < 1e300 else math.inf
    return None


def _per_kev(wavelength: float) -> float:
    return float(WAVELENGTH.per_kev(WAVELENGTH.at(wavelength)))


def _constant(number: float, node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Constant(float(f"{number:.10g}")), node)


def _arguments(source: Source, node: ast.expr, change: Callable[[ast.expr], ast.expr]) -> ast.Call:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise source.fault(node, "In a setting in Å, each value is a plain number with its unit, as 12.1A.")
    named = [ast.copy_location(ast.keyword(word.arg, change(word.value)), word) for word in node.keywords]
    return ast.copy_location(ast.Call(node.func, list(map(change, node.args)), named), node)


def _scaled(source: Source, node: ast.expr, factor: float) -> ast.expr:
    if (width := _angstroms(node)) is not None:
        return _constant(factor * width, node)
    if isinstance(node, ast.Constant) and node.value == 0:
        return node
    return _arguments(source, node, lambda part: _scaled(source, part, factor))


def _place(source: Source, node: ast.expr, seen: list[float]) -> ast.expr:
    if (wavelength := _angstroms(node)) is not None:
        if not 0 < wavelength < math.inf:
            raise source.fault(node, "A wavelength must be positive and finite.")
        seen.append(wavelength)
        return _constant(WAVELENGTH.at(wavelength), node)
    name = node.func.id.lower() if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
    if name == "normal" and isinstance(node, ast.Call):
        if len(node.args) != 2 or node.keywords or (centre := _angstroms(node.args[0])) is None:
            raise source.fault(node, "Write this prior as normal(12.1A, 0.02A).")
        mean = _place(source, node.args[0], seen)
        spread = _scaled(source, node.args[1], 1 / _per_kev(centre))
        return ast.copy_location(ast.Call(node.func, [mean, spread], []), node)
    call = _arguments(source, node, lambda part: _place(source, part, seen))
    if name in _FIRST_BOUND:  # the shorter wavelength is the higher energy
        first = _FIRST_BOUND[name]
        if len(call.args) > first + 2:
            return call  # which is refused when it is read
        call.keywords += map(ast.keyword, _OPPOSITE, call.args[first:])
        call.args = call.args[:first]
        for word in call.keywords:
            word.arg = _OPPOSITE.get(str(word.arg).lower(), word.arg)
    return call
