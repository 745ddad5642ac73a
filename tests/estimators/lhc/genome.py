"""One size of genome and one set of options, so that the tests share a compiled fit."""

import functools

import jax
import numpy as np
import pandas as pd

import mrjax as mr

SNPS = 20_000
QUICK = {"starts": 10, "blocks": 40}
DESIGN = {
    "forward": 0.3,
    "reverse": -0.2,
    "snps": SNPS,
    "n_exposure": 80_000.0,
    "exposure_share": 0.01,
    "outcome_share": 0.015,
    "confounder_share": 0.01,
    "exposure_variance": 0.001,
    "outcome_variance": 0.001,
    "confounder_variance": 0.004,
}


def genome(seed=0, **changes):
    return as_read(mr.simulate.heritable_confounder(seed, **DESIGN | changes).data)


def as_read(data):
    """With a sample size for each SNP, as from a file."""
    sizes = {name: np.full(data.shape, vars(data)[name]) for name in ("n_exposure", "n_outcome")}
    return data.replace(**sizes)


def write_gwas(folder, data, chromosome=1):
    """The words of a command for two files, whose alleles agree only in every other row."""
    bx, sx, by, sy = map(np.asarray, data.effects)
    rows = np.arange(len(bx))
    common = {"SNP": names(len(bx)), "CHR": chromosome, "BP": 1000 * (rows + 1)}
    flip = rows % 2 == 1
    exposure = {"effect_allele": "A", "other_allele": "G", "beta": bx, "se": sx}
    outcome = {"effect_allele": np.where(flip, "G", "A"), "other_allele": np.where(flip, "A", "G")}
    outcome |= {"beta": np.where(flip, -by, by), "se": sy}
    for name, own, n in (("x", exposure, data.n_exposure), ("y", outcome, data.n_outcome)):
        table = pd.DataFrame(common | own | {"N": np.asarray(n)})
        table.to_csv(folder / f"{name}.csv", index=False)
    return ["--exposure", folder / "x.csv", "--outcome", folder / "y.csv", "--out", folder / "out"]


def names(count):
    return [f"rs{number}" for number in range(1, count + 1)]


@functools.cache
def fitted():
    return jax.device_get(mr.lhc_mr(genome(), **QUICK))
