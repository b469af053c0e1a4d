"""The keywords with which `load` reads a spectrum again."""

from collections.abc import Callable
from typing import Any

from specodds.data.file_names import split_row
from specodds.data.file_parts import selection_of
from specodds.data.input_file import InputFile
from specodds.data.spectrum import Spectrum


def load_keywords(spectrum: Spectrum, name: Callable[[InputFile], str]) -> dict[str, Any]:
    """Each file is named, since a header may point to where only its owner has it."""
    file, background = spectrum.source.file, spectrum.background
    assert file is not None
    keywords: dict[str, Any] = {}
    if spectrum.response and spectrum.response.files:
        rmfs, arfs = list[str](), list[str]()
        for part in spectrum.response.files:
            if part.role == "rmf":
                rmfs.append(name(part))
                arfs.append("none")
            else:
                arfs[-1] = name(part)
        keywords = {"rmf": rmfs, "arf": arfs} if rmfs[1:] else {"rmf": rmfs[0], "arf": arfs[0]}
    if background is None:
        keywords["bkg"] = "none"
    elif background.file:
        row = split_row(background.name)[1]
        keywords |= selection_of(background.file)
        if row or background.file.sha256 != file.sha256:  # else it is found in the spectrum's own file
            keywords["bkg"] = name(background.file) + (f"{{{row}}}" if row else "")
    if correction := spectrum.source.correction:
        keywords |= {"corr": name(correction.file), "corr_scale": correction.scale}
    return keywords | {"row": spectrum.row} | selection_of(file)
