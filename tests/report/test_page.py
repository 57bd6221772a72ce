import base64
import csv
import io
import json
import math
import re
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import matplotlib
import pytest

from hh_analysis.processors.states.bbll.defaults import CUTS
from hh_analysis.report.assembly import write_figures
from hh_analysis.report.figures.scans import scan_figures
from hh_analysis.report.page import tables, write_report
from hh_analysis.report.saved import read_results
from hh_analysis.report.tables.latex import to_latex
from hh_analysis.report.tables.table import to_csv
from hh_analysis.stats.result import Interval, ToyLimit
from tests.report.reading import Page, page_of
from tests.report.saved_run import HOSTILE_NAMES


def csv_rows(results, name):
    return list(csv.DictReader(io.StringIO(to_csv(tables(results)[name]))))


def numbers(cell):
    return [float(part) for part in cell.replace("−", "-").replace(",", "").split(" ± ")]


@pytest.mark.slow
def test_the_whole_report_is_written_whatever_the_names_and_the_callers_style(
    hostile, hostile_folder, tmp_path
):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 3}):
        before = dict(dict.items(matplotlib.rcParams))
        write_figures(scan_figures(hostile.scans, hostile.inference), hostile_folder / "figures")
        write_report(hostile_folder, tmp_path)
        assert dict(dict.items(matplotlib.rcParams)) == before

    html = (tmp_path / "report.html").read_text("utf-8")
    addresses = Page(html).addresses
    linked = {tmp_path / each for each in addresses if not each.startswith(("data:", "#"))}
    assert linked == set(tmp_path.glob("*/*"))
    assert tmp_path / "figures/yields_same_flavour.pdf" in linked
    assert base64.b64encode((hostile_folder / "figures/cls.png").read_bytes()).decode() in html
    assert "url(" not in html
    assert len(html) < 3.5e6


def test_a_blind_page_checks_its_fit_without_the_data(blind):
    page = page_of(blind)
    assert "Data" not in page.tables["postfit_yields"][0]
    assert "A goodness of fit needs recorded data" in page.text
    row = next(row for row in page.tables["kappa_likelihood_intervals"] if row[2] == "95%")
    piece = blind.scans.kappa.likelihood.fitted.interval_95[0]
    assert numbers(row[3]) + numbers(row[4]) == pytest.approx([piece.low, piece.high], rel=0.01)
    total = numbers(page.tables["uncertainty_groups"][-1][-1])
    assert total == pytest.approx([blind.scans.ranking.best_fit.error_up], rel=0.01)


def test_headline_equals_results_json(blind, blind_folder):
    saved = json.loads((blind_folder / "results.json").read_text())
    methods = ("stat_only", "with_systematics", "single_bin", "counting")
    page, latex = page_of(blind), to_latex(tables(blind)["headline"])
    rows = zip(page.tables["headline"][1:], csv_rows(blind, "headline"), strict=True)
    for quantity, (shown, stored) in zip(("limit", "significance"), rows, strict=True):
        pairs = [(saved[quantity][m], saved[f"{quantity}_mc_error"][m]) for m in methods]
        assert [float(each) for each in list(stored.values())[1:]] == [*sum(pairs, ())]
        for cell, (value, error) in zip(shown[1:], pairs, strict=True):
            assert numbers(cell) == pytest.approx([value, error], abs=0.051 * error)
        assert " & ".join(shown[1:]).replace("±", r"$\pm$") in latex
    assert f"Expected limit, 90% CL μ < {saved['limit']['with_systematics']:#.3g}" in page.text
    assert "2000 fb⁻¹, β = 15%" in page.text


def test_comparisons_are_at_the_papers_conditions_and_not_the_runs(blind):
    point = blind.inference.working_point
    rows = csv_rows(blind, "paper_limits")
    assert [row["Paper"] for row in rows] == ["1.5", "3.7", "10.2", "9.5", "13.5"]
    for row in rows:
        scale, beta = float(row["Luminosity [fb⁻¹]"]) / 2000, float(row["β"])
        signal, background = scale * point.signal_events, scale * point.background_events
        limit = 2 * math.sqrt(background + (beta * background) ** 2) / signal
        assert float(row["Counting formula"]) == pytest.approx(limit)
    alpha = 1.5 * point.signal_events / math.sqrt(1.5 * point.background_events)
    assert float(csv_rows(blind, "table_1")[-2]["Network"]) == pytest.approx(alpha)
    shown = page_of(blind).text.partition("formula gives a significance of (")[2].partition(")")[0]
    assert numbers(shown)[0] == pytest.approx(alpha, abs=0.006)


