import pytest

from simulation.definitions import built_in_names, load_process
from simulation.errors import SimulationError
from simulation.shard_job import MAX_SHARDS, ShardJob

MINIMAL = 'generate = ["p p > z h"]\nk_factor = 1.2\n[[slices]]\nname = "all"\nevents = 10\n'


def test_the_papers_eight_processes_are_built_in():
    assert set(built_in_names()) == {"hh", "tt", "tw", "llbj", "tth", "tautaubb", "ttv", "jjllvv"}


def test_the_signals_branching_ratio_counts_both_orderings():
    assert load_process("hh").branching == pytest.approx(2 * 0.5824 * 0.2137 * 0.3272**2)


def test_no_two_shards_share_a_seed():
    seeds = [
        ShardJob(process, piece, index, 1).seed
        for process in map(load_process, built_in_names())
        for piece in process.slices
        for index in range(MAX_SHARDS)
    ]
    assert len(set(seeds)) == len(seeds)
    assert 0 < min(seeds) < max(seeds) < 900_000_000


def test_a_slice_leaves_out_only_earlier_slices_of_its_own_matrix_element():
    process = load_process("llbj")
    bb_close, bb_rest, bj_close, bj_rest = process.slices
    assert process.cuts_before(bb_rest) == [bb_close.cuts]
    assert process.cuts_before(bj_close) == []
    assert process.cuts_before(bj_rest) == [bj_close.cuts]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINIMAL + "cuts = { m_ll = [0, 75] }", "last slice takes no cuts"),
        (MINIMAL + "copys = 3", "slices.0.copys"),
        ("total_fb = 1\n" + MINIMAL, "either total_fb or k_factor"),
        ('forced_decays = ["z_ll"]\n' + MINIMAL, "unknown decay z_ll"),
        (MINIMAL.partition("\n")[2], "`generate` is missing"),
        ("generate = [", "Invalid"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "zh.toml").write_text(text)
    with pytest.raises(SimulationError, match=f"zh.toml: .*{cause}"):
        load_process(str(tmp_path / "zh.toml"))
