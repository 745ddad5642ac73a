"""Small scans, of one shape so that they share compiled programs, and their single fits."""

import warnings

import numpy as np
import pandas as pd

import mrjax as mr

SNPS = 24


def matrices(exposures=3, outcomes=8, seed=0):
    """Two TraitMatrix with some values missing; the first exposure acts on every outcome."""
    rng = np.random.default_rng(seed)
    sx = rng.uniform(0.003, 0.008, (exposures, SNPS))
    sy = rng.uniform(0.004, 0.012, (outcomes, SNPS))
    bx = rng.choice([-1, 1], sx.shape) * rng.uniform(4, 12, sx.shape) * sx
    by = rng.normal(rng.uniform(-0.3, 0.3, (outcomes, 1)) * bx[:1], sy)
    bx[rng.random(bx.shape) < 0.1], by[rng.random(by.shape) < 0.1] = np.nan, np.nan
    return (
        mr.TraitMatrix(bx, sx, 1e5, names=[f"x{at}" for at in range(exposures)]),
        mr.TraitMatrix(by, sy, 5e4, names=[f"y{at}" for at in range(outcomes)]),
    )


def long_table(x, y):
    pairs = [
        pd.DataFrame(
            {"exposure": exposure, "outcome": outcome, "SNP": [f"rs{at}" for at in range(SNPS)]}
            | {"beta.exposure": x.beta[i], "se.exposure": x.se[i], "samplesize.exposure": x.n[i]}
            | {"beta.outcome": y.beta[j], "se.outcome": y.se[j], "samplesize.outcome": y.n[j]}
        )
        for i, exposure in enumerate(x.names)
        for j, outcome in enumerate(y.names)
    ]
    return pd.concat(pairs).dropna().reset_index(drop=True)


def single_fits(table, methods, seed=0):
    with warnings.catch_warnings(action="ignore", category=mr.ExclusionWarning):
        fits = {
            pair: mr.fit(rows, methods, seed)
            for pair, rows in table.groupby(["exposure", "outcome"], sort=False)
        }
    return pd.concat(fits, names=["exposure", "outcome"]).reset_index(level=[0, 1])


def assert_same(found, expected):
    """The same rows, each once, in any order."""
    keys = [key for key in ("direction", "exposure", "outcome", "method") if key in expected]

    def plain(table):
        table = table[list(expected.columns)].astype(dict.fromkeys([*keys, "status"], str))
        return table.sort_values(keys).reset_index(drop=True)

    pd.testing.assert_frame_equal(plain(found), plain(expected), rtol=1e-8, atol=0)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
