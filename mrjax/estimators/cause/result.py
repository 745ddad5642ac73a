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
from mrjax.core.estimate import Estimate, format_p_value
from mrjax.core.options import Level, checked
from mrjax.estimators.cause.grid import Marginal
from mrjax.estimators.cause.nuisance import CauseNuisance

COMPARED = (("null", "sharing"), ("null", "causal"), ("sharing", "causal"))
MEANING = (
    "The estimate, its 95% credible interval and p_value assume the causal model. CAUSE's test is "
    "elpd_p_value: whether that model predicts better than a shared factor alone."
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
    """`beta` and `se` are θ's posterior median and SD in the causal model.

    As for any Bayesian method, `ci` is the credible interval and `p_value` twice the smaller
    posterior tail. Both assume that model; CAUSE's test of it is `elpd_p_value`.
    """

    @property
    def elpd_p_value(self) -> Array:
        """One-sided, for the causal model predicting better than the sharing model."""
        return 10 ** -self.details.comparison.neg_log10_p[..., -1]

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of `fit`, and CAUSE's test: `elpd_z`, `elpd_p_value`, `elpd_neg_log10_p`."""
        table, test = super().to_frame(level), self.details.comparison
        return table.drop(columns="status").assign(
            elpd_z=np.ravel(test.z[..., -1]),
            elpd_p_value=np.ravel(self.elpd_p_value),
            elpd_neg_log10_p=np.ravel(test.neg_log10_p[..., -1]),
            status=table["status"],
        )

    def _caption(self) -> str:
        return MEANING

    def __repr__(self) -> str:
        text = super().__repr__().replace("Estimate", "Cause", 1)
        if ", p=" not in text:  # a batch, a failure or a trace
            return text
        test = format_p_value(float(self.details.comparison.neg_log10_p[-1]))
        return text.replace(", n_snps=", f", one-sided ELPD p={test}, n_snps=")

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
