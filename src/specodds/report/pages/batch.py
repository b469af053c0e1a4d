"""The report of a batch."""

from functools import partial

from specodds.catalogue.result import Batch
from specodds.report.pages.contents import Contents, Panel
from specodds.report.plots.batch import draw
from specodds.report.summary import Topic


def contents(result: Batch) -> Contents:
    return Contents("Batch", [Panel(Topic.RESULT, "Batch at a glance", "", partial(draw, result), 4.0)])
