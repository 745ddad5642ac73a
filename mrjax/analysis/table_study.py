"""A study that starts from a harmonised table, so that the table can have a report."""

import os

import numpy as np
import pandas as pd

from mrjax.analysis import record
from mrjax.analysis.checkup import checkup
from mrjax.analysis.fit import Choices, fit
from mrjax.analysis.study import Study
from mrjax.core.checks import SAMPLE_SIZES, InputError
from mrjax.core.data import SummaryData
from mrjax.core.frames import as_text, snp_names
from mrjax.gwas.fates import warn_of
from mrjax.gwas.harmonised import read_harmonised
from mrjax.gwas.reading import Source


def table_study(
    source: Source,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    n: float | None = None,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    binary_outcome: bool | None = None,
) -> Study:
    """`fit` and the diagnostics of a harmonised table or its path, ready for `save_study`.

    The traits' names default to the table's columns `exposure` and `outcome`. `binary_outcome`
    says that the outcome's effects are log odds ratios. `n` is a sample size for cML alone, so
    there is no Steiger's test with it.
    """
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise InputError("table_study takes a DataFrame, such as data.to_frame(), or a path.")
    notes: list[str] = []
    with record.noting(notes):
        table = source if isinstance(source, pd.DataFrame) else read_harmonised(source)
        results, data = fit(table, methods, seed, n=n), SummaryData.from_frame(table, n=n)
    notes = list(dict.fromkeys(notes))
    warn_of(notes)

    measured = data if n is None else data.replace(**dict.fromkeys(SAMPLE_SIZES))
    variants, kept = measured.to_frame(), np.asarray(data.included)
    variants.insert(0, "SNP", snp_names(table, len(table)))
    used = data.to_frame().assign(SNP=variants["SNP"])[kept]
    names = {"exposure": exposure_name, "outcome": outcome_name}
    for title, column in table.items():
        if (role := str(title).lower()) in names:
            names[role] = names[role] or as_text(column[kept]).max()
    account = {
        "format_version": record.FORMAT_VERSION,
        "traits": {
            role: {"name": names[role] or role, "log_odds": is_binary}
            for role, is_binary in (("exposure", None), ("outcome", binary_outcome))
        },
        "seed": seed,
        "settings": {"methods": list(results["method"]), "n": n},
        "inputs": {"table": record.fingerprint(source)},
        "versions": record.versions(),
        "flow": {"candidates": len(table), "used": len(used)},
        "diagnostics": {"forward": checkup(measured)},
        "notes": notes,
    }
    return Study(results, variants, {"forward": used}, account, record.paths_among([source]))
