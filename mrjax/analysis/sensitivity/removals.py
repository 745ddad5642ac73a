"""The fewest SNPs whose removal would overturn a conclusion."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choice
from mrjax.analysis.sensitivity.conclusion import Conclusion, Overturn, examined
from mrjax.analysis.sensitivity.influence import PROBES, Calibration, fading
from mrjax.analysis.sensitivity.subject import Fits, Floats, Mask, Source, Subject
from mrjax.core.checks import listed
from mrjax.core.display import Tabular
from mrjax.core.options import Count, checked

Rows = list[int]

_SHORTLISTS = (4, 64)  # the least and the most SNPs refitted at a step
_PACES = (2, 8)  # a step adds from a half to an eighth to the set, as refits allow
_MAX_PATH = 64
_SETS_PER_CALL = 256


@dataclass(frozen=True, eq=False, repr=False)
class Removals(Tabular):
    """The outcome of `fewest_removals`. If no set was `found`, `snps` is empty."""

    conclusion: Conclusion
    snps: pd.DataFrame  # each removed SNP, indexed by its position in the data
    path: pd.DataFrame  # the fit as they are removed in that order, at up to 64 stages
    refit: Fits | None  # without them
    at_least: int  # every smaller set was refitted, and none overturns the conclusion
    n_snps: int  # that could be removed, of which a fit may use fewer

    @property
    def found(self) -> bool:
        return self.refit is not None

    @property
    def count(self) -> int | None:
        return len(self.snps) if self.found else None

    @property
    def is_proven(self) -> bool:
        """Whether `count` is known to be the least, or if there is none, that no set would do."""
        return self.at_least >= (self.count or self.n_snps)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `path`."""
        return self.path.copy()

    @property
    def verdict(self) -> str:
        goal, tried = self.conclusion.goal, self.at_least - 1
        bound = f"; no set of {tried:,}{' or fewer' * (tried > 1)} does" * (tried > 0)
        if self.refit is None:
            if self.is_proven:
                return f"There is no set of SNPs whose removal would {goal}."
            return f"No set of SNPs was found whose removal would {goal}. One may exist{bound}."
        outcome = self.conclusion.outcome(self.refit)
        words = f"Removing {self.count:,} of {self.n_snps:,} SNPs would {outcome}."
        if self.is_proven:
            return words + " No smaller set does." * (tried > 0)
        return f"{words} Fewer may be enough{bound}."

    def __repr__(self) -> str:
        if self.refit is None:
            return self.verdict
        names = listed(list(self.snps["SNP"]), 10)
        return f"{self.verdict}\nWithout {names}, {self.conclusion.change_to(self.refit)}"


def fewest_removals(
    estimator: Choice,
    data: Source,
    *,
    overturn: Overturn = "significance",
    level: float = 0.05,
    refits: int | None = None,
    **options: Any,
) -> Removals:
    """The fewest SNPs whose removal would overturn the "significance" or the "sign" of a fit.

    SNPs are removed greedily, with gradients to shortlist them and refits to choose, and the set
    is then shrunk by exchanges. What remains of about `refits` refits (by default 5,000, or 500
    for an estimator that resamples) goes on trying every smaller set, which proves a lower bound.
    """
    refits = checked("refits", Annotated[int | None, Count(0, 10**8)], refits)
    return removals_for(*examined(estimator, data, options, overturn, level), refits)


