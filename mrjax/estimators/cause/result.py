"""What `cause` returns."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.special import log_ndtr

from mrjax.core.checks import InputError
from mrjax.core.estimate import Estimate
from mrjax.core.options import Level, checked
from mrjax.estimators.cause.grid import Marginal
from mrjax.estimators.cause.nuisance import CauseNuisance

COMPARED = (("null", "sharing"), ("null", "causal"), ("sharing", "causal"))
MEANING = (
    "The estimate and its 95% credible interval assume the causal model. The one-sided p-value "
    "tests whether that model predicts better than a shared factor alone."
)


class Model(NamedTuple):
    """One model's posterior. Arrays have a value for each row, which is 0 unless it is selected."""

    theta: Marginal | None
    eta: Marginal | None
    q: Marginal | None
    elpd: Array  # log p(the SNP's two z-scores | the other SNPs)
    shared: Array  # P(Z = 1), that the SNP acts through the shared factor


class Comparison(NamedTuple):
    """For each pair in COMPARED, Σ elpd of the first less the second, and its standard error."""

    delta: Array
    se: Array

    @property
    def z(self) -> Array:
        return self.delta / self.se

    @property
    def neg_log10_p(self) -> Array:
        """Of the one-sided p = Φ(z)."""
        return jnp.abs(log_ndtr(self.z)) / math.log(10)


class CauseDetails(NamedTuple):
    null: Model
    sharing: Model
    causal: Model
    comparison: Comparison
    selected: Array
    prior_sd: Array
    nuisance: CauseNuisance


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Cause(Estimate[CauseDetails]):
    """`beta`, `se` and `ci` are θ's posterior median, SD and credible interval in the causal model.

    The p-value is CAUSE's own: one-sided, for the causal model predicting better than the sharing
    model. It is stricter than asking whether the interval holds 0.
    """

    @property
    def _is_credible(self) -> bool:
        return True

    @property
    def neg_log10_p(self) -> Array:
        return self.details.comparison.neg_log10_p[..., -1]

    @property
    def p_value(self) -> Array:
        return 10**-self.neg_log10_p

    def ci(self, level: Array | float = 0.95) -> tuple[Array, Array]:
        assert self.details.causal.theta is not None
        return self.details.causal.theta.interval(checked("level", Level, level))

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of `fit`, and before the p-value `elpd_z`, the statistic that it is from."""
        table, z = super().to_frame(level), np.ravel(self.details.comparison.z[..., -1])
        table.insert(list(table).index("p_value"), "elpd_z", z)
        return table

    def _caption(self) -> str:
        return MEANING

    def __repr__(self) -> str:
        text = super().__repr__().replace("Estimate", "Cause", 1)
        return text.replace(" CI ", " credible interval ").replace(" p=", " one-sided ELPD p=")

    def posteriors(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter of the sharing and causal models."""
        self._require_one()
        level = checked("level", Level, level)
        rows = [
            (model, name, *map(float, (own.median, own.mean, own.sd, *own.interval(level))))
            for model in ("sharing", "causal")
            for name in ("theta", "eta", "q")
            if (own := getattr(getattr(self.details, model), name)) is not None
        ]
        return pd.DataFrame(
            rows, columns=["model", "parameter", "median", "mean", "sd", "ci_low", "ci_high"]
        )

    def comparisons(self) -> pd.DataFrame:
        """A row for each pair of models; a small p-value favours the second."""
        self._require_one()
        test = self.details.comparison
        columns = np.array([test.delta, test.se, test.z, 10**-test.neg_log10_p, test.neg_log10_p])
        numbers = pd.DataFrame(
            columns.T, columns=["delta_elpd", "se", "z", "p_value", "neg_log10_p"]
        )
        return pd.DataFrame(COMPARED, columns=["first", "second"]).join(numbers)

    def _require_one(self) -> None:
        if jnp.ndim(self.beta):
            raise InputError("This table is of one fit; a batch has its numbers in `details`.")
