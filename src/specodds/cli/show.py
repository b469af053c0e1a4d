"""`specodds show`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from specodds.cli.options import Flag
from specodds.cli.output import Output, announce
from specodds.exceptions import InputError
from specodds.files import one_run
from specodds.report.destinations import check_table
from specodds.report.summary import printable

_OUTPUT = Group("Tables", sort_key=5)
_Table = Annotated[Path | None, Parameter(metavar="FILE", group=_OUTPUT)]


def show(
    file: Annotated[Path, Parameter(help="What `--save` wrote.")],
    /,
    *,
    output: Output = Output(),
    latex: Annotated[Flag, Parameter(group=_OUTPUT)] = False,
    table: _Table = None,
    samples: _Table = None,
) -> None:
    """Print, plot, tabulate or report a saved result, without computing again.

    It says if an input has changed or is missing.

    ```
    specodds show search.specodds --plot scan.pdf --figure scan
    ```

    Parameters
    ----------
    latex
        Print the table of the main numbers as LaTeX instead of text.
    table
        Save that table, unrounded, to this .ecsv file.
    samples
        Save a posterior's samples to this .ecsv file.
    """
    from specodds.report.saved.result import SavedResult
    from specodds.report.views import write_table

    if latex and output.json:
        raise InputError("--latex and --json would both be printed. Give one.")
    with one_run():
        result = SavedResult(file)
        output.check_saved(result)
        output.check()
        for path in filter(None, (table, samples)):
            check_table(path, output.overwrite)
    if table and samples and table.resolve() == samples.resolve():
        raise InputError(f"--table and --samples both name {table}. Give each its own file.")
    if samples:
        result.save_samples(samples, overwrite=output.overwrite)
        announce(samples)
    if table:
        write_table(result, table, output.overwrite)
        announce(table)
    if result.notice and (latex or output.json):  # which stay as they were
        print("specodds:", printable(result.notice), file=sys.stderr)
    output.present(result, result.to_latex() if latex else output.text_of(result))
