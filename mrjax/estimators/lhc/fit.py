"""LHC-MR (Darrous, Mounier and Kutalik 2021)."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import batch, one_at_a_time
from mrjax.core.checks import InputError
from mrjax.core.contract import require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.genome_wide import genome_wide_status, require_genome_wide
from mrjax.core.options import Count, Level, checked
from mrjax.core.precision import in_precision
from mrjax.core.resampling import Key, as_key
from mrjax.estimators.lhc import independent, linked, maximum, model
from mrjax.estimators.lhc.local_ld import Description, LocalLD
from mrjax.estimators.lhc.maximum import Likelihood
from mrjax.estimators.lhc.model import LhcParameters
from mrjax.estimators.lhc.reading import LEAST_EVIDENCE, Climbs, Reader, conclusions
from mrjax.estimators.lhc.results import LhcFit
from mrjax.estimators.lhc.starts import draw_starts, first_steps, moments

Confounder = Literal["estimated", "polygenic", "none"]
Starts = Annotated[int, Count(1, 2000)]
Blocks = Annotated[int, Count(10, 5000)]
ZRange = Annotated[int, Count(8, 256)]


class _Scores(NamedTuple):
    z: Array  # (2, snps), 0 in masked rows
    included: Array
    units: Array  # from a component's size to its standardised effect, over the whole genome
    status: Array


def lhc_mr(
    data: SummaryData,
    *,
    local_ld: LocalLD | None = None,
    confounder: Confounder = "estimated",
    starts: int = 50,
    blocks: int = 200,
    level: float = 0.05,
    z_range: int = 32,
    key: Key = None,
) -> LhcFit:
    """Each trait's effect on the other, beside a heritable confounder U (Darrous et al. 2021).

        X = θyx Y + tx U + γXᵀg + ε,    Y = θxy X + ty U + γYᵀg + ε,    U = γUᵀg + ε

    Assumes that a SNP's direct effects γ are independent, each 0 or normal. All twelve parameters
    maximise the likelihood of unselected SNPs from the whole genome, from `starts` random starts.
    The SNPs are independent unless `local_ld` describes them, and must be in genome order for the
    jackknife over `blocks`. Effects are in standard deviations of the traits, and |θ| < 1.

    U's share of the SNPs is "estimated", or "polygenic" (0.1), or there is "none". If it is
    estimated, the data cannot tell U from the trait that it moves more, and U is taken to be the
    weaker or far more polygenic of the two. With LD, z-scores count modulo 2 `z_range`. Stacked
    data are batched. Derivatives hold the standard errors fixed.
    """
    description = _admit(data, local_ld, "lhc_mr")
    require_genome_wide(data, "LHC-MR")
    confounder = checked("confounder", Confounder, confounder)
    starts, blocks = checked("starts", Starts, starts), checked("blocks", Blocks, blocks)
    level, z_range = checked("level", Level, level), checked("z_range", ZRange, z_range)
    if len(data.shape) > 1:
        options = {"local_ld": local_ld, "confounder": confounder, "z_range": z_range}
        return batch(
            lhc_mr, data, starts=starts, blocks=blocks, level=level, key=as_key(key), **options
        )
    arguments = description, jax.random.key_data(as_key(key)), level, _free_coordinates(confounder)
    fit: LhcFit = _compiled(data, *arguments, starts=starts, blocks=blocks, reach=z_range)
    return fit


def lhc_log_density(
    data: SummaryData,
    parameters: LhcParameters,
    *,
    local_ld: LocalLD | None = None,
    z_range: int = 32,
) -> Array:
    """The log density of each SNP's two z-scores under `parameters`; 0 for a masked row.

    Nothing is binned, so with LD this takes about 0.1 ms for each SNP.
    """
    description = _admit(data, local_ld, "lhc_log_density")
    if len(data.shape) > 1:
        raise InputError("lhc_log_density takes one data set.")
    reach = checked("z_range", ZRange, z_range)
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


def _free_coordinates(confounder: Confounder) -> np.ndarray:
    free = np.ones(model.N_COORDINATES, bool)
    free[model.CONFOUNDER_SHARE] = confounder == "estimated"
    free[model.CONFOUNDER_SIZE] = confounder != "none"
    return free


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


@partial(jax.jit, static_argnames=("starts", "blocks", "reach"))
def _compiled(data: SummaryData, *arguments: Any, **sizes: Any) -> LhcFit:
    kernel: Callable[..., LhcFit] = partial(_fit, **sizes)
    return in_precision(one_at_a_time(kernel)(data, *arguments), data.beta_exposure.dtype)


def _fit(
    data: SummaryData,
    ld: Description | None,
    key: Array,
    level: Array,
    free: Array,
    *,
    starts: int,
    blocks: int,
    reach: int,
) -> LhcFit:
    z, included, units, admission = _scores(data, ld)
    weights = included * (1.0 if ld is None else ld.weights)
    weights *= included.sum() / weights.sum()
    found = moments(jax.lax.stop_gradient(z), weights, *(() if ld is None else ld[:2]))
    white = model.whitening(found.correlation)
    z = white @ z
    if ld is None:
        summaries: Any = independent.cells(z, included)
    else:
        grids = (ld.for_search, reach / 2), (ld.for_estimates, reach)
        summaries = [linked.grid(z, weights, *grid) for grid in grids]
    tables = [summary.table(jnp.arange(len(included)), included) for summary in summaries]
    rough, fine = (
        jax.lax.stop_gradient(Likelihood(summary, table, found.signal, white))
        for summary, table in zip(summaries, tables, strict=True)
    )

    reader = Reader(found.signal, units, found.tagged, found.largest, ~free[model.CONFOUNDER_SHARE])
    origins = draw_starts(jax.random.wrap_key_data(key), starts, found, free)
    steps = free * first_steps(weights.sum())
    summits, counts, basis = maximum.search(rough, fine, origins, steps, reader.effects)
    top = jax.tree.map(itemgetter(0), summits)
    polygenic = independent.EVERY_SNP if ld is None else model.POLYGENIC_SHARE
    evidence = maximum.evidence(fine, top, reader.owners(top.x), polygenic)
    is_heritable = (evidence > LEAST_EVIDENCE).any()
    refits = maximum.jackknife(fine, included, top.x, basis, blocks, is_heritable)
    best = maximum.with_derivatives(top.x, fine, tables[1], free)
    status = first_failure(
        admission,
        Status.NOT_IDENTIFIED.unless(jnp.isfinite(found.correlation)),
        Status.NOT_CONVERGED.unless(top.converged),
    )
    heights = summits.value + included.sum() * jnp.log(jnp.linalg.det(white))
    summits = summits._replace(value=jnp.where(counts > 0, heights, jnp.nan))
    wrapped = ((jnp.abs(z) > reach).any(axis=0) & (ld is not None)).sum()
    climbs = Climbs(origins, summits, counts, best, refits, evidence)
    return conclusions(reader, climbs, included, wrapped, status, level)
