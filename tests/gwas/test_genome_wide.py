"""The loader of whole GWAS, against `harmonise`, which goes variant by variant."""

import numpy as np
import pandas as pd
import pytest

import mrjax as mr
from mrjax.core.genome_wide import genome_wide_status, require_genome_wide

pytestmark = pytest.mark.filterwarnings("ignore::mrjax.DataWarning")

PAIRS = [("A", "G"), ("C", "T"), ("A", "C"), ("A", "T"), ("C", "G"), ("AT", "A"), ("G", "GCC")]
COMPLEMENT = str.maketrans("ACGT", "TGCA")
SHARED = [f"{c}.{r}" for c in ("eaf", "beta", "se", "samplesize") for r in ("exposure", "outcome")]


def untidy_pair(rows=1500):
    """With swaps, flips, palindromes, indels, mismatches, gaps, repeats and contradictions."""
    rng = np.random.default_rng(0)
    exposure = pd.DataFrame(
        np.array(PAIRS)[rng.integers(len(PAIRS), size=rows)],
        columns=["effect_allele", "other_allele"],
    ).assign(
        snp=[f"rs{at + 1}" if at % 9 else f"Affx-{at}" for at in range(rows)],
        chrom=rng.choice(["1", "2", "10", "X"], rows),
        pos=rng.choice(10**7, rows, replace=False) + 1,
        eaf=rng.uniform(0.02, 0.98, rows).round(2),
        beta=rng.normal(0, 0.01, rows),
        se=rng.uniform(0.008, 0.012, rows),
        n=50_000,
    )

    def some(share):
        return rng.random(rows) < share

    outcome = exposure.assign(beta=rng.normal(0, 0.01, rows), n=80_000)
    alleles, swapped, flipped = ["effect_allele", "other_allele"], some(0.5), some(0.2)
    outcome.loc[swapped, alleles] = outcome.loc[swapped, alleles[::-1]].to_numpy()
    outcome.loc[swapped, "eaf"] = 1 - outcome["eaf"]
    outcome.loc[flipped, alleles] = outcome[alleles].map(lambda a: a.translate(COMPLEMENT)[::-1])
    outcome.loc[some(0.1), "eaf"] = rng.uniform(0, 1)
    outcome.loc[some(0.05), "other_allele"] = "TTTT"
    tables = []
    for table in (exposure, outcome):
        for column in ("se", "eaf"):
            table.loc[some(0.03), column] = np.nan
        extra = [table[some(0.03)], table[some(0.03)].assign(beta=0.02)]
        tables.append(pd.concat([table[some(0.95)], *extra]).sample(frac=1, random_state=1))
    return tables


CHANGES = {
    "as they are": lambda x, y: (x, y),
    "names only": lambda x, y: (x.drop(columns=["chrom", "pos"]), y),
    "positions only": lambda x, y: (x.drop(columns="snp"), y),
    "other build": lambda x, y: (x, y.assign(pos=y["pos"] + 1000)),
    "opposite frequencies": lambda x, y: (x, y.assign(eaf=1 - y["eaf"])),
    "one allele": lambda x, y: (x, y.drop(columns="other_allele")),
    "z only": lambda x, y: (x, y.assign(z=y["beta"] / y["se"]).drop(columns=["beta", "se", "eaf"])),
}


@pytest.mark.parametrize(
    ("change", "action"), [*((c, 2) for c in CHANGES), ("as they are", 1), ("as they are", 3)]
)
def test_it_keeps_and_aligns_the_variants_that_harmonise_does(change, action):
    exposure, outcome = CHANGES[change](*untidy_pair())
    listed = mr.harmonise(exposure, outcome, action=action)
    expected = listed[listed["mr_keep"]].set_index(["chr", "pos"])

    merged = mr.harmonise_genome_wide(exposure, outcome, action=action)

    found = merged.variants.astype({"chr": "string"}).set_index(["chr", "pos"])
    assert len(found) == len(expected) > 400
    np.testing.assert_allclose(found[SHARED], expected.loc[found.index, SHARED])
    names = expected.loc[found.index, "SNP"]
    assert list(found["SNP"]) == list(names)
    lost = {fate: count for fate, count in merged.left_out.items() if fate != "not_in_exposure"}
    assert len(found) + sum(lost.values()) == len(exposure)
    assert lost.keys() - {"same_site"} == set(listed["fate"]) - {"used", "same_site"}


