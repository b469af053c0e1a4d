"""Fold a model's lines apart from its continuum, each only where it reaches."""

from collections.abc import Container
from dataclasses import replace

from specodds.engine.problem import Fold, Problem


def with_narrow_lines(problem: Problem, names: Container[str], keep_lines: bool = True) -> Problem:
    """Give each line among `names` a fold of its own, after the others; or leave those lines out."""
    segments = []
    for segment in problem.segments:
        split = [lines_apart(fold, names) for fold in segment.folds]
        narrow = [line for _, *lines in split for line in lines if keep_lines]
        segments.append(replace(segment, folds=(*(smooth for smooth, *_ in split), *narrow)))
    return replace(problem, segments=tuple(segments))


def lines_apart(fold: Fold, names: Container[str]) -> list[Fold]:
    """The fold without the lines among `names`, then a fold for each of those."""
    whole = fold.evaluator
    model, layout = whole.model, whole.layout
    apart = (part for part in model.sources if part.name in names and part.name not in model.entangled)
    lines = [part.name for part in apart if part.component_type.support]
    if not 0 < len(lines) < len(model.sources):
        return [fold]
    narrow = (Fold(whole.of(model.only([name]), layout), fold.matrix, True) for name in lines)
    return [replace(fold, evaluator=whole.of(model.without(lines), layout)), *narrow]
