"""A study of one gene region, from files to the report."""

import json

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose
from scipy.stats import norm

import mrjax as mr
from mrjax.cli import shared
from tests.cli.test_run import Page, run
from tests.estimators.region.helpers import gls

pytestmark = pytest.mark.filterwarnings("ignore::mrjax.DataWarning")
SNPS, REGION = 70, "chr3:1,005,000-1,064,000"  # rows 5 to 64


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Four variants raise the exposure, whose effect is 0.3. Each file has its own alleles."""
    rng, folder = np.random.default_rng(3), tmp_path_factory.mktemp("region")
    distance = np.abs(np.subtract.outer(np.arange(SNPS), np.arange(SNPS)))
    latent = rng.multivariate_normal(np.zeros(SNPS), 0.96**distance, (2, 600))
    counts = (latent < norm.ppf(rng.uniform(0.2, 0.4, SNPS))).sum(axis=0)
    counts[:, 21] = counts[:, 20]
    ld, spread = np.corrcoef(counts.T), counts.std(axis=0)
    names, positions = [f"rs{at}" for at in range(SNPS)], 1_000_000 + 1000 * np.arange(SNPS)

    def alleles(is_swapped):
        return np.where(is_swapped, "G", "A"), np.where(is_swapped, "A", "G")

    def gwas(z):
        swapped, se = rng.random(SNPS) < 0.5, 1 / (spread * 50_000**0.5)
        z = z + (counts - counts.mean(axis=0)).T @ rng.normal(size=600) / spread / 600**0.5
        columns = {"snp": names, "chrom": "3", "pos": positions, "n": 50_000, "se": se}
        columns |= dict(zip(("effect_allele", "other_allele"), alleles(swapped), strict=True))
        eaf = np.abs(swapped - counts.mean(axis=0) / 2)
        return pd.DataFrame(columns | {"eaf": eaf, "beta": (1 - 2 * swapped) * z * se})

    swapped, listed = rng.random(SNPS) < 0.5, np.arange(SNPS) != 30
    properties = {"sid": names, "chromosome": ["3"] * SNPS, "bp_position": positions}
    properties |= dict(zip(("allele_1", "allele_2"), alleles(swapped), strict=True))
    to_bed(
        folder / "panel.bed",
        np.abs(2 * swapped - counts)[:, listed].astype("int8"),
        {name: np.array(values)[listed].tolist() for name, values in properties.items()},
    )
    z = ld[:, [12, 28, 44, 60]] @ [30, 9, 9, 9]
    files = {"exposure": gwas(z), "outcome": gwas(0.3 * z), "neighbour": gwas(12 * ld[:, 18])}
    for role, table in files.items():
        table.to_csv(folder / f"{role}.csv", index=False)
    return folder, files, pd.DataFrame(ld, names, names)


def test_a_region_runs_from_files_to_the_report(world, tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)
    folder, _, ld = world
    files = {role: folder / f"{role}.csv" for role in ("exposure", "outcome")}
    options = ("--ld", folder / "panel", "--region", REGION)
    done = run(tmp_path, *options, methods="pc_ivw,raps,ivw", **files)
    results, variants = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("results", "variants"))
    record, used = json.loads((tmp_path / "run.json").read_text()), variants.query("mr_keep")

    sign = np.where(used["effect_allele.exposure"] == "A", 1, -1)
    r = ld.loc[used["SNP"], used["SNP"]].to_numpy() * np.outer(sign, sign)
    bx, by, sy = used[["beta.exposure", "beta.outcome", "se.outcome"]].to_numpy().T
    slope, se, q = gls(bx, by, np.outer(sy, sy) * r)
    assert np.abs(r - np.eye(len(r))).max() > 0.15
    assert_allclose(
        [results["beta"][2], results["se"][2]], [slope, se * max(1, q / (len(r) - 1)) ** 0.5]
    )
    assert_allclose(record["diagnostics"]["forward"]["cochran_q"]["q"], q)
    top = record["sensitivity"]["forward"]["influence"][0]
    rest = (used["SNP"] != top["SNP"]).to_numpy()
    without = gls(bx[rest], by[rest], (np.outer(sy, sy) * r)[np.ix_(rest, rest)])[0]
    assert_allclose(top["change"], without - slope, rtol=1e-6)
    assert abs(results["beta"][0] - 0.3) < 3 * results["se"][0]
    assert results["n_snps"][0] == variants["in_dense_set"].sum() == 58
    assert "assumes independent SNPs" in results["status"][1]

    assert list(variants["SNP"]) == [f"rs{at}" for at in range(5, 65)]
    assert variants.set_index("SNP").loc["rs30", ["fate", "in_coloc"]].tolist() == [
        "not_in_panel",
        True,
    ]
    assert sum(record["flow"].values()) == 2 * 60
    assert record["region"]["coloc"]["variant"] == "rs12"
    assert "Colocalisation: H0 0.000" in done.stderr
    text = Page(tmp_path).text
    assert "probably share a causal variant" in text
    assert not any(words in text for words in ("Funnel", "Leaving one out", "Steiger", "Not drawn"))


def test_a_neighbouring_signal_gives_an_estimate_but_does_not_colocalise(world):
    folder, files, _ = world
    nameless = files["exposure"].drop(columns=["chrom", "pos"])  # the panel places these
    study = mr.study(nameless, files["neighbour"], "ivw", ld=folder / "panel", region=REGION)

    assert study.results["beta"][0] > 0.1
    assert study.record["region"]["coloc"]["posterior"][3] > 0.99
    assert list(study.ld.index) == list(study.instruments["forward"]["SNP"])


def test_an_assumed_effect_allele_with_opposite_frequencies_is_refused(world):
    folder, files, _ = world
    exposure = files["exposure"].rename(columns={"effect_allele": "A2", "other_allele": "A1"})

    with pytest.raises(mr.InputError, match=r"are opposite.*'A1' is taken as the effect allele"):
        mr.study(exposure, files["outcome"], "ivw", ld=folder / "panel", region=REGION)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "3:9-1"}, "CHROMOSOME:START-END"),
        ({"region": "HMGCR"}, "CHROMOSOME:START-END"),
        ({"region": "4:1-2000000"}, "no variant in 4:1-2,000,000"),
        ({"ld": None}, "needs an LD panel"),
        ({"p_threshold": 1e-300}, "none of the 59 usable variants"),
    ],
)
def test_a_region_that_cannot_be_analysed_is_refused(world, options, message):
    folder, files, _ = world
    options = {"region": REGION, "ld": folder / "panel"} | options

    with pytest.raises(mr.InputError, match=message):
        mr.study(files["exposure"], files["outcome"], **options)
