"""A whole multivariable study, from a harmonised table or from GWAS files."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrjax.analysis import record
from mrjax.analysis.fit import Seed, labelled
from mrjax.analysis.model_checks import is_instrument
from mrjax.analysis.mv_fit import MV_METHODS, default_methods, mv_fit
from mrjax.analysis.ranking import WEAK_F, Ranking, rank_exposures
from mrjax.analysis.study import file_stem, note_loose_clumping
from mrjax.core.checks import InputError, listed
from mrjax.core.display import Tabular
from mrjax.core.estimate import Status
from mrjax.core.multi import MultiData, in_standard_size
from mrjax.core.multi_contract import Correlation
from mrjax.core.options import bind_options, checked
from mrjax.diagnostics.conditional import conditional_f, q_a
from mrjax.estimators.multivariable.averaging.bma import mv_bma
from mrjax.gwas.fates import warn_of
from mrjax.gwas.harmonised import read_harmonised
from mrjax.gwas.instruments import Rules
from mrjax.gwas.panel import PanelSource
from mrjax.gwas.pooled import choose_pooled_instruments
from mrjax.gwas.reading import Gwas, Source

BMA = "mv_bma"
STUDY_METHODS = (*MV_METHODS, BMA)

Exposures = Mapping[str, Source | Gwas] | Sequence[Source | Gwas]


@dataclass(frozen=True, eq=False, repr=False)
class MultiStudy(Tabular):
    """The outcome of `mv_study`, which `save_mv_study` writes to a folder."""

    results: pd.DataFrame  # the table of `mv_fit`, with rows and columns for mv_bma
    ranking: Ranking | None
    variants: pd.DataFrame  # the harmonised table; from GWAS files, with every candidate's fate
    data: MultiData
    record: dict[str, Any]  # settings, inputs, versions, flow, diagnostics and notes
    files: tuple[Path, ...]  # that were read

    def to_frame(self) -> pd.DataFrame:
        """A copy of `results`."""
        return self.results.copy()

    def __repr__(self) -> str:
        return f"Study of {listed(self.data.labels, 5)}\n{self.results.to_string()}"


def mv_study(
    source: Source | Exposures,
    outcome: Source | Gwas | None = None,
    methods: str | Sequence[str] | None = None,
    seed: int = 0,
    *,
    exposures: Sequence[str] | None = None,
    ld: PanelSource | None = None,
    overlap: Correlation = None,
    n: float | None = None,
    outcome_name: str | None = None,
    **options: Any,
) -> MultiStudy:
    """`mv_fit`, `rank_exposures` (the method "mv_bma") and the diagnostics.

    `source` is a harmonised table or its path; or, with an `outcome` GWAS, the exposures' GWAS in a
    list or by name. `options` are the rules of `select_instruments`, and those of `rank_exposures`.
    The default `methods` are mv_bma and, for up to 10 exposures, those of `mv_fit`; or else mv_ivw.
    """
    seed = checked("seed", Seed, seed)
    names = None if methods is None else [name for _, name in labelled(methods, STUDY_METHODS)]
    given = {
        field.name: options.pop(field.name) for field in fields(Rules) if field.name in options
    }
    rules, own = Rules(**given), inspect.signature(rank_exposures).parameters
    bind_options(rank_exposures, {name: options[name] for name in options.keys() & own})
    bind_options(mv_bma, {name: options[name] for name in options.keys() - own})
    outcome_name = outcome_name or ("outcome" if outcome is None else _name_of(outcome, "outcome"))
    notes: list[str] = []
    with record.noting(notes):
        if outcome is None:
            variants, files, account = _from_table(source, ld)
        else:
            variants, files, account = _from_files(source, outcome, ld, rules)
        used = variants if outcome is None else variants[variants["mr_keep"]]
        data = MultiData.from_frame(used, exposures, n=n)
        names = names or [*default_methods(data), BMA]
        _check_distinct_outcome(data)
        if isinstance(overlap, pd.DataFrame) and outcome_name not in data.labels:
            alias = {outcome_name: "outcome"}
            overlap = overlap.rename(index=alias, columns=alias)
        tables, ranking = [], None
        if others := [name for name in names if name != BMA]:
            tables.append(mv_fit(data, others, seed, overlap=overlap))
        if BMA in names:
            shared: dict[str, Any] = {"overlap": overlap, "p_threshold": rules.p_threshold}
            ranking = rank_exposures(used, seed, exposures=exposures, **shared, **options)
            tables.append(_as_results(ranking))
        diagnostics = _diagnostics(data, overlap, rules.p_threshold) if others else None

    notes = list(dict.fromkeys(notes))
    warn_of(notes)
    results = pd.concat(tables, ignore_index=True)
    results["status"] = results.pop("status")
    settings = {"methods": names, "overlap_given": overlap is not None, "n": n, **options}
    account |= {
        "format_version": record.FORMAT_VERSION,
        "exposures": list(data.labels),
        "outcome": outcome_name,
        "n_snps": int(data.n_snps),
        "seed": seed,
        "settings": settings | account["settings"],
        "versions": record.versions(),
        "diagnostics": diagnostics,
        "averaging": None if ranking is None else ranking.summary,
        "notes": record.without_folders(notes, files),
    }
    return MultiStudy(results, ranking, variants, data, account, files)


def _from_table(source: Any, ld: object) -> tuple[pd.DataFrame, tuple[Path, ...], dict[str, Any]]:
    if ld is not None or not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise InputError("Give one harmonised table; GWAS files and an LD panel need an outcome.")
    table = source if isinstance(source, pd.DataFrame) else read_harmonised(source)
    account = {"inputs": {"table": record.fingerprint(source)}, "flow": None, "settings": {}}
    return table, record.paths_among([source]), account


def _from_files(
    given: Any, outcome: Source | Gwas, ld: PanelSource | None, rules: Rules
) -> tuple[pd.DataFrame, tuple[Path, ...], dict[str, Any]]:
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise InputError("With an outcome, give the exposures' GWAS in a list or by name.")
    if not isinstance(given, Mapping):
        names = [_name_of(one, f"exposure{number}") for number, one in enumerate(given, 1)]
        if repeated := [name for name in set(names) if names.count(name) > 1]:
            raise InputError(f"Several exposures are called {repeated[0]!r}. Give each a name.")
        given = dict(zip(names, given, strict=True))
    chosen = choose_pooled_instruments(given, outcome, ld, rules)
    warn_of(chosen.notes + note_loose_clumping(chosen.panel, rules))
    settings = {
        name: rule for name, rule in asdict(rules).items() if not name.startswith(("prox", "both"))
    }
    account = {"inputs": record.describe_inputs(chosen), "flow": record.flow(chosen.variants)}
    return chosen.variants, record.input_files(chosen), account | {"settings": settings}


def _name_of(gwas: Source | Gwas, otherwise: str) -> str:
    source = gwas.source if isinstance(gwas, Gwas) else gwas
    return otherwise if isinstance(source, pd.DataFrame) else file_stem(source)


def _check_distinct_outcome(data: MultiData) -> None:
    """A wildcard for the exposures' files easily takes in the outcome's."""
    same = np.asarray(data.beta_outcome) == np.asarray(data.beta_exposure).T
    if (is_outcome := same[:, np.asarray(data.included)].all(axis=1)).any():
        name = data.labels[is_outcome.argmax()]
        raise InputError(f"The exposure {name!r} has the outcome's own effects. Leave it out.")


def _as_results(ranking: Ranking) -> pd.DataFrame:
    """The averaged effects with their posterior SDs; the p-value is the permutation test's."""
    shown = ["exposure", "beta", "se", "p_value", "inclusion", "fdr", "refit_inclusion"]
    table = ranking.exposures.filter(shown)
    table.insert(0, "method", BMA)
    table.insert(2, "n_snps", ranking.summary["n_snps"])
    if "p_value" in table:
        table.insert(6, "neg_log10_p", np.log10(1 / table["p_value"]))
    return table.assign(status=Status.OK.words)


def _diagnostics(
    data: MultiData, overlap: Correlation, p_threshold: float
) -> dict[str, Any] | None:
    """Conditional F and Q_A with all the exposures in one model, if they can be."""
    data = in_standard_size(data)
    try:
        test, strength = q_a(data, overlap=overlap), conditional_f(data, overlap=overlap)
    except InputError:  # the estimators' statuses give the reason
        return None
    f = dict(zip(data.labels, strength.f.tolist(), strict=True))
    if weak := [name for name, value in f.items() if value < WEAK_F]:
        warn_of([f"In the full model, conditional F is below {WEAK_F} for {listed(weak, 10)}."])
    counts = is_instrument(data, p_threshold).sum(axis=0).tolist()
    return {
        "conditional_f": f,
        "instruments": dict(zip(data.labels, counts, strict=True)),
        "q_a": {name: getattr(test, name).item() for name in ("q", "df", "p_value", "i2")},
    }
