"""A small OGIP table of an ionised absorber, for checks of a search over velocity."""

import numpy as np
from astropy.io import fits


def write_absorber(path, columns=(1e21, 1e22, 1e23, 1e24)):
    """An etable with lines at 6.7 and 4 keV, whose least column is not 0."""
    edges = np.geomspace(0.5, 20, 600)
    energy = np.sqrt(edges[1:] * edges[:-1])
    depth = np.exp(-0.5 * ((energy - 6.7) / 0.08) ** 2) + 0.3 * np.exp(-0.5 * ((energy - 4) / 0.05) ** 2)
    ends = dict.fromkeys(("MINIMUM", "BOTTOM"), columns[0]) | dict.fromkeys(("TOP", "MAXIMUM"), columns[-1])
    row = {"NAME": b"column", "METHOD": 0, "INITIAL": columns[1], "DELTA": 1.0, **ends}
    tables = {
        "PARAMETERS": {key: [value] for key, value in row.items()} | {"NUMBVALS": [4], "VALUE": [columns]},
        "ENERGIES": {"ENERG_LO": edges[:-1], "ENERG_HI": edges[1:]},
        "SPECTRA": {"PARAMVAL": columns, "INTPSPEC": np.outer(columns, depth) / columns[2]},
    }
    blocks = [fits.PrimaryHDU()]
    blocks[0].header.update(ADDMODEL=False, REDSHIFT=True)
    for name, own in tables.items():
        arrays = [np.asarray(column) for column in own.values()]
        layout = [(key, a.dtype, a.shape[1:]) for key, a in zip(own, arrays, strict=True)]
        blocks.append(fits.BinTableHDU(np.rec.fromarrays(arrays, dtype=layout), name=name))
    blocks[1].header.update(NINTPARM=1, NADDPARM=0)
    fits.HDUList(blocks).writeto(path)
    return f'etable("{path}")'
