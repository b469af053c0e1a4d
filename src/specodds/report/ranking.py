"""The view of a ranking of models."""

from specodds.bayes.ranking import Ranking
from specodds.report.blocks import Block, Figures, Panel, Records, Table, Topic, on_axes, opening
from specodds.report.evidence import estimate_fields, prior_table
from specodds.report.fit_figures import spectrum_panel
from specodds.report.numbers import log_text, model_probability, plain, probability
from specodds.report.setting import setting
from specodds.report.verdicts import odds_text


def verdict(result: Ranking) -> str:
    first, second = result.models[:2]
    if result.finding == "tied":
        return f"Models {first.number} and {second.number} are equally probable, within the errors."
    weight = ", short of the 10 to 1 that is commonly taken as support" * (result.finding == "undecided")
    return (
        f"Model {first.number} is the most probable. Its posterior odds against the next, "
        f"model {second.number}, are {odds_text(-second.log_posterior_odds)} to 1{weight}."
    )


def summarise(result: Ranking) -> list[Block]:
    rows = [
        (
            str(entry.number),
            log_text(entry.evidence.log_evidence, entry.evidence.log_evidence_error),
            log_text(entry.log_bayes_factor, entry.log_bayes_factor_error) if place else "0",
            plain(entry.prior_probability, 2),
            probability(entry.log_posterior_odds),
            model_probability(entry.log_posterior_probability),
            entry.evidence.method,
        )
        for place, entry in enumerate(result.models)
    ]
    given = sorted(result.models, key=lambda entry: entry.number)
    first = given[0].evidence.analysis
    facts = [(f"Model {entry.number}", repr(entry.evidence.analysis.model)) for entry in given[1:]]
    facts += [("Statistic", first.statistic_name), ("Seed", str(result.seed))]
    return [
        *opening(result, verdict(result)),
        Table(("Model", "ln Z", "ln B", "Prior P", "Posterior odds", "Posterior P", "Method"), rows),
        f"ln B and the odds are against model {result.models[0].number}. "
        "The probabilities assume that one of these models is right.",
        Topic.DATA,
        setting(first, *facts, model_label="Model 1"),
        Topic.PRIORS,
        *(prior_table(entry.evidence, f"Priors of model {entry.number}") for entry in given),
    ]


def tabulate(result: Ranking) -> Records:
    names = ("log_bayes_factor", "log_bayes_factor_error", "prior_probability", "posterior_probability")
    rows = [
        {"number": entry.number, "model": repr(entry.evidence.analysis.model)}
        | estimate_fields(entry.evidence.estimate)
        | {name: getattr(entry, name) for name in names}
        | {"log_posterior_probability": entry.log_posterior_probability}
        for entry in result.models
    ]
    return Records("Models by their posterior probability, with Bayes factors against the first.", rows)


def figures(result: Ranking) -> Figures:
    from specodds.report.plots.ranking import draw, plot_ranking

    caption = "Each model against the most probable. P is its posterior probability."
    fit, number = result.best.fit, result.models[0].number
    panels = [
        Panel(
            Topic.RESULT,
            "Bayes factors",
            caption,
            on_axes(plot_ranking),
            1 + 0.45 * len(result.models),
            "ranking",
        ),
        spectrum_panel(fit, f"Data, the best fit of model {number} and residuals"),
    ]
    return Figures("Which model?", draw, panels, fit.analysis)
