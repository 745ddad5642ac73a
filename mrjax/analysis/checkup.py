"""The diagnostics that accompany a study's estimates, as plain numbers."""

from statistics import NormalDist
from typing import Any

import jax

from mrjax.analysis.fit import in_standard_size
from mrjax.core.cache import persistent
from mrjax.core.checks import SAMPLE_SIZES
from mrjax.core.data import SummaryData
from mrjax.core.estimate import NUMBERS
from mrjax.diagnostics.heterogeneity import cochran_q, rucker_q
from mrjax.diagnostics.strength import strength
from mrjax.estimators.direction.steiger import steiger
from mrjax.estimators.egger import egger
from mrjax.estimators.ivw import ivw

_POWERS = (0.5, 0.8, 0.9)


def checkup(data: SummaryData) -> dict[str, Any]:
    """Strength, heterogeneity, Egger's intercept, Steiger's test and power; None if not possible.

    Power is given as the effect that IVW detects at the 5% level with each chance,
    (z_0.975 + z_power) · se, and so does not depend on the estimate.
    """
    parts = jax.tree.map(lambda leaf: leaf.item(), jax.device_get(_program(in_standard_size(data))))
    found = {name: None if part.pop("status") else part for name, part in parts.items()}
    fit, z = found.pop("ivw"), NormalDist().inv_cdf
    power = fit and [
        {"power": chance, "detectable_effect": (z(0.975) + z(chance)) * fit["se"]}
        for chance in _POWERS
    ]
    return {"steiger": None, **found, "power": power}


def _numbers(fields: dict[str, Any]) -> dict[str, dict[str, Any]]:
    def of(fit: Any) -> dict[str, Any]:
        return dict(zip(NUMBERS, fit.numbers(), strict=True)) | {"status": fit.status}

    data = SummaryData(**fields)
    parts = {
        "ivw": of(ivw(data)),
        "strength": {name: value for name, value in vars(strength(data)).items() if name != "f"},
        "cochran_q": dict(vars(cochran_q(data))),
        "rucker_q": dict(vars(rucker_q(data))),
        "egger_intercept": of(egger(data).details.intercept),
    }
    if "ld" not in fields and all(size in fields for size in SAMPLE_SIZES):
        test = steiger(data)
        parts["steiger"] = of(test) | test.details._asdict()
    return parts


_program = persistent(_numbers, "checkup")
