"""Datacards as people type them, and those that must be refused by their line."""

import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from hh_analysis.stats.engine.datacard.reading import is_card, read_card
from hh_analysis.stats.errors import StatsError
from tests.stats.datacard.cards import COUNTING, at, loaded, write_card

SHAPES = """\
shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC
shapes sig * shapes.root sig$MASS sig$MASS_$SYSTEMATIC
shapes * cr FAKE
bin sr cr
observation 31 90
bin sr sr cr
process sig top top
process 0 1 1
rate -1 30.1 100
jes shape? - 1 1.2
"""
HISTOGRAMS = {
    "sig125": [1, 4],
    "sig125.5": [2, 8],
    "top": [20, 10],
    "top_jesUp": [24, 9],
    "top_jesDown": [17, 11],
    "data_obs": [19, 12],
    "top_longUp": [1, 2, 3],
    "top_longDown": [1, 2, 3],
    "top_goneUp": [0, 0],
    "top_goneDown": [1, 2],
    "top_nanUp": [1, np.nan],
    "top_nanDown": [1, 2],
}


@pytest.mark.parametrize(
    "typed",
    [
        COUNTING.replace("\n", "\r\n"),
        COUNTING.replace("\n", "\r"),
        "\ufeff" + COUNTING.replace(" ", "\t").rstrip(),
        COUNTING.replace("\n", "  # as measured\n\n   "),
        ("# 10 ± 1 events\n" + COUNTING).encode("latin-1"),
        "Combination of a.txt b.txt\n" + COUNTING.replace("----", "===="),
        COUNTING.replace("imax 1", "imax * number of bins").replace("observ", "Observ"),
        COUNTING.replace("  -\n", "  -  10% from the 2018 scan\n"),
        COUNTING.replace(" -", "\N{NO-BREAK SPACE}\N{EN DASH}"),
        COUNTING.replace("  -\n", "  0\n").replace("lnN - ", "lnN --- "),
        COUNTING.replace("bin sr\n", ""),
        COUNTING.replace(
            "process sig top dy\nprocess 0   1   2", "process 0 1 2\nprocess sig top dy"
        ),
        COUNTING.replace("30 ", "3.0E+1 "),
    ],
)
def test_a_card_means_the_same_however_it_is_typed(tmp_path, typed):
    clean = read_card(write_card(tmp_path, COUNTING))
    assert is_card(path := write_card(tmp_path, typed))
    assert read_card(path) == clean


def test_a_card_is_told_from_a_workspace_by_its_content(tmp_path):
    assert is_card(write_card(tmp_path, COUNTING, name="card.dat"))
    assert not is_card(write_card(tmp_path, '\ufeff {"channels": []}', name="workspace.txt"))
    assert not is_card(write_card(tmp_path, "oops", name="workspace.json"))


@pytest.mark.parametrize(("mass", "signal"), [(125.0, 1), (125.5, 2)])
def test_shapes_are_found_by_the_most_specific_line(tmp_path, mass, signal):
    measurement = loaded(tmp_path, SHAPES, HISTOGRAMS, mass)
    likelihood, scale = measurement.likelihood, 30.1 / 30
    expected = [signal + 24 * scale, 4 * signal + 9 * scale, 120]
    assert likelihood.rates(at(likelihood, jes=1)) == pytest.approx(expected)
    assert measurement.data.counts.tolist() == [19, 12, 90]


def test_a_card_without_an_observation_has_no_data(tmp_path):
    assert loaded(tmp_path, COUNTING.replace("bin sr\nobservation 52\n", "")).data is None


def test_groups_grow(tmp_path):
    text = COUNTING + "all group = lumi\nall group += top\ntheory group = top"
    assert loaded(tmp_path, text).groups == {"all": ("lumi", "top"), "theory": ("top",)}


