"""`specodds simulate`"""

import math
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import specodds
from specodds.cli.files import Files
from specodds.cli.inputs import Instrument
from specodds.cli.options import Count, Flag, ModelText
from specodds.cli.sessions import Start, model_text, saved_model, session_among
from specodds.cli.waiting import Quiet, shown
from specodds.exceptions import InputError
from specodds.files import check_writable, one_run
from specodds.progress import counted
from specodds.report.summary import printable

if TYPE_CHECKING:
    from specodds.xcm.session import Session

_MAX_FILES, _NAMES_SHOWN = 100_000, 6


def simulate(
    template: str | None = None,
    /,
    *,
    model: ModelText | None = None,
    start: Start = None,
    output: Annotated[Path, Parameter(alias=("-o", "--out"), metavar="FILE")],
    exposure: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    bkg_exposure: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    number: Count = 1,
    files: Files = Files(),
    systematic: Annotated[float | None, Parameter(metavar="FRACTION")] = None,
    redshift: Annotated[float | None, Parameter(metavar="Z")] = None,
    instrument: Instrument = Instrument(),
    seed: Count | None = None,
    json: Flag = False,
    overwrite: Flag = False,
    quiet: Quiet = False,
) -> None:
    """Write fake spectra, with backgrounds, as OGIP files or tables.

    For 50 ks with the response and background of src.pi. Each free parameter needs a value:

    ```
    specodds simulate src.pi --model "powerlaw(PhoIndex=1.8, norm=1e-4)" \\
        --exposure 50000 -o fake.pha
    ```

    Parameters
    ----------
    template
        A spectrum, or a session of one, whose response, exposure and background to use. Without one, give
        `--rmf` and `--exposure`.
    output
        The file to write: a table if it ends in .csv or .ecsv, else an OGIP spectrum.
    exposure
        By default the template's.
    bkg_exposure
        The background's exposure; by default the template's background's.
    number
        How many spectra. Several are numbered, as fake_1.pha, and take the seeds that follow `--seed`.
    systematic
        Systematic error to draw, such as 0.02 for 2%; by default the template's SYS_ERR.
    redshift
        The source's, for each Redshift that the model leaves unset.
    seed
        Seed of the random numbers. By default a new one, which is printed.
    json
        Print one JSON object instead of text.
    overwrite
        Replace output files that exist.
    quiet
        Show no progress.
    """
    from specodds.data.writing import TABLE_SUFFIXES, background_path
    from specodds.engine.parallel import Runner, whole_number

    for option, seconds in ("--exposure", exposure), ("--bkg-exposure", bkg_exposure):
        if seconds is not None and not 0 < seconds < math.inf:
            raise InputError(f"{option} is {seconds:g}. Give a positive time in seconds.")
    number, first_seed = whole_number("--number", number, 1, _MAX_FILES), Runner.of(seed, 1).seed
    numbered = (output.parent / f"{output.stem}_{n + 1}{output.suffix}" for n in range(number))
    targets = [output] if number == 1 else list(numbered)
    with one_run(), shown("preparing", quiet):
        session = session_among([template or ""])
        if (model := model_text(model, session, saved_model(start))) is None:
            raise InputError("Give --model. See specodds simulate --help.")
        if session:
            spectrum = _of_session(session, vars(files) | vars(instrument))
        else:
            spectrum = files.load([template])[0] if template else _blank(files, exposure)
        spectrum = spectrum if systematic is None else spectrum.with_systematic(systematic)
        spectrum = spectrum if redshift is None else spectrum.with_redshift(redshift)
        (spectrum,) = instrument.calibrated([spectrum])
        draw = specodds.simulator(spectrum, model, exposure=exposure, background_exposure=bkg_exposure)
        has_background_file = spectrum.background and output.suffix.lower() not in TABLE_SUFFIXES
        for target in [*map(background_path, targets), *targets] if has_background_file else targets:
            check_writable(target, overwrite=overwrite)
    written = []
    with shown("simulating", quiet):
        for n, target in enumerate(counted("simulating spectra", targets)):
            written += draw(first_seed + n).write(target, overwrite)
    provenance = {
        "version": specodds.__version__,
        "seed": first_seed,
        "inputs": [spectrum.provenance()],
        "model": model,
    }
    names = [str(path) for path in written]
    if json:
        print(dumps({"files": names, "provenance": provenance}, indent=2))
    else:
        many = f"{len(names):,} files, {names[0]} to {names[-1]}"
        listed = ", ".join(names) if len(names) <= _NAMES_SHOWN else many
        seeds = f"seed {first_seed}" if number == 1 else f"seeds {first_seed} to {first_seed + number - 1}"
        print(printable(f"Wrote {listed} ({seeds})"))


def _of_session(session: "Session", options: dict[str, Any]) -> "specodds.Spectrum":
    if session.size > 1:
        raise InputError(
            f"{session.path} loads {session.size} spectra. Give a session of one, or a spectrum."
        )
    # The fit's statistic says nothing of how counts are drawn.
    return session.spectra(options | {"stat": "default", "systematic": 0})[0]


def _blank(files: Files, exposure: float | None) -> "specodds.Spectrum":
    if len(files.rmf) != 1 or len(files.arf) > 1 or exposure is None:
        raise InputError("Give a spectrum as the template, or else one --rmf, its --arf and --exposure.")
    if any(name.lower() != "none" for name in files.bkg):
        raise InputError("--bkg needs a template spectrum, whose BACKSCAL says how the background scales.")
    if files.corr or files.corr_scale or files.responses or files.time or files.bkg_time:
        raise InputError(
            "--corr, --responses and times need a template spectrum. Give one, or leave them out."
        )
    return specodds.Spectrum.blank(files.rmf[0], files.arf[0] if files.arf else None, exposure)
