import pytest

from hh_analysis.simulation.detectors import HL_LHC, load_detector
from hh_analysis.simulation.errors import SimulationError


def test_a_card_is_named_after_its_text_and_that_of_its_sources(tmp_path):
    card = tmp_path / "mine.tcl"
    card.write_text("source parts.tcl\n")
    names = []
    for text in ("set A 1\n", "\ufeffset A 1\r\n", "set A 2\n"):
        (tmp_path / "parts.tcl").write_bytes(text.encode())
        names.append(load_detector(str(card)).name)
    assert names[0] == names[1] != names[2]


def test_only_another_pile_up_makes_another_detector():
    assert load_detector("hl-lhc", 27.0) == HL_LHC
    other = load_detector("hl-lhc", 35.0)
    assert other.name != HL_LHC.name
    assert "set PileUpMET 35" in other.appendix


@pytest.mark.parametrize(
    ("text", "cause"),
    [("source gone.tcl", "gone.tcl: No such file"), ("source ../up.tcl", "copy that into")],
)
def test_a_cards_fault_names_the_file(tmp_path, text, cause):
    (tmp_path / "mine.tcl").write_text(text)
    with pytest.raises(SimulationError, match=cause):
        load_detector(str(tmp_path / "mine.tcl"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["cms"], "give paper, hl-lhc or a .tcl"), (["hl-lhc", float("nan")], "at least 0 GeV")],
)
def test_unknown_detectors_and_bad_settings_are_refused(arguments, cause):
    with pytest.raises(SimulationError, match=cause):
        load_detector(*arguments)
