"""LHC-MR (Darrous, Mounier and Kutalik 2021)."""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import batch, is_real, one_at_a_time
from mrjax.core.checks import InputError
from mrjax.core.contract import conclude, require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.genome_wide import genome_wide_status, require_genome_wide
from mrjax.core.options import Between, Count, Level, checked
from mrjax.core.resampling import Key, as_key
from mrjax.estimators.direction.decisions import is_causal
from mrjax.estimators.lhc import independent, linked, maximum, model
from mrjax.estimators.lhc.local_ld import Description, LocalLD
from mrjax.estimators.lhc.maximum import Likelihood
from mrjax.estimators.lhc.model import LhcParameters
from mrjax.estimators.lhc.results import Jackknife, LhcFit, Optima
from mrjax.estimators.lhc.starts import draw_starts, moments, search_scales

Confounder = Literal["auto", "estimated", "polygenic", "none"]
Starts = Annotated[int, Count(1, 2000)]
Blocks = Annotated[int, Count(10, 5000)]
ZRange = Annotated[float, Between(8, 256, closed=True)]

_POLYGENIC_SHARE = 0.1
_LEAST_HERITABILITY_Z = 2.0


class _Scores(NamedTuple):
    z: Array  # (2, snps), 0 in masked rows
    included: Array
    units: Array  # from a component's size to its standardised effect, over the whole genome
    status: Array


def lhc_mr(
    data: SummaryData,
    *,
    local_ld: LocalLD | None = None,
    confounder: Confounder = "auto",
    starts: int = 50,
    blocks: int = 200,
    level: float = 0.05,
    z_range: float = 32.0,
    key: Key = None,
) -> LhcFit:
    """The effect of each trait on the other, beside a latent heritable confounder U.

        X = θyx Y + tx U + γXᵀg + ε,    Y = θxy X + ty U + γYᵀg + ε,    U = γUᵀg + ε

    Each SNP's direct effects γ are independent, and each is 0 or normal. All twelve parameters
    maximise the likelihood of unselected SNPs from the whole genome, from `starts` random starts.
    The SNPs are independent unless `local_ld` describes them, and must be in genome order for the
    jackknife over `blocks`. Effects are in standard deviations of the traits, and |θ| < 1.

    U's share of the SNPs is "estimated", or "polygenic" (0.1), or there is "none"; "auto" is the
    second with LD and the first without. If it is estimated, the data cannot tell U from the trait
    that it moves more, and U is taken to be the weaker of the two. With LD, z-scores count modulo
    2 `z_range`. Stacked data are batched. Derivatives hold the standard errors fixed.
    """
    description = _admit(data, local_ld, "lhc_mr")
    require_genome_wide(data, "LHC-MR")
    if checked("confounder", Confounder, confounder) == "auto":
        confounder = "estimated" if local_ld is None else "polygenic"
    options = {
        "key": as_key(key),
        "level": checked("level", Level, level),
        "is_fixed": np.array([confounder != "estimated", confounder == "none"]),
        "starts": checked("starts", Starts, starts),
        "blocks": checked("blocks", Blocks, blocks),
        "reach": round(checked("z_range", ZRange, z_range)),
    }
    options |= {f"ld{at}": leaf for at, leaf in enumerate(jax.tree.leaves(description))}
    return _fit_all(data, tree=jax.tree.structure(description), **options)


def lhc_log_density(
    data: SummaryData,
    parameters: LhcParameters,
    *,
    local_ld: LocalLD | None = None,
    z_range: float = 32.0,
) -> Array:
    """The log density of each SNP's two z-scores under `parameters`; 0 for a masked row.

    Nothing is binned, so with LD this takes about 0.1 ms for each SNP.
    """
    description = _admit(data, local_ld, "lhc_log_density")
    if len(data.shape) > 1:
        raise InputError("lhc_log_density takes one data set.")
    reach = round(checked("z_range", ZRange, z_range))
    return jnp.asarray(_log_density(data, parameters, description, reach))


