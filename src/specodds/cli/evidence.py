"""`specodds evidence`"""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from specodds.cli.options import Inputs, Running, Spectra
from specodds.cli.output import Output
from specodds.exceptions import InputError

if TYPE_CHECKING:
    from specodds.engine.parallel import Progress
    from specodds.inference.result import Result


def evidence(
    spectra: Spectra,
    /,
    *,
    model: Annotated[list[str], Parameter(metavar="EXPR")],
    method: Annotated[str, Parameter(metavar="NAME")] = "auto",
    prior_odds: Annotated[str | None, Parameter(metavar="A:B")] = None,
    inputs: Inputs = Inputs(),
    running: Running = Running(),
    output: Output = Output(),
) -> None:
    """The marginal likelihood of a model, or a ranking of several by their Bayes factors.

    To rank a power law and a black body, with a prior on every free parameter:

    ```
    specodds evidence src.pi --range 0.5:7 \\
        --model "powerlaw(PhoIndex=uniform(0, 3), norm=loguniform(1e-6, 1))" \\
        --model "bbody(kT=uniform(0.1, 3), norm=loguniform(1e-8, 0.01))"
    ```

    Parameters
    ----------
    model
        The model, with a prior on each free parameter. Repeat it to rank models.
    method
        `auto`, `laplace`, `grid`, `cubature`, `prior-mc`, `harmonic`, `bridge`, `importance`, `nested`,
        or `all` to see them side by side. Only `auto` refuses to give an unreliable result.
    prior_odds
        A weight for each model, as in `10:1:1`. By default they are equal.
    """
    if prior_odds is not None and len(model) == 1:
        raise InputError("--prior-odds weighs several models. Repeat --model, or leave it out.")
    try:
        odds = None if prior_odds is None else [float(part) for part in prior_odds.split(":")]
    except ValueError:
        raise InputError(
            f"--prior-odds {prior_odds} is not odds. Write a number for each model, as in 10:1."
        ) from None

    def analyse(progress: "Progress | None") -> "Result":
        from specodds.bayes.evidence import evidence
        from specodds.bayes.ranking import rank

        data = inputs.spectra(spectra)
        options: dict[str, Any] = {
            "method": method,
            **inputs.likelihood,
            **vars(running),
            "progress": progress,
        }
        return (
            evidence(data, model[0], **options)
            if len(model) == 1
            else rank(data, model, prior_odds=odds, **options)
        )

    output.deliver(analyse)
