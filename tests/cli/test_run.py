import base64
import csv
import gzip
import hashlib
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import mrjax as mr
from mrjax.analysis.bidirectional import DIRECTION_METHODS
from mrjax.cli import shared
from mrjax.cli.app import app
from mrjax.report import figures
from mrjax.report.assumptions import ASSUMPTIONS
from mrjax.report.page import templates
from tests.test_docs import blocks

EXPOSURE, OUTCOME, PANEL = mr.example_files()
pytestmark = pytest.mark.filterwarnings("ignore::mrjax.DataWarning")


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(figures, "one_direction", lambda *_: [])
    monkeypatch.setattr(figures, "sensitivity", lambda *_: [])


def run(out, *words, exposure=EXPOSURE, outcome=OUTCOME, command="run", methods="ivw"):
    files = ["--exposure", exposure, "--outcome", outcome, "--out", out, "--methods", methods]
    return CliRunner().invoke(app, [command, *map(str, [*files, *words])], catch_exceptions=False)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_run_writes_four_files_that_agree(tmp_path):
    done = run(tmp_path, "--ld", PANEL, "--seed", 7)
    results, record = pd.read_csv(tmp_path / "results.csv"), (tmp_path / "run.json").read_text()
    page, parsed = Page(tmp_path), json.loads(record, parse_constant=pytest.fail)

    assert set(contents(tmp_path)) == {"results.csv", "variants.csv", "report.html", "run.json"}
    assert "The effect allele is 'EA'" in done.stderr
    assert f"{1162 - parsed['flow']['candidates']}  Did not reach" in done.stderr
    refit = mr.fit(mr.read_harmonised(tmp_path / "variants.csv"), "ivw")
    pd.testing.assert_frame_equal(results, refit)
    assert len(pd.read_csv(tmp_path / "variants.csv").dropna(subset="reason")) == 1162
    assert (parsed["format_version"], parsed["seed"]) == (1, 7)
    digest = hashlib.sha256(OUTCOME.read_bytes()).hexdigest()
    assert parsed["inputs"]["outcome"]["sha256"] == digest
    for words in ("1.469 (1.325 to 1.628)", "Steiger", "80% for an odds ratio of 1.16", digest):
        assert words in page.text
    assert "winner's curse" in page.text
    removed = parsed["sensitivity"]["forward"]["fewest_removals"]["snps"]
    used = pd.read_csv(tmp_path / "variants.csv").query("mr_keep")
    assert mr.fit(used[~used["SNP"].isin(removed)], "ivw")["p_value"][0] > 0.05
    assert f"Removing {len(removed)} of 40 SNPs would make the estimate non-sig" in page.text
    assert len(page.links) == 8
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    assert str(OUTCOME.parent) not in page.text + record


def test_demo_credits_the_data_and_prints_both_tables(tmp_path, recwarn):
    done = CliRunner().invoke(app, ["demo", "--out", str(tmp_path)], catch_exceptions=False)

    assert (done.exit_code, done.stderr, recwarn.list) == (0, "", [])
    assert "Waterworth" in done.stdout
    assert done.stdout.count(" ok\n") == 12
    assert "2.834  0.5298" in done.stdout
    assert blocks("text")["README.md"] in done.stdout
    assert len(Page(tmp_path).links) == 9


@pytest.mark.parametrize(("selection", "is_cursed"), [(EXPOSURE, True), (OUTCOME, False)])
def test_the_report_notes_a_selection_gwas_that_is_the_exposure(
    tmp_path, no_plots, selection, is_cursed
):
    run(tmp_path, "--ld", PANEL, "--selection", selection, "--p-threshold", 1e-4)

    assert ("winner's curse" in Page(tmp_path).text) == is_cursed