def _admit(data: SummaryData, local_ld: LocalLD | None, caller: str) -> Description | None:
    require_data(data, caller)
    if data.n_exposure is None or data.n_outcome is None:
        raise InputError(
            "LHC-MR needs the sample size of each trait: give n_exposure and n_outcome "
            "(--exposure-n and --outcome-n on the command line)."
        )
    if local_ld is None:
        return None
    if not isinstance(local_ld, LocalLD) or len(local_ld) != data.shape[-1]:
        raise InputError(
            f"local_ld must be a LocalLD with an entry for each of the {data.shape[-1]:,} rows."
        )
    return local_ld.arrays


@partial(jax.jit, static_argnames="reach")
def _log_density(
    data: SummaryData, parameters: LhcParameters, ld: Description | None, reach: int
) -> Array:
    scores = _scores(data, ld)
    components = model.from_parameters(parameters, scores.units)
    if ld is None:
        return jnp.where(data.included, independent.log_density(components, scores.z), 0)
    noise = components.noise
    white = model.whitening(noise[0, 1] / jnp.sqrt(noise[0, 0] * noise[1, 1]))
    each = linked.log_density(components.mapped(white), white @ scores.z, *ld[:2], reach)
    return jnp.where(data.included, each + jnp.log(jnp.linalg.det(white)), 0)


def _scores(data: SummaryData, ld: Description | None) -> _Scores:
    usable = data.included & data.sound
    bx, sx, by, sy = (jnp.where(usable, column, 1).astype(float) for column in data.effects)
    z = jnp.where(usable[None], jnp.stack([bx / sx, by / sy]), 0)
    both: Any = data.n_exposure, data.n_outcome
    sizes = jnp.stack([data.mean_sample_size(n.astype(float)) for n in both])
    status = first_failure(
        Status.INVALID_INPUT.unless((usable == data.included).all()),
        genome_wide_status(data),
        Status.NO_SAMPLE_SIZE.unless(jnp.isfinite(sizes).all()),
    )
    genome = data.n_snps if ld is None else ld.panel_snps
    return _Scores(z, usable, jnp.sqrt(genome / sizes), status)


def _fit_all(data: SummaryData, *, tree: Any, **options: Any) -> LhcFit:
    """The LD's arrays come as separate options, so that a batch shares them as arguments."""
    if len(data.shape) > 1:
        return batch(_fit_all, data, tree=tree, **options)
    ld = jax.tree.unflatten(tree, [options.pop(f"ld{at}") for at in range(tree.num_leaves)])
    fit: LhcFit = _compiled(data, ld, **options)
    return fit


@partial(jax.jit, static_argnames=("starts", "blocks", "reach"))
def _compiled(
    data: SummaryData, ld: Description | None, key: Array, level: Array, is_fixed: Array, **sizes: int
) -> LhcFit:
    fit = one_at_a_time(partial(_fit, **sizes))(data, ld, jax.random.key_data(key), level, is_fixed)
    precision = data.beta_exposure.dtype
    cast: LhcFit = jax.tree.map(lambda leaf: leaf.astype(precision) if is_real(leaf) else leaf, fit)
    return cast


