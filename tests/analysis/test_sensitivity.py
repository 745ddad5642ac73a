"""Influence, overturning and curves, against NumPy, closed forms and every subset."""

import io
import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import mrjax as mr
from tests.helpers import arrays, member, padded, simulate

FIELDS = ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
CRITICAL = stats.norm.isf(0.025)
DATA = simulate(3, 30, invalid=0.1, tau=0.008)
MEDIAN = partial(mr.weighted_median, draws=20)


def ivw(bx, _, by, sy, ld=None):
    """The estimate and its z-score."""
    x, y = bx / sy, by / sy
    weight = np.eye(len(x)) if ld is None else np.linalg.inv(ld)
    beta, information = x @ weight @ y / (x @ weight @ x), x @ weight @ x
    q = (y - beta * x) @ weight @ (y - beta * x)
    return beta, beta * np.sqrt(information / max(1, q / max(len(x) - 1, 1)))


def egger(bx, _, by, sy):
    return np.polyfit(np.abs(bx), by * np.sign(bx), 1, w=1 / sy)


def median(bx, sx, by, sy):
    ratios, weights = by / bx, 1 / (sy**2 / bx**2 + by**2 * sx**2 / bx**4)
    ratios, weights = np.sort(ratios), weights[np.argsort(ratios)] / weights.sum()
    return [np.interp(0.5, np.cumsum(weights) - weights / 2, ratios)]


def without(fit, data, rows):
    return fit(*(np.delete(column, list(rows)) for column in arrays(data)))


def each_change(fit, data):
    whole = without(fit, data, [])[0]
    return np.array([without(fit, data, [row])[0] - whole for row in range(data.n_snps)])


def explained(predicted, exact):
    return 1 - np.sum((predicted - exact) ** 2) / np.sum(exact**2)


def power_weighted(data, power=1.0):
    """A user's estimator, which knows nothing of NaN padding."""
    bx, _, by, sy = data.effects
    weight = jnp.sign(bx) * (bx**2 + ~data.included) ** (power / 2) / sy**2
    total = data.sum(weight * bx)
    se = jnp.sqrt(data.sum((weight * sy) ** 2)) / total
    return mr.Estimate(data.sum(weight * by) / total, se, data.n_snps, None)


@pytest.mark.parametrize(("name", "fit"), [("ivw", ivw), ("egger", egger)])
def test_influence_on_a_regression_is_exact(name, fit):
    table, effects = mr.influence(name, DATA), np.array(arrays(DATA))

    assert_allclose(table["change"], each_change(fit, DATA), rtol=1e-6)
    assert_allclose(table["exact_change"].dropna(), table.dropna()["change"], rtol=1e-6)
    assert table["exact_change"].count() == 16
    for field, row in itertools.product(range(4), range(0, 30, 7)):
        step = np.zeros_like(effects)
        step[field, row] = 1e-7
        slope = (fit(*effects + step)[0] - fit(*effects - step)[0]) / 2e-7
        assert table[f"d_{FIELDS[field]}"][row] == pytest.approx(slope, rel=1e-5, abs=1e-8)


def test_influence_on_raps_matches_differences_and_sees_the_pull_of_outliers():
    data = padded(DATA, 64)
    table, whole = mr.influence(mr.raps, data), mr.raps(data)
    masks = np.asarray(data.mask) & ~np.eye(64, dtype=bool)[:30]
    exact = np.array([mr.raps(data.replace(mask=mask)).beta - whole.beta for mask in masks])
    step = 1e-8 * np.random.default_rng(0).normal(size=64)

    assert explained(table["change"], exact) > 0.95
    assert explained(*np.c_[table["change"], exact][table["exact_change"].isna()].T) > 0.9
    assert_allclose(table["shift"] * float(whole.se), table["change"])
    for field in FIELDS:
        up, down = (mr.raps(data.replace(**{field: vars(data)[field] + s})) for s in (step, -step))
        assert_allclose(table[f"d_{field}"] @ step[:30], (up.beta - down.beta) / 2, rtol=1e-5)