def test_names_stay_text_in_the_page_the_plots_and_the_spreadsheet(tmp_path):
    markup, formula = "<script>alert(1)</script> $x_$", "=HYPERLINK(1)"
    table = mr.read_gwas(EXPOSURE, p_threshold=1e-20)[:2].drop(columns="n")
    path = tmp_path / "hits.csv"
    table.assign(snp=["<i>rs</i>", formula]).to_csv(path, index=False)

    run(tmp_path, "--independent", "--exposure-name", markup, exposure=path, outcome=path)

    page = Page(tmp_path)
    assert all(
        words in page.text for words in (markup, "<i>rs</i>", "Needs 3 SNPs", "sample sizes")
    )
    assert not page.tags & {"script", "i"}
    for link in page.links:
        image = ElementTree.fromstring(base64.b64decode(link.partition(",")[2]))
        assert not any(element.tag.endswith("script") for element in image.iter())
    cells = [
        c for row in csv.reader((tmp_path / "variants.csv").read_text().split("\n")) for c in row
    ]
    assert f"'{formula}" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_a_failed_run_names_the_cause_and_leaves_earlier_output(tmp_path, no_plots, monkeypatch):
    out, bad = tmp_path / "out", tmp_path / "bad.txt.gz"
    run(out, "--ld", PANEL)
    before, text = contents(out), gzip.decompress(OUTCOME.read_bytes())
    elsewhere = re.sub(rb"rs99(\d+) \d+", rb"rs1\1 22", text)

    for content, cause in [
        (OUTCOME.read_bytes()[:9000], "truncated"),
        (gzip.compress(b""), "empty"),
        (gzip.compress(text.replace(b"EA NEA", b"x y")), "allele"),
        (gzip.compress(elsewhere), "no overlap"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(mr.InputError, match=f"bad.txt.gz.*{cause}"):
            run(out, "--ld", PANEL, outcome=bad)
    for words, cause in [
        (["--selection", OUTCOME, "--p-threshold", 1e-200], "disease.txt.gz: no variant has p"),
        (["--ld", PANEL, "--independent"], "not both"),
        (["--clump-r2", 2], "--clump-r2"),
        (["--outcome-columns", "EA"], "FIELD=COLUMN"),
    ]:
        with pytest.raises(mr.InputError, match=cause):
            run(out, *words)
    with pytest.raises(mr.InputError, match=r"disease.txt.gz has no sample size.*--outcome-n"):
        run(out, "--outcome-columns", "n=", command="bidirectional")
    with pytest.raises(mr.InputError, match="is an input"):
        run(out, "--ld", PANEL, exposure=out / "variants.csv")
    with pytest.raises(mr.InputError, match="not a folder"):
        run(out / "run.json", "--ld", PANEL)

    def fill_the_disk(path, content, write=Path.write_bytes):
        if path.name == "run.json":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(mr.InputError, match="No space left"):
        run(out, "--ld", PANEL, "--seed", 1, "--outcome-name", "other")
    assert contents(out) == before


def test_a_harmonised_table_gets_the_report_of_the_rows_that_it_keeps(tmp_path, no_plots):
    table = mr.example().rename(columns={"beta.outcome": "by"})
    table = table.assign(exposure="LDL", mr_keep=table.index != 0, **{"samplesize.outcome": 3e4})
    table.loc[1, "by"] = None
    table.to_csv(tmp_path / "table.csv")
    words = ["fit", str(tmp_path / "table.csv"), "--methods", "ivw", "--binary-outcome"]

    CliRunner().invoke(app, [*words, "--out", str(tmp_path)], catch_exceptions=False)

    bx, by, sy = table[["beta.exposure", "by", "se.outcome"]][2:].to_numpy().T
    (slope,), (q,), *_ = np.linalg.lstsq((bx / sy)[:, None], by / sy)
    record, text = json.loads((tmp_path / "run.json").read_text()), Page(tmp_path).text
    assert record["results"][0]["beta"] == pytest.approx(slope)
    assert record["diagnostics"]["forward"]["cochran_q"]["q"] == pytest.approx(q)
    assert list(pd.read_csv(tmp_path / "variants.csv")["mr_keep"]) == [False] * 2 + [True] * 26
    for shown in ("LDL on outcome", "26 of 28", "(v02)", f"{np.exp(slope):.1f} (", "explain more"):
        assert shown in text
    with pytest.warns(mr.DataWarning, match="v02"):
        study = mr.table_study(table, "ivw", n=1e4)
    assert study.record["diagnostics"]["forward"]["steiger"] is None
    with pytest.raises(mr.InputError, match="Add --out"):
        CliRunner().invoke(app, words, catch_exceptions=False)


def test_the_ends_of_an_odds_ratios_interval_have_the_same_decimals():
    row = {"method": "ivw", "n_snps": 9, "status": "ok", "scale": "effect", "neg_log10_p": 13}
    row |= {"beta": 0.4459, "se": 0.059, "ci_low": 0.3303, "ci_high": 0.5615}
    trait = {"name": "CHD", "log_odds": True}
    direction = {"rows": [row], "odds_ratio": True, "exposure": trait, "outcome": trait}
    parts = templates().get_template("parts.html").module

    assert "1.562 (1.391 to 1.753)" in parts.estimates(direction, {}, None)


def test_the_version_and_each_commands_help_are_shown():
    assert f"pandas {pd.__version__}" in CliRunner().invoke(app, ["--version"]).stdout
    assert "Example: mrjax fit" in CliRunner().invoke(app, ["fit", "-h"]).stdout


def test_a_column_can_be_ignored(tmp_path, no_plots):
    run(tmp_path, "--ld", PANEL, "--outcome-columns", "eaf=")

    assert pd.read_csv(tmp_path / "variants.csv")["eaf.outcome"].isna().all()


def test_bidirectional_takes_gwas_files_and_reports_each_direction(tmp_path, no_plots):
    run(tmp_path, "--ld", PANEL, command="bidirectional")
    results, variants = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("results", "variants"))

    assert list(results["decision"]) == ["causal", "no evidence"]
    for row, (x, y) in zip(
        results.itertuples(), [("exposure", "outcome"), ("outcome", "exposure")], strict=True
    ):
        own = variants[variants["direction"] == row.direction]
        bx, by, weight = own[f"beta.{x}"], own[f"beta.{y}"], own[f"se.{y}"] ** -2
        assert row.beta == pytest.approx((weight * bx * by).sum() / (weight * bx**2).sum())
    assert "Diagnostics: disease → biomarker" in Page(tmp_path).text
    assert "would make the estimate significant" in Page(tmp_path).text


def test_every_method_has_its_assumption_stated():
    assert ASSUMPTIONS.keys() >= (mr.METHODS | DIRECTION_METHODS).keys()
