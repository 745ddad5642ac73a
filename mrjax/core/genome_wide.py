"""What the methods that model a whole genome ask of their SNPs."""

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError, check_size
from mrjax.core.data import SummaryData, is_traced
from mrjax.core.estimate import Status, first_failure

MIN_SNPS = 10_000

_NEAR_ZERO = 0.5  # in z; 38% of null SNPs are nearer
_LEAST_SHARE = 0.02  # z-scores with an SD of 20 still have this many there


@jax.jit
def genome_wide_status(data: SummaryData, min_snps: int = MIN_SNPS) -> Array:
    """TOO_FEW_SNPS, PRESELECTED or OK, for one data set.

    Unselected z-scores are densest at 0, however polygenic the trait. Selection on one trait
    empties that centre, and selection on either leaves no SNP in the centres of both.
    """
    bx, sx, by, sy = data.effects
    sizes = jnp.abs(jnp.stack([bx / sx, by / sy]))
    central, beside = data.mean(sizes < _NEAR_ZERO), data.mean(sizes < 2 * _NEAR_ZERO)
    in_both = data.mean((sizes < _NEAR_ZERO).all(axis=0))
    is_whole = (central > jnp.maximum(beside / 3, _LEAST_SHARE)).all()
    return first_failure(
        Status.TOO_FEW_SNPS.unless(data.n_snps >= min_snps),
        Status.PRESELECTED.unless(is_whole & (in_both > central.prod() / 4)),
    )


def require_genome_wide(data: SummaryData, method: str, min_snps: int = MIN_SNPS) -> None:
    """Raise for a single concrete data set; the members of a batch get the status instead."""
    check_size(data.shape[-1], genome_wide=True)
    if len(data.shape) > 1 or is_traced(data):
        return
    remedy = "Give the whole GWAS of both traits, not a list of instruments or of top hits."
    with jax.ensure_compile_time_eval():  # concrete data may be used under a caller's `jit`
        status, count = int(genome_wide_status(data, min_snps)), int(data.n_snps)
    if status == Status.TOO_FEW_SNPS:
        raise InputError(
            f"{method} needs at least {min_snps:,} SNPs from across the genome, but has "
            f"{count:,}. {remedy}"
        )
    if status == Status.PRESELECTED:
        raise InputError(
            f"{method} needs SNPs of every p-value, but these were already selected on "
            f"significance: too few of their z-scores lie near 0. {remedy}"
        )
