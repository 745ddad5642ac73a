"""What a fit concludes, and how far another fit is from overturning it."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from mrjax.analysis.fit import Choice
from mrjax.analysis.sensitivity.subject import Fits, Floats, Source, Subject
from mrjax.core.estimate import format_p_value
from mrjax.core.options import Level, checked

Overturn = Literal["significance", "sign"]

_CLEAR = 1e-9  # a margin that rounding cannot undo, in about standard errors


@dataclass(frozen=True)
class Conclusion:
    """A fit's significance or its sign, either of which may be overturned.

    A significant estimate is overturned once it is no longer significant in its own direction, one
    that is not significant once it is so in either direction, and a sign once it is reversed.
    A failed fit overturns nothing.
    """

    method: str
    fit: Fits
    overturn: Overturn
    level: float

    @classmethod
    def of(cls, subject: Subject, overturn: Overturn) -> "Conclusion":
        overturn = checked("overturn", Overturn, overturn)
        return cls(subject.method, subject.whole, overturn, subject.level)

    @property
    def seeks_significance(self) -> bool:
        return self.overturn == "significance" and not self.fit.p_value < self.level

    @property
    def ways(self) -> tuple[int, ...]:
        """The directions in which the estimate can move to overturn it, the nearer first."""
        sign = -1 if self.fit.beta < 0 else 1
        return (sign, -sign) if self.seeks_significance else (-sign,)

    @property
    def z(self) -> float:
        """About where the estimate must get to, in standard errors from 0 along its way."""
        critical = -NormalDist().inv_cdf(self.level / 2) * (self.overturn == "significance")
        return critical if self.seeks_significance else -critical

    def margin(self, fits: Fits, way: int) -> Floats:
        """Negative once overturned that way, and NaN if failed. It falls about 1 for each SE."""
        if self.overturn == "sign":
            return np.asarray(_CLEAR - way * fits.beta / self.fit.se)
        evidence = np.sign(fits.beta) * np.sqrt(2 * math.log(10) * fits.neg_log10_p)
        needed = math.copysign(math.sqrt(-2 * math.log(self.level)), self.z)
        return np.asarray(_CLEAR + needed - way * evidence)

    def is_overturned(self, fits: Fits) -> Any:
        return np.any([self.margin(fits, way) < 0 for way in self.ways], axis=0)

    @property
    def goal(self) -> str:
        """What overturning means here, to follow "would"."""
        if self.overturn == "sign":
            return "reverse the sign of the estimate"
        state = "significant" if self.seeks_significance else "non-significant"
        return f"make the estimate {state} at the {self._level} level"

    def outcome(self, fit: Fits) -> str:
        """The `goal`, unless this overturning fit has gone past it."""
        if self.overturn == "significance" and max(self.fit.p_value, fit.p_value) < self.level:
            return f"make the estimate significant with the other sign at the {self._level} level"
        return self.goal

    @property
    def _level(self) -> str:
        return f"{100 * self.level:g}%"

    def change_to(self, fit: Fits) -> str:
        before, after = (
            f"{one.beta:.4g} (p = {format_p_value(one.neg_log10_p)})" for one in (self.fit, fit)
        )
        return f"{self.method} goes from {before} to {after}."


def examined(
    estimator: Choice, data: Source, options: dict[str, Any], overturn: Overturn, level: float
) -> tuple[Subject, Conclusion]:
    subject = Subject(estimator, data, options, checked("level", Level, level))
    return subject, Conclusion.of(subject, overturn)
