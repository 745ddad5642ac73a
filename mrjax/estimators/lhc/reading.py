"""From the maxima of the likelihood to effects, their errors and the conclusions."""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.contract import conclude
from mrjax.core.estimate import Estimate, Status
from mrjax.estimators.direction.decisions import is_causal
from mrjax.estimators.lhc import model
from mrjax.estimators.lhc.climbing import Summit
from mrjax.estimators.lhc.model import LhcParameters
from mrjax.estimators.lhc.results import Jackknife, LhcFit, Optima

LEAST_EVIDENCE = 10.0  # in log-likelihood; a component fitted to pure noise gains about 2
# The parameters that have no meaning unless the forward effect is identified, and the reverse one.
_NEEDS = np.array(
    [[1, 0, 1, 1, 1, 1, 1, 0, 1, 0, 0, 0], [0, 1, 1, 1, 1, 1, 0, 1, 1, 0, 0, 0]], bool
)
_OF_CONFOUNDER = np.array([name.startswith("confounder") for name in LhcParameters._fields])
_MOST_OVERSHOOT = 3.0


class Reader(NamedTuple):
    """What gives meaning to a point's coordinates; see `model`."""

    signal: Array
    units: Array
    tagged: Array  # the mean number of variants that a SNP tags
    largest: Array  # the greatest effect on each trait's z-score that the data bear out
    is_labelled: Array

    def sizes(self, x: Array) -> Array:
        return model.from_coordinates(x, self.signal).sizes * self.units[None]

    def overshoot(self, x: Array) -> Array:
        """Each component's effects as a multiple of the `largest`, and at least 1.

        On wrapped z-scores, a spare component can be of any size at no cost in likelihood.
        """
        effects = model.from_coordinates(x, self.signal).effects
        return jnp.maximum((jnp.abs(effects) / self.largest[None]).max(axis=1), 1)

    def labels(self, x: Array) -> Array:
        """A claim to be a trait's own falls with overshoot, and with a nearly normal share."""
        tags = self.tagged * model.from_coordinates(x, self.signal).shares
        credit = jax.lax.rsqrt(jnp.maximum(tags / model.MANY_TAGS, 1)) / self.overshoot(x)
        claims = self.sizes(x) * credit[:, None]
        return model.label(claims, self.is_labelled)

    def effects(self, x: Array) -> Array:
        (xx, xy), (yx, yy), _ = self.sizes(x)[self.labels(x)]
        return jnp.stack([xy / xx, yx / yy])

    def owners(self, x: Array) -> Array:
        """(2, 3): whether each component is that trait's own, or could change places with it."""
        labels, sizes = self.labels(x), jnp.abs(self.sizes(x))
        is_rival = (sizes > sizes[:, ::-1]).T & (np.arange(3) == labels[2])[None]
        return jax.nn.one_hot(labels[:2], 3, dtype=bool) | jnp.where(
            self.is_labelled, False, is_rival
        )

    def parameters(self, x: Array, labels: Array) -> Array:
        components = model.from_coordinates(x, self.signal)
        return jnp.stack(model.to_parameters(components, self.units, labels))


class Climbs(NamedTuple):
    """Where the optimiser went, in coordinates."""

    starts: Array
    summits: Summit  # best first
    counts: Array
    best: Array  # the first summit, with its derivatives
    refits: Array
    evidence: Array  # for the components that are each trait's own


def conclusions(
    reader: Reader, climbs: Climbs, included: Array, wrapped: Array, status: Array, level: Array
) -> LhcFit:
    summits, blocks = climbs.summits, len(climbs.refits)
    labels = jax.vmap(reader.labels)(summits.x)
    exchanged = jax.vmap(model.relabel)(jax.vmap(reader.sizes)(summits.x), labels)
    points = climbs.best[None], climbs.refits, summits.x, summits.x, climbs.starts
    in_order = np.tile(np.arange(3), (len(labels), 1))
    their_labels = jnp.tile(labels[0], (1 + blocks, 1)), labels, exchanged, in_order
    values = jax.vmap(reader.parameters)(jnp.concatenate(points), jnp.concatenate(their_labels))
    ends = np.cumsum([len(part) for part in points[:-1]])
    (best,), refits, optima, relabelled, starts = jnp.split(values, ends)

    se = jackknife_se(refits - refits[:1])  # so that a fixed parameter gets exactly 0
    is_identified = (jnp.abs(best[:2]) < 1) & (climbs.evidence > LEAST_EVIDENCE)
    details = Jackknife(refits[:, :2].T, jax.vmap(count_jumps, 1)(refits[:, :2]), climbs.evidence)
    n_snps, own = jnp.tile(included.sum(), 2), Status.NOT_IDENTIFIED.unless(is_identified)
    both = Estimate(best[:2], se[:2], n_snps, details, own)
    both = jax.vmap(conclude, (0, 0, None))(both, n_snps, status)
    forward, reverse = (jax.tree.map(itemgetter(way), both) for way in (0, 1))
    flags = is_causal(both, "correlation", level)

    is_void = (_NEEDS & ~is_identified[:, None]).any(axis=0)
    is_void |= _OF_CONFOUNDER & (reader.overshoot(summits.x[0])[labels[0, 2]] > _MOST_OVERSHOOT)
    best, se = jnp.where(is_void, jnp.nan, best), jnp.where(is_void, jnp.nan, se)
    is_tied = jnp.broadcast_to(~reader.is_labelled, len(labels))
    rest = best, se, optima.T, relabelled.T, starts.T, summits.value
    *tables, heights = (jnp.where(status == Status.OK, part, jnp.nan) for part in rest)
    estimates, errors, preferred, others, origins = (LhcParameters(*table) for table in tables)
    found = Optima(preferred, others, heights, is_tied, climbs.counts, summits.converged)
    shared = forward, reverse, flags[0], flags[1], included, included
    return LhcFit(*shared, "correlation", estimates, errors, heights[0], found, origins, wrapped)


def jackknife_se(refits: Array) -> Array:
    """√((B − 1)/B Σ (θ_b − their mean)²), along the first axis."""
    return jnp.sqrt((len(refits) - 1) * jax.lax.stop_gradient(refits).var(axis=0))


def count_jumps(refits: Array) -> Array:
    """The size of the smaller cluster if the refits fall into two, and otherwise 0.

    They do if the widest gap is over twice the standard error from the clusters' own spread.
    """
    ordered = jnp.sort(refits)
    gaps = jnp.diff(ordered)
    is_low = np.arange(len(refits)) <= jnp.argmax(gaps)
    centred = ordered - jnp.where(is_low, ordered.mean(where=is_low), ordered.mean(where=~is_low))
    smaller = jnp.minimum(is_low.sum(), (~is_low).sum())
    return jnp.where(gaps.max() > 2 * jackknife_se(centred), smaller, 0)
