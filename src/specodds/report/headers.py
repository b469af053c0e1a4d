"""What a spectrum's file says of the observation, and the names that figures make of it."""

from collections.abc import Sequence
from functools import lru_cache

from specodds.data import Spectrum
from specodds.data.fits_tables import fits_tables, is_fits
from specodds.data.input_file import InputFile, read_file
from specodds.data.ogip_spectrum import is_background, spectrum_tables
from specodds.exceptions import InputError

KEYWORDS = {
    "Object": "OBJECT",
    "Mission": "TELESCOP",
    "Instrument": "INSTRUME",
    "Observation": "OBS_ID",
    "Date": "DATE-OBS",
}
MISSIONS = {
    "CHANDRA": "Chandra",
    "XMM": "XMM-Newton",
    "SUZAKU": "Suzaku",
    "XTE": "RXTE",
    "SWIFT": "Swift",
    "NUSTAR": "NuSTAR",
    "HXMT": "Insight-HXMT",
    "SAX": "BeppoSAX",
    "HITOMI": "Hitomi",
    "GLAST": "Fermi",
}
DETECTORS = {
    "EPN": "EPIC-pn",
    "EMOS1": "EPIC-MOS1",
    "EMOS2": "EPIC-MOS2",
    "RESOLVE": "Resolve",
    "XTEND": "Xtend",
}
_NAMINGS = (
    "{Mission} {Instrument}",
    "{Object}",
    "{Object}, {Instrument}",
    "obs. {Observation}",
    "{Instrument}, obs. {Observation}",
)
_PLACEHOLDERS = ("unknown", "none", "n/a")


def header_of(spectrum: Spectrum) -> dict[str, str]:
    """What its file says of the observation; nothing, if the file has gone or changed since it was read."""
    if not (found := _keywords(spectrum.source.file)):
        return {}
    exposure = spectrum.exposure
    return found | {"Exposure (s)": f"{exposure:,.0f}" if exposure > 100 else f"{exposure:.4g}"}


def legend_names(spectra: Sequence[Spectrum]) -> list[str]:
    """The instruments, objects or observations, if these tell the spectra apart; else the files' names."""
    headers = [_known(spectrum.source.file) for spectrum in spectra]
    for naming in _NAMINGS:
        try:
            names = [naming.format_map(header) for header in headers]
        except KeyError:
            continue
        if len(set(names)) == len(names):
            return names
    return [spectrum.name for spectrum in spectra]


@lru_cache(maxsize=256)  # every figure asks
def _known(file: InputFile | None) -> dict[str, str]:
    spellings = {"Mission": MISSIONS, "Instrument": DETECTORS}
    return {
        label: spellings.get(label, {}).get(text, text)
        for label, text in _keywords(file).items()
        if text.lower() not in _PLACEHOLDERS
    }


def _keywords(file: InputFile | None) -> dict[str, str]:
    if file is None:
        return {}
    try:
        again, contents = read_file(file.location, file.role)
    except InputError:
        return {}
    unchanged = again.sha256 == file.sha256 and is_fits(contents)
    if not (tables := spectrum_tables(fits_tables(file.path, contents)) if unchanged else []):
        return {}
    header = min(tables, key=is_background).header
    return {label: text for label, keyword in KEYWORDS.items() if (text := header.text(keyword))}