def test_rows_come_in_genome_order_across_pieces_of_a_file(tmp_path, monkeypatch):
    exposure, outcome = untidy_pair()
    whole = mr.harmonise_genome_wide(exposure, outcome).variants
    exposure.to_csv(tmp_path / "x.csv", index=False)
    monkeypatch.setattr("mrjax.gwas.parsing.delimited.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("mrjax.gwas.parsing.scanning.BATCH_ROWS", 50)
    monkeypatch.setattr("mrjax.gwas.pairing._ROWS_AT_ONCE", 400)

    variants = mr.harmonise_genome_wide(tmp_path / "x.csv", outcome).variants

    pd.testing.assert_frame_equal(variants, whole, check_categorical=False)
    sites = [(int(c.replace("X", "23")), pos) for c, pos in variants[["chr", "pos"]].to_numpy()]
    assert sites == sorted(sites)


def test_the_allele_kept_at_a_site_is_the_most_precise_and_not_the_most_significant():
    table = pd.DataFrame({"snp": "rs1", "effect_allele": ["G", "C"], "other_allele": "A"})
    table = table.assign(beta=[0.5, 0.01], se=[0.02, 0.01])

    merged = mr.harmonise_genome_wide(table, table)

    assert list(merged.variants["effect_allele.exposure"]) == ["C"]
    assert merged.left_out == {"same_site": 1}


def test_files_with_nothing_in_common_or_too_many_rows_are_refused(monkeypatch):
    exposure, outcome = (table.drop(columns=["chrom", "pos"]) for table in untidy_pair())
    with pytest.raises(mr.InputError, match="there is no overlap"):
        mr.harmonise_genome_wide(exposure, outcome.assign(snp=outcome["snp"] + "00000"))
    monkeypatch.setattr("mrjax.core.checks.MAX_GENOME_WIDE_ROWS", 1000)
    with pytest.raises(mr.InputError, match=r"exposure table: .* more than 1,000 rows"):
        mr.harmonise_genome_wide(exposure, outcome)


def test_only_genome_wide_data_may_pass_the_limit_on_instruments():
    table = pd.DataFrame(dict.fromkeys(["bx", "sx", "by", "sy"], np.ones(200_001)))
    assert mr.SummaryData.from_frame(table, genome_wide=True).shape == (200_001,)
    with pytest.raises(mr.InputError, match="too many to be independent"):
        mr.SummaryData.from_frame(table)


@pytest.mark.parametrize(
    ("spread", "keep", "refusal"),
    [
        (1, lambda x, y: x > -1, None),
        (5, lambda x, y: x > -1, None),
        (1, lambda x, y: np.arange(len(x)) < 9999, "at least 10,000 SNPs .* has 9,999"),
        (5, lambda x, y: x > 3.29, "already selected"),
        (1, lambda x, y: x > 0.67, "already selected"),
        (2, lambda x, y: y > 1.96, "already selected"),
        (2, lambda x, y: (x > 1.96) | (y > 1.96), "already selected"),
    ],
)
def test_too_few_or_selected_snps_are_refused(spread, keep, refusal):
    x, y = np.random.default_rng(1).normal(0, spread, (2, 40_000))
    data = mr.SummaryData(x, 1.0, y, 1.0, mask=keep(abs(x), abs(y)))

    assert (genome_wide_status(data) == mr.Status.OK) == (refusal is None)
    if refusal:
        with pytest.raises(mr.InputError, match=refusal):
            require_genome_wide(data, "CAUSE")
