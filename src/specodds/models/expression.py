"""Models from text: `tbabs(nH=fixed(0.02))*(powerlaw + gaussian(LineE=6.4))`."""

import ast
from functools import reduce
from operator import add
from typing import Any

from specodds.exceptions import InputError
from specodds.models.components import find_maker
from specodds.models.expression_settings import keywords, read_setting
from specodds.models.expression_text import Source, chain
from specodds.models.expression_wavelengths import has_wavelength, in_kev
from specodds.models.model import Bracket, Component, Model, Product, require_few_components
from specodds.models.registry import Maker
from specodds.models.xspec.makers import library_maker

_OF_LIBRARY = {"xspec", "local"}  # options that make a name the library's; a printed model has the first


def parse(text: str) -> Model:
    """The model that `text` describes. Letter case does not matter, and no code is run."""
    source = Source(text)
    return _model(source, source.tree)


def as_model(model: Model | Maker | str) -> Model:
    """Whatever a user may pass as a model, as one."""
    if isinstance(model, Model):
        return model
    if isinstance(model, Maker):
        return model()
    if isinstance(model, str):
        return parse(model)
    raise InputError(
        f'A {type(model).__name__} is not a model. Give text such as "tbabs*powerlaw", or components such as '
        "tbabs() * powerlaw(). Wrap anything else with additive, multiplicative, from_astropy or from_sherpa."
    )


def _model(source: Source, node: ast.expr) -> Model:
    first, operations = chain(node)
    for step in operations:
        if not isinstance(step.op, ast.Add | ast.Mult):
            raise source.fault(
                step.right,
                "Only + and * join components. To subtract one, give it a negative norm: "
                "norm=free(lower=-1, upper=0).",
            )
    if not operations:
        return _operand(source, first)
    # Brackets end a convolution's reach, so the operands are only those outside all brackets.
    kind, operands = type(operations[-1].op), [operations[-1].right]
    while isinstance(left := operations.pop().left, ast.BinOp) and isinstance(left.op, kind):
        if source.is_bracketed(left):
            break
        operands.append(left.right)
    operands = [left, *reversed(operands)]
    if kind is ast.Add:
        return reduce(add, (_model(source, operand) for operand in operands))
    return _product(source, node, operands)


def _product(source: Source, node: ast.expr, operands: list[ast.expr]) -> Model:
    parts: list[Model] = []
    for operand in operands:
        model = _model(source, operand)
        own = model.parts if isinstance(model, Product) else (model,)
        acting = [part for part in own if isinstance(part, Component) and part.component_type.is_convolution]
        closed = isinstance(model, Product) and bool(acting) and source.is_bracketed(operand)
        if closed and not model.additive:
            raise source.fault(
                operand, f"{acting[0]} acts on a spectrum, and its brackets hold none. Remove them."
            )
        parts += (model,) if closed and operand is not operands[-1] else own
    require_few_components(parts)
    first = parts[0]
    covers = isinstance(first, Component) and first.component_type.on_factors and source.is_bracketed(node)
    return (Bracket if covers else Product)(tuple(parts))


def _operand(source: Source, node: ast.expr) -> Model:
    match node:
        case ast.Name(name):
            return find_maker(name)()
        case ast.Call(ast.Name(name), _, named) if _OF_LIBRARY & {str(word.arg).lower() for word in named}:
            return _component(source, node, library_maker(name))
        case ast.Call(ast.Name(name)):
            return _component(source, node, find_maker(name))
        case ast.Attribute(ast.Name(prefix), name) if prefix.lower() == "xspec":
            return library_maker(name)()
        case ast.Call(ast.Attribute(ast.Name(prefix), name)) if prefix.lower() == "xspec":
            return _component(source, node, library_maker(name))
        case ast.Call(factor, [inner], []):
            return _product(source, node, [factor, inner])
        case ast.Constant(int() | float() as number):
            raise source.fault(
                node, f"A number is not a component. Write constant(factor=fixed({number!r}))."
            )
    raise source.fault(node, "A component is needed here, such as powerlaw or powerlaw(PhoIndex=2).")


def _component(source: Source, call: ast.Call, maker: Maker) -> Model:
    settings = keywords(source, call)
    if any(map(has_wavelength, settings.values())):
        settings = in_kev(source, settings, maker.outline().parameters)
    named: dict[str, Any] = {
        key: (_option if key.lower() in (*maker.options, "name") else read_setting)(source, value)
        for key, value in settings.items()
    }
    match call.args:
        case [ast.Name() | ast.Attribute() | ast.Call() | ast.BinOp() as inner] if (
            "file" not in maker.options
        ):
            return maker(**named) * _model(source, inner)  # XSPEC's tbabs(powerlaw + gaussian)
    return maker(*(_option(source, argument) for argument in call.args), **named)


def _option(source: Source, node: ast.expr) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return word
        case ast.UnaryOp():
            return read_setting(source, node)
    raise source.fault(node, 'A word, a number or a "quoted" file name is needed here.')
