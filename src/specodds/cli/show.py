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

_OUTPUT = Group("Tables and text", sort_key=5)
_Table = Annotated[Path | None, Parameter(metavar="FILE", group=_OUTPUT)]


def show(
    file: Annotated[Path, Parameter(help="What `--save` wrote.")],
    /,
    *,
    output: Output = Output(),
    latex: Annotated[Flag, Parameter(group=_OUTPUT)] = False,
    columns: Annotated[str | None, Parameter(metavar="NAMES", group=_OUTPUT)] = None,
    paragraph: Annotated[Flag, Parameter(group=_OUTPUT)] = False,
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
    columns
        The columns that `--latex` prints, such as `parameter,value,unit`.
    paragraph
        Print only a line search's paragraph for a paper; with `--latex`, as LaTeX.
    table
        Save the table, unrounded, to this .ecsv file.
    samples
        Save a posterior's samples to this .ecsv file.
    """
    from specodds.report.saved.result import SavedResult
    from specodds.report.views import write_table

    if (latex or paragraph) and output.json:
        raise InputError(f"--{'latex' if latex else 'paragraph'} and --json would both be printed. Give one.")
    if columns is not None and (paragraph or not latex):
        raise InputError("--columns chooses those of the LaTeX table. Give it with --latex alone.")
    with one_run():
        result = SavedResult(file)
        output.check_saved(result)
        output.check()
        for path in filter(None, (table, samples)):
            check_table(path, output.overwrite)
    if table and samples and table.resolve() == samples.resolve():
        raise InputError(f"--table and --samples both name {table}. Give each its own file.")
    if paragraph:
        text = result.paragraph_latex if latex else result.paragraph
    elif latex:
        text = result.to_latex(None if columns is None else columns.replace(",", " ").split())
    else:
        text = output.text_of(result)
    if samples:
        result.save_samples(samples, overwrite=output.overwrite)
        announce(samples)
    if table:
        write_table(result, table, output.overwrite)
        announce(table)
    if result.notice and (latex or paragraph or output.json):  # which stay as they were
        print("specodds:", printable(result.notice), file=sys.stderr)
    output.present(result, text)
