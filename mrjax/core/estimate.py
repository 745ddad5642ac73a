"""Estimate: what every estimator returns."""

import math
from dataclasses import dataclass
from enum import IntEnum, unique
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.cache import quick_jit
from mrjax.core.checks import InputError
from mrjax.core.data import is_traced
from mrjax.core.display import Tabular, frame_of
from mrjax.core.profile import PosteriorProfile, Profile
from mrjax.core.tails import critical_value, log_p_value

Details = TypeVar("Details", covariant=True)

NUMBERS = ("beta", "se", "ci_low", "ci_high", "p_value", "neg_log10_p")


@unique
class Status(IntEnum):
    """How a fit ended. Anything but OK comes with NaN for the results."""

    OK = 0
    INVALID_INPUT = 1
    TOO_FEW_SNPS = 2
    NO_SAMPLE_SIZE = 3
    NOT_IDENTIFIED = 4
    NOT_CONVERGED = 5
    TOO_MANY_SNPS = 6
    SINGULAR_LD = 7
    LD_MISMATCH = 8
    TOO_FEW_PEOPLE = 9
    NO_COMMON_SUPPORT = 10
    NOT_BINARY = 11
    PRESELECTED = 12
    NO_ROOT = 13
    USES_MASKED_ROWS = 14

    @property
    def words(self) -> str:
        return _WORDS[self]

    def unless(self, condition: Array) -> Array:
        """OK where `condition` holds, and this status elsewhere."""
        return jnp.where(condition, Status.OK.value, self.value)


def first_failure(*statuses: Array | int) -> Array:
    """The first status that is not OK, or else OK."""
    return reduce(lambda a, b: jnp.where(a != 0, a, b), map(jnp.asarray, statuses))


def in_words(statuses: Any) -> Any:
    """The words of one status, or an array of them for a batch."""
    words = np.empty(max(Status) + 1, object)
    words[list(_WORDS)] = list(_WORDS.values())
    return words[np.asarray(statuses)]