def test_correlated_snps_are_removed_and_moved_together():
    data, ld = simulate(1, 12), 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))
    beta, _ = ivw(*arrays(data), ld)
    others = [np.delete(range(12), row) for row in range(12)]
    exact = [ivw(*np.array(arrays(data))[:, rows], ld[np.ix_(rows, rows)])[0] for rows in others]
    x = np.asarray(data.beta_exposure / data.se_outcome)

    assert_allclose(mr.influence("ivw", data, ld=ld, refits=4)["change"] + beta, exact, rtol=1e-6)
    found = mr.smallest_pleiotropy("ivw", data, ld=ld, overturn="sign")
    assert found.size == pytest.approx(beta * np.sqrt(x @ np.linalg.solve(ld, x)), rel=1e-5)


def nearest_overturning(data):
    """IVW's z-score is z/max(1, ρ/√df), in the parts z and ρ of by/sy along bx/sy and across it."""
    bx, _, by, sy = arrays(data)
    z = abs(bx / sy @ (by / sy)) / np.linalg.norm(bx / sy)
    rho, slope = np.sqrt(np.sum((by / sy) ** 2) - z**2), CRITICAL / np.sqrt(len(bx) - 1)
    if z > max(CRITICAL, slope * rho):
        return z, min(z - CRITICAL, (z - slope * rho) / np.hypot(1, slope))

    def distance(across):
        return np.hypot(max(max(CRITICAL, slope * across) - z, 0), across - rho)

    return z, optimize.minimize_scalar(distance, bounds=(0, rho), options={"xatol": 1e-10}).fun


@pytest.mark.parametrize(("effect", "tau"), list(itertools.product([0, -0.07, 0.4], [0, 0.01])))
@pytest.mark.parametrize("snps", [3, 25])
def test_the_smallest_pleiotropy_for_ivw_is_the_closed_form(snps, effect, tau):
    data = simulate(snps, snps, effect, tau=tau)
    (bx, sx, by, sy), (beta, z) = arrays(data), ivw(*arrays(data))
    sign, test = (mr.smallest_pleiotropy("ivw", data, overturn=o) for o in ("sign", "significance"))

    assert_allclose([sign.size, test.size], nearest_overturning(data), rtol=2e-5)
    assert ivw(bx, sx, by - sign.effects["direct_effect"], sy)[0] * beta < 0
    refit = ivw(bx, sx, by - test.effects["direct_effect"], sy)
    assert (abs(refit[1]) > CRITICAL) != (abs(z) > CRITICAL)
    assert test.refit.beta == pytest.approx(refit[0])
    assert test.rms * np.sqrt(snps) == pytest.approx(test.size)


def least_by_brute_force(fit, data, is_overturned, most):
    for size in range(1, most + 1):
        sets = itertools.combinations(range(data.n_snps), size)
        if any(is_overturned(without(fit, data, rows)) for rows in sets):
            return size
    return None


@pytest.mark.parametrize("overturn", ["significance", "sign"])
@pytest.mark.parametrize(("seed", "effect"), [(0, 0), (1, 0.05), (2, 0.15), (3, 0.2), (4, 1)])
def test_the_fewest_removals_for_ivw_are_those_of_brute_force(seed, effect, overturn):
    data = simulate(seed, 10, effect, tau=0.008)
    beta, z = ivw(*arrays(data))

    def is_overturned(fit):
        if overturn == "sign":
            return fit[0] * beta < 0
        return fit[1] * np.sign(z) < CRITICAL if abs(z) > CRITICAL else abs(fit[1]) > CRITICAL

    least = least_by_brute_force(ivw, data, is_overturned, 9)
    proven = mr.fewest_removals("ivw", data, overturn=overturn)
    greedy = mr.fewest_removals("ivw", data, overturn=overturn, refits=0)

    assert (proven.count, proven.is_proven, greedy.at_least) == (least, True, 1)
    assert greedy.is_proven == (greedy.count == 1)
    if least is None:
        assert "There is no set" in repr(proven)
        assert "One may exist" in repr(greedy)
    else:
        assert is_overturned(without(ivw, data, proven.snps.index))
        assert is_overturned(without(ivw, data, greedy.snps.index))
        assert least <= greedy.count <= least + 1


def test_a_long_search_gives_an_upper_bound_that_holds():
    data = simulate(0, 60, 0.2)
    found = mr.fewest_removals("ivw", data, level=0.01)
    z = [without(ivw, data, found.snps.index[:count])[1] for count in found.path["removed"]]

    assert 1 < found.at_least < 24 < found.count
    assert not found.is_proven
    assert "Fewer may be enough; no set of" in repr(found)
    assert_allclose(found.path["beta"] / found.path["se"], z)
    assert z[-1] < stats.norm.isf(0.005) < min(z[:-1])


