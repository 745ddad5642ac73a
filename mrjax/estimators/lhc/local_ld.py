"""LocalLD: each SNP's LD with its neighbours, in the two numbers that LHC-MR needs."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mrjax.core.checks import InputError, name_rows
from mrjax.core.options import Between, Count, checked

Floats = NDArray[np.float64]
PanelSnps = Annotated[float | None, Between(0, math.inf)]

PANEL_SNPS = 1e7  # behind the LD files that lhcMR distributes
_SEARCH_CLASSES = 4


class Classes(NamedTuple):
    """Groups of SNPs with like LD, which share one density."""

    of_snp: Array  # (snps,)
    tagged: Array  # (classes,)
    variance: Array


class Description(NamedTuple):
    """The arrays of a `LocalLD`."""

    tagged: Array
    variance: Array
    weights: Array
    panel_snps: Array
    for_search: Classes
    for_estimates: Classes


@dataclass(frozen=True, init=False, eq=False, repr=False)
class LocalLD:
    """For each SNP, the number of variants that it tags and the SD of its correlations with them.

    In lhcMR's files, `tagged` is piK × m_local and `sd` is sigK; tagged × sd² is the LD score.
    `weights` are the SNPs' weights in the composite likelihood, by default 1/max(LD score, 1).
    `panel_snps` counts all the variants that may be causal, and scales only the heritabilities and
    the confounder's effects. SNPs of like LD are fitted together, in `classes` groups.
    """

    arrays: Description

    def __init__(
        self,
        tagged: Any,
        sd: Any,
        weights: Any = None,
        *,
        panel_snps: float = PANEL_SNPS,
        classes: int = 24,
    ) -> None:
        panel_snps = checked("panel_snps", PanelSnps, panel_snps) or PANEL_SNPS
        classes = checked("classes", Annotated[int, Count(1, 256)], classes)
        tagged = _positive("tagged", tagged, np.shape(tagged))
        variance = _positive("sd", sd, tagged.shape) ** 2
        weights = 1 / np.maximum(tagged * variance, 1) if weights is None else weights
        weights = _positive("weights", weights, tagged.shape)
        groups = [_group(tagged, variance, weights, k) for k in (_SEARCH_CLASSES, classes)]
        arrays = (tagged, variance, weights, np.float64(panel_snps), *groups)
        vars(self).update(arrays=Description(*jax.device_put(arrays)))

    def __len__(self) -> int:
        return len(self.arrays.tagged)

    def __repr__(self) -> str:
        mean = np.mean(self.arrays.tagged * self.arrays.variance)
        return f"LocalLD({len(self):,} SNPs, mean LD score {mean:.3g})"


def _positive(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "fiu" or values.shape != shape or len(shape) != 1 or not shape[0]:
        raise InputError(
            f"{name} needs one number for each SNP; got {values.dtype} of shape {values.shape}."
        )
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(f"{name} must be positive and finite, but is not in {name_rows(bad)}.")
    return values.astype(float)


def _group(tagged: Floats, variance: Floats, weights: Floats, count: int) -> Classes:
    """Halve the most varied class, in log LD score or log SD, until there are `count`.

    A class keeps its members' mean second and fourth cumulants, a l² and a l⁴.
    """
    features = np.log([tagged * variance, np.sqrt(variance)])

    def spreads(rows: NDArray[np.intp]) -> Floats:
        return np.asarray(features[:, rows].var(axis=1) * len(rows))

    members = [np.arange(len(tagged))]
    spread = [spreads(members[0])]
    while len(members) < count and np.max(spread) > 1e-12 * len(tagged):
        widest, feature = divmod(int(np.argmax(spread)), 2)
        rows, _ = members.pop(widest), spread.pop(widest)
        is_low = features[feature, rows] < features[feature, rows].mean()
        members += [rows[is_low], rows[~is_low]]
        spread += [spreads(half) for half in members[-2:]]

    of_snp = np.zeros(len(tagged), np.int32)
    for number, rows in enumerate(members):
        of_snp[rows] = number
    total, second, fourth = (
        np.bincount(of_snp, weights * term) for term in (1, tagged * variance, tagged * variance**2)
    )
    arrays: Any = (of_snp, second**2 / (total * fourth), fourth / second)
    return Classes(*arrays)
