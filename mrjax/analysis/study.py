"""A whole study: two GWAS in; estimates, the fate of every variant and a record out."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrjax.analysis import record
from mrjax.analysis.bidirectional import ALL_METHODS, DIRECTION_METHODS
from mrjax.analysis.checkup import checkup
from mrjax.analysis.fit import Choices, Seed, fit, labelled
from mrjax.analysis.fit_bidirectional import DEFAULT_DIRECTION_METHODS, fit_bidirectional
from mrjax.analysis.region import describe_region, fit_region
from mrjax.analysis.registry import DEFAULT_LD_METHODS, DEFAULT_METHODS, LD_METHODS, METHODS
from mrjax.analysis.sensitivity.overview import Overview, overview
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.display import Tabular
from mrjax.core.options import Level, checked, unwrap
from mrjax.estimators.direction.instruments import choose_instruments as split_by_direction
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.instruments import Instruments, Rules, choose_instruments
from mrjax.gwas.panel import Panel, PanelSource
from mrjax.gwas.reading import Gwas, GwasFacts, Source
from mrjax.gwas.region import CLUMP_R2, Region, choose_in_region

_TRAITS = ("exposure", "outcome")
_FORMATS = r"[a-z]{2,}|TXT|[CT]SV|TBL|XLSX|R[Dd][A-Za-z]+"  # the C of HDL.C is none
_FILE_ENDINGS = re.compile(rf"(?<=.)(\.({_FORMATS}))?(\.(gz|bgz|bz2|xz|zst|zip))?$")


@dataclass(frozen=True, eq=False, repr=False)
class Study(Tabular):
    """The outcome of `study` or `bidirectional_study`, which `save_study` writes to a folder."""

    results: pd.DataFrame  # the table of `fit`, or of `fit_bidirectional`
    variants: pd.DataFrame  # the table of `select_instruments`
    instruments: dict[str, pd.DataFrame]  # harmonised, for "forward" and perhaps "reverse"
    record: dict[str, Any]  # traits, settings, inputs, versions, flow, diagnostics and notes
    files: tuple[Path, ...]  # that were read
    ld: pd.DataFrame | None = None  # between the instruments of a region

    @cached_property
    def sensitivity(self) -> dict[str, Overview | None]:
        """For each direction, what drives IVW's estimate and what would overturn it."""
        return {way: overview(table, self.ld) for way, table in self.instruments.items()}

    def to_frame(self) -> pd.DataFrame:
        """A copy of `results`."""
        return self.results.copy()

    def __repr__(self) -> str:
        exposure, outcome = (self.record["traits"][role]["name"] for role in _TRAITS)
        counts = f"{self.record['flow']['used']} of {self.record['flow']['candidates']} candidates"
        return f"Study of {exposure} and {outcome}, using {counts}\n{self.results.to_string()}"


def study(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    selection: Source | Gwas | None = None,
    ld: PanelSource | None = None,
    region: str | None = None,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    binary_outcome: bool | None = None,
    **rules: Any,
) -> Study:
    """`select_instruments` with `selection`, `ld` and `rules`, then `fit` and the diagnostics.

    `binary_outcome` says that the outcome's effects are log odds ratios, for a source that does not
    show it; the report then gives odds ratios.

    With a `region`, "CHROMOSOME:START-END", only its variants are used, `clump_r2` is 0.1 by
    default, the methods allow for the LD in the panel, and the record gains colocalisation.
    """
    defaults = DEFAULT_METHODS if region is None else DEFAULT_LD_METHODS
    methods, labels = _checked(defaults if methods is None else methods, METHODS | LD_METHODS)
    rules = rules if region is None else {"clump_r2": CLUMP_R2} | rules | {"proxies": False}
    seed, chosen_by = checked("seed", Seed, seed), Rules(**rules, both_directions=False)
    refuse_preselected_rivw(methods, chosen_by, on_exposure=selection is None)
    names, binary = (exposure_name, outcome_name), (None, binary_outcome)
    settings = {"methods": labels, **asdict(chosen_by)}
    if region is None:
        chosen = choose_instruments(exposure, outcome, selection, ld, chosen_by)
        traits, used = describe_traits(chosen, names, binary), _used(chosen.variants)
        remedy = "Lower --clump-r2, or give a --region, in which they allow for LD."
        chosen.notes.extend(note_loose_clumping(chosen.panel, chosen_by, remedy))
        with record.noting(chosen.notes):
            results = fit(used, methods, seed)
        return _complete(results, {"forward": used}, chosen, traits, seed, settings)

    place = Region.parse(region)
    found = choose_in_region(exposure, outcome, selection, ld, chosen_by, place)
    chosen, settings["region"] = found.instruments, str(place)
    traits, used = describe_traits(chosen, names, binary), _used(chosen.variants)
    with record.noting(chosen.notes):
        results = fit_region(found, methods, seed, chosen_by.p_threshold)
    matrix = pd.DataFrame(found.ld, used["SNP"], used["SNP"])
    done = _complete(results, {"forward": used}, chosen, traits, seed, settings, matrix)
    done.record.update(describe_region(place, chosen.variants, traits))
    return done