def test_table_1_has_the_sm_signal_alone_and_gaps_for_what_is_missing(blind):
    rows = {row["Process"]: row for row in csv_rows(blind, "table_1")}
    assert float(rows["hh"]["Baseline"]) == pytest.approx(0.0105)
    assert float(rows["tw"]["No cut"]) == pytest.approx(128 * 0.2189)
    assert float(rows["All backgrounds"]["Baseline"]) == pytest.approx(1.8568 + 0.2189)
    passing = blind.inference.working_point.xsec_fb["tt"]
    assert (float(rows["tt"]["Network"]), float(rows["tt"]["Network error"])) == astuple(passing)
    assert (rows["llbj"]["Baseline"], rows["llbj"]["Baseline (paper)"]) == ("", "0.0675")
    assert "seven backgrounds: llbj, tth, tautaubb, ttv, jjllvv." in page_of(blind).text


def test_the_totals_of_several_decays_are_not_added(blind):
    point, name = blind.inference.working_point, "hh + hh_zz"
    point = replace(point, xsec_fb=point.xsec_fb | {name: point.xsec_fb["hh"]})
    results = replace(
        blind,
        cutflow=blind.cutflow | {"hh_zz": blind.cutflow["hh"]},
        selection=replace(blind.selection, kinds=blind.selection.kinds | {"hh_zz": "signal"}),
        inference=replace(blind.inference, signal_process=name, working_point=point),
    )
    signal = csv_rows(results, "table_1")[0]
    assert signal["No cut"] == ""
    assert float(signal["Baseline"]) == pytest.approx(2 * 0.0105)


def test_the_cutflow_has_processes_against_cuts_with_efficiencies(blind, blind_folder):
    saved = json.loads((blind_folder / "cutflow.json").read_text())
    rows = {(row["Process"], row["Unit"]): row for row in csv_rows(blind, "cutflow")}
    for process in ("hh", "hh (κλ = 5)", "tt", "tw"):
        left, kept = rows[process, "fb"], rows[process, "% kept"]
        for stored in saved[process]:
            shown = float(left[stored["cut"]]), float(left[f"{stored['cut']} error"])
            assert shown == (stored["xsec_fb"], stored["xsec_error_fb"])
        assert [float(kept[cut]) for cut in CUTS[1:]] == pytest.approx([50] * 7)
        assert float(kept["Overall"]) == pytest.approx(100 / 128)
        assert float(left["Effective events"]) == saved[process][-1]["effective_events"]
    assert float(rows["All backgrounds", "fb"]["m_ll"]) == pytest.approx(2 * (1.8568 + 0.2189))
    text = page_of(blind).text
    assert "count just the decays that were simulated" in text
    assert not re.search("coverage|too low|skim|pilot", text)


def test_steps_that_a_skim_hides_are_empty_in_the_sum_too(blind):
    # Results of format 1 hold a number there, which is too low.
    first, *middle, last = blind.cutflow["tw"]
    skimmed = first, *(replace(row, filtered=True) for row in middle), last
    results = replace(blind, cutflow=blind.cutflow | {"tw": skimmed})
    page = page_of(results)
    rows = {tuple(row[:2]): row[2:] for row in page.tables["cutflow"]}
    for process in ("tw", "All backgrounds"):
        assert [cell == "–" for cell in rows[process, "fb"][:8]] == [False, *[True] * 6, False]
        assert rows[process, "% kept"] == [*"–" * 8, "0.781", "–"]
    assert "–" not in rows["tt", "fb"][:8]
    assert "Empty steps (–) are not known" in page.text


def test_the_papers_table_stands_only_beside_its_own_cuts_and_detector(blind):
    other_cuts = replace(blind, record=blind.record | {"paper_cuts": False})
    other_detector = replace(blind, selection=replace(blind.selection, detector="hl-lhc"))
    for results in (other_cuts, other_detector):
        page = page_of(results)
        assert page.tables["table_1"][0] == ["Process", "No cut", "Baseline", "Network"]
        assert "two different analyses" in page.text
    assert "two different analyses" not in page_of(blind).text


def test_the_limit_from_toys_leads_where_it_is_the_one_to_quote(blind):
    limit = blind.inference.limit
    toys = ToyLimit(0.9, 500, 7, 77.7, 0.12, None, None, limit)
    inference = replace(blind.inference, limit=replace(limit, toys=toys, quoted="toys"))
    page = page_of(replace(blind, inference=inference, toys=toys))
    assert "Expected limit, 90% CL μ < 77.7 Full model, from toys" in page.text


