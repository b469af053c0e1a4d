"""Fold a model's lines apart from its continuum, each only where it reaches."""

from collections.abc import Container
from dataclasses import replace

from specodds.engine.problem import Fold, Problem


def with_narrow_lines(problem: Problem, names: Container[str], keep_lines: bool = True) -> Problem:
    """Give each line among `names` a fold of its own, after the others; or leave those lines out."""
    segments = []
    for segment in problem.segments:
        smooth, narrow = [], []
        for fold in segment.folds:
            whole = fold.evaluator
            lines = [term for term in whole.terms if term[0].component_type.support and term[0].name in names]
            rest = [term for term in whole.terms if term not in lines]
            if not (lines and rest):
                smooth.append(fold)
                continue
            smooth.append(replace(fold, evaluator=whole.of(rest, whole.layout)))
            narrow += [Fold(whole.of([term], whole.layout), fold.matrix, True) for term in lines * keep_lines]
        segments.append(replace(segment, folds=(*smooth, *narrow)))
    return replace(problem, segments=tuple(segments))
