import csv
import io
import math
import subprocess
import sys
from pathlib import Path

import pytest

from hh_analysis.report.bbll import paper
from hh_analysis.report.tables.latex import escape, to_latex
from hh_analysis.report.tables.table import Exact, Table, cell_text, to_csv
from hh_analysis.report.wording import (
    allowed_values,
    bin_edges,
    fitted_mu,
    interval_remark,
    with_error,
)
from hh_analysis.stats.result import BestFit, Estimate, Interval


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (3.14159, "3.14"),
        (0.09996, "0.100"),
        (12345.6, "12,346"),
        (-0.00123456, "−0.00123"),
        (2.5e-9, "2.50e−09"),
        (0.0, "0"),
        (1234567, "1,234,567"),
        (Exact(1.8568), "1.8568"),
        (Estimate(0.0040123, 0.000218), "0.00401 ± 0.00022"),
        (Estimate(1.234, 0.0996), "1.23 ± 0.10"),
        (Estimate(-0.0001, 0.5), "0.00 ± 0.50"),
        (Estimate(40.7, 0), "40.7"),
        (None, "–"),
    ],
)
def test_cells_are_rounded_to_what_is_known(cell, text):
    assert cell_text(cell) == text


def test_csv_keeps_full_precision_and_splits_off_errors():
    rows = [["x", Estimate(1 / 3, 0.1), -2.5], ["y", None, Exact(3.7)]]
    text = to_csv(Table("t", "", ("Name", "Yield", "Other"), rows))
    assert list(csv.reader(io.StringIO(text))) == [
        ["Name", "Yield", "Yield error", "Other"],
        ["x", repr(1 / 3), "0.1", "-2.5"],
        ["y", "", "", "3.7"],
    ]


@pytest.mark.parametrize("formula", ["=cmd()", "+1", "-1+1", "@SUM(A1)", "\t=1"])
def test_csv_text_is_never_a_formula(formula):
    text = to_csv(Table("t", "", ("Name",), [[formula], ['a,"b"\né']]))
    assert list(csv.reader(io.StringIO(text)))[1:] == [[f"'{formula}"], ['a,"b"\né']]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("$x_^{", r"\$x\_\textasciicircum{}\{"),
        (r"\input{a}%&#", r"\textbackslash{}input\{a\}\%\&\#"),
        ("[1]*", "{[}1]{*}"),
        ("é中\n", r"é\textless{}U+4E2D\textgreater{}\textless{}U+000A\textgreater{}"),
        ("−1 ± 2 fb⁻¹", r"$-$1 $\pm$ 2 fb$^{-1}$"),
    ],
)
def test_latex_text_stays_text(text, latex):
    assert escape(text) == latex


def test_latex_table():
    table = Table("t", "Two\nlines", ("Name", "S"), [["a_b", Estimate(1.234, 0.12)]])
    comment, *lines = to_latex(table).splitlines()
    assert comment.startswith("% Two")
    assert lines == [
        *(r"\begin{tabular}{lr}", r"\hline", r"Name & S \\", r"\hline"),
        *(r"a\_b & 1.23 $\pm$ 0.12 \\", r"\hline", r"\end{tabular}"),
    ]


@pytest.mark.parametrize(
    ("pieces", "values", "remark"),
    [
        ([Interval(-3.04, 11.46, False, False)], "[−3.0, 11.5]", ""),
        ([Interval(-10, 20, True, True)], "[≤ −10.0, ≥ 20.0]", "open below, open above"),
        (
            [Interval(0, 2, False, False), Interval(5, 20, False, True)],
            "[0.0, 2.0] and [5.0, ≥ 20.0]",
            "in 2 pieces, open above",
        ),
        ([], "none", "every scanned value is excluded"),
    ],
)
def test_intervals_say_when_they_are_open_or_split(pieces, values, remark):
    assert (allowed_values(pieces), interval_remark(pieces)) == (values, remark)


def test_best_fit_with_and_without_a_lower_error():
    assert fitted_mu(BestFit(-0.512, 0.31, 0.42, 0)) == "μ = −0.51 +0.42 / −0.31"
    assert fitted_mu(BestFit(1, None, 2.5, 0)) == "μ = 1.0 +2.5 (no lower error)"


def test_close_bin_edges_stay_apart():
    assert bin_edges([0.5, 0.99991, 1]) == ["0.5000", "0.9999", "1.0000"]


def test_the_papers_table_gives_its_own_significances():
    signal, background = paper.SIGNAL_FB, paper.TOTAL_BACKGROUND_FB
    scale = math.sqrt(paper.LUMINOSITY_FB)
    assert round(scale * signal.network / math.sqrt(background.network), 2) == paper.SIGNIFICANCE
    baseline = scale * signal.baseline / math.sqrt(background.baseline)
    assert baseline == pytest.approx(paper.BASELINE_SIGNIFICANCE, rel=0.005)
    assert background.baseline == pytest.approx(2.2178, abs=2e-4)


def test_imports_stay_light():
    script = """
import sys, hh_analysis.report.bbll.paper
assert not {"numpy", "matplotlib"} & set(sys.modules)
import hh_analysis.report.page, hh_analysis.report.figures.scans
assert not {"coffea", "torch", "pyhf"} & set(sys.modules)
assert not {"hh_analysis.models.classifier", "hh_analysis.workflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(paper.__file__).parents[3])


def test_rounding_noise_is_not_shown_as_an_error():
    assert with_error(0.13037514947051, 3.4e-13) == "0.130"
    assert with_error(0.13037514947051, 3.4e-5) == "0.130375 ± 0.000034"