DOUBLING = "".join(f"f{i + 1} rateParam sr dy @0*@0 f{i}\n" for i in reversed(range(40)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x shapeN 1 - -", "'shapeN' is not supported"),
        ("x gmM 0.1 - -", "'gmM' is not supported"),
        ("x discrete", "'discrete' is not supported"),
        ("nuisance edit freeze lumi", "--fix"),
        ("x extArg 1", "rateParam"),
        ("x[nofloat] lnN 1.1 - -", "nofloat"),
        ("x lnN 1.1 -", "2 entries for 3 columns"),
        ("x lnN 1.1 - - 1.2", "4 entries for 3 columns"),
        ("x lnN 1,1 - -", "decimal point"),
        ("x lnN nan - -", "not a number"),
        ("x lnN -0.1 - -", "positive"),
        ("x lnN 0/1.1 - -", "positive"),
        ("x shape 1 - -", "varied histograms"),
        ("x gmN 4 - 0.5 -", "not the rate"),
        ("x gmN 60.5 - 0.5 -", "whole number"),
        ("lumi lnU 2 - -", "another kind"),
        ("r lnN 1.1 - -", "another kind"),
        ("x param 1 0", "positive"),
        ("x rateParam sr tt 1", "no process 'tt'"),
        ("x rateParam sr dy 3 [0,2]", "outside its range"),
        ("x rateParam sr dy ws.root:w", "RooWorkspace"),
        ("x rateParam sr dy @0 y", "no parameter 'y'"),
        ("x rateParam sr dy @0 MH", "--mass"),
        ("x rateParam sr dy @1 lumi", "uses @1"),
        ("x rateParam sr dy @0 x", "itself"),
        ("x rateParam sr dy @0 * @1 lumi,top", "without spaces"),
        ("x rateParam sr dy 1/2*@0 lumi", "whole numbers"),
        ("x rateParam sr dy __import__('os').getpid() lumi", "may hold only"),
        ("x rateParam sr dy @0.real lumi", "may hold only"),
        ("x rateParam sr dy sin(@0) lumi", "may hold only"),
        (f"x rateParam sr dy {'(' * 400}@0{')' * 400} lumi", "may hold only"),
        (f"x rateParam sr dy {'-' * 400}@0 lumi", "limit of 60 levels"),
        ("x group = lumi luni", "no parameter 'luni'"),
        ("x group += lumi", "starts with"),
        ("cr autoMCStats 0", "no bin 'cr'"),
        ("sr autoMCStats 0 0 3", "THRESHOLD"),
        ("shapes * * shapes.root $PROCESS", "not supported here"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_its_line(tmp_path, line, cause):
    with pytest.raises(StatsError, match=rf"card\.txt, line 15: .*{cause}"):
        loaded(tmp_path, COUNTING.replace("kmax 2", "kmax *") + line)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("imax 1", "imax 2", "line 1: imax is 2"),
        ("jmax 2", "jmax 3", "line 2: jmax is 3"),
        ("top  lnN -   0.8/1.15 -", "", "line 3: kmax is 2"),
        ("observation", "observaton", "line 6: .*did you mean 'observation'"),
        ("observation 52", "observation -1", "line 6: .*negative"),
        ("bin sr\n", "bin cr\n", "line 5: these are not the bins"),
        ("----\nbin sr", "x lnN 1.1 - -\nbin sr", "line 4: lnN must come after"),
        ("sig top dy", "sig top top", "line 9: .*two columns"),
        ("0   1", "3   1", "line 10: no process is a signal"),
        ("30  20", "30", "line 11: it has 2 entries"),
        ("30  20", "30 -1", "line 11: .*has no shapes"),
        ("30  20", "0 0", "line 11: .*no background"),
        (COUNTING, "", "neither a pyhf workspace nor a datacard"),
        ("imax", "root\0", "is a ROOT file"),
        ("1.15 -\n", "1.15 -\nx rateParam sr dy 1/@0 lumi", "no finite value"),
        ("1.15 -\n", f"1.15 -\n{DOUBLING}f0 rateParam sr dy 1", "limit of 500 terms"),
    ],
)
def test_an_inconsistent_table_is_refused(tmp_path, old, new, cause):
    with pytest.raises(StatsError, match=cause):
        loaded(tmp_path, COUNTING.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("sig$MASS ", "w:sig ", "line 2: .*unbinned"),
        ("sig$MASS ", "plane ", "line 2: plane in shapes.root is a TH2D"),
        ("sig$MASS ", "sig$WIDTH ", r"line 2: \$WIDTH has no value"),
        ("sig$MASS ", "hh ", "line 2: shapes.root has no histogram hh"),
        ("sig$MASS ", "top_longUp ", "differ in bins"),
        ("sig * shapes.root", "sig * other.root", "line 2: there is no file other.root"),
        ("sig * shapes.root", "sig * card.txt", "line 2: cannot read sig125 from card.txt"),
        ("observation 31", "observation 35", "line 5: .*sums to 31"),
        ("30.1", "33", "line 9: .*sums to 30"),
        ("jes shape? - 1 1.2", "jer shape - 1 -", "no histogram top_jerDown"),
        ("jes", "long", "line 10: .*other bins"),
        ("jes", "gone", "line 10: .*positive sum"),
        ("jes", "nan", "not a finite number"),
    ],
)
def test_faulty_shapes_are_refused(tmp_path, old, new, cause):
    path = write_card(tmp_path, SHAPES.replace(old, new), HISTOGRAMS)
    with uproot.update(tmp_path / "shapes.root") as file:
        file["plane"] = np.histogram2d([0], [0])
    with pytest.raises(StatsError, match=cause):
        read_card(path, 125)


def test_a_mass_must_be_given_where_it_is_used(tmp_path):
    with pytest.raises(StatsError, match=r"line 2: \$MASS has no value; give it with --mass"):
        loaded(tmp_path, SHAPES, HISTOGRAMS)


def test_events_where_nothing_is_expected_are_refused(tmp_path):
    empty = {"sig125": [1, 0], "top": [30, 0], "data_obs": [30, 1]}
    with pytest.raises(StatsError, match="bin 1 of channel 'sr' has observed events"):
        loaded(tmp_path, SHAPES.replace("- 1 1.2", "- - 1.2"), empty, 125)


@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("compression", [None, uproot.ZLIB(1)])
def test_every_class_of_histogram_gives_the_bins_that_uproot_reads(tmp_path, kind, compression):
    bins = np.random.default_rng(0).uniform(1, 100, 300).astype(kind)
    axis = to_TAxis("xaxis", "", 298, 0, 298, np.arange(299.0))
    with uproot.recreate(tmp_path / "shapes.root", compression=compression) as file:
        file["h"] = to_TH1x("h", "A title", bins, 1, 1, 1, 1, 1, None, axis)
    text = "shapes * * shapes.root h\nbin a a\nprocess s b\nprocess 0 1\nrate -1 -1"
    (card,) = read_card(write_card(tmp_path, text))["datacards"]
    with uproot.open(tmp_path / "shapes.root") as file:
        assert card["channels"][0]["processes"][0]["nominal"] == file["h"].values().tolist()
