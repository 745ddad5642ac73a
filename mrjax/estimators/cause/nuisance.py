"""CAUSE's first step: the joint distribution of SNP effects, and the overlap of the samples."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import one_at_a_time, one_blas_thread
from mrjax.core.checks import EFFECTS, InputError
from mrjax.core.contract import estimator, require_data
from mrjax.core.data import SummaryData, is_traced, pad
from mrjax.core.estimate import Status, first_failure
from mrjax.core.genome_wide import genome_wide_status, require_genome_wide
from mrjax.estimators.cause.mixture import Candidates, fit_mixture
from mrjax.estimators.cause.model import Scores

_LADDER = 40  # SDs tried for one trait, in a ratio of √2 unless they span more than 2¹⁹
_KEPT = 10
COMPONENTS = (_KEPT + 2) ** 2
_LEAST_ROWS = 2**17


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class CauseNuisance:
    """With probability `weights[k]` a SNP's two direct effects have the SDs of component k."""

    sd_exposure: Array
    sd_outcome: Array
    weights: Array
    overlap: Array | float = 0.0  # ρ, the correlation of the errors of bx and by
    status: Array | int = 0


def cause_nuisance(data: SummaryData) -> CauseNuisance:
    """The mixture and the overlap that `cause` holds fixed, from SNPs of every p-value.

    With no causal effect, (bx, by) ~ Σ π_k N₂(0, diag(σ1k², σ2k²) + the errors' covariance). A
    mixture for each trait alone (Stephens 2017) gives the SDs that have weight; twice and four
    times the largest join them, and the components are all pairs. π and ρ maximise the posterior
    under π ~ Dirichlet(10, 1, ..., 1), with the 10 for (0, 0), and atanh ρ ~ N(0, 0.5²).

    About a million SNPs are enough, and they may be in LD. Fewer than 10,000, or SNPs selected on
    significance, are refused. Components come heaviest first, and most have weight 0.
    """
    require_data(data, "cause_nuisance")
    require_genome_wide(data, "CAUSE")
    if is_traced(data):
        return _nuisance(data)
    if len(data.shape) == 1:  # in a few sizes, so that programs are reused
        fields = pad(data, max(1 << (data.shape[0] - 1).bit_length(), _LEAST_ROWS))
        data = SummaryData(**{field: fields[field] for field in (*EFFECTS, "mask")})
    with one_blas_thread(True):
        return cast(CauseNuisance, jax.block_until_ready(_nuisance(data)))


@estimator(min_snps=1)
def _nuisance(data: SummaryData) -> CauseNuisance:
    return one_at_a_time(_fit)(jax.lax.stop_gradient(data))


def _fit(data: SummaryData) -> CauseNuisance:
    snps = Scores.of(data)
    traits = jnp.stack([snps.x, snps.y]), jnp.stack([snps.precision_x, snps.precision_y])
    sds, allowed, converged = jax.lax.map(lambda t: _scales(t[0], t[1], snps.counts), traits)
    first, second = np.indices((_KEPT + 2, _KEPT + 2)).reshape(2, -1)
    pairs = Candidates(sds[0, first], sds[1, second], allowed[0, first] & allowed[1, second])
    together = jnp.argsort(~pairs.allowed)
    pairs = Candidates(*(column[together] for column in pairs))
    mixture = fit_mixture(snps, pairs)
    status = first_failure(
        genome_wide_status(data), Status.NOT_CONVERGED.unless(converged.all() & mixture.converged)
    )
    weights, order = jax.lax.top_k(mixture.weights, len(first))
    return CauseNuisance(pairs.sd_x[order], pairs.sd_y[order], weights, mixture.overlap, status)


def _scales(z: Array, precision: Array, counts: Array) -> tuple[Array, Array, Array]:
    """One trait's candidate SDs, 0 first; which of them count; and whether their fit converged."""
    least = precision.max() ** -0.5 / 10
    excess = ((z**2 - 1) / precision).max()
    most = jnp.where(excess > 0, 2 * jnp.sqrt(excess), 8 * least)
    ratio = jnp.maximum(2**0.5, (most / least) ** (1 / (_LADDER - 2)))
    ladder = jnp.append(0, most / ratio ** np.arange(_LADDER - 1.0)[::-1])
    in_range = (ladder * ratio > least).at[jnp.array([0, -1])].set(True)
    alone = Scores(z, jnp.zeros_like(z), precision, precision, counts)
    weights, _, converged = fit_mixture(alone, Candidates(ladder, jnp.zeros(_LADDER), in_range))

    # If too many have weight, those go that a heavier neighbour can stand in for.
    need = jnp.where(weights > 0, weights / jnp.convolve(weights, jnp.ones(3), "same"), 0)
    need, kept = jax.lax.top_k(need.at[0].set(2), _KEPT)
    largest = jnp.where(weights > 0, ladder, 0).max()
    sds = jnp.append(ladder[kept], largest * jnp.array([2, 4]))
    return sds, jnp.append(need > 0, jnp.repeat(largest > 0, 2)), converged


def as_arrays(nuisance: CauseNuisance, batch: tuple[int, ...]) -> dict[str, Any]:
    """Its `mixture` (SDs and weights), `overlap` and `status`, checked, for each data set."""
    if not isinstance(nuisance, CauseNuisance):
        raise InputError(f"nuisance must be a CauseNuisance, not a {type(nuisance).__name__}.")
    xp: Any = jnp if is_traced(nuisance) else np
    *fields, overlap, status = (xp.asarray(field, float) for field in vars(nuisance).values())
    shape, *others = {field.shape for field in fields}
    if others or not shape or not {shape[:-1], overlap.shape} <= {(), batch}:
        raise InputError(
            "nuisance needs two SDs and a weight for each component, and one overlap, either for "
            "each data set or for all."
        )
    mixture = xp.stack(fields, axis=-2)
    is_possible = (xp.isfinite(mixture) & (mixture >= 0)).all(axis=(-2, -1))
    is_possible = is_possible & (xp.abs(fields[2].sum(axis=-1) - 1) < 1e-3) & (xp.abs(overlap) < 1)
    if xp is np and np.any(~is_possible & (status == 0)):
        raise InputError(
            "nuisance needs SDs and weights of 0 or more, weights that sum to 1, and an overlap "
            "between −1 and 1."
        )
    status = xp.where(is_possible | (status != 0), status, Status.INVALID_INPUT.value)
    return {
        "mixture": xp.broadcast_to(mixture, (*batch, 3, shape[-1])),
        "overlap": xp.broadcast_to(overlap, batch),
        "status": xp.broadcast_to(status.astype(int), batch),
    }