def test_a_removal_that_overshoots_says_so_and_both_results_show_in_a_notebook():
    columns = ([1, 0.1, 0.1, 0.1, 0.1], 0.01, [0.5, -0.01, -0.011, -0.012, -0.009], 0.005)
    table = pd.DataFrame(dict(zip(FIELDS, columns, strict=True))).assign(SNP=["<b>", *"wxyz"])
    removals, pleiotropy = mr.fewest_removals("ivw", table), mr.smallest_pleiotropy("ivw", table)

    assert "1 of 5 SNPs would make the estimate significant with the other sign" in repr(removals)
    assert "non-significant" in repr(pleiotropy)
    for result in removals, pleiotropy:
        assert repr(result).splitlines()[0] in result._repr_html_()
        assert "<td>&lt;b&gt;</td>" in result._repr_html_()
        assert result.to_frame() is not result.to_frame()


def test_the_snps_that_a_fit_discards_still_count_among_those_to_remove():
    def selecting(data):
        fit = power_weighted(data)
        return mr.Estimate(jnp.abs(fit.beta), fit.se, 1, None)

    found = mr.fewest_removals(selecting, DATA, overturn="sign", refits=0)

    assert (found.found, found.is_proven, found.n_snps) == (False, False, 30)


def test_significance_is_sought_on_the_far_side_of_zero_too():
    def lopsided(data):
        fit = power_weighted(data)
        return mr.Estimate(fit.beta * jnp.where(fit.beta < 0, 4, 1), fit.se, fit.n_snps, None)

    bx, _, by, sy = arrays(DATA)
    slope = ivw(*arrays(DATA))[0] - 0.1 / np.linalg.norm(bx / sy)  # leaves z = 0.1
    found = mr.smallest_pleiotropy(lopsided, DATA.replace(beta_outcome=by - slope * bx))

    assert found.size == pytest.approx(0.1 + CRITICAL / 4, rel=1e-5)


def test_a_median_is_tracked_and_overturned_though_its_gradient_is_sparse():
    small = simulate(5, 9, 0.1, tau=0.008)
    bx, sx, by, sy = arrays(DATA)
    found = mr.smallest_pleiotropy(MEDIAN, DATA, overturn="sign")
    tilt = median(bx, sx, by, sy)[0] * np.linalg.norm(bx / sy)
    least = least_by_brute_force(median, small, lambda fit: fit[0] < 0, 6)

    assert explained(mr.influence(MEDIAN, DATA)["change"], each_change(median, DATA)) > 0.7
    assert median(bx, sx, *(np.array(v) for v in (by - found.effects["direct_effect"], sy)))[0] < 0
    assert found.size < 0.7 * tilt
    assert mr.fewest_removals(MEDIAN, small, overturn="sign").count == least is not None


def test_units_order_alleles_and_padding_change_nothing():
    order, sign = np.random.default_rng(0).permutation(36), np.resize([1, -1, -1], 36)
    other = member(padded(DATA, 36), order)
    bx, sx, by, sy = other.effects
    changed = (bx * sign * 1e5, sx * 1e5, -by * sign / 1e6, sy / 1e6)
    other = other.replace(**dict(zip(FIELDS, changed, strict=True)))
    shifts = mr.influence("egger", other)["shift"].rename(lambda row: order[row]).sort_index()
    removed = mr.fewest_removals("ivw", other).snps.index

    assert_allclose(-shifts, mr.influence("egger", DATA)["shift"], rtol=1e-6)
    assert set(order[removed]) == set(mr.fewest_removals("ivw", DATA).snps.index)
    size = mr.smallest_pleiotropy("ivw", other).size
    assert size == pytest.approx(nearest_overturning(DATA)[1], rel=2e-5)


def test_a_users_function_takes_a_table_with_names_and_excluded_rows():
    table = pd.DataFrame(dict(zip(FIELDS, arrays(DATA), strict=True)))
    table = table.assign(SNP=[f"rs{row}" for row in range(30)], mr_keep=table.index != 4)
    table.loc[4, "beta_outcome"] = np.nan
    kept = mr.SummaryData.from_frame(table)
    found = mr.influence(power_weighted, table)

    assert list(found["SNP"]) == list(table["SNP"].drop(4))
    assert_allclose(found["change"], each_change(ivw, kept), rtol=1e-6)


