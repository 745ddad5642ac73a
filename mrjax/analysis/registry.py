"""The estimators that can be asked for by name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from mrjax.core.checks import InputError
from mrjax.core.estimate import Estimate
from mrjax.estimators import cml, divw, egger, ivw, median, mode, raps, rivw
from mrjax.estimators.bayesian.direct import horse, horseshoe, laplace, spike_and_slab
from mrjax.estimators.bayesian.regression import bayesian_egger, pleiotropy_average
from mrjax.estimators.gsmr import gsmr
from mrjax.estimators.lasso import lasso
from mrjax.estimators.mixtures import conmix, hetpen, mrmix
from mrjax.estimators.pivw import pivw
from mrjax.estimators.polygenic import polygenic_score
from mrjax.estimators.presso import presso
from mrjax.estimators.radial import radial_egger, radial_ivw
from mrjax.estimators.region import components, likelihood, stepwise
from mrjax.estimators.robust import robust_egger, robust_ivw
from mrjax.estimators.rucker import rucker
from mrjax.estimators.simex import simex_egger

Estimator = Callable[..., Estimate[Any]]

METHODS: dict[str, Estimator] = {
    "ivw": ivw.ivw,
    "egger": egger.egger,
    "divw": divw.divw,
    "pivw": pivw,
    "radial_ivw": radial_ivw,
    "radial_egger": radial_egger,
    "simex_egger": simex_egger,
    "rucker": rucker,
    "robust_ivw": robust_ivw,
    "robust_egger": robust_egger,
    "presso": presso,
    "simple_median": median.simple_median,
    "weighted_median": median.weighted_median,
    "penalised_median": median.penalised_median,
    "simple_mode": mode.simple_mode,
    "weighted_mode": mode.weighted_mode,
    "mrmix": mrmix.mrmix,
    "conmix": conmix.conmix,
    "hetpen": hetpen.hetpen,
    "bayesian_egger": bayesian_egger,
    "pleiotropy_average": pleiotropy_average,
    "laplace": laplace,
    "spike_and_slab": spike_and_slab,
    "horseshoe": horseshoe,
    "horse": horse,
    "polygenic_score": polygenic_score,
    "profile_likelihood": raps.profile_likelihood,
    "aps": raps.aps,
    "raps": raps.raps,
    "genome_wide_raps": raps.genome_wide_raps,
    "rivw": rivw.rivw,
    "cml": cml.cml,
    "gsmr": gsmr,
    "lasso": lasso,
}

DEFAULT_METHODS = ("ivw", "egger", "weighted_median", "weighted_mode", "raps", "cml")

# Those whose intervals are credible intervals.
BAYESIAN_METHODS = tuple(
    name for name, method in METHODS.items() if ".bayesian." in method.__module__
)

# Those that allow for an LD matrix. The ones that are not also in METHODS need it.
LD_METHODS: dict[str, Estimator] = {name: METHODS[name] for name in ("ivw", "egger", "gsmr")} | {
    "ld_likelihood": likelihood.ld_likelihood,
    "pc_ivw": components.pc_ivw,
    "pc_gmm": components.pc_gmm,
    "stepwise_ivw": stepwise.stepwise_ivw,
    "polygenic_score": polygenic_score,
}

DEFAULT_UNCLUMPED_METHODS = ("stepwise_ivw", "pc_ivw", "pc_gmm")
DEFAULT_LD_METHODS = ("ivw", "egger", *DEFAULT_UNCLUMPED_METHODS)


def credible_note(labels: Iterable[object]) -> str:
    """How to read the Bayesian rows of a table with these methods, or "" if it has none."""
    names = dict.fromkeys(str(label).partition("(")[0] for label in labels)
    bayesian = [name for name in names if name in BAYESIAN_METHODS]
    if not bayesian:
        return ""
    return (
        f"For {', '.join(bayesian)}: the posterior mean and SD, a credible interval, and as p "
        "twice the smaller posterior tail at 0."
    )


def as_estimator(
    method: str | Estimator, known: Mapping[str, Estimator] | None = None
) -> Estimator:
    """The function itself, or the one of that name among `known`, by default all of them."""
    known = METHODS | LD_METHODS if known is None else known
    return method if callable(method) else known[registry_name(method, known)]


def registry_name(name: str, known: Collection[str] = METHODS, kind: str = "method") -> str:
    """The registry's spelling of `name`, in which case and hyphens do not count."""
    plain = str(name).strip().lower().replace("-", "_")
    if plain not in known:
        near = "".join(f" Did you mean {one}?" for one in get_close_matches(plain, known, 1))
        raise InputError(f"There is no {kind} {name!r}; choose from {', '.join(known)}.{near}")
    return plain
