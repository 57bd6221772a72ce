"""A cut or a region that can never hold is refused with the reason, and a rare one is not."""

import awkward as ak
import pytest

from hh_analysis import AnalysisError, Cut, Region, branch, load_config, variables
from hh_analysis.workflow.inputs.recipe import RunRecipe
from tests.event_files import random_events, write_delphes
from tests.workflow.selections import analysis


def same_sign(events):
    return events.l1.charge == events.l2.charge


@pytest.fixture
def select(tmp_path):
    datasets = {"tt": ([write_delphes(tmp_path / "a.root", random_events(80, 1))], {"xsec_fb": 1})}
    return lambda *items, **changes: analysis(tmp_path, datasets, items, **changes).select()


@pytest.mark.parametrize("preset", ["paper", "hl-lhc"])
@pytest.mark.parametrize(
    ("item", "reason"),
    [
        (Cut("a", same_sign), "opposite charges"),
        (Cut("two_leptons", same_sign), "opposite charges"),
        (Cut("a", lambda e: e.l1.charge * e.l2.charge, above=0), "opposite charges"),
        (Cut("a", lambda e: branch(e.l1, "charge") == branch(e.l2, "charge")), "opposite charges"),
        (Region("a", same_sign, inverts=["two_leptons"]), "opposite charges"),
        (Region("a", lambda e: same_sign(e) & (e.met.pt > 100)), "opposite charges"),
        (Region("a", lambda e: ak.sum(e.jets.tagged, axis=1) == 0, inverts="two_b_jets"), "b-tag"),
        (Region("a", lambda e: ~e.b2.tagged), "two b-tagged jets"),
        (Cut("a", lambda e: ak.num(e.leptons) == 3), "exactly two leptons"),
        (Cut("a", lambda e: ak.num(e.jets) == 1), "at least two jets"),
        (Region("a", lambda e: e.l1.flavour == -11), "flavour is 11 or 13"),
        (Cut("a", lambda e: e.b2.pt / e.b1.pt, above=1), "b1 is harder than b2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_final_state_is_refused_before_any_file_is_read(preset, item, reason):
    with pytest.raises(AnalysisError, match=f"{item}: it can never hold, since .*{reason}"):
        RunRecipe.of(load_config(preset=preset), [item])


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([Cut("a", lambda e: ak.any(abs(e.jets.eta) > 3, axis=1))], "selection.jet_eta = 2.5"),
        ([Region("a", lambda e: e.l2.pt < 9, inverts="two_leptons")], "selection.lepton_pt = 10"),
        ([Region("a", lambda e: same_sign(e) & (abs(e.ll.mass - 40) < 0.5))], "opposite charges"),
        ([Cut("a", variables.m_bb, above=160)], "contradicts the cut m_bb"),
        ([Region("a", lambda e: e.bb.mass > 160)], "the cut m_bb, which it does not invert"),
        ([Region("a", lambda e: e.ll.mass > 80, inverts="m_bb")], "contradicts the cut m_ll"),
        ([Region("a", lambda e: e.met.pt > 30, inverts="met")], "must fail met"),
        (
            [Region("a", lambda e: e.met.pt > 90), Region("b", lambda e: e.met.pt > 50)],
            "the later Region 'b' takes all",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_other_cuts_rule_out_is_refused(select, items, reason):
    with pytest.raises(AnalysisError, match=f"'a': it can never hold, since .*{reason}"):
        select(*items)


@pytest.mark.parametrize(
    ("cuts", "reason"),
    [({"n_jets": {"below": 2}}, "at least two jets"), ({"pt_l2": {"below": 20}}, "two_leptons")],
)
def test_so_is_a_cut_in_a_config(select, cuts, reason):
    with pytest.raises(AnalysisError, match=f"The config: Cut .* can never hold, since .*{reason}"):
        select(cuts=cuts)


@pytest.mark.parametrize(
    "condition",
    [
        lambda e: e.bb.pt > 800,
        lambda e: e.b2.pt > 5000,
        lambda e: e.met.pt > 600,
        lambda e: ak.num(e.jets) > 10,
        lambda e: ak.sum(~e.jets.tagged, axis=1) > 7,
        lambda e: ak.num(e.photons) > 2,
        lambda e: branch(e, "Event.Weight") == 316_000,
    ],
)
def test_a_cut_that_is_only_rarely_met_is_left_alone(select, condition):
    assert select(Cut("a", condition)).cutflow["tt"][-1].events == 0
