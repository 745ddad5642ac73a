"""The analysis of one gene region: estimates that allow for LD, and colocalisation."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choices, fit, in_standard_size, labelled
from mrjax.analysis.registry import LD_METHODS, METHODS, as_estimator
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status
from mrjax.core.options import unwrap
from mrjax.estimators.region.coloc import coloc
from mrjax.estimators.region.components import pc_gmm, pc_ivw
from mrjax.estimators.region.stepwise import stepwise_ivw
from mrjax.gwas.fates import Fate
from mrjax.gwas.region import DENSE_R2, Region, RegionVariants

_CHOOSE_FOR_THEMSELVES = (pc_ivw, pc_gmm, stepwise_ivw)


def fit_region(
    found: RegionVariants, methods: Choices, seed: int, threshold: float
) -> pd.DataFrame:
    """The table of `fit`. Methods that choose among SNPs get the dense set, not the instruments."""
    variants, known = found.instruments.variants, METHODS | LD_METHODS
    chosen = [(label, as_estimator(m)) for label, m in labelled(methods, known)]
    assert found.instruments.panel is not None
    people = found.instruments.panel.people
    stepwise = partial(stepwise_ivw, p_threshold=threshold, n_reference=people)
    sets = {
        False: (variants[variants["mr_keep"]], found.ld),
        True: (variants[variants["in_dense_set"]].assign(mr_keep=True), found.dense_ld),
    }
    rows = []
    for is_dense, (table, ld) in sets.items():
        own = {
            label: stepwise if method is stepwise_ivw else method
            for label, method in chosen
            if (unwrap(method, {})[0] in _CHOOSE_FOR_THEMSELVES) == is_dense
        }
        rows += [fit(table, own, seed, ld=ld)] if own else []
    labels = [label for label, _ in chosen]
    return pd.concat(rows).set_index("method").loc[labels].reset_index()


def describe_region(
    region: Region, variants: pd.DataFrame, traits: dict[str, Any]
) -> dict[str, Any]:
    """What a region adds to a study's record. Its flow starts from every variant."""
    late = [Fate.NOT_SIGNIFICANT, Fate.IN_LD, Fate.TOO_CLOSE, Fate.USED]
    counts = variants["fate"].value_counts()
    order = [fate.value for fate in [*(fate for fate in Fate if fate not in late), *late]]
    return {
        "flow": {"candidates": len(variants)} | {f: int(counts[f]) for f in order if f in counts},
        "region": {
            "name": str(region),
            "dense_set": int(variants["in_dense_set"].sum()),
            "dense_r2": DENSE_R2,
            "coloc": _colocalise(variants[variants["in_coloc"]], traits),
        },
    }


def _colocalise(table: pd.DataFrame, traits: dict[str, Any]) -> dict[str, Any]:
    """The posterior and the likeliest shared variant, or a status that says what is missing."""
    frequency = table["eaf.exposure"].fillna(table["eaf.outcome"]).to_numpy()
    binary = {f"binary_{role}": bool(trait["log_odds"]) for role, trait in traits.items()}
    data = SummaryData.from_frame(table.assign(mr_keep=True))
    data = SummaryData(**in_standard_size(data))
    try:
        found = coloc(data, frequency=np.pad(frequency, (0, data.shape[0] - len(table))), **binary)
    except InputError:
        found = None
    if found is None or found.status != Status.OK:
        return {
            "status": "a trait that is not in log odds needs a sample size (--exposure-n, "
            "--outcome-n) and allele frequencies, which give the scale of its prior"
        }
    chances = np.asarray(found.variant)
    return {
        "status": "ok",
        "n_snps": len(table),
        "posterior": np.asarray(found.posterior).tolist(),
        "variant": table["SNP"].iloc[chances.argmax()],
        "variant_probability": float(chances.max()),
    }
