"""The smallest direct effects that would overturn a conclusion."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choice
from mrjax.analysis.sensitivity.conclusion import Conclusion, Overturn, examined
from mrjax.analysis.sensitivity.subject import Fits, Floats, Source, Subject
from mrjax.core.display import Tabular

_PRECISION = 1e-6  # of a size, relative to itself
_ROUGH = 1e-2  # the same, while starts are compared
_MAX_DOUBLINGS = 12
_MAX_NARROWINGS = 40
_MAX_TURNS = 24
_MAX_SETBACKS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Pleiotropy(Tabular):
    """The outcome of `smallest_pleiotropy`. If none was `found`, its numbers are NaN."""

    conclusion: Conclusion
    size: float  # √Σ (direct_effect/sy)²
    effects: pd.DataFrame  # each SNP's direct_effect, and that in its standard errors (in_se)
    refit: Fits | None  # with the direct effects taken off the outcome effects

    @property
    def found(self) -> bool:
        return self.refit is not None

    @property
    def rms(self) -> float:
        """The root mean square of the direct effects, in standard errors."""
        return math.sqrt(np.mean(self.effects["in_se"].to_numpy() ** 2))

    def to_frame(self) -> pd.DataFrame:
        """A copy of `effects`."""
        return self.effects.copy()

    def __repr__(self) -> str:
        if self.refit is None:
            return f"No direct effects were found that would {self.conclusion.goal}."
        return (
            f"Direct effects of {self.rms:.3g} standard errors (root mean square), the smallest "
            f"found, would {self.conclusion.outcome(self.refit)}.\n"
            + self.conclusion.change_to(self.refit)
        )


def smallest_pleiotropy(
    estimator: Choice,
    data: Source,
    *,
    overturn: Overturn = "significance",
    level: float = 0.05,
    **options: Any,
) -> Pleiotropy:
    """The least direct effects α that would overturn the "significance" or the "sign" of a fit.

        minimise Σ (α/sy)²   such that the fit to by − α overturns the fit to by

    Under LD the size is the Mahalanobis length of α. The answer is the best of several local
    searches, and a refit confirms it. So it is enough, but for an estimator that is not linear
    in by, something smaller may be enough too.
    """
    return pleiotropy_for(*examined(estimator, data, options, overturn, level))


def pleiotropy_for(subject: Subject, conclusion: Conclusion) -> Pleiotropy:
    search, fit = _Search(subject, conclusion), conclusion.fit
    # Near 0, the estimate's sign does not say on which side significance is nearer.
    ways = conclusion.ways if abs(fit.beta) < fit.se else conclusion.ways[:1]
    best = min(filter(None, map(search.nearest, ways)), key=_Point.length, default=None)
    in_se = np.full(len(subject.by), np.nan) if best is None else search.in_se(best.at)
    effects = subject.table(
        beta_exposure=subject.bx,
        se_outcome=subject.sy,
        direct_effect=in_se * subject.sy,
        in_se=in_se,
    )
    return Pleiotropy(conclusion, best.length() if best else math.nan, effects, best and best.fit)


class _Point(NamedTuple):
    """Direct effects that overturn the conclusion, in coordinates where size is length."""

    at: Floats
    fit: Fits

    def length(self) -> float:
        return float(np.linalg.norm(self.at))


class _Search:
    """The nearest point of a boundary is the one at which its normal points at the origin."""

    def __init__(self, subject: Subject, conclusion: Conclusion) -> None:
        self.subject, self.conclusion, self.way = subject, conclusion, conclusion.ways[0]
        self.root: Floats | None = None  # of the LD matrix
        self.inverse_root: Floats | None = None
        if subject.ld is not None:
            values, vectors = np.linalg.eigh(subject.ld)
            kept = values > 1e-10 * values[-1]
            self.root = vectors[:, kept] * np.sqrt(values[kept])
            self.inverse_root = (self.root / values[kept]).T

    def nearest(self, way: int) -> _Point | None:
        """The best of the polished starts that move the estimate this way."""
        self.way, subject = way, self.subject
        limit = subject.refits_made + subject.default_refits // 4
        ends: list[_Point] = []
        for start in sorted(filter(None, self.starts()), key=_Point.length):
            ends = sorted([*ends, self.polish(start)], key=_Point.length)
            agree = len(ends) > 2 and ends[2].length() < ends[0].length() * (1 + 10 * _PRECISION)
            if agree or (len(ends) > 1 and subject.refits_made > limit):
                break
        return ends[0] if ends else None

    def in_se(self, at: Floats) -> Floats:
        return at if self.root is None else self.root @ at

    def place(self, effects: Floats) -> Floats:
        in_se: Floats = effects / self.subject.sy
        return in_se if self.inverse_root is None else self.inverse_root @ in_se

    def outcome(self, at: Floats) -> Floats:
        return np.asarray(self.subject.by - self.subject.sy * self.in_se(at))

    def normal(self, at: Floats, z: float) -> Floats:
        """The direction in which way · beta − z · se rises fastest."""
        beta, se = self.subject.derivatives(outcome=self.outcome(at))[:, 2] * self.subject.sy
        rise = z * se - self.way * beta
        return _unit(rise if self.root is None else rise @ self.root)

    def normal_at(self, point: _Point) -> Floats:
        return self.normal(point.at, self.conclusion.z and self.way * point.fit.beta / point.fit.se)

    def starts(self) -> Iterator[_Point | None]:
        """Down the gradient, tilting the line, scattering the SNPs, and gathering some of them."""
        subject, fit, z = self.subject, self.conclusion.fit, self.conclusion.z
        tilt, scatter = (self.place(v) for v in (subject.bx, subject.by - fit.beta * subject.bx))
        guess = max(abs(z * fit.se - self.way * fit.beta) * np.linalg.norm(tilt), 1e-3)
        # Where the SE has a floor, only wider scatter shows what scatter does to it.
        scattered = -4 * math.sqrt(len(tilt)) * _unit(scatter)
        for direction in self.normal(0 * tilt, z), -self.way * tilt, self.normal(scattered, z):
            yield self.along(direction, float(guess), _ROUGH)

        # Medians and modes follow a group of SNPs that moves to one ratio, cheapest first.
        # None of them takes LD, under which each refit costs a factorisation.
        for target in (z, z + 0.02, z + 1) if subject.ld is None else ():
            gap = subject.by - self.way * target * fit.se * subject.bx
            gap *= self.way * gap * subject.bx < 0
            for cost in (
                np.abs(gap) / np.maximum(np.abs(subject.bx), 1e-300),
                np.abs(gap) / subject.sy,
            ):
                ranks = np.argsort(np.argsort(np.where(gap == 0, np.inf, cost))) / len(gap)

                def gathered(share: float, gap: Floats = gap, ranks: Floats = ranks) -> Floats:
                    return self.place(gap * np.clip((share - ranks) * len(gap), 0, 1))

                yield self.crossing(gathered, 1, _ROUGH, doublings=0)

    def polish(self, best: _Point) -> _Point:
        """Turn towards the boundary's normal; after a setback, towards where two tangents meet."""
        best = self.along(best.at, best.length(), _PRECISION) or best
        normal = self.normal_at(best)
        aim, setbacks = normal, 0
        for _ in range(_MAX_TURNS):
            if setbacks == _MAX_SETBACKS or not 0 < normal @ _unit(best.at) < 1 - _PRECISION:
                break
            point = self.along(aim, best.length(), _PRECISION, doublings=1)
            if point is not None and point.length() < best.length() * (1 - _PRECISION):
                best, setbacks = point, 0
                aim = normal = self.normal_at(best)
                continue
            setbacks += 1
            if point is not None and setbacks % 2:
                aim = _corner(np.array([normal, self.normal_at(point)]), best.at, point.at)
            else:
                aim = 3 * _unit(best.at) + _unit(aim)
        return best

    def along(
        self, direction: Floats, guess: float, precision: float, doublings: int = _MAX_DOUBLINGS
    ) -> _Point | None:
        if not direction.any():
            return None
        return self.crossing(lambda size: size * _unit(direction), guess, precision, doublings)

    def crossing(
        self, path: Callable[[float], Floats], end: float, precision: float, doublings: int
    ) -> _Point | None:
        """Where a path from the origin overturns the conclusion, by the Illinois secant rule."""

        def visit(step: float) -> tuple[float, _Point]:
            at = path(step)
            fit = self.subject.refit([self.subject.everything], [self.outcome(at)]).row(0)
            return float(self.conclusion.margin(fit, self.way)), _Point(at, fit)

        start, above = 0.0, float(self.conclusion.margin(self.conclusion.fit, self.way))
        for _ in range(doublings + 1):
            below, found = visit(end)
            if below < 0:
                break
            start, above, end = end, below, 2 * end
        else:
            return None
        last = 0
        for _ in range(_MAX_NARROWINGS):
            if end - start <= precision * end:
                break
            share = above / (above - below) if math.isfinite(above - below) else 0.5
            least = precision * end / 2
            step = min(max(start + share * (end - start), start + least), end - least)
            margin, point = visit(step)
            if margin < 0:
                end, below, found, above, last = step, margin, point, above / (1 + (last < 0)), -1
            else:
                start, above, below, last = step, margin, below / (1 + (last > 0)), 1
        return found


def _corner(normals: Floats, *points: Floats) -> Floats:
    """The point nearest the origin on both of two planes, each given by a normal and a point."""
    return np.asarray(np.linalg.lstsq(normals, (normals * points).sum(axis=1), rcond=None)[0])


def _unit(vector: Floats) -> Floats:
    """Zero, if the vector is zero or not finite."""
    length = np.linalg.norm(vector)
    return vector / length if 0 < length < math.inf else np.zeros_like(vector)