def bidirectional_study(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    ld: PanelSource | None = None,
    screen: bool = True,
    level: float = 0.05,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    binary_exposure: bool | None = None,
    binary_outcome: bool | None = None,
    **rules: Any,
) -> Study:
    """`study` in both directions: one clumping for both traits, then `fit_bidirectional`.

    The variants gain a `direction`: "forward", "reverse" or, without `screen`, "both".
    """
    methods = DEFAULT_DIRECTION_METHODS if methods is None else methods
    methods, labels = _checked(methods, DIRECTION_METHODS | METHODS)
    seed, level = checked("seed", Seed, seed), checked("level", Level, level)
    chosen_by = Rules(**(rules | {"proxies": False}), both_directions=True)
    refuse_preselected_rivw(methods, chosen_by, on_exposure=True)
    chosen = choose_instruments(exposure, outcome, None, ld, chosen_by)
    chosen.notes.extend(note_loose_clumping(chosen.panel, chosen_by))
    traits = describe_traits(
        chosen, (exposure_name, outcome_name), (binary_exposure, binary_outcome)
    )
    used, threshold = _used(chosen.variants), chosen_by.p_threshold
    for role in _TRAITS if screen else ():
        if used[f"samplesize.{role}"].isna().all():
            raise InputError(
                f"{chosen.facts[role].name} has no sample size, which comparing the two traits "
                f"needs. Give one with --{role}-n, or as mrjax.Gwas(source, n=)."
            )
    results = fit_bidirectional(
        used, methods, seed, p_threshold=threshold, screen=screen, level=level
    )

    masks = split_by_direction(SummaryData.from_frame(used), threshold, screen)
    forward, reverse = map(np.asarray, masks)
    variants = chosen.variants
    ways = np.array([None, "forward", "reverse", "both"])[forward + 2 * reverse]
    variants.insert(6, "direction", pd.Series(ways, used.index, "string"))
    variants.loc[used.index[~(forward | reverse)], ["mr_keep", "fate", "reason"]] = (
        False,
        Fate.NOT_SIGNIFICANT.value,
        f"the p-value of beta/se is not below {threshold:g} for either trait",
    )
    instruments = {"forward": used[forward], "reverse": used[reverse].rename(columns=_other_role)}
    settings = {"methods": labels, "screen": screen, "level": level, **asdict(chosen_by)}
    return _complete(results, instruments, chosen, traits, seed, settings)


def _checked(methods: Choices, known: Collection[str]) -> tuple[Choices, list[str]]:
    """The methods and their labels; a misspelt one is refused before any file is read."""
    labels, chosen = zip(*labelled(methods, known), strict=True)
    return methods if isinstance(methods, Mapping) else chosen, list(labels)


def refuse_preselected_rivw(methods: Choices, rules: Rules, *, on_exposure: bool) -> None:
    """A cutoff of 0.05 or looser removes almost no SNP that RIVW's own selection would take."""
    chosen = [METHODS.get(m, m) for _, m in labelled(methods, ALL_METHODS)]
    has_rivw = any(unwrap(method, {})[0] is METHODS["rivw"] for method in chosen)
    if has_rivw and on_exposure and (rules.p_threshold < 0.05 or not rules.independent):
        raise InputError(
            "rivw makes its own selection, and cannot undo the winner's curse of SNPs that were "
            "chosen or clumped by their exposure p-values. Prune them without regard to p, declare "
            "them independent, and set the p-value threshold to 0.05 or more."
        )


def note_loose_clumping(
    panel: Panel | None, rules: Rules, remedy: str = "Lower --clump-r2."
) -> list[str]:
    if panel is None or rules.clump_r2 <= CLUMP_R2:
        return []
    return [
        f"Clumping to r² < {rules.clump_r2:g} leaves correlated instruments, but the methods take "
        f"them as independent, so intervals are too narrow. {remedy}"
    ]


