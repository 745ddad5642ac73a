"""From two packed GWAS to one table, with one row for each site."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrjax.gwas.fates import Fate
from mrjax.gwas.harmonising import rescaling_note
from mrjax.gwas.packed import NUMBERS, Codebook, Integers, PackedGwas, split_sites
from mrjax.gwas.pairing import CODES, Pairing, have_one_effect, pair_rows
from mrjax.gwas.reading import Gwas, GwasFacts

_USED = CODES[Fate.USED]


def merge(
    sources: dict[str, Gwas], action: int
) -> tuple[pd.DataFrame, dict[Fate, int], dict[str, GwasFacts], list[str]]:
    """The table, the count of each other fate, the facts by role, and notes."""
    codebook = Codebook()
    own, theirs = (PackedGwas(gwas, role, codebook) for role, gwas in sources.items())
    pairing, verdict = pair_rows(own, theirs, action)
    notes = [f"In a sample of the variants: {note}" for note in verdict.matching.notes]
    fate = pairing.fate
    is_sought = np.zeros(len(theirs), bool)
    is_sought[pairing.row[fate != CODES[Fate.NOT_IN_OUTCOME]]] = True

    is_sound = own.has_effect(slice(None)) & ((own["key"] != 0) | (own["site"] != 0))
    fate[~is_sound] = CODES[Fate.MISSING_VALUE]
    fate[_contradicted(own, is_sound)] = CODES[Fate.CONFLICT]
    notes += _put_on_one_scale(own, theirs, pairing)
    if verdict.by_position:
        lacking = np.flatnonzero((own["site"] == 0) & (fate == _USED))
        own["site"][lacking] = theirs["site"][pairing.row[lacking]]
    for column in (own["key"], own["site"], pairing.row + 1):
        rows = _repeated(column, fate == _USED)
        rows = rows[np.lexsort((own["se"][rows], column[rows]))]
        fate[rows[1:][np.diff(column[rows]) == 0]] = CODES[Fate.SAME_SITE]

    counts = np.bincount(fate, minlength=len(CODES))
    counts[CODES[Fate.NOT_IN_EXPOSURE]] = len(theirs) - is_sought.sum()
    left_out = {f: int(counts[code]) for f, code in CODES.items() if counts[code] and code != _USED}
    facts = {gwas.role: gwas.facts for gwas in (own, theirs)}
    return _table(own, theirs, pairing), left_out, facts, notes


def _repeated(values: NDArray[Any], among: NDArray[np.bool_]) -> Integers:
    """The rows whose value, unless it is 0, is also another's."""
    ordered = values[among & (values != 0)]
    ordered.sort()
    repeats = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    return np.flatnonzero(among & np.asarray(pc.is_in(pa.array(values), repeats)))


def _contradicted(gwas: PackedGwas, is_sound: NDArray[np.bool_]) -> Integers:
    """The rows of the variants that are listed more than once, with different effects."""
    identity = np.where(gwas["key"] != 0, gwas["key"], gwas["site"] | 1 << 62)
    rows = _repeated(identity, is_sound)
    pairs, alleles = gwas.codebook.spell_pairs(), gwas["alleles"][rows]
    unordered = pd.Series([frozenset(pair) for pair in pairs]).factorize()[0]
    variants = pd.Series(rows).groupby([identity[rows], unordered[alleles]])
    first = variants.transform("first").to_numpy()
    agrees = have_one_effect(gwas, rows, first, np.where(alleles == gwas["alleles"][first], 1, -1))
    return rows[np.isin(first, first[~agrees])]


def _put_on_one_scale(own: PackedGwas, theirs: PackedGwas, pairing: Pairing) -> list[str]:
    """Make effects per allele where only one trait has them per SD of genotype."""
    if own.facts.per_allele == theirs.facts.per_allele:
        return []
    here = np.flatnonzero(pairing.fate == _USED)
    sides: list[tuple[PackedGwas, NDArray[Any]]] = [(own, here), (theirs, pairing.row[here])]
    (scaled, rows), (other, places) = sides[::-1] if own.facts.per_allele else sides
    eaf = other["eaf"][places]
    is_known = (eaf > 0) & (eaf < 1)
    pairing.fate[here[~is_known]] = CODES[Fate.MISSING_VALUE]
    for column in ("beta", "se"):
        scaled[column][rows[is_known]] /= np.sqrt(2 * eaf * (1 - eaf))[is_known]
    return [rescaling_note(scaled.facts)]


def _table(own: PackedGwas, theirs: PackedGwas, pairing: Pairing) -> pd.DataFrame:
    """Each packed column is given up as its successor is made."""
    codebook, here = own.codebook, np.flatnonzero(pairing.fate == _USED).astype(np.int32)
    del theirs.columns["site"], theirs.columns["alleles"]
    here = here[np.argsort(codebook.in_genome_order(own["site"][here]), kind="stable")]
    there, is_swapped = pairing.row[here], pairing.sign[here] < 0
    names = own.names.take(here)
    borrows = (own.columns.pop("key")[here] <= 0) & (theirs.columns.pop("key")[there] > 0)
    if (borrows := borrows | np.asarray(names.is_null())).any():
        names = pc.replace_with_mask(names, pa.array(borrows), theirs.names.take(there[borrows]))
    del own.names, theirs.names
    pa.default_memory_pool().release_unused()

    chrom, pos = split_sites(own.columns.pop("site")[here])
    columns: dict[str, Any] = {
        "SNP": pd.array(names, "string[pyarrow]"),
        "chr": pd.Categorical.from_codes(chrom - 1, pd.Index(list(codebook.chromosomes)[1:])),
        "pos": pd.arrays.IntegerArray(pos, pos == 0),
    }
    del chrom
    pairs, alleles = codebook.spell_pairs(), own.columns.pop("alleles")[here]
    for side, name in enumerate(("effect_allele", "other_allele")):
        columns[f"{name}.exposure"] = pd.Categorical([pair[side] or None for pair in pairs])[
            alleles
        ]
    for gwas, rows in ((own, here), (theirs, there)):
        for name in NUMBERS:
            title = "samplesize" if name == "n" else name
            columns[f"{title}.{gwas.role}"] = gwas.columns.pop(name)[rows]
    np.negative(columns["beta.outcome"], out=columns["beta.outcome"], where=is_swapped)
    np.subtract(1, columns["eaf.outcome"], out=columns["eaf.outcome"], where=is_swapped)
    return pd.DataFrame(columns, copy=False)
