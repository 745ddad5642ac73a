"""Shotgun stochastic search (Hans, Dobra and West 2007), weighted so that it converges.

Each step weighs every addition, deletion and swap, and moves to one of them. Normalising over the
models met would overstate them, since most of a diffuse posterior lies in models never met. So the
move has probability ∝ √(weight ratio), and a visit counts 1/Σ √(weight ratio), which makes the
visits a sample of the whole posterior (Zhou and Smith 2022). The best models then share their
part of that sample by their exact weights.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import divide_up
from mrjax.estimators.multivariable.averaging.enumeration import highest_of
from mrjax.estimators.multivariable.averaging.evidence import (
    Evidence,
    Fit,
    Posterior,
    additions,
    fit_models,
)

_CHAINS = 8  # in two halves, whose results are compared
_STEPS_PER_LEADER = 100  # exact weights are for as many models as the walk is sure to meet
_MODELS_PER_CHUNK = 64
_STEP_BITS = 21
MAX_STEPS = 2_000_000


def search_models(evidence: Evidence, max_size: int, top: int, steps: int, key: Array) -> Posterior:
    members, log_weight, log_visit = _walk(jax.lax.stop_gradient(evidence), max_size, steps, key)
    members, log_weight, visits = _distinct(members, log_weight, log_visit, evidence.nothing)
    visits = jnp.vstack([visits.sum(axis=0), visits])

    trusted = min(steps // _STEPS_PER_LEADER, 1000)
    ranking = highest_of(log_weight, max(trusted, top))
    best = ranking[:trusted]
    exact = jnp.where(visits[:, best] > 0, log_weight[None, best], -jnp.inf)
    share = visits[:, best].sum(axis=1, keepdims=True)
    weights = visits.at[:, best].set(jnp.where(share > 0, share * jax.nn.softmax(exact), 0))
    weights /= weights.sum(axis=1, keepdims=True)

    moments, by_size = _average(evidence, members, weights)
    total = by_size.sum()
    inclusion, beta, squared = moments[:, 0] / total
    log_total = jax.nn.logsumexp(exact[0]) - jnp.log(weights[0, best].sum() / total)
    leaders = members[ranking[:top]].T.astype(int)
    disagreement = jnp.abs(moments[0, 1] - moments[0, 2]).max()
    return Posterior(inclusion, beta, squared, by_size / total, log_total, leaders, disagreement)


def _walk(evidence: Evidence, max_size: int, steps: int, key: Array) -> tuple[Array, Array, Array]:
    """The models of each step and chain, their log weights, and the log of what a visit counts."""
    count, chains = evidence.nothing, jnp.arange(_CHAINS)
    length = divide_up(steps, _CHAINS)
    burn_in = max_size + length // 50
    uniform = jax.random.uniform(key, (1 + burn_in + length, 2, _CHAINS))

    def step(members: Array, uniform: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        fit = fit_models(evidence, members)
        rates, log_scale = _move_rates(evidence, fit)
        by_slot = rates.sum(axis=2).T
        slot = _draw(by_slot, uniform[0])
        moved = members.at[slot, chains].set(_draw(rates[slot, chains], uniform[1]))
        log_visit = -log_scale - jnp.log(by_slot.sum(axis=1).astype(float))
        return jnp.sort(moved, axis=0), (members.T.astype(jnp.int16), fit.log_weight, log_visit)

    start = jnp.full((max_size, _CHAINS), count).at[0].set((uniform[0, 0] * count).astype(int))
    members, log_weight, log_visit = jax.lax.scan(step, start, uniform[1:])[1]
    return members[burn_in:], log_weight[burn_in:], log_visit[burn_in:]


def _move_rates(evidence: Evidence, fit: Fit) -> tuple[Array, Array]:
    """√(weight ratio) for putting each exposure, or nothing, in each slot; and their log scale.

    Single precision is ample for choosing a move, and its logarithms are ten times quicker.
    """
    variance, beta = fit.variance[..., None], fit.beta[..., None]
    growth = variance * fit.pivot[None] + fit.loadings**2  # the factor on |P|
    pull = variance * fit.pull[None] + fit.loadings * beta
    change = (beta**2 - pull**2 / growth) * (1 / (fit.variance * fit.rss[None]))[..., None]
    odds = evidence.log_odds[None, None] - evidence.log_odds[fit.members][..., None]
    ratio, growth, odds, m = (
        x.astype(jnp.float32) for x in (1 + change, growth, odds, evidence.n_snps)
    )
    log_rate = (2 * odds - jnp.log(growth) - m * jnp.log(jnp.maximum(ratio, 1e-15))) / 4

    slot, size = jnp.arange(len(fit.members))[:, None], fit.size[None]
    may_fill, may_empty = (
        slot <= jnp.minimum(size, evidence.largest - 1),
        (slot < size) & (size > 1),
    )
    is_free = fit.by_exposure(False, jnp.ones(fit.pull.shape, bool))
    is_nothing = (jnp.arange(evidence.nothing + 1) == evidence.nothing)[None, None]
    allowed = jnp.where(is_nothing, may_empty[..., None], may_fill[..., None] & is_free[None])
    log_rate = jnp.where(allowed, log_rate, -jnp.inf)
    scale = log_rate.max(axis=2).max(axis=0)
    return jnp.exp(log_rate - scale[None, :, None]), scale


def _draw(weights: Array, uniform: Array) -> Array:
    """For each row, a column with probability ∝ its weight."""
    running = jnp.cumsum(weights, axis=1)
    return ((running >= uniform[:, None] * running[:, -1:]) & (weights > 0)).argmax(axis=1)


def _distinct(
    members: Array, log_weight: Array, log_visit: Array, count: int
) -> tuple[Array, Array, Array]:
    """Each model once, then empty ones, with its share of the visits in each half of the chains."""
    halves = jnp.broadcast_to(jnp.arange(_CHAINS)[None] % 2, log_visit.shape).ravel()
    visits = jax.nn.softmax(log_visit, axis=0).ravel()
    members, log_weight, length = members.reshape(len(visits), -1), log_weight.ravel(), len(visits)
    codes = jnp.asarray(np.random.default_rng(0).integers(0, 2**62, count + 1) << _STEP_BITS)
    keys = jax.lax.sort(codes[members].sum(axis=1) | jnp.arange(length), is_stable=False)
    steps, codes = keys & (2**_STEP_BITS - 1), keys >> _STEP_BITS
    model = jnp.cumsum(jnp.append(False, codes[1:] != codes[:-1]))
    room = divide_up(length, _MODELS_PER_CHUNK) * _MODELS_PER_CHUNK
    example = jnp.full(room, length).at[model].set(steps)
    return (
        members.at[example].get(mode="fill", fill_value=count),
        log_weight.at[example].get(mode="fill", fill_value=-np.inf),
        jnp.zeros((2, room)).at[halves[steps], model].add(visits[steps]),
    )


def _average(evidence: Evidence, members: Array, weights: Array) -> tuple[Array, Array]:
    """The moments of the effects under each row of `weights`, and the sizes under the first.

    Each exposure is averaged over being in or out, given the rest of the model (Rao-Blackwell).
    """
    slots = members.shape[1]

    def add_chunk(sums: tuple[Array, Array], members: Array, weights: Array) -> tuple[Array, Array]:
        fit = fit_models(evidence, members.T.astype(int))
        weights *= jnp.exp(fit.log_weight - jax.lax.stop_gradient(fit.log_weight))[None]
        added = additions(evidence, fit)
        without = evidence.log_likelihood(fit.rss[None] + fit.beta**2 / fit.variance)
        without += fit.log_rest[None] - evidence.log_odds[fit.members] - jnp.log(fit.variance) / 2
        stays = jnp.where(fit.size[None] > 1, jax.nn.sigmoid(fit.log_weight[None] - without), 1)
        joins = jax.nn.sigmoid(added.log_weight - fit.log_weight[:, None])
        spread = fit.rss[None] * fit.variance / (evidence.n_snps - 2)
        own = (stays, stays * fit.beta, stays * (fit.beta**2 + spread))
        new = (joins, joins * added.beta, joins * (added.beta**2 + added.variance))
        terms = map(fit.by_exposure, own, new)
        moments = sums[0] + jnp.stack([weights @ term for term in terms])
        return moments, sums[1].at[fit.size - 1].add(weights[0])

    @jax.checkpoint
    def unless_empty(sums: tuple[Array, Array], chunk: tuple[Array, Array]) -> tuple[Array, None]:
        is_empty = chunk[0][0, 0] == evidence.nothing
        return jax.lax.cond(is_empty, lambda sums, *_: sums, add_chunk, sums, *chunk), None

    start = jnp.zeros((3, len(weights), evidence.nothing)), jnp.zeros(slots)
    chunks = (
        members.reshape(-1, _MODELS_PER_CHUNK, slots),
        weights.reshape(len(weights), -1, _MODELS_PER_CHUNK).swapaxes(0, 1),
    )
    return jax.lax.scan(unless_empty, start, chunks)[0]
