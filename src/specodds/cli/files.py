"""The options that name a spectrum's files."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from specodds.cli.options import repeated
from specodds.files import note_named

if TYPE_CHECKING:
    from specodds.data import Spectrum

_FileNames = Annotated[tuple[str, ...], repeated("FILE")]


@Parameter(name="*", group=Group("Data", sort_key=1))
@dataclass(frozen=True)
class Files:
    rmf: _FileNames = ()
    """Response, if not the header's. Give it once for all spectra, or once for each."""
    arf: _FileNames = ()
    """Effective area, if not the header's; or `none`."""
    bkg: _FileNames = ()
    """Background, if not the header's; or `none`."""
    row: Annotated[tuple[int, ...], repeated("N")] = ()
    """Row of a type II file, from 1."""

    def load(self, paths: Sequence[str]) -> list["Spectrum"]:
        from specodds.data.loading import for_each, load, refuse_counting_twice
        from specodds.data.ogip_response import MatrixStore

        given = {field.name: getattr(self, field.name) for field in fields(Files)}
        columns = {option: for_each(option, values, len(paths)) for option, values in given.items()}
        note_named([*paths, *self.rmf, *self.arf, *self.bkg])
        with MatrixStore().in_use():
            spectra = [
                load(path, **{option: column[n] for option, column in columns.items()})
                for n, path in enumerate(paths)
            ]
        refuse_counting_twice(spectra)
        return spectra