_WORDS = {
    Status.OK: "ok",
    Status.INVALID_INPUT: "invalid input: a value is not finite or a standard error not positive",
    Status.TOO_FEW_SNPS: "too few SNPs",
    Status.NO_SAMPLE_SIZE: "no sample size",
    Status.NOT_IDENTIFIED: "not identified: the SNPs are too weak, too alike, or at odds",
    Status.NOT_CONVERGED: "the solver did not converge",
    Status.TOO_MANY_SNPS: "more instruments than max_instruments",
    Status.SINGULAR_LD: "the LD matrix is not positive definite: prune the SNPs or use pc_ivw",
    Status.LD_MISMATCH: "the effects are impossible under this LD matrix and sample size",
    Status.TOO_FEW_PEOPLE: "too few people for so many instruments and covariates",
    Status.NO_COMMON_SUPPORT: "too few people have a match in the other sample",
    Status.NOT_BINARY: "the instrument and the exposure must both be coded 0 or 1",
    Status.PRESELECTED: "every SNP is already significant; give those of any exposure p-value",
    Status.NO_ROOT: "no smooth root or peak at any finite effect: check for NaN, jumps and signs",
    Status.USES_MASKED_ROWS: "masked rows enter a sum or median: use data.sum or data.included",
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Tabular, Generic[Details]):
    """A causal effect per unit of exposure, with its standard error; a pytree.

    The p-value and the interval both refer beta/se to the t distribution on `df` degrees of
    freedom, or to the normal if `df` is None or infinite. If there is a `profile`, both come from
    that statistic instead: a likelihood ratio, or for a Bayesian method the one that gives the
    equal-tailed credible interval and twice the smaller posterior tail. `status` is a `Status`
    code, 0 for success.
    """

    beta: Array
    se: Array
    n_snps: Array
    details: Details
    status: Array | int = 0
    df: Array | None = None
    profile: Profile | None = None

    @property
    def neg_log10_p(self) -> Array:
        """−log10 of the p-value, exact where the p-value itself underflows."""
        return jnp.asarray(_test(self.beta, self.se, self.df, self.profile)[1])

    @property
    def p_value(self) -> Array:
        """The two-sided p-value for no effect."""
        return jnp.asarray(_test(self.beta, self.se, self.df, self.profile)[0])

    def ci(self, level: Array | float = 0.95) -> tuple[Array, Array]:
        """The lower and upper confidence limits, or credible limits; see also `confidence_set`."""
        if not is_traced(level) and not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, as in 0.95; got {level}.")
        low, high = _interval(self.beta, self.se, self.df, self.profile, level)
        return low, high

    def confidence_set(self, level: float = 0.95) -> list[tuple[float, float]]:
        """One fit's confidence set. With a `profile` it may be in pieces, which `ci` spans."""
        if jnp.ndim(self.beta):
            raise InputError("confidence_set takes one fit; for a batch, use ci.")
        low, high = self.ci(level)
        if self.profile is None or self.status != Status.OK:
            return [(float(low), float(high))]
        return self.profile.intervals(float(critical_value(level)) ** 2)

    def numbers(self, level: float = 0.95) -> tuple[Array, ...]:
        """beta, se, the two confidence limits, the p-value and its −log10."""
        return self.beta, self.se, *self.ci(level), self.p_value, self.neg_log10_p

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of `fit`, with a row for each member of a batch and for each exposure."""
        columns = {"n_snps": self.n_snps} | dict(zip(NUMBERS, self.numbers(level), strict=True))
        axes = ["exposure"] if np.ndim(self.beta) > np.ndim(self.n_snps) else []
        return frame_of(columns | {"status": in_words(self.status)}, np.shape(self.beta), axes)

    @property
    def _is_credible(self) -> bool:
        return isinstance(self.profile, PosteriorProfile)

    def _caption(self) -> str:
        return f"Estimate, with its 95% {'credible ' * self._is_credible}interval"

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.beta, jax.Array | np.ndarray):
            return f"Estimate(beta={self.beta!r}, se={self.se!r})"
        if self.beta.ndim:
            show = partial(np.array2string, precision=4, threshold=6, separator=", ")
            beta, se = show(np.asarray(self.beta)), show(np.asarray(self.se))
            failed = np.count_nonzero(self.status)
            return f"Estimate(shape={self.beta.shape}, beta={beta}, se={se}, failed={failed})"
        if self.status != Status.OK:
            return f"Estimate(n_snps={self.n_snps}, failed: {in_words(self.status)})"
        (low, high), kind = self.ci(), "credible interval" if self._is_credible else "CI"
        return (
            f"Estimate(beta={self.beta:.4g}, se={self.se:.4g}, 95% {kind} {low:.4g} to {high:.4g}, "
            f"p={format_p_value(float(self.neg_log10_p))}, n_snps={self.n_snps})"
        )


def format_p_value(neg_log10_p: float) -> str:
    """A p-value to three digits, however small."""
    if not 300 < neg_log10_p < math.inf:
        return f"{10**-neg_log10_p:.3g}"
    shift = math.floor(neg_log10_p)
    digits, exponent = f"{10 ** (shift - neg_log10_p):.2e}".split("e")
    return f"{digits}e{int(exponent) - shift}"


@quick_jit
def _test(beta: Array, se: Array, df: Array | None, profile: Profile | None) -> tuple[Array, Array]:
    log_p = log_p_value(beta / se if profile is None else jnp.sqrt(profile.at_zero), df)
    return jnp.exp(log_p), jnp.abs(log_p) / math.log(10)


@quick_jit
def _interval(
    beta: Array, se: Array, df: Array | None, profile: Profile | None, level: Any
) -> tuple[Array, Array]:
    critical = critical_value(level, df).astype(se.dtype)
    if profile is not None:
        return profile.limits(critical**2)
    return beta - critical * se, beta + critical * se
