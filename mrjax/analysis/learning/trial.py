"""One estimator on replicates of one design: its error, its coverage, and their gradients."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mrjax.analysis.learning.tunable import Slopes, Tunable, differentiated
from mrjax.analysis.performance import Outcomes, Values
from mrjax.analysis.simulation import Design, chunk_length, chunks
from mrjax.core.batching import batch, on_cpu
from mrjax.estimators.direction.instruments import rows_needed

_MEMORY = 1e9
_CPU_CHUNK_SNPS = 2**11  # with derivatives, fewer fits fill the cache
_BANDWIDTH = 0.15  # in the log of the widening
_LONGEST_PULL = 10  # a replicate's gradient is cut to this many times the 90th percentile


class Trial(NamedTuple):
    """Each field has a row for each replicate."""

    truth: Values
    fits: Slopes

    @property
    def ok(self) -> NDArray[np.bool_]:
        return np.asarray(self.fits.status == 0)

    @property
    def error(self) -> Values:
        return np.asarray(self.fits.beta - self.truth)

    @property
    def needed(self) -> Values:
        """The factor on each interval's width at which it would just reach the truth."""
        return np.asarray(np.maximum(np.abs(self.error) / self.fits.margin, 1e-100))

    def widening(self, coverage: float) -> float:
        """The factor that gives this coverage among the fits that succeeded."""
        return float(np.quantile(self.needed[self.ok], coverage)) if self.ok.any() else 1.0

    def calibration(self, coverage: float) -> float:
        """The factor whose expected coverage on new replicates is this, even from few here."""
        needed = self.needed[self.ok]
        return float(np.quantile(needed, coverage, method="weibull")) if len(needed) else 1.0

    def charged(self, start: "Trial", coverage: float) -> tuple[float, float]:
        """The RMSE and the widening, if a failed fit is as bad as the worst here or at the start.

        Giving up on a replicate can therefore improve neither.
        """
        error, needed = (
            np.where(self.ok, own, np.nanmax([own, first]))
            for own, first in [(self.error**2, start.error**2), (self.needed, start.needed)]
        )
        counted = self.ok | start.ok  # or else a design with many failures could never be covered
        return float(np.sqrt(error.mean())), float(np.quantile(needed[counted], coverage))

    def gradients(self, coverage: float) -> tuple[Values, Values]:
        """Of the log RMSE and the log widening, from the fits that have finite derivatives.

        A quantile moves as the replicates at it do on average, which a kernel picks out.
        """
        fits = self.fits
        usable = self.ok & np.isfinite(fits.beta_slope + fits.margin_slope).all(axis=1)
        usable &= self.error != 0
        if not usable.any():
            return np.zeros(fits.beta_slope.shape[1]), np.zeros(fits.beta_slope.shape[1])
        error, beta_slope = self.error[usable], _tamed(fits.beta_slope[usable])
        margin_slope = _tamed(fits.margin_slope[usable] / fits.margin[usable, None])
        distance = (np.log(self.needed[usable] / self.widening(coverage)) / _BANDWIDTH) ** 2
        near = np.exp((distance.min() - distance) / 2)
        of_widening = (near / error) @ beta_slope - near @ margin_slope
        return error @ beta_slope / (error @ error), of_widening / near.sum()

    def outcomes(self, widening: float = 1.0) -> Outcomes:
        beta, se, margin, n_snps, status, *_ = self.fits
        covered, rejected = self.needed <= widening, np.abs(beta) > widening * margin
        return Outcomes(self.truth, beta, widening * se, covered, rejected, n_snps, status)


def _tamed(slopes: Values) -> Values:
    """Near a point where two roots merge, an implicit derivative has no bound."""
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    if not lengths.any():
        return slopes
    longest = _LONGEST_PULL * np.quantile(lengths[lengths > 0], 0.9)
    return np.asarray(slopes * (longest / np.maximum(lengths, longest)))


class Arena:
    """A design and a family. All trials run in chunks of one length, and so share one program."""

    def __init__(
        self,
        model: Design,
        settings: dict[str, object],
        tunable: Tunable,
        replicates: int,
        coverage: float,
    ) -> None:
        self.design, self.length = (
            (model, settings),
            chunk_length(model, settings, replicates, _MEMORY),
        )
        self.options = {"tunable": tunable, "coverage": coverage}
        self.has_ld = False

    def trial(self, vector: Values, key: jax.Array, replicates: int) -> Trial:
        parts = []
        for count, keys, (data, truth) in chunks(*self.design, key, replicates, self.length):
            self.has_ld, size = data.ld is not None, rows_needed(data.included)
            together = max(1, _CPU_CHUNK_SNPS // (size or data.shape[-1])) if on_cpu() else None
            options = self.options | {"vector": vector, "size": size}
            fits = batch(differentiated, data, keys=keys, chunk_size=together, **options)
            part = Trial(np.asarray(truth.forward), jax.device_get(fits))
            parts.append(jax.tree.map(itemgetter(slice(count)), part))
        return _joined(parts)


def _joined(parts: Sequence[Trial]) -> Trial:
    whole: Trial = jax.tree.map(lambda *rows: np.concatenate(rows), *parts)
    return whole
