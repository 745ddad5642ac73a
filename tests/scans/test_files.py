import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import mrjax as mr
from mrjax.cli import shared
from mrjax.cli.app import app
from mrjax.gwas import staged
from mrjax.gwas.instruments import Rules
from tests.gwas.simulated_panel import simulate
from tests.scans.helpers import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::mrjax.DataWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A panel and five GWAS that lack different variants, code them differently, or lack IDs."""
    folder = tmp_path_factory.mktemp("gwas")
    gwas, rng = simulate(folder / "panel").assign(n=50_000), np.random.default_rng(0)
    for name, hits, known in zip(
        "abcde", [0.2, 0.1, 0.05, 0.1, 0], [1, 0.9, 0.6, 0.5, 1], strict=True
    ):
        own = gwas.assign(
            beta=rng.normal(rng.permutation(gwas["beta"]) * (rng.random(300) < hits), 0.01)
        )
        swapped = rng.random(300) < 0.5
        alleles = ["effect_allele", "other_allele"]
        own.loc[swapped, alleles] = own.loc[swapped, alleles[::-1]].to_numpy()
        own.loc[swapped, "eaf"] = 1 - own["eaf"]
        own = own[rng.random(300) < known].drop(
            columns={"b": ["chrom", "pos"], "d": "snp"}.get(name, [])
        )
        own.to_csv(folder / f"{name}.tsv.gz", sep="\t", index=False)
    (folder / "broken.tsv.gz").write_text("no table here\n")
    return folder


@pytest.fixture
def readings(monkeypatch):
    counts, read = Counter(), mr.Gwas.read

    def counted(self, **filters):
        counts[self.source.name[0], "exposure" if filters.get("p_threshold") else "outcome"] += 1
        return read(self, **filters)

    monkeypatch.setattr(mr.Gwas, "read", counted)
    return counts


def paths(folder, names):
    return [folder / f"{name}.tsv.gz" for name in names]


def single_runs(folder, exposures, outcomes, **rules):
    fits, used = [], []
    for x in exposures:
        for y in outcomes:
            variants = mr.select_instruments(*paths(folder, [x, y]), **rules)
            used.append(variants[variants["mr_keep"]].assign(exposure=x, outcome=y))
            fits.append(mr.fit(used[-1], "ivw").assign(exposure=x, outcome=y))
    return pd.concat(fits), pd.concat(used)


def test_files_give_the_single_runs_proxies_included_from_one_reading(folder, readings, tmp_path):
    rules = {"ld": folder / "panel", "clump_r2": 0.5, "clump_kb": 100, "proxy_r2": 0.4}
    sides = paths(folder, "ab"), paths(folder, "acd")
    results = mr.scan(*sides, "ivw", out=tmp_path, chunk_size=3, **rules)

    assert readings == Counter([(x, "exposure") for x in "ab"] + [(y, "outcome") for y in "acd"])
    expected, used = single_runs(folder, "ab", "acd", **rules)
    stored = pd.read_parquet(tmp_path / "instruments")
    keys = ["exposure", "outcome", "SNP", "beta.outcome"]
    assert_same(results, expected)
    assert sorted(stored[keys].to_numpy().tolist()) == sorted(used[keys].to_numpy().tolist())
    assert stored["proxy"].count() == used["proxy"].count() > 2


def test_both_directions_are_the_runs_with_the_files_swapped(folder):
    sides = paths(folder, "a"), paths(folder, "cd")
    results = mr.scan(*sides, "ivw", both_directions=True, screen=False, clump_kb=50)

    for way, (x, y) in {"forward": ("a", "cd"), "reverse": ("cd", "a")}.items():
        expected = single_runs(folder, x, y, clump_kb=50)[0]
        assert_same(results[results["direction"] == way], expected)


def test_a_resumed_scan_reads_only_the_files_that_it_had_not_finished(folder, readings, tmp_path):
    def run():
        sides = paths(folder, "ab"), paths(folder, "cd")
        return mr.scan(*sides, "ivw", ld=folder / "panel", out=tmp_path, chunk_size=2)

    whole = run()
    for data_set in ("results", "instruments"):
        (tmp_path / data_set / "part-0000001.parquet").unlink()
    readings.clear()

    pd.testing.assert_frame_equal(run(), whole)
    assert readings == {("d", "outcome"): 1}


@pytest.mark.parametrize("is_exposure", [False, True])
def test_a_file_that_was_out_of_reach_is_tried_again(is_exposure, folder, tmp_path, monkeypatch):
    def run(**options):
        sides = paths(folder, "ac"), paths(folder, ["d", "broken"])
        both = {"both_directions": True, "screen": False}
        return mr.scan(*sides, "ivw", clump_kb=50, chunk_size=3, **both, **options)

    def faulty(self, read=mr.Gwas.read, **filters):
        if self.source.name[0] == "c" and ("p_threshold" in filters) == is_exposure:
            raise OSError("Stale file handle")
        return read(self, **filters)

    with monkeypatch.context() as patch:
        patch.setattr(mr.Gwas, "read", faulty)
        assert run(out=tmp_path)["status"].str.contains("Stale").any()
    kept = tmp_path / "results" / f"part-000000{3 if is_exposure else 0}.parquet"
    written = kept.stat().st_mtime_ns

    assert_same(run(out=tmp_path), run())
    assert kept.stat().st_mtime_ns == written


def test_a_changed_file_or_rule_is_refused_by_name(folder, tmp_path):
    own = tmp_path / "mine.tsv"
    table = pd.read_csv(folder / "c.tsv.gz", sep="\t")

    def run(table, **rules):
        table.to_csv(own, sep="\t", index=False)
        return mr.scan(paths(folder, "a"), [own], "ivw", out=tmp_path / "out", **rules)

    pd.testing.assert_frame_equal(run(table), run(table))
    with pytest.raises(mr.InputError, match="changed: outcome mine"):
        run(table.assign(se=0.02))
    with pytest.raises(mr.InputError, match="changed: clump_kb"):
        run(table, clump_kb=5)
    own.with_suffix(".bim").write_text("1 rs1 0 1 A C")  # where PLINK 1.9 keeps the other alleles
    with pytest.raises(mr.InputError, match="changed: outcome mine"):
        run(table)


def test_the_bars_share_one_line(folder, capsys):
    mr.scan(paths(folder, "a"), paths(folder, "c"), "ivw", progress=True)

    shown = capsys.readouterr().err
    assert "exposure/s" in shown
    assert "1/1" in shown.split("\r")[-1]
    assert shown.count("\n") == 1


def test_files_of_one_name_are_told_apart_by_their_paths(folder, tmp_path):
    twin = tmp_path / "c.tsv.gz"
    twin.write_bytes((folder / "d.tsv.gz").read_bytes())
    given = [*paths(folder, "cc"), twin]

    results = mr.scan(folder / "a.tsv.gz", given, "ivw")

    assert list(results["outcome"]) == [str(given[0]), str(twin)]


def test_the_command_writes_every_pair_and_bad_files_become_rows(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)
    words = ["--exposures", *paths(folder, "ae"), "--methods", "ivw", "--format", "csv"]
    words += [f"--outcomes={folder / 'c.tsv.gz'}", *paths(folder, ["broken", "absent"])]
    words += ["--ld", folder / "panel", "--fdr", 1, "--out", tmp_path]

    done = CliRunner().invoke(app, ["scan", *map(str, words)], catch_exceptions=False)

    results = pd.read_parquet(tmp_path / "results")
    status = results.set_index(["exposure", "outcome"])["status"]
    expected = single_runs(folder, "a", "c", ld=folder / "panel")[0]
    assert list(results.columns) == ["exposure", "outcome", *expected.columns[:-2]]
    assert len(results) == 6
    assert_same(results[:1], expected)
    assert_same(pd.read_csv(io.StringIO(done.stdout)), expected)
    assert "no variant has p below" in status["e", "c"]
    assert "broken.tsv.gz" in status["a", "broken"]
    assert "No such file" in status["a", "absent"]
    assert "3 of 6 rows have no estimate" in done.stderr
    assert (tmp_path / "overview.png").read_bytes().startswith(b"\x89PNG")


def test_what_each_pair_unpacks_does_not_grow_with_the_panel(tmp_path):
    def packed(variants):
        hits = mr.Gwas(simulate(tmp_path / "panel", people=40, per_chromosome=variants)[:5])
        choosing = mr.Panel(tmp_path / "panel"), Rules(proxies=False)
        return len(staged.prepare(*staged.read_hits(hits, *choosing), *choosing)[0])

    assert packed(1000) < 1.1 * packed(10)
