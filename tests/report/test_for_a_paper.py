"""From a saved search to a paper's table and paragraph."""

import pytest

import specodds as so
from specodds.examples import DEMO


@pytest.fixture(scope="module")
def data():
    return so.load(DEMO).select(2, 8)


@pytest.fixture(scope="module")
def outflow(data):
    return so.find_lines(
        data,
        "powerlaw",
        redshift=1,
        line="Fe XXV+XXVI",
        kind="absorption",
        velocity=(-60000, -3000),
        compute="p-value,limits",
        sims=100,
        seed=1,
        workers=1,
    )


def test_an_outflow_that_is_not_found_is_worded_in_velocities(outflow):
    assert "at velocities from −60000 to −3000 km s⁻¹ about z = 1," in outflow.paragraph
    best = outflow.candidates[0]
    ratio = (6.7004 / best.rest_energy) ** 2
    stated = outflow.paragraph.partition("rest frame) or ")[2].split()[0].replace("−", "-")
    assert float(stated) == pytest.approx(299792.458 * (ratio - 1) / (ratio + 1), rel=0.005)
    text = " ".join(str(outflow).split())
    assert "Velocity (km/s) Upper bound" in text
    assert "Could be" not in text  # which would repeat the name, with another error


def test_a_searchs_latex_table_gives_each_measure_once(data):
    search = {"line": "Fe XXVI", "velocity": (-60000, 0), "compute": "p-value", "sims": 100, "max_lines": 1}
    found = so.find_lines(data, "powerlaw", redshift=0.2, seed=1, workers=1, **search)
    assert "from −60000 to 0 km s⁻¹" in found.paragraph  # though the final fit has moved the line
    head = found.to_latex().split("\\hline\n")[1].split(" \\\\")[0].split(" & ")
    assert head[:5] == ["Energy", "Velocity", "Flux", "Rest energy", "Rest EW"]
    assert head[5:] == [r"$\Delta C$", r"$p_\mathrm{global}$", "Accepted"]


def test_show_prints_the_paragraph_and_chosen_columns(outflow, data, cli):
    outflow.save("search.specodds")
    show = "show", "search.specodds"
    assert cli.text(*show, "--paragraph").strip() == outflow.paragraph
    assert cli.text(*show, "--paragraph", "--latex").strip() == outflow.paragraph_latex
    chosen = cli.text(*show, "--latex", "--columns", "energy, velocity_over_c")
    assert chosen.strip() == outflow.to_latex(["energy", "velocity_over_c"])
    assert "Did you mean energy" in cli.refusal(*show, "--latex", "--columns", "enrgy")
    assert "with --latex" in cli.refusal(*show, "--columns", "energy")


def test_intervals_say_what_is_fixed_by_default(data):
    def text(line):
        return str(so.fit(data, f"powerlaw + {line}", workers=1).errors("PhoIndex", method="covariance"))

    assert "by default, zgauss.Redshift = 0" in text("zgauss(LineE=fixed(6.4), Sigma=fixed(0))")
    assert "by default" not in text("zgauss(LineE=fixed(6.4), Sigma=fixed(0), Redshift=0)")


def test_a_legend_has_no_candidate_that_is_not_drawn(data):
    line = "gaussian(LineE=fixed(6.4), Sigma=fixed(0))"
    found = so.find_lines(data, "powerlaw", line=line, kind="absorption", compute="p-value", sims=100, seed=1)
    assert found.candidates[0].delta_statistic == 0
    assert "with best candidate" not in found.plot().axes[0].get_legend_handles_labels()[1]


def test_a_marginal_peak_that_something_else_explains_still_leaves_limits(shared):
    quasar = so.load(shared / "chandra-3c186" / "9774.pi").select(1, 7).with_redshift(1.063)
    search = {"line": "Fe XXV+XXVI", "kind": "absorption", "velocity": (-90000, 0), "sims": 300}
    found = so.find_lines(quasar, "powerlaw", compute="p-value,limits", seed=1, workers=1, **search)
    assert (found.finding, found.trusted) == ("marginal", False)
    assert "The feature at 3.61 keV (7.45 keV in the rest frame) is not established" in found.paragraph
    assert "The 90% upper limit" in found.paragraph.partition("We therefore make no claim")[2]


def test_peaks_that_are_left_at_the_limit_are_not_said_to_allow_for_the_last_line(data):
    found = so.find_lines(data, "powerlaw", compute="p-value", sims=200, max_lines=1, seed=1, workers=1)
    for text in " ".join(str(found).split()), found.to_latex():
        assert "the remaining peaks do not allow for its last line" in text
