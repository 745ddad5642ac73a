"""The sensitivity analyses that accompany a study's report."""

from typing import Any, NamedTuple

import pandas as pd

from mrjax.analysis.sensitivity.conclusion import Conclusion
from mrjax.analysis.sensitivity.influence import influence_on
from mrjax.analysis.sensitivity.pleiotropy import Pleiotropy, pleiotropy_for
from mrjax.analysis.sensitivity.removals import Removals, removals_for
from mrjax.analysis.sensitivity.subject import Subject
from mrjax.core.batching import one_blas_thread
from mrjax.core.estimate import Status
from mrjax.core.ld import LARGE_LD

_LISTED = 3


class Overview(NamedTuple):
    influential: pd.DataFrame  # the first rows of `influence`, by the size of their shift
    pleiotropy: Pleiotropy
    removals: Removals

    def record(self) -> dict[str, Any]:
        pleiotropy, removals = self.pleiotropy, self.removals
        return {
            "method": pleiotropy.conclusion.method,
            "goal": pleiotropy.conclusion.goal,
            "influence": self.influential[["SNP", "change", "shift"]].to_dict("records"),
            "smallest_pleiotropy": {"size": pleiotropy.size, "rms": pleiotropy.rms},
            "fewest_removals": {
                "count": removals.count,
                "at_least": removals.at_least,
                "snps": list(removals.snps["SNP"]),
            },
        }


def overview(instruments: pd.DataFrame, ld: pd.DataFrame | None = None) -> Overview | None:
    """What drives IVW's estimate and what would overturn its significance, given 2 SNPs."""
    if len(instruments) < 2:
        return None
    subject = Subject("ivw", instruments, {"ld": ld})
    with one_blas_thread(ld is not None and len(ld) <= LARGE_LD):
        if subject.attempt().status != Status.OK:
            return None
        conclusion, table = Conclusion.of(subject, "significance"), influence_on(subject)
        top = table.loc[table["shift"].abs().dropna().nlargest(_LISTED).index]
        return Overview(top, pleiotropy_for(subject, conclusion), removals_for(subject, conclusion))
