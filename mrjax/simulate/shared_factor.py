"""The model of CAUSE (Morrison et al. 2020), for independent SNPs across a genome."""

from typing import Annotated

import jax
import jax.numpy as jnp

from mrjax.core.data import SummaryData
from mrjax.core.options import Between, Share
from mrjax.core.resampling import Key, as_key
from mrjax.simulate.replicate import Proportion, Real, Replicate, SampleSize, Snps, Truth, design


@design
def shared_factor(
    key: Key = None,
    *,
    theta: Real = 0.0,
    eta: Real = 0.0,
    q: Share = 0.0,
    snps: Snps = 100_000,
    n_exposure: SampleSize = 40_000.0,
    n_outcome: SampleSize = 40_000.0,
    acting_share: Proportion = 0.01,
    heritability: Proportion = 0.25,
    overlap: Annotated[float, Between(-1, 1)] = 0.0,
) -> Replicate:
    """Unselected SNPs with effects γ on the exposure and (θ + Zη) γ + α on the outcome.

    Z marks the share `q` that act through a shared factor. γ and α are independent; each is normal
    in `acting_share` of the SNPs, which together explain `heritability`, and 0 in the rest. Allele
    frequencies are uniform on (0.05, 0.5), and `overlap` is the correlation of the two errors.
    """
    keys = jax.random.split(as_key(key))
    acts_x, acts_y, place, frequency = jax.random.uniform(keys[0], (4, snps))
    gamma, alpha, error_x, error_y = jax.random.normal(keys[1], (4, snps))
    frequency = 0.05 + 0.45 * frequency
    per_allele = (2 * frequency * (1 - frequency)) ** -0.5
    sd = per_allele * jnp.sqrt(heritability / (acting_share * snps))
    gamma, alpha = (acts_x < acting_share) * sd * gamma, (acts_y < acting_share) * sd * alpha
    direct = (place < q) * eta * gamma + alpha
    true_y = theta * gamma + direct

    sx, sy = per_allele / jnp.sqrt(n_exposure), per_allele / jnp.sqrt(n_outcome)
    error_y = overlap * error_x + jnp.sqrt(1 - overlap**2) * error_y
    data = SummaryData(gamma + sx * error_x, sx, true_y + sy * error_y, sy, n_exposure, n_outcome)
    valid = (gamma != 0) & (direct == 0)
    truth = Truth(
        jnp.asarray(theta, float), beta_exposure=gamma, beta_outcome=true_y, forward_valid=valid
    )
    return Replicate(data, truth)
