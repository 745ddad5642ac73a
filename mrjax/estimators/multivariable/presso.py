"""MR-PRESSO for several exposures (Verbanck et al. 2018)."""

from typing import Literal

import jax.numpy as jnp

from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import mv_estimator
from mrjax.core.options import Level
from mrjax.core.resampling import Draws, Key
from mrjax.estimators.multivariable.regression import ivw_of
from mrjax.estimators.presso import PressoTests, presso_tests


@mv_estimator(spare_snps=3, needs_errors=True)
def mv_presso(
    data: MultiData,
    *,
    draws: Draws = 1000,
    level: Level = 0.05,
    floor: bool = True,
    distribution: Literal["t", "normal"] = "t",
    key: Key = None,
) -> Estimate[PressoTests]:
    """`mv_ivw` without the outliers that `presso`'s tests find (Verbanck et al. 2018).

    SNP j's leave-one-out residual has variance sy² + Σ θ₋j² sx², so the exposures' errors are taken
    to be independent. Assumes that most SNPs are valid; the standard error ignores the selection.
    """
    assert data.se_exposure is not None
    bx, sx = data.beta_exposure.T, data.se_exposure.T
    tests = presso_tests(data.exposure(0), bx, sx, draws, level, key)
    fit = ivw_of(data, data.included & ~tests.snps.outlier, floor, distribution)
    status = first_failure(Status.NOT_IDENTIFIED.unless(jnp.isfinite(tests.rss)), fit.status)
    return Estimate(fit.beta, fit.se, data.n_snps, tests, status, fit.df)
