"""Read what follows a parameter's `=` in a model expression: numbers, ties, priors."""

import ast
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

from specodds.exceptions import suggestion
from specodds.models.expression_text import Source, chain
from specodds.models.priors import loguniform, normal, uniform
from specodds.models.settings import Tie, each, fixed, free, tied

_SETTINGS: dict[str, Callable[..., object]] = {
    "fixed": fixed,
    "free": free,
    "uniform": uniform,
    "loguniform": loguniform,
    "normal": normal,
    "tied": tied,
    "each": each,
}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_LINEAR_ONLY = "A tie must be a number times one parameter plus a number, as in 1.1*gaussian_1.LineE + 0.2."


def keywords(source: Source, call: ast.Call) -> dict[str, ast.expr]:
    """A call's keyword arguments, each given once."""
    found: dict[str, ast.expr] = {}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise source.fault(keyword, "Set each parameter by name, as in PhoIndex=2.")
        if keyword.arg.lower() in map(str.lower, found):
            raise source.fault(keyword, f"{keyword.arg} is set twice. Remove one setting.")
        found[keyword.arg] = keyword.value
    return found


def read_setting(source: Source, node: ast.expr) -> object:
    match node:
        case ast.Constant(str() as text):
            return text
        case ast.Name(name) if name.lower() in _SETTINGS:
            return _call(source, node, name, [], {})
        case ast.Call(ast.Name(name)):
            return _call(source, node, name, node.args, keywords(source, node))
    return _quantity(source, node)


def _call(
    source: Source, node: ast.expr, name: str, given: list[ast.expr], named: dict[str, ast.expr]
) -> object:
    if name.lower() not in _SETTINGS:
        raise source.fault(node, f"{name} is not a way to set a parameter. {suggestion(name, _SETTINGS)}")
    name = name.lower()
    function = _SETTINGS[name]
    signature = inspect.signature(function)
    try:
        call = signature.bind(*given, **{key.lower(): value for key, value in named.items()})
    except TypeError as error:
        usual = ", ".join(key for key in signature.parameters if key != "start")
        raise source.fault(node, f"{name}({usual}): {error}.") from None
    if function is each:
        settings: list[Any] = [read_setting(source, argument) for argument in given]
        return each(*settings)
    return function(
        **{
            key: _target(source, argument) if key == "target" else _number(source, argument)
            for key, argument in call.arguments.items()
        }
    )


def _number(source: Source, node: ast.expr) -> float:
    quantity = _quantity(source, node)
    if isinstance(quantity, Tie):
        raise source.fault(node, "A finite number is needed here.")
    return quantity


def _target(source: Source, node: ast.expr) -> str:
    match node:
        case ast.Constant(str() as name) | ast.Name(name):
            return name
        case ast.Attribute(ast.Name(component), parameter):
            return f"{component}.{parameter}"
        case ast.Subscript(parameter, ast.Constant(int() as spectrum)):
            return f"{_target(source, parameter)}[{spectrum}]"
    raise source.fault(node, "A parameter's name is needed here, such as gaussian_1.LineE.")


def _quantity(source: Source, node: ast.expr) -> float | Tie:
    """A number, or a linear function of one parameter."""
    first, operations = chain(node)
    try:
        result = _operand(source, first)
        for step in operations:
            result = _combine(source, step, result, _quantity(source, step.right))
    except (OverflowError, ZeroDivisionError):
        result = math.inf
    if isinstance(result, float) and not math.isfinite(result):
        raise source.fault(node, "This is not a finite number. Change it.")
    return result


def _operand(source: Source, node: ast.expr) -> float | Tie:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(word) if word.lower() in ("inf", "nan"):
            return math.inf
        case ast.UnaryOp(ast.UAdd(), operand):
            return _quantity(source, operand)
        case ast.UnaryOp(ast.USub(), operand):
            return _scaled(_quantity(source, operand), -1.0)
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return Tie(_target(source, node))
    raise source.fault(node, "A number or a parameter's name is needed here.")


def _scaled(quantity: float | Tie, factor: float, offset: float = 0.0) -> float | Tie:
    if isinstance(quantity, Tie):
        return Tie(quantity.target, quantity.factor * factor, quantity.offset * factor + offset)
    return quantity * factor + offset


def _combine(source: Source, step: ast.BinOp, left: float | Tie, right: float | Tie) -> float | Tie:
    if type(step.op) not in _ARITHMETIC:
        raise source.fault(step, "Only + - * / and ** (a power) work on numbers.")
    match left, step.op, right:
        case float(base), ast.Pow(), float(power) if (base < 0 and power % 1) or (base == 0 and power < 0):
            return math.nan
        case float(a), _, float(b):
            return _ARITHMETIC[type(step.op)](a, b)
        case (tie, ast.Add(), float(number)) | (float(number), ast.Add(), tie):
            return _scaled(tie, 1.0, number)
        case (tie, ast.Mult(), float(number)) | (float(number), ast.Mult(), tie):
            return _scaled(tie, number)
        case tie, ast.Sub(), float(number):
            return _scaled(tie, 1.0, -number)
        case float(number), ast.Sub(), tie:
            return _scaled(tie, -1.0, number)
        case tie, ast.Div(), float(number):
            return _scaled(tie, 1 / number)
    raise source.fault(step, _LINEAR_ONLY)
