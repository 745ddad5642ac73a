"""The R packages' records for correlated SNPs, GSMR and colocalisation."""

import json

import numpy as np
import pandas as pd
import pytest

import mrjax as mr
from tests.estimators.region.helpers import SIZE, region
from tests.helpers import DATA
from tests.test_reference import REAL, egger, ivw, misses, wald_fields


def components(data, record):
    options = {"share": record["options"]["thres"], "published": True}
    if "GMM" in record["method"]:
        fit = mr.pc_gmm(data, overdispersion=record["options"]["robust"], **options)
        values = record["values"]
        assert (fit.details.f, fit.details.q) == pytest.approx((values["F"], values["Q"]), rel=1e-6)
        assert fit.details.n_components == values["n_components"]
        return wald_fields(fit)
    fit = mr.pc_ivw(data, model="fixed", **options)
    return wald_fields(fit) | fit.details._asdict()


def likelihood(data, record):
    fit = mr.ld_likelihood(data)
    return {"beta": fit.beta, "se": fit.details.information_se, "Q": fit.details.q}


def gsmr(data, record):
    options = record["options"]
    fit = mr.gsmr(
        data,
        heidi=options["single_snp_heidi_thresh"],
        p_threshold=options["gwas_thresh"],
        max_r2=options["ld_r2_thresh"],
        n_reference=options["n_ref"],
        published=True,
    )
    return wald_fields(fit) | {"invalid": fit.details.outliers}


def coloc(data, record):
    options = record["options"]
    frequency = np.pad(options["MAF"], (0, SIZE - record["n_snps"]))
    found = mr.coloc(data, frequency=frequency, binary_outcome=True, p12=options["p12"])
    return {"posterior": found.posterior, "variant": found.variant}


RUNNERS = {
    "IVW with LD, fixed": ivw,
    "IVW with LD, random": ivw,
    "Egger with LD": egger,
    "principal-components GMM": components,
    "principal-components IVW, fixed effect": components,
    "maximum likelihood with LD, exact optimum": likelihood,
    "GSMR": gsmr,
    "colocalisation": coloc,
}
SOURCES = [
    (DATA / "synthetic", "ld", DATA / "expected" / "ld.json"),
    (DATA / "synthetic", "ld", DATA / "expected" / "ld.gsmr_coloc.json"),
    (REAL / "public", "calcium_glucose", REAL / "expected" / "calcium_glucose.json"),
]
CASES = [
    pytest.param(folder, name, record, id=f"{record['method']}-{name}-{number}")
    for folder, name, expected in SOURCES
    if expected.exists()
    for number, record in enumerate(json.loads(expected.read_text()))
    if record["method"] in RUNNERS
]


@pytest.mark.parametrize(("folder", "name", "record"), CASES)
def test_record_is_matched(folder, name, record):
    frame, options = pd.read_csv(folder / f"{name}.csv"), record["options"]
    effects = np.array(mr.SummaryData.from_frame(frame).effects)
    ld = pd.read_csv(folder / f"{name}.ld.csv", index_col=0)
    data = region(effects, ld, (options.get("nx", 50_000), options.get("ny", 60_000)))
    found = RUNNERS[record["method"]](data, record)

    assert not misses(found, record["values"], record, frame["SNP"].to_numpy())