def file_stem(path: str | os.PathLike[str]) -> str:
    """A file's name without its format and compression."""
    return _FILE_ENDINGS.sub("", Path(path).name)


def _used(variants: pd.DataFrame) -> pd.DataFrame:
    return variants[variants["mr_keep"]]


def _other_role(column: str) -> str:
    stem, _, role = column.rpartition(".")
    return f"{stem}.{_TRAITS[role == 'exposure']}" if role in _TRAITS else column


def describe_traits(
    chosen: Instruments, names: tuple[str | None, ...], binary: tuple[bool | None, ...]
) -> dict[str, dict[str, Any]]:
    traits: dict[str, dict[str, Any]] = {}
    named = name_traits(chosen.sources, chosen.facts, names)
    for role, is_binary in zip(_TRAITS, binary, strict=True):
        facts = chosen.facts[role]
        if is_binary and facts.standardised:
            raise InputError(
                f"{facts.name} has z-scores only, which give no odds ratios. "
                f"Leave out --binary-{role}."
            )
        traits[role] = {"name": named[role], "log_odds": _are_log_odds(chosen, role, is_binary)}
    return traits


def name_traits(
    sources: dict[str, Gwas], facts: dict[str, GwasFacts], names: tuple[str | None, ...]
) -> dict[str, str]:
    """For each role the name given, or else the file's own for the trait, or else the file's."""
    named = {}
    for role, name in zip(_TRAITS, names, strict=True):
        trait, source = facts[role].trait, sources[role].source
        stem = role if isinstance(source, pd.DataFrame) else file_stem(source)
        named[role] = name or (trait if trait not in _TRAITS else None) or stem
    are_alike = named["exposure"] == named["outcome"]
    return {role: f"{name} ({role})" if are_alike else name for role, name in named.items()}


def _are_log_odds(chosen: Instruments, role: str, is_binary: bool | None) -> bool | None:
    """What the user or else the file says, unless the standard errors show otherwise.

    With a share μ of cases, 2f(1 − f) n se² is about 1/(μ(1 − μ)) ≥ 4 for log odds ratios, but
    μ(1 − μ) ≤ 1/4 for a linear model of the 0/1 trait, as in BOLT-LMM (Lloyd-Jones et al. 2018).
    """
    used, facts = _used(chosen.variants), chosen.facts[role]
    stated = facts.log_odds if is_binary is None else is_binary
    f, n = used["eaf.exposure"].fillna(used["eaf.outcome"]), used[f"samplesize.{role}"]
    variance = (2 * f * (1 - f) * n * used[f"se.{role}"] ** 2).where(n >= 100)
    share = used[f"ncase.{role}"] / n
    if stated is None and 0.5 < (variance * share * (1 - share)).quantile() < 4:
        return True
    if stated and variance.quantile() < 0.4:
        chosen.notes.append(
            f"{facts.name}: Its standard errors are too small for log odds ratios. They fit a "
            "linear model of a 0/1 trait, so effects are differences in risk, and no odds ratios "
            "are given. For log odds, divide beta and SE by μ(1 − μ), with μ the share of cases."
        )
        return False
    return stated


def _complete(
    results: pd.DataFrame,
    instruments: dict[str, pd.DataFrame],
    chosen: Instruments,
    traits: dict[str, Any],
    seed: int,
    settings: dict[str, Any],
    ld: pd.DataFrame | None = None,
) -> Study:
    diagnostics = {
        way: checkup(SummaryData.from_frame(table, ld=ld)) if len(table) else None
        for way, table in instruments.items()
    }
    files = record.input_files(chosen)
    if any(
        len(t) > 1 and t["beta.exposure"].equals(t["beta.outcome"]) for t in instruments.values()
    ):
        chosen.notes.append("The two traits have identical effects: is this the same GWAS twice?")
    warn_of(chosen.notes, depth=2)
    account = {
        "format_version": record.FORMAT_VERSION,
        "traits": traits,
        "seed": seed,
        "settings": settings,
        "inputs": record.describe_inputs(chosen),
        "versions": record.versions(),
        "flow": record.flow(chosen.variants),
        "diagnostics": diagnostics,
        "notes": record.without_folders(chosen.notes, files),
    }
    return Study(results, chosen.variants, instruments, account, files, ld)
