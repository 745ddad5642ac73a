"""Each SNP's influence on an estimate, from one gradient."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.analysis.fit import Choice
from mrjax.analysis.sensitivity.subject import Fits, Floats, Mask, Source, Subject
from mrjax.core.checks import EFFECTS, MAX_TABLE_ROWS
from mrjax.core.options import Count, checked

PROBES = 16

_GAIN = 0.75  # the share of the squared error that a further path must get below
_EXACT = 1e-6
_RIDGE = 1e-10  # some estimators take a singular LD matrix


def influence(
    estimator: Choice, data: Source, *, refits: int = PROBES, **options: Any
) -> pd.DataFrame:
    """What each SNP does to the estimate of `estimator(data, **options)`; a row for each SNP.

    The columns d_beta_exposure, d_se_exposure, d_beta_outcome and d_se_outcome are the estimate's
    exact derivatives in the SNP's four numbers. `change` predicts from them how the estimate would
    move without the SNP, as `fading` explains, and `shift` is that in standard errors.
    `exact_change` is the true move, for the `refits` SNPs on which the prediction was calibrated.
    """
    count = checked("refits", Annotated[int, Count(2, MAX_TABLE_ROWS)], refits)
    return influence_on(Subject(estimator, data, options), count)


def influence_on(subject: Subject, refits: int = PROBES) -> pd.DataFrame:
    whole, slopes = subject.whole, subject.derivatives()
    paths = fading(subject, subject.everything, whole, slopes)
    calibration = Calibration.of(subject, paths, refits)
    change, exact = calibration.predict(paths)[0], np.full(len(subject.by), np.nan)
    exact[calibration.rows] = calibration.exact[0]
    failed = np.isnan(calibration.exact[0])
    change[subject.everything if failed.all() else calibration.rows[failed]] = np.nan
    columns = {f"d_{field}": slope for field, slope in zip(EFFECTS, slopes[0], strict=True)}
    return subject.table(**columns, change=change, shift=change / whole.se, exact_change=exact)


def fading(subject: Subject, kept: Mask, fit: Fits, slopes: Floats) -> Floats:
    """Forecasts of how (beta, se) change without each kept SNP, of shape (2, paths, kept SNPs).

    A mask has no derivative, but a SNP can be faded out smoothly. With r = by − θ bx:

        slide it along the line to bx = 0    −bx (∂/∂bx + θ ∂/∂by)    for robust losses
        move it onto the line                −r ∂/∂by                 for linear estimators
        widen its standard errors            (sx ∂/∂sx + sy ∂/∂sy)/2  for weighted medians and modes

    Dividing by 1 − h, with the leverage h = bx ∂θ/∂by, makes each exact for IVW. Taking bx and r
    about their means makes them exact for Egger, and given the other SNPs, exact under LD.
    An unweighted median has no gradient in most SNPs; there only the side of the line counts, and
    every SNP adds alike to the standard error.
    """
    bx, sx, by, sy = (x[kept] for x in (subject.bx, subject.sx, subject.by, subject.sy))
    d_bx, d_sx, d_by, d_sy = slopes[..., kept].swapaxes(0, 1)
    weigh, precision = _precision(sy, None if subject.ld is None else subject.ld[kept][:, kept])
    residual, ones = by - fit.beta * bx, np.where(bx < 0, -1.0, 1.0)
    share = weigh(ones) / (ones @ weigh(ones))

    widening = (sx * d_sx + sy * d_sy) / 2
    paths = [widening, np.array([-np.sign(residual * bx), np.ones_like(bx)])]
    for intercept in (0, 1):
        x, r = (weigh(v - intercept * ones * (share @ v)) / precision for v in (bx, residual))
        leverage = x * d_by[0] + intercept * share * weigh(ones) / precision
        rest = np.clip(1 - leverage, 1e-12, None)
        paths += [-x * (d_bx + fit.beta * d_by) / rest, -r * d_by / rest, widening / rest]
    return np.asarray(np.nan_to_num(np.stack(paths, axis=1), posinf=0, neginf=0))


class Calibration(NamedTuple):
    """Which paths of `fading` mimic removal for this estimator, and on what scale."""

    weights: Floats  # of each path, for beta and for se
    rows: NDArray[np.intp]  # the SNPs that were left out to find them
    exact: Floats  # the changes in beta and se without each

    @classmethod
    def of(cls, subject: Subject, paths: Floats, refits: int) -> "Calibration":
        """By least squares, on refits without the SNPs that the paths in turn rank highest."""
        subject.require_masking()
        ranked = np.argsort(-np.abs(np.delete(paths[0], 1, axis=0)), kind="stable")[:, :refits]
        rows = pd.unique(ranked.T.ravel())[:refits]
        fits = subject.refit([np.arange(len(subject.by)) != row for row in rows])
        exact = np.array([fits.beta - subject.whole.beta, fits.se - subject.whole.se])
        known = np.isfinite(fits.beta)
        weights = [_blend(x[:, rows[known]], y[known]) for x, y in zip(paths, exact, strict=True)]
        return cls(np.array(weights), rows, exact)

    def predict(self, paths: Floats) -> Floats:
        return np.asarray(np.einsum("op,ops->os", self.weights, paths))


def _blend(paths: Floats, exact: Floats) -> Floats:
    """Weights that are not negative, for as few paths as come about as close as any to `exact`."""
    weights, error = np.zeros(len(paths)), np.sum(exact**2)
    for _ in range(1 + min(len(exact) // 6, 2)):
        chosen, wanted = np.flatnonzero(weights), _GAIN * error if weights.any() else error
        for path in np.flatnonzero(weights == 0):
            trial, used = np.zeros(len(paths)), [*chosen, path]
            trial[used] = np.linalg.lstsq(paths[used].T, exact, rcond=None)[0]
            miss = np.sum((trial @ paths - exact) ** 2)
            if (trial >= 0).all() and miss < wanted:
                weights, error, wanted = trial, miss, miss
        if error <= _EXACT * (exact @ exact):
            break
    return weights


def _precision(sy: Floats, ld: Floats | None) -> tuple[Callable[[Floats], Floats], Floats]:
    """Multiplication by the inverse covariance of the outcome effects, and its diagonal."""
    if ld is None:
        return lambda values: values / sy**2, sy**-2.0
    inverse = np.linalg.inv(ld + _RIDGE * np.eye(len(ld))) / np.outer(sy, sy)
    return lambda values: inverse @ values, np.diag(inverse)
