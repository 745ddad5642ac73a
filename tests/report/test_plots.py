"""Each plot draws the numbers that it claims to."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mrjax as mr
from mrjax.report import plots


def table(count):
    rng = np.random.default_rng(1)
    bx = rng.uniform(0.03, 0.1, count) * rng.choice([-1, 1], count)
    sy = rng.uniform(0.005, 0.01, count)
    by = 0.3 * bx + sy * rng.normal(size=count)
    by[:2] += 0.1 * np.sign(bx[:2])
    names = [f"rs{row}" for row in range(count)]
    return pd.DataFrame({"SNP": names, "bx": bx, "sx": 0.003, "by": by, "sy": sy, "n": 1e5})


def results(**estimates):
    beta = np.array(list(estimates.values()))
    return pd.DataFrame(
        {"method": list(estimates), "beta": beta, "ci_low": beta - 0.1, "ci_high": beta + 0.1}
    )


def axes():
    return Figure().subplots()


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def regress(t):
    """IVW's slope and standard error by least squares."""
    x, y = (t["bx"] / t["sy"]).to_numpy(), (t["by"] / t["sy"]).to_numpy()
    (slope,), (q,), *_ = np.linalg.lstsq(x[:, None], y)
    return slope, np.sqrt(max(q / (len(t) - 1), 1) / (x @ x))


DATA = table(10)


def test_scatter_orients_the_snps_and_gives_only_egger_an_intercept():
    x, y = abs(DATA["bx"]), np.sign(DATA["bx"]) * DATA["by"]
    slope, intercept = np.polyfit(x, y, 1, w=1 / DATA["sy"])
    left_out = pd.concat([DATA, table(11)[-1:]]).assign(mr_keep=[True] * 10 + [False])
    ax = axes()

    assert plots.scatter(left_out, results(ivw=0.4, egger=slope, cml=np.nan), ax=ax) is ax

    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[x, y])
    drawn = {line.get_label(): np.polyfit(*line.get_data(), 1) for line in ax.lines[2:]}
    assert list(drawn) == ["IVW", "MR-Egger"]
    np.testing.assert_allclose(list(drawn.values()), [[0.4, 0], [slope, intercept]], atol=1e-12)


def test_the_forest_shows_odds_ratios_and_failed_methods():
    ax = plots.forest(results(ivw=np.log(2), cml=np.nan), odds_ratio=True, ax=axes())

    assert (names(ax), ax.get_xscale()) == (["IVW", "cML"], "log")
    assert [text.get_text() for text in ax.texts] == ["2.00 (1.81 to 2.21)", "no estimate"]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(2)
    assert ax.get_xlim()[0] < 1


def test_the_snp_forest_and_funnel_show_each_wald_ratio():
    ratios = (DATA["by"] / DATA["bx"]).set_axis(DATA["SNP"])

    forest = plots.snp_forest(DATA, results(ivw=0.4), ax=axes())
    funnel = plots.funnel(DATA, ax=axes())

    assert names(forest) == [*ratios.sort_values(ascending=False).index, "IVW"]
    np.testing.assert_allclose(forest.lines[0].get_xdata(), ratios[names(forest)[:-1]])
    precision = abs(DATA["bx"]) / DATA["sy"]
    np.testing.assert_allclose(funnel.lines[0].get_xydata(), np.c_[ratios, precision])


@pytest.mark.parametrize("count", [10, 3000])
def test_leave_one_out_equals_refitting(count):
    data = table(count)

    ax = plots.leave_one_out(data, ax=axes())

    *snps, _ = names(ax)
    assert len(snps) == min(count, 40)
    assert {"rs0", "rs1"} <= set(snps)
    for snp, segment in zip(snps, ax.collections[0].get_segments(), strict=True):
        interval = stats.norm(*regress(data[data["SNP"] != snp])).interval(0.95)
        np.testing.assert_allclose(segment[:, 0], interval)


def test_the_qq_plot_names_the_outliers_of_the_chosen_method():
    ax = plots.residual_qq(DATA, results(ivw=0.6, raps=0.3), method="raps", ax=axes())

    errors = np.sign(DATA["bx"]) * (DATA["by"] - 0.3 * DATA["bx"])
    expected = np.sort(errors / np.sqrt(DATA["sy"] ** 2 + 0.3**2 * 0.003**2))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert {line.split(":")[0] for line in ax.texts[0].get_text().split("\n")[1:]} == {"rs0", "rs1"}


def test_the_bic_path_matches_a_grid_search():
    _, bx, sx, by, sy, _ = (DATA[column].to_numpy() for column in DATA)
    slopes = np.linspace(0, 2, 40_001)[:, None]
    squares = np.sort((by - slopes * bx) ** 2 / (sy**2 + slopes**2 * sx**2))
    bic = squares.cumsum(axis=1).min(axis=0)[:0:-1] + np.log(1e5) * np.arange(9)

    ax = plots.bic_path(DATA, ax=axes())

    np.testing.assert_allclose(ax.lines[0].get_ydata(), bic, atol=1e-3)
    assert list(ax.lines[1].get_xdata()) == [2]
    with pytest.raises(mr.InputError, match="sample size"):
        plots.bic_path(DATA.drop(columns="n"), ax=axes())


def test_names_are_drawn_as_text_and_a_direction_may_be_empty():
    name = r"$\nonsense^$"
    data, fits = DATA.assign(SNP=DATA["SNP"] + name), results(**{name: 0.3})
    figure = Figure()
    first, second, third, fourth = figure.subplots(1, 4)

    plots.directions(data, None, fits, first=name, axes=(first, second))
    plots.snp_forest(data, fits, ax=third)
    plots.residual_qq(data, fits, ax=fourth)
    figure.savefig(page := io.StringIO(), format="svg")  # maths would fail to parse here

    assert "No instruments" in page.getvalue()
    assert first.get_xlabel() == r"SNP effect on \$\nonsense^\$"


def test_the_wrong_kind_of_argument_is_refused_with_the_remedy():
    estimate = mr.Estimate(0.3, 0.1, 10, details=None)

    with pytest.raises(mr.InputError, match="read_harmonised"):
        plots.scatter("table.csv", ax=axes())
    for plot, *arguments in [(plots.scatter, DATA), (plots.snp_forest, DATA), (plots.forest,)]:
        with pytest.raises(mr.InputError, match=r"table from mrjax\.fit"):
            plot(*arguments, estimate, ax=axes())


def test_thousands_of_snps_keep_a_plot_small():
    ax = plots.snp_forest(table(5000), ax=axes())

    assert names(ax) == ["5,000 SNPs"]
    assert len(ax.lines[0].get_xdata()) == 5000
    assert ax.lines[0].get_rasterized()
