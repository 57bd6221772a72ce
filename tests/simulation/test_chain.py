"""A few events through MadGraph, Pythia and Delphes."""

from contextlib import chdir
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from simulation import chain, coupling, slim
from simulation.definitions import Slice, load_process
from simulation.generators import Generators
from simulation.production import simulate
from simulation.shard_job import ShardJob
from simulation.shards import read_record
from workflow.executors import Executor
from workflow.pipeline import Analysis

pytestmark = pytest.mark.generators
PIECE = Slice(name="boosted", cuts={"pt_first": (200, float("inf"))}, events=100, copies=10)


@pytest.fixture(scope="module")
def signal(tmp_path_factory):
    """The process, the folder of its intermediate files, and its shard."""
    process = load_process("hh").model_copy(update={"slices": (PIECE,)})
    work, output = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("output")
    (output / "hh").mkdir()
    generators = Generators()
    # The programs run in other folders, which a relative path must survive.
    with chdir(work.parent):
        ShardJob(process, PIECE, 0, PIECE.events).run(generators, Path(work.name), output)
    return process, work, output / "hh/boosted_000.root"


def test_signal_events_obey_their_slice_and_carry_coupling_weights(signal):
    _, work, shard = signal
    m_hh, cosine = coupling.higgs_pairs(work / "events.lhe")
    assert len(m_hh) == 100
    assert np.sqrt((m_hh**2 / 4 - 125**2) * (1 - cosine**2)).min() > 199.9
    assert read_record(shard)["sum_weights"] == 1000
    with uproot.open(shard) as file:
        terms = np.array([ak.flatten(file[f"Delphes/Event.Kappa{n}"].array()) for n in range(3)])
    assert terms.shape[1] > 5
    assert terms.sum(axis=0) == pytest.approx(1)
    assert (terms[1] < 0).all()  # the triangle and the box interfere destructively


def test_roulette_leaves_the_sum_of_weights_unchanged(signal, tmp_path):
    """Without a skim, the weights must add up to the number of trials."""
    process, work, _ = signal
    (tmp_path / "events.lhe").symlink_to(work / "events.lhe")
    # At this density, even the least important events survive often enough to be counted.
    piece = PIECE.model_copy(update={"copies": 6, "density": 1e4, "passes": 2})
    events, counters = slim.read_detector_output(
        chain.shower_and_detect(
            Generators(),
            tmp_path,
            shower=chain.shower_card(process, piece, seed=1),
            detector=chain.detector_changes() + "set PileUpMerger::MeanPileUp 0\n",
            pile_up=chain.pile_up_file(Generators()),
        )
    )
    weights = ak.to_numpy(events.Weight)
    assert weights.min() < 0.1 < 4 < weights.max()  # both splitting and roulette took place
    assert weights.sum() == pytest.approx(counters["trials"], rel=0.2)


def test_a_users_process_goes_from_its_definition_to_a_cutflow(tmp_path):
    (tmp_path / "zh.toml").write_text(
        'generate = ["p p > z h, z > emu+ emu-"]\nk_factor = 1.5\n'
        'pythia = ["25:onMode = off", "25:onIfAny = 5"]\nforced_decays = ["h_bb"]\n'
        '[[slices]]\nname = "all"\nevents = 50\n'
    )
    production = simulate([load_process(str(tmp_path / "zh.toml"))], tmp_path)
    assert not production.failed
    analysis = Analysis(fileset=production.fileset, output=tmp_path, executor=Executor("iterative"))
    # σ(Zh) is about 0.7 pb at leading order, and 6.7% of Z bosons give ee or μμ.
    assert analysis.select().cutflow["zh"][0].xsec_fb == pytest.approx(1.5 * 700 * 0.067, rel=0.2)
    assert analysis.datasets[0].metadata.xsec_fb == pytest.approx(
        0.5824 * analysis.datasets[0].metadata.full_xsec_fb
    )
