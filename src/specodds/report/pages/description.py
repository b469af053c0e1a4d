"""What a page adds to the summary and figures: its subject, its inputs, and how to repeat the run."""

from collections.abc import Sequence
from typing import Any

from specodds.inference.result import Result
from specodds.provenance import files_in
from specodds.report.blocks import Figures, Page, Topic
from specodds.report.headers import header_of
from specodds.report.pages import provenance as inputs
from specodds.report.pages.command import command
from specodds.report.pages.script import UNKNOWN, Script
from specodds.report.summary import listed


def describe(result: Result, figures: Figures, typed: Sequence[str] | None) -> Page:
    """`typed` is the command line that made the result, if one did."""
    provenance = result.to_dict()["provenance"]
    spectra = figures.analysis.spectra if figures.analysis else ()
    headers = [header_of(spectrum) for spectrum in spectra]
    return Page(
        title=figures.title,
        subject=_subject([h.get("Object", s.name) for s, h in zip(spectra, headers, strict=True)]),
        headings=[topic.value for topic in Topic],
        repeat=_repeat(result, provenance, typed),
        provenance=[
            inputs.settings(provenance),
            inputs.observations(spectra, headers),
            inputs.checksums(provenance),
        ],
        version=provenance["version"],
    )


def _subject(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return listed(distinct) if len(distinct) <= 3 else f"{distinct[0]} and {len(distinct) - 1} more"


def _repeat(result: Result, provenance: dict[str, Any], typed: Sequence[str] | None) -> tuple[str, str]:
    """A sentence, and the code that follows it."""
    if typed is not None:
        return "This command repeats the run, given the files below.", command(typed, provenance.get("seed"))
    script = Script(result, ((file["path"], file["sha256"]) for file in files_in(provenance)))
    gaps = f" Each {UNKNOWN} stands for something that was made in Python, and must be supplied."
    return (
        f"This repeats the run, in a folder with the files below.{gaps * (not script.is_complete)}",
        script.text,
    )
