"""The column names of a harmonised table."""

import re
from collections.abc import Hashable, Iterable

from mrjax.core.checks import EFFECTS, InputError

# TwoSampleMR's name comes first. Case, spaces and punctuation do not count.
NAMES = {
    "beta_exposure": ("beta.exposure", "exposure_beta", "beta_exp", "b_exp", "beta_x", "bx"),
    "se_exposure": ("se.exposure", "exposure_se", "se_exp", "se_x", "sx", "bxse", "betaXse"),
    "beta_outcome": ("beta.outcome", "outcome_beta", "beta_out", "b_out", "beta_y", "by"),
    "se_outcome": ("se.outcome", "outcome_se", "se_out", "se_y", "sy", "byse", "betaYse"),
    "n_exposure": ("samplesize.exposure", "n_exposure", "exposure_n", "n_exp", "nx"),
    "n_outcome": ("samplesize.outcome", "n_outcome", "outcome_n", "n_out", "ny"),
    "n": ("samplesize", "n"),
    "snp": ("SNP", "rsid", "snp_id", "variant", "variant_id", "marker", "MarkerName", "snps"),
    "keep": ("mr_keep",),
    "exposure": ("exposure",),
    "outcome": ("outcome",),
    "exposure_id": ("id.exposure",),
    "outcome_id": ("id.outcome",),
}
LABELS = ("snp", "exposure", "outcome", "exposure_id", "outcome_id")


def plain(name: object) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name)).lower()


_PLAIN_NAMES = {field: list(map(plain, names)) for field, names in NAMES.items()}


def _matches(header: Iterable[Hashable]) -> dict[str, list[int]]:
    titles = list(map(plain, header))
    return {
        field: [at for name in names for at, own in enumerate(titles) if own == name]
        for field, names in _PLAIN_NAMES.items()
    }


def count_effect_columns(header: Iterable[Hashable]) -> int:
    """How many of the four required columns `header` names."""
    matches = _matches(header)
    return sum(bool(matches[field]) for field in EFFECTS)


def find_columns(
    header: Iterable[Hashable], written: Iterable[Hashable] = ()
) -> dict[str, list[int]]:
    """The places in `header` of each field, in the order of NAMES. `written` is the user's own."""
    header = list(header)
    matches = _matches(header)
    missing = [NAMES[field][0] for field in EFFECTS if not matches[field]]
    if missing:
        shown = ", ".join(repr(str(name)[:40]) for name in (list(written) or header)[:30]) or "none"
        several = sum(plain(name).startswith("betaexposure") for name in header) > 1
        hint = " For several exposures, use mrjax multivariable or mrjax.mv_fit." * several
        raise InputError(
            f"The table has no column {' or '.join(map(repr, missing))}. Its columns are: {shown}. "
            "A harmonised table needs beta.exposure, se.exposure, beta.outcome and se.outcome; "
            f"rename the columns that hold them.{hint}"
        )
    return {field: places for field, places in matches.items() if places}
