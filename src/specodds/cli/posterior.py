"""`specodds posterior`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from specodds.cli.options import Derived, Inputs, ModelText, Running, Spectra
from specodds.cli.output import Output, announce

if TYPE_CHECKING:
    from specodds.engine.parallel import Progress
    from specodds.inference.result import Result


def posterior(
    spectra: Spectra,
    /,
    *,
    model: ModelText,
    level: Annotated[float | None, Parameter(metavar="P")] = None,
    sigma: Annotated[float | None, Parameter(metavar="N")] = None,
    effective_samples: Annotated[int | None, Parameter(metavar="N")] = None,
    marginal: Annotated[tuple[str, ...], Parameter(metavar="METHOD", show_default=False)] = (),
    samples: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    inputs: Inputs = Inputs(),
    derived: Derived = Derived(),
    running: Running = Running(),
    output: Output = Output(),
) -> None:
    """Sample the posterior, and find credible intervals and regions.

    For 90% credible intervals and the 2-10 keV flux, with a flat prior on the column:

    ```
    specodds posterior src.pi --range 0.5:7 \\
        --model "tbabs(nH=uniform(0, 1))*powerlaw" \\
        --level 0.9 --flux 2:10 --plot corner.png
    ```

    Parameters
    ----------
    level
        Probability that an interval holds, such as 0.9.
    sigma
        The level as a number of σ; by default 1.
    effective_samples
        How many independent samples the chains must be worth; by default 10,000, or 2,000 if they are slow.
    marginal
        Also find each marginal by `laplace` or by `integration`; may repeat.
    samples
        Save the samples to this .ecsv file.
    """

    def analyse(progress: "Progress | None") -> "Result":
        from specodds.bayes.posterior import check_marginal_method, posterior
        from specodds.bayes.posterior_export import check_samples_destination
        from specodds.engine.analysis import Analysis

        # Everything is checked before the time for sampling is spent.
        for method in marginal:
            check_marginal_method(method)
        if samples:
            check_samples_destination(samples, output.overwrite)
        data = inputs.spectra(spectra)
        quantities = derived.quantities(Analysis.of(data, model, **inputs.likelihood))
        result = posterior(
            data,
            model,
            level=level,
            sigma=sigma,
            effective_samples=effective_samples,
            **inputs.likelihood,
            **vars(running),
            progress=progress,
        )
        result = result.with_marginals(*marginal).with_quantities(*quantities)
        if samples:
            result.save_samples(samples, overwrite=output.overwrite)
        return result

    output.deliver(analyse)
    if samples:
        announce(samples)