def test_a_while_loop_is_differentiated_forwards():
    def iterated(data):
        fit = power_weighted(data)
        halfway = lambda state: (state[0] + 1, (state[1] + fit.beta) / 2)  # noqa: E731
        _, beta = jax.lax.while_loop(lambda state: state[0] < 60, halfway, (0, 0.0))
        return mr.Estimate(beta, fit.se, fit.n_snps, None)

    assert_allclose(mr.influence(iterated, DATA)["change"], each_change(ivw, DATA), rtol=1e-6)


def test_a_curve_has_the_fits_and_their_slopes():
    bx, sx, by, sy = arrays(DATA)

    def at(rho):
        weight = 1 / (sy**2 + (by / bx * sx) ** 2 - 2 * rho * by / bx * sx * sy)
        return np.sum(weight * bx * by) / np.sum(weight * bx**2)

    values = [0, -0.3, 0.5]
    curve = mr.sensitivity_curve("ivw", DATA, overlap=values, weights="second_order")

    assert_array_equal(curve["overlap"], values)
    assert_allclose(curve["beta"], list(map(at, values)))
    assert_allclose(curve["slope"], [(at(v + 1e-6) - at(v - 1e-6)) / 2e-6 for v in values], 1e-5)


def test_an_option_that_cannot_be_traced_has_no_slope():
    def branching(data, power=1.0):
        return power_weighted(data, power if power < 2 else 1.0)

    curve = mr.sensitivity_curve(branching, DATA, power=[1, 3])

    assert_allclose(curve["beta"], ivw(*arrays(DATA))[0])
    assert curve["slope"].isna().all()


def unmasked(data):
    return mr.Estimate(jnp.mean(data.beta_outcome / data.beta_exposure), 1.0, data.n_snps, None)


def untraceable(data):
    return mr.Estimate(np.median(data.beta_outcome), 1.0, data.n_snps, None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mr.influence(DATA, "ivw"), "estimator first"),
        (lambda: mr.influence("iwv", DATA), "no method 'iwv'"),
        (lambda: mr.influence("ivw", mr.stack([DATA, DATA])), "one data set"),
        (lambda: mr.influence("egger", simulate(0, 2)), "egger gives no estimate here: too few"),
        (lambda: mr.influence("ivw", DATA, overlap=2.0), "overlap must be"),
        (lambda: mr.influence(untraceable, DATA), "jax.numpy"),
        (lambda: mr.influence(lambda data: data.n_snps, DATA), "must return an mrjax.Estimate"),
        (lambda: mr.fewest_removals(unmasked, DATA), "uses SNPs that are masked"),
        (lambda: mr.fewest_removals("ivw", DATA, level=5), "level must be"),
        (lambda: mr.smallest_pleiotropy("ivw", DATA, overturn="p"), "overturn must be one of"),
        (lambda: mr.sensitivity_curve("ivw", DATA, overlap=0.1), "exactly one option"),
        (lambda: mr.sensitivity_curve("ivw", DATA, overlap=[0, 1.5]), "overlap must be"),
        (lambda: mr.plots.influence(mr.influence("ivw", DATA), most=0), "most must be"),
        (lambda: mr.plots.influence(DATA), "result of mrjax.influence"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(mr.InputError, match=cause):
        call()


def test_plots_draw_the_results():
    figure = Figure()
    bars, effects, path, line = figure.subplots(1, 4)
    table, removals = mr.influence("ivw", DATA), mr.fewest_removals("ivw", DATA)
    pleiotropy = mr.smallest_pleiotropy("ivw", DATA)
    curve = mr.sensitivity_curve("ivw", DATA, overlap=[0.5, 0, 0.2], weights="second_order")

    mr.plots.influence(table, most=3, ax=bars)
    mr.plots.smallest_pleiotropy(pleiotropy, ax=effects)
    mr.plots.fewest_removals(removals, ax=path)
    mr.plots.sensitivity_curve(curve, ax=line)
    figure.savefig(io.BytesIO(), format="svg")

    widths = [abs(bar.get_width()) for bar in bars.patches]
    assert_allclose(sorted(widths), np.sort(np.abs(each_change(ivw, DATA)))[-3:])
    oriented = pleiotropy.effects["direct_effect"] * np.sign(arrays(DATA)[0])
    assert_allclose(effects.lines[0].get_ydata(), oriented)
    assert_allclose(path.lines[0].get_ydata(), removals.path["beta"])
    assert_allclose(line.lines[0].get_ydata(), curve["beta"][[1, 2, 0]])
