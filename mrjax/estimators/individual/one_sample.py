"""Two-stage least squares in one sample."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from mrjax.core.estimate import Estimate
from mrjax.core.sample import Sample
from mrjax.estimators.individual.contract import sample_estimator, trait_of
from mrjax.estimators.individual.regression import regress
from mrjax.estimators.outliers import chi_square_tail


class IVDetails(NamedTuple):
    f: Array  # the first stage's F statistic
    q: Array  # the overidentification statistic, χ²(m − 1) if every instrument is valid
    q_p_value: Array  # 1 for a single instrument
    n_people: Array  # in the sample that has the outcome


@sample_estimator
def tsls(sample: Sample, *, robust: bool = False) -> Estimate[IVDetails]:
    """Two-stage least squares (Basmann 1957; Sargan 1958), with h the fit of x on the instruments.

        θ = Σ y h/Σ x h,   Var θ = Var(y − θx)/Σ h²,   or with `robust`,   Σ h² (y − θx)²/(Σ h²)²

    Covariates are taken out of x, y and h, and both variances allow for their number. `details.q`
    is Sargan's statistic, which takes the error variance as constant.

    Assumes valid instruments and an outcome linear in the exposure; the first stage may be
    non-linear. Weak instruments bias it towards the confounded association.
    """
    fit = regress(sample, trait_of(sample, "exposure"), trait_of(sample, "outcome"))
    x, y = fit.explained.T
    strength = x @ x
    beta = x @ y / strength
    contrast = jnp.stack([-beta, 1])
    misfit = ((y - beta * x) ** 2).sum()
    squares = misfit + contrast @ fit.residual @ contrast
    people = sample.n_people
    df = people - fit.controls - 1

    variance = squares / df / strength
    if robust:
        is_control = jnp.arange(len(fit.root)) < fit.controls
        to_h = fit.coefficients(jnp.where(is_control, 0, fit.projections[:, 0]))
        to_mean = fit.coefficients(jnp.where(is_control, fit.projections @ contrast, 0))
        meat = fit.total(lambda d, t: (((d @ to_h) * (t @ contrast - d @ to_mean)) ** 2).sum())
        variance = meat * people / df / strength**2

    details = iv_details(fit.f_statistic, people * misfit / squares, sample)
    return Estimate(beta, jnp.sqrt(variance), jnp.asarray(len(x)), details, fit.status)


def iv_details(f: Array, q: Array, sample: Sample) -> IVDetails:
    df = sample.shape[-1] - 1
    p_value = chi_square_tail(q, df) if df else jnp.ones_like(q)
    return IVDetails(f, q, p_value, sample.n_people)
