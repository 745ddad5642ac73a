"""Stand-ins, in high LD, for variants that the outcome GWAS lacks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas.alleles import check_action
from mrjax.gwas.candidates import Candidate
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.matching import match
from mrjax.gwas.panel import Panel, PanelSource, as_panel
from mrjax.gwas.reading import Gwas, Source
from mrjax.gwas.variants import Catalogue, Variant, read_candidates

PROXY_R2 = 0.8
PROXY_KB = 500.0


class Proxy(NamedTuple):
    variant: Variant  # the panel's version
    row: int
    r: float  # between its counted allele and the effect allele that it stands in for


def find_proxies(
    variants: Source | Gwas,
    panel: PanelSource,
    *,
    r2: float = PROXY_R2,
    kb: float = PROXY_KB,
    action: int = 2,
) -> pd.DataFrame:
    """Each variant's proxies in `panel`, best first: within `kb`, and with r² of at least `r2`.

    The columns are snp, proxy, chrom, pos, r2, and the proxy's effect_allele and other_allele, of
    which the first goes with the variant's own effect allele.
    """
    check_action(action)
    check_proxy_r2(r2)
    if not kb > 0:
        raise InputError(f"kb must be above 0; got {kb}.")
    wanted = Catalogue.of(read_candidates(variants))
    rows = []
    for variant, (proxies, obstacle) in zip(
        wanted.variants, _search(wanted, as_panel(panel), r2, kb, action), strict=True
    ):
        warn_of([f"No proxy was sought for {variant.name}: {obstacle}."] if obstacle else [])
        for proxy, _, r in proxies:
            alleles = proxy.alleles if r > 0 else proxy.alleles[::-1]
            rows.append((variant.name, proxy.name, proxy.chrom, proxy.pos, r**2, *alleles))
    columns = ["snp", "proxy", "chrom", "pos", "r2", "effect_allele", "other_allele"]
    return pd.DataFrame(rows, columns=columns)


def check_proxy_r2(r2: float) -> None:
    if not 0 < r2 <= 1:
        raise InputError(f"A proxy's r² (--proxy-r2) must be above 0 and at most 1; got {r2}.")


def use_proxies(
    leads: Sequence[Candidate],
    source: Catalogue,
    look_up_outcome: Callable[[Sequence[Variant]], Catalogue],
    panel: Panel,
    r2: float,
    action: int,
) -> list[str]:
    """Give each lead that the outcome lacks its best proxy's outcome effect. Returns notes."""
    lacking = [lead for lead in leads if not lead.is_used]
    if not lacking:
        return []
    wanted = source._replace(variants=[lead.exposure for lead in lacking])
    searches = _search(wanted, panel, r2, PROXY_KB, action)
    offered = {proxy.row: proxy.variant for proxies, _ in searches for proxy in proxies}
    usable, notes = {}, list[str]()
    if offered:
        sought = panel.catalogue(list(offered.values()))
        found = look_up_outcome(sought.variants)
        matches, notes = match(sought, found, action)
        usable = {row: one for row, one in zip(offered, matches, strict=True) if one.sign}
    for lead in leads:
        usable.pop(lead.panel_row, None)

    for lead, (proxies, obstacle) in zip(lacking, searches, strict=True):
        best = next((proxy for proxy in proxies if proxy.row in usable), None)
        if best is None:
            lead.reason += f", and no proxy could be used: {obstacle or f'none has r2 >= {r2:g}'}"
            continue
        one = usable.pop(best.row)
        lead.set_outcome(found.variants[one.row], one.sign if best.r > 0 else -one.sign)
        lead.fate, lead.proxy, lead.proxy_r2 = Fate.USED, best.variant.name, best.r**2
        lead.reason += f", so the proxy {lead.proxy} stands in (r2 = {lead.proxy_r2:.3g})"
    return notes


def _search(
    wanted: Catalogue, panel: Panel, r2: float, kb: float, action: int
) -> list[tuple[list[Proxy], str]]:
    """For each variant, its proxies from the best down, or why its own sign is unknown."""
    searches: list[tuple[list[Proxy], str]] = []
    (matches, _), versions = panel.locate(wanted, action)
    for one, version in zip(matches, versions, strict=True):
        if not one.sign:
            searches.append(([], one.reason))
            continue
        near = panel.near(one.row, kb)
        own = panel.bits(np.array([one.row]))[0]
        r = one.sign * panel.haplotype_r(own, panel.bits(near), version.chrom)
        order = np.lexsort((abs(panel.positions[near] - version.pos), -np.round(r**2, 9)))
        best = order[r[order] ** 2 >= r2 * (1 - 1e-9)]
        found = panel.variants(near[best]).variants
        searches.append((list(map(Proxy, found, near[best].tolist(), r[best].tolist())), ""))
    return searches
