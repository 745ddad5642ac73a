"""A study as one self-contained HTML page."""

import math
from typing import Any

import jinja2
import pandas as pd

from mrjax.analysis.registry import credible_note
from mrjax.analysis.sensitivity.overview import Overview
from mrjax.analysis.study import Study
from mrjax.core.checks import listed
from mrjax.core.estimate import format_p_value
from mrjax.gwas.fates import Fate
from mrjax.report import figures
from mrjax.report.assumptions import ASSUMPTIONS
from mrjax.report.drawing import method_title

_MAX_LISTED_INSTRUMENTS = 1000
_ROLES = {"forward": ("exposure", "outcome"), "reverse": ("outcome", "exposure")}


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mrjax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "odds": _odds,
        "count": "{:,.0f}".format,
        "listed": listed,
        "credible_note": credible_note,
        "p": format_p_value,
        "method": method_title,
        "fate": lambda fate: Fate(fate).words,
    }
    return environment


def render_report(study: Study) -> str:
    directions = {way: _direction(study, way, study.sensitivity[way]) for way in study.instruments}
    names = [study.record["traits"][role]["name"] for role in _ROLES["forward"]]
    if len(directions) == 1:
        overview = figures.methods(study.results, directions["forward"]["odds_ratio"])
    else:
        effects = {way: _effects(study, way) for way in directions}
        overview = figures.both_directions(study.instruments, effects, *names)
    region = study.record.get("region")
    used = study.variants[study.variants["mr_keep"]]
    page = templates().get_template("report.html")
    return page.render(
        study.record,
        directions=directions,
        overview=overview,
        region=region,
        locus=region and figures.locus(study.variants, *names),
        assumptions=ASSUMPTIONS,
        instruments=used.head(_MAX_LISTED_INSTRUMENTS).to_dict("records"),
        proxies=used["proxy"].count() if "proxy" in used else 0,
    )


def _direction(study: Study, way: str, sensitivity: Overview | None) -> dict[str, Any]:
    exposure, outcome = (study.record["traits"][role] for role in _ROLES[way])
    data, odds_ratio = study.instruments[way], bool(outcome["log_odds"])
    images = figures.one_direction(
        data,
        _effects(study, way),
        exposure["name"],
        outcome["name"],
        odds_ratio,
        study.ld is not None,
    )
    return {
        "exposure": exposure,
        "outcome": outcome,
        "outcome_role": _ROLES[way][1],
        "odds_ratio": odds_ratio,
        "n_snps": len(data),
        "rows": _rows(study, way).to_dict("records"),
        "checks": study.record["diagnostics"][way],
        "images": list(images) if len(data) else [],
        "sensitivity": sensitivity,
        "sensitivity_images": list(figures.sensitivity(sensitivity)) if sensitivity else [],
    }


def _rows(study: Study, way: str) -> pd.DataFrame:
    if "direction" not in study.results:
        return study.results.assign(scale="effect")
    return study.results[study.results["direction"] == way]


def _effects(study: Study, way: str) -> pd.DataFrame:
    """The estimates that are slopes between the SNPs' effects, and so can be drawn with them."""
    rows = _rows(study, way)
    return rows[rows["scale"] == "effect"]


def _number(value: float, se: float | None = None) -> str:
    """Three digits, or as many more as show two digits of the standard error `se`."""
    if not math.isfinite(value):
        return {math.inf: "∞", -math.inf: "−∞"}.get(value, "–")
    digits = 3
    if value and se and math.isfinite(se):
        digits = max(3, math.floor(math.log10(abs(value))) - math.floor(math.log10(se)) + 2)
    if 10**digits <= abs(value) < 1e7:
        return f"{value:,.0f}".replace("-", "−")
    return f"{value:#.{min(digits, 12)}g}".rstrip(".").replace("-", "−")


def _odds(log_odds: float, se: float, centre: float | None = None) -> str:
    """To the precision of a log odds of `centre` ± `se`, which an interval's ends thus share."""
    if abs(log_odds) > 700:
        return "∞" if log_odds > 0 else "0"
    centre = log_odds if centre is None else min(centre, 700)
    return _number(math.exp(log_odds), se * math.exp(centre))