def test_blind_data_cannot_be_recovered_from_the_page(blind):
    page = page_of(blind)
    (category,) = blind.inference.categories
    # The second signal has all its events at a score of 0.5.
    below = sum(edge <= 0.5 for edge in category.edges[1:])
    assert 0 < below < category.edges.index(blind.inference.working_point.score)
    label, *counts = page.tables["yields_all"][-1]
    assert label == "Data"
    assert [float(count) for count in counts[:below]] == list(category.data[:below])
    assert set(counts[below:]) == {"blinded"}
    events, kept = page.tables["cutflow"][-2:]
    assert events[:2] + events[-4:] == ["run", "events", "8302", "blinded", "–", "–"]
    assert kept[-4:] == ["50.0", "–", "–", "–"]
    assert "observed" not in page.text.lower()


def test_only_unblinded_data_is_called_observed(hostile, tiny):
    page = page_of(hostile)
    assert f"Observed limit, 95% CL μ < {hostile.inference.limit.observed:#.3g}" in page.text
    assert page.tables["cutflow"][-2][-3] == "4500"

    toys = ToyLimit(0.95, 500, 7, 2.345, 0.12, 4.567, 0.23, tiny.inference.limit)
    page = page_of(replace(tiny, toys=toys))
    assert "observed" not in page.text.lower()
    assert "pseudo-data with an injected signal of μ = 2.5" in page.text
    shown = [row[:2] for row in page.tables["toys"][1:]]
    assert shown == [["Expected", "2.35 ± 0.12"], ["Pseudo-data", "4.57 ± 0.23"]]


def test_names_stay_text(hostile):
    page = page_of(hostile)
    assert not {"script", "i", "lost"} & page.tags
    assert "Skipped <b>.root: cut short & <lost>" in page.text
    for name in ("cutflow", "table_1", "yields_same_flavour"):
        assert {row[0] for row in page.tables[name]} >= set(HOSTILE_NAMES)
    stored = {row["Process"].removeprefix("'") for row in csv_rows(hostile, "cutflow")}
    assert stored >= set(HOSTILE_NAMES)


def test_the_page_says_what_is_lacking(hostile, tiny):
    text = page_of(hostile).text
    assert f"There is no κλ scan. {hostile.scans.why_no_kappa}" in text
    assert "No simulated event passes the selection for empty" in text
    assert "Do not quote" not in text

    inference = replace(tiny.inference, significance_mc_error=None, expected_limit_mc_error=None)
    no_example = replace(tiny.selection, example_event=None)
    page = page_of(replace(tiny, inference=inference, selection=no_example))
    assert inference.notes and all(note in page.text for note in inference.notes)
    assert "Do not quote" in page.text
    assert "too few simulated events even to estimate" in page.text
    assert "event_nodes" not in page.tables


def test_intervals_and_luminosities_that_are_never_reached(blind):
    pieces = Interval(-10.0, 1.25, True, False), Interval(4.5, 7.75, False, False)
    allowed = replace(blind.scans.kappa.allowed, with_systematics=pieces, stat_only=())
    scans = replace(blind.scans, kappa=replace(blind.scans.kappa, allowed=allowed))
    page = page_of(replace(blind, scans=scans))
    rows = page.tables["kappa_intervals"]
    assert [row[3:] for row in rows[1:4]] == [
        ["−10.0", "1.25", "in 2 pieces, open below"],
        ["4.50", "7.75", "in 2 pieces, open below"],
        ["–", "–", "every scanned value is excluded"],
    ]
    assert rows[-2] == ["Paper", "3000", "0.1", "−3", "11.5", ""]
    sigma, stat_only, _, counting = page.tables["luminosity_needed"][-1]
    assert (sigma, counting) == ("5", "never")
    assert numbers(stat_only) == pytest.approx([scans.discovery.needed[-1].stat_only], abs=0.5)


def test_results_of_0_4_0_keep_their_numbers_and_their_plots(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/results_0.4.0.zip", tmp_path)
    results = read_results(tmp_path)
    assert "Expected limit, 95% CL μ < 6.65" in page_of(results).text
    assert len(results.distributions) == 7
    m_bb = results.distributions["n_minus_1_m_bb"]
    assert (m_bb.plot.above, m_bb.plot.below) == (95, 140)
    inside = slice(m_bb.edges.index(95), m_bb.edges.index(140))
    selected = 3000 * results.cutflow["hh"][-1].xsec_fb
    assert sum(m_bb.by_process["hh"].values[inside]) == pytest.approx(selected)
