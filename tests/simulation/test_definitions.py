import pytest

from hh_analysis.simulation import madgraph
from hh_analysis.simulation.definitions import ALL_PROCESSES, built_in_names, load_process
from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.shard_job import MAX_SHARDS, Recipe, ShardJob

MINIMAL = 'generate = ["p p > z h"]\nk_factor = 1.2\n[[slices]]\nname = "all"\nevents = 10\n'


def test_the_default_processes_have_one_signal_whose_names_start_with_hh():
    signals = [process for process in map(load_process, ALL_PROCESSES) if process.signal]
    assert {(process.name[:2], process.hypothesis) for process in signals} == {("hh", "SM")}


def test_the_signals_branching_ratio_counts_both_orderings():
    assert load_process("hh").branching == pytest.approx(2 * 0.5824 * 0.2137 * 0.3272**2)


def test_no_two_shards_share_a_seed():
    seeds = [
        ShardJob(process, piece, index, 1, recipe).seed
        for recipe in (Recipe(), Recipe(pilot=True))
        for process in map(load_process, built_in_names())
        for piece in process.slices
        for index in range(MAX_SHARDS)
    ]
    assert len(set(seeds)) == len(seeds)
    assert 0 < min(seeds) < max(seeds) < 900_000_000


def test_a_slice_leaves_out_only_earlier_slices_of_its_own_matrix_element():
    process = load_process("llbj")
    bb_close, bb_rest, bj_close, bj_rest, z_close, z_rest, _ = process.slices
    assert process.cuts_before(bb_rest) == [bb_close.cuts]
    assert process.cuts_before(bj_close) == []
    assert process.cuts_before(bj_rest) == [bj_close.cuts]
    assert process.cuts_before(z_close) == []  # its range of masses differs
    assert process.cuts_before(z_rest) == [z_close.cuts]


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("hh", {}),
        ("tt", {}),  # its b quarks and leptons come from decays
        ("tw", {"b_jet_pt": 20}),
        ("llbj", {"b_jet_pt": 20, "lepton_pt": 10, "lepton_eta": 2.5}),
    ],
)
def test_the_matrix_elements_remaining_cuts_are_recorded(name, cuts):
    process = load_process(name)
    assert madgraph.remaining_cuts(process, process.slices[0]) == cuts


def test_a_users_cuts_on_jets_and_on_the_lepton_pair_are_recorded():
    process = load_process("llbj")
    cuts = {**process.run_card, "etaj": 2.4}
    low_mass = process.model_copy(update={"slices": process.slices[:4], "run_card": cuts})
    recorded = madgraph.remaining_cuts(low_mass, process.slices[0])
    assert (recorded["m_ll"], recorded["jet_eta"]) == (75, 2.4)


def test_a_process_can_be_like_a_built_in_one(tmp_path):
    (tmp_path / "soft.toml").write_text('like = "tt"\npythia = ["SpaceShower:pTmaxMatch = 1"]')
    process, tt = load_process(str(tmp_path / "soft.toml")), load_process("tt")
    assert (process.name, process.slices, process.total_fb) == ("soft", tt.slices, tt.total_fb)
    assert process.pythia != tt.pythia


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINIMAL + "cuts = { m_ll = [0, 75] }", "last slice takes no cuts"),
        (MINIMAL + "copys = 3", "slices.0.copys"),
        ("total_fb = 1\n" + MINIMAL, "either total_fb or k_factor"),
        ('forced_decays = ["z_ll"]\n' + MINIMAL, "unknown decay z_ll"),
        (MINIMAL.partition("\n")[2], "`generate` is missing"),
        ("generate = [", "Invalid"),
        ('like = "top"', "`like` must name a built-in process"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "zh.toml").write_text(text)
    with pytest.raises(SimulationError, match=f"zh.toml: .*{cause}"):
        load_process(str(tmp_path / "zh.toml"))