def _fit(
    data: SummaryData,
    ld: Description | None,
    key: Array,
    level: Array,
    is_fixed: Array,
    *,
    starts: int,
    blocks: int,
    reach: int,
) -> LhcFit:
    z, included, units, admission = _scores(data, ld)
    weights = included * (1.0 if ld is None else ld.weights)
    weights *= included.sum() / weights.sum()
    tagged, variance = (jnp.ones_like(weights),) * 2 if ld is None else ld[:2]
    found = moments(jax.lax.stop_gradient(z), weights, jnp.maximum(tagged * variance, 1))
    signal = jnp.sqrt(found.excess / jnp.average(tagged * variance, weights=weights))
    white = model.whitening(found.correlation)
    z = white @ z
    if ld is None:
        summaries: Any = independent.cells(z, included)
    else:
        grids = (ld.for_search, reach / 2), (ld.for_estimates, reach)
        summaries = [linked.grid(z, weights, *grid) for grid in grids]
    rows = jnp.arange(len(included))
    tables = [summary.table(rows, included) for summary in summaries]
    rough, fine = (Likelihood(jax.lax.stop_gradient(s), signal, white) for s in summaries)
    rough_table, table = jax.lax.stop_gradient(tables)

    free = jnp.ones(model.N_COORDINATES, bool).at[model.CONFOUNDER_SHARE].set(~is_fixed[0])
    free = free.at[np.array(model.CONFOUNDER_SIZE)].set(~is_fixed[1])
    fixed = jnp.zeros(len(free)).at[model.CONFOUNDER_SHARE].set(model.share_coordinate(_POLYGENIC_SHARE))
    mean_tagged = jnp.average(tagged, weights=weights)
    origins = draw_starts(jax.random.wrap_key_data(key), starts, found, mean_tagged)
    origins = jnp.where(free[None], origins, fixed[None])

    def labels_of(x: Array) -> Array:
        return model.label(fine.model(x), units, is_fixed[0])

    def read(x: Array, labels: Array) -> LhcParameters:
        return model.to_parameters(fine.model(x), units, labels)

    def effects(x: Array) -> Array:
        return jnp.stack(read(x, labels_of(x))[:2])

    basis = jnp.diag(free * search_scales(weights.sum()))
    summits = maximum.search(rough, rough_table, origins, basis)
    summits, counts = maximum.merge_repeats(summits, jnp.ones(starts, int), effects)
    summits, bases = maximum.polish(fine.of(table), summits, counts > 0, free)
    basis = bases[jnp.argmax(jnp.where(counts > 0, summits.value, -jnp.inf))]
    summits, counts = maximum.merge_repeats(summits, counts, effects)
    refits = maximum.jackknife(fine, table, included, summits.x[0], basis, blocks)

    labels = jax.vmap(labels_of)(summits.x)
    others = jax.vmap(lambda x, own: model.relabel(fine.model(x), units, own))(summits.x, labels)
    heights = summits.value + weights.sum() * jnp.log(jnp.linalg.det(white))
    optima = Optima(
        jax.vmap(read)(summits.x, labels),
        jax.vmap(read)(summits.x, others),
        jnp.where(counts > 0, heights, jnp.nan),
        jnp.broadcast_to(~is_fixed[0], starts),
        counts,
        summits.converged,
    )
    best = read(maximum.with_derivatives(summits.x[0], fine, tables[1], free), labels[0])
    without = jax.lax.stop_gradient(jax.vmap(read, (0, None))(refits.x, labels[0]))
    status = first_failure(admission, Status.NOT_CONVERGED.unless(summits.converged[0]))
    forward, reverse = (_direction(way, best, without, data.n_snps, status) for way in (0, 1))
    flags = [is_causal(one, "correlation", level) for one in (forward, reverse)]
    rest = (
        best,
        jax.tree.map(maximum.jackknife_se, without),
        heights[0],
        optima,
        jax.vmap(read, (0, None))(origins, np.arange(3)),
        ((jnp.abs(z) > reach).any(axis=0) & (ld is not None)).sum(),
    )
    rest = jax.tree.map(lambda x: jnp.where(status == Status.OK, x, jnp.nan) if is_real(x) else x, rest)
    return LhcFit(forward, reverse, flags[0], flags[1], included, included, "correlation", *rest)


def _direction(
    way: int, best: LhcParameters, refits: LhcParameters, n_snps: Array, status: Array
) -> Estimate[Jackknife]:
    """The effect of the exposure (0) or the outcome (1), if that trait has SNPs of its own."""

    def heritability(parameters: LhcParameters) -> Array:
        return parameters[2 + way] + parameters[4 + way] ** 2

    strength = heritability(best) / maximum.jackknife_se(heritability(refits))
    is_identified = (jnp.abs(best[way]) < 1) & (strength > _LEAST_HERITABILITY_Z)
    details = Jackknife(refits[way], maximum.count_jumps(refits[way]), strength)
    se, own = maximum.jackknife_se(refits[way]), Status.NOT_IDENTIFIED.unless(is_identified)
    estimate: Estimate[Jackknife] = conclude(Estimate(best[way], se, n_snps, details, own), n_snps, status)
    return estimate
