"""Where a plot or a report may be written. Nothing heavy is imported, so a bad name is refused at once."""

from pathlib import Path

from specodds.exceptions import InputError
from specodds.files import StrPath, check_writable

_PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".ps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def check_plot(path: StrPath, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"Cannot tell a plot's format from the name {path}. End it in .png, .pdf or .svg.")
    check_writable(path, overwrite=overwrite)


def check_table(path: StrPath, overwrite: bool) -> None:
    if Path(path).suffix.lower() != ".ecsv":
        raise InputError(f"A table is saved as ECSV, which the name {path} does not say. End it in .ecsv.")
    check_writable(path, overwrite=overwrite)


def check_report(path: StrPath, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, which the name {path} does not say. End it in .html.")
    check_writable(path, overwrite=overwrite)