def removals_for(subject: Subject, conclusion: Conclusion, refits: int | None = None) -> Removals:
    snps = len(subject.by)
    refits = subject.default_refits if refits is None else refits
    search = _Search(subject, conclusion, refits)
    at_least = search.exhaust(1, refits // 4)
    guides = itertools.product(dict.fromkeys([None, conclusion.z, 0.0]), conclusion.ways)
    for z, way in guides:
        if len(search.best) > at_least and (z is None or search.left > 0):
            search.shrink(search.descend(way, z), way)
    at_least = search.exhaust(at_least, search.left)

    while True:
        best = search.best
        rows = best if len(best) < snps else []
        stages = np.unique(np.linspace(0, len(rows), _MAX_PATH).round().astype(int))
        fits = search.without(rows[:stage] for stage in stages)
        if search.best is best:  # else an earlier stage was already enough
            break
    path = fits.to_frame()
    path.insert(0, "removed", stages)
    path.insert(1, "SNP", [subject.names[rows[stage - 1]] if stage else "" for stage in stages])
    refit = fits.row(-1) if rows else None
    return Removals(conclusion, subject.table().iloc[rows], path, refit, at_least, snps)


class _Search:
    """Holds the smallest overturning set yet seen, or every SNP while there is none."""

    def __init__(self, subject: Subject, conclusion: Conclusion, refits: int) -> None:
        self.subject, self.conclusion = subject, conclusion
        self.limit = subject.refits_made + refits
        self.shortlist = int(np.clip(refits // 100, *_SHORTLISTS))
        self.pace = int(np.clip(refits // 60, *_PACES))
        self.best: Rows = list(range(len(subject.by)))
        paths = fading(subject, subject.everything, subject.whole, subject.derivatives())
        self.calibration = Calibration.of(subject, paths, PROBES)

    @property
    def left(self) -> int:
        return self.limit - self.subject.refits_made

    def kept(self, removed: Rows) -> Mask:
        kept = self.subject.everything.copy()
        kept[removed] = False
        return kept

    def without(self, sets: Iterable[Rows]) -> Fits:
        sets = list(sets)
        fits = self.subject.refit(list(map(self.kept, sets)))
        overturning = itertools.compress(sets, self.conclusion.is_overturned(fits))
        self.best = min([self.best, *overturning], key=len)
        return fits

    def margins(self, fits: Fits, way: int) -> Floats:
        return np.nan_to_num(self.conclusion.margin(fits, way), nan=np.inf)

    def ranked(self, removed: Rows, fit: Fits, way: int, z: float | None) -> Rows:
        """The other SNPs, by how far the gradient says that their removal would get."""
        kept = self.kept(removed)
        paths = fading(self.subject, kept, fit, self.subject.derivatives(kept))
        beta, se = self.calibration.predict(paths)
        z = self.conclusion.z and (way * fit.beta / fit.se if z is None else z)
        order: Rows = np.flatnonzero(kept)[np.argsort(z * se - way * beta, kind="stable")].tolist()
        return order

    def descend(self, way: int, z: float | None) -> Rows:
        """Remove the SNPs that most raise way · beta − z · se, or with no `z`, way · beta/se.

        The steps lengthen as they go, so that their number grows as the logarithm of the set's.
        """
        removed: Rows = []
        fit = self.conclusion.fit
        while len(removed) < len(self.best) - 1:
            order = self.ranked(removed, fit, way, z)
            room = min(len(order) // 4, len(self.best) - len(removed) - 1)
            stride = min(len(removed) // self.pace, room)
            sure, shortlist = order[: max(stride - 1, 0)], order[max(stride - 1, 0) :]
            trials = [[*removed, *sure, row] for row in shortlist[: self.shortlist]]
            fits = self.without(trials)
            margins = self.margins(fits, way)
            if np.isinf(margins).all():
                break
            scores = margins if z is None else z * fits.se - way * fits.beta
            at = int(margins.argmin() if margins.min() < 0 else np.nanargmin(scores))
            if margins[at] < 0:
                return self.bisect(trials[at], len(removed), way)
            removed, fit = trials[at], fits.row(at)
        return removed

    def bisect(self, rows: Rows, too_few: int, way: int) -> Rows:
        while len(rows) - too_few > 1:
            middle = (len(rows) + too_few) // 2
            if self.margins(self.without([rows[:middle]]), way)[0] < 0:
                rows = rows[:middle]
            else:
                too_few = middle
        return rows

    def shrink(self, removed: Rows, way: int) -> None:
        """Put back the SNP that does least and remove the one that does most, while that gains."""
        lowest = math.inf
        while len(removed) > 1 and self.left > 0:
            if len(removed) >= len(self.best):
                last = removed[-2 * self.shortlist :]
                trials = [[row for row in removed if row != back] for back in last]
            else:
                fit = self.without([removed]).row(0)
                order = self.ranked(removed, fit, way, None)[: 2 * self.shortlist]
                trials = [[*removed, row] for row in order]
            size, margins = len(self.best), self.margins(self.without(trials), way)
            removed = trials[margins.argmin()]
            if len(self.best) < size:
                lowest = math.inf
            elif len(removed) < size:
                if not margins.min() < lowest:
                    return
                lowest = margins.min()

    def exhaust(self, size: int, refits: int) -> int:
        """Try every set of each size from `size` up, within `refits`; the first not cleared."""
        rows = range(len(self.subject.by))
        while size < len(self.best) and (refits := refits - math.comb(len(rows), size)) >= 0:
            sets = map(list, itertools.combinations(rows, size))
            while len(self.best) > size and (some := list(itertools.islice(sets, _SETS_PER_CALL))):
                self.without(some)
            size += len(self.best) > size
        return size
