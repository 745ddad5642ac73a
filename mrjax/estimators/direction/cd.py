"""The causal-direction estimators of κ, the slope between correlations (Xue and Pan 2020, 2022).

Each takes data that are already on the correlation scale.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.solver import dispersion_equation, implicit, newton
from mrjax.estimators.egger import off_line, oriented, weighted_line
from mrjax.estimators.ivw import IVWDetails, ivw


class CDEggerDetails(NamedTuple):
    intercept: Estimate[None]
    tau2: Array  # the variance of the direct effects
    q: Array  # Σ e²/(sy² + τ²), on m − 2 degrees of freedom


def cd_ratio(data: SummaryData) -> Estimate[IVWDetails]:
    """Fixed-effect IVW with second-order weights. Assumes that every SNP is valid."""
    return ivw(data, model="fixed", weights="second_order")


@estimator(min_snps=3, needs_ratios=True)
def cd_egger(data: SummaryData, *, orient: bool = True) -> Estimate[CDEggerDetails]:
    """Maximum likelihood for ry = α + κ rx + e, with e ~ N(0, sy² + τ²).

    Alleles are coded so that rx > 0. Without `orient` they stay as given, as in the papers, and the
    result depends on that arbitrary coding. Assumes InSIDE and negligible sx.
    """
    x, _, y, sy = data.effects
    if orient:
        x, y = oriented(data)
    unit = jax.lax.stop_gradient(data.mean(sy**2))

    def fit(log_inflation: Array) -> tuple[Estimate[Estimate[None]], Array, Array]:
        variance = sy**2 + unit * jnp.expm1(log_inflation)
        line = weighted_line(data, x, y, 1 / variance)
        return line, off_line(line, x, y) ** 2 / variance, unit / variance

    def equation(at: Array) -> Array:
        """The score for τ²."""
        _, squares, weight = fit(at[0])
        return dispersion_equation(data.sum(weight * squares) / data.sum(weight), at)

    root = newton(equation, jnp.zeros(1, x.dtype), lower=(0,))
    log_inflation = implicit(equation, root.x)[0]
    line, squares, _ = fit(log_inflation)
    details = CDEggerDetails(line.details, unit * jnp.expm1(log_inflation), data.sum(squares))
    status = first_failure(line.status, Status.NOT_CONVERGED.unless(root.converged))
    return Estimate(line.beta, line.se, data.n_snps, details, status)
