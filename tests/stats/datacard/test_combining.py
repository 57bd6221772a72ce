"""Datacards together, and with a pyhf workspace."""

import numpy as np
import pyhf
import pytest

from hh_analysis.stats.engine.combination import combine
from hh_analysis.stats.engine.datacard.reading import read_card
from hh_analysis.stats.engine.loading import load
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.scans.diagnostics import FitChecks
from tests.stats.datacard.cards import COUNTING, card_of, random_channels, write_card
from tests.stats.datacard.test_model import assert_derivatives

OTHER = (
    "bin b\nobservation 90\nbin b b\nprocess sig dy\nprocess 0 1\nrate 8 100\nlumi lnN 1.1 1.2\n"
)
BOTH = """\
bin sr b
observation 52 90
bin sr sr sr b b
process sig top dy sig dy
process 0 1 2 0 2
rate 10 30 20 8 100
lumi lnN 1.1 1.1 - 1.1 1.2
top lnN - 0.8/1.15 - - -
"""


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(*modifiers, signal=True, settings=()):
    """The channel of `OTHER`, whose symmetric log-normals pyhf interpolates almost exactly."""

    def lumi(kappa):
        return modifier("lumi", "normsys", {"hi": kappa, "lo": 1 / kappa})

    samples = [
        {"name": "dy", "data": [100.0], "modifiers": list(modifiers) or [lumi(1.2)]},
        {"name": "sig", "data": [8.0], "modifiers": [modifier("mu", "normfactor"), lumi(1.1)]},
    ]
    return {
        "channels": [{"name": "b", "samples": samples[: 1 + signal]}],
        "observations": [{"name": "b", "data": [90.0]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": list(settings)}}],
        "version": "1.0.0",
    }


@pytest.fixture
def card(tmp_path):
    return lambda text: read_card(write_card(tmp_path, text))


def limits(*specs):
    limit = upper_limit(combine(specs, None), cl=0.95)
    return [limit.observed, *limit.expected]


def test_a_combination_is_the_card_that_holds_both(card):
    whole = limits(card(BOTH))
    assert limits(card(COUNTING), card(OTHER)) == pytest.approx(whole, rel=1e-4)
    assert limits(card(COUNTING), workspace()) == pytest.approx(whole, rel=1e-4)


def test_a_card_gives_the_cls_of_stock_pyhf(card):
    stock = pyhf.Workspace(workspace())
    cls = pyhf.infer.hypotest(limits(card(OTHER))[0], stock.data(stock.model()), stock.model())
    assert cls == pytest.approx(0.05, rel=2e-3)


def test_a_workspace_may_be_a_control_region(card):
    found = limits(workspace(signal=False), card(COUNTING))
    assert found == pytest.approx(limits(card(BOTH.replace(" 8 ", " 0 "))), rel=1e-4)


def test_the_derivatives_of_a_combination_are_finite_differences(tmp_path):
    rng = np.random.default_rng(0)
    shapes = read_card(write_card(tmp_path, *card_of(random_channels(rng), rng)))
    shared = modifier("s1", "histosys", {"hi_data": [110.0], "lo_data": [97.0]})
    both = load(combine([shapes, workspace(shared, modifier("mc", "staterror", [5.0]))], None))
    likelihood = both.likelihood
    assert likelihood.names.count("s1") == 1
    assert_derivatives(likelihood, both.data, rng.normal(likelihood.initial, 0.1))


def test_a_label_tells_channels_of_one_name_apart(tmp_path, card, monkeypatch):
    with pytest.raises(StatsError, match="LABEL=CARD"):
        combine([card(COUNTING), card(COUNTING)], None)
    monkeypatch.chdir(tmp_path)
    path = write_card(tmp_path, OTHER.replace(" b", " sr"), name="other.txt")
    labelled = read_card(type(path)("y18=other.txt"))
    assert limits(card(COUNTING), labelled) == pytest.approx(limits(card(BOTH)), rel=1e-4)


def test_one_name_with_two_constraints_is_refused(card):
    setting = {"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0, 2]]}
    other = workspace(modifier("lumi", "lumi"), signal=False, settings=[setting])
    with pytest.raises(
        StatsError, match=r"'lumi', but it is 1 ± 0\.02 in one and 0 ± 1 in another"
    ):
        limits(card(COUNTING), other)
    with pytest.raises(StatsError, match="'mu' that is not its signal strength"):
        limits(card(COUNTING + "mu rateParam sr dy 1"), workspace())


def test_another_parameter_can_be_the_one_of_interest(card):
    spec = card(BOTH + "k rateParam b sig 2 [-1,3]")
    likelihood = load(spec, poi="k").likelihood
    index = likelihood.poi
    assert (likelihood.names[index], likelihood.lower[index], likelihood.upper[index]) == (
        "k",
        0,
        np.inf,
    )
    with pytest.raises(StatsError, match="did you mean 'k'"):
        load(spec, poi="kk")


def test_the_checks_of_a_fit_know_a_cards_groups_and_processes(card):
    spec = combine([card(COUNTING + "theory group = top\nall group = top lumi"), workspace()], None)
    checks = FitChecks(spec, load(spec)).diagnostics()
    groups = {each.group: each for each in checks.groups}
    assert {name: each.parameters for name, each in groups.items()} == {"theory": 1, "all": 2}
    assert groups["all"].up == pytest.approx(checks.systematic.up)
    yields = {each.name: (list(each.signals), list(each.backgrounds)) for each in checks.channels}
    assert yields == {"b": (["sig"], ["dy"]), "sr": (["sig"], ["top", "dy"])}
