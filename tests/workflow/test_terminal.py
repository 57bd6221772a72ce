"""What the commands print."""

import json
import re
from pathlib import Path

import pytest

from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.workflow import terminal
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.pipeline import Analysis
from tests import event_loop
from tests.event_files import write_fileset, write_shard
from tests.workflow.workspaces import write_workspace

SKIM = Cuts(jet_pt=17, b_jet_pt=27, second_lepton_pt=15, met=0, dr_bb=1.5, m_bb=(72, 165))


@pytest.fixture
def select(main, tmp_path, samples):
    """Selects from one shard with this record. Returns all that is printed, and its row."""

    def run(**record):
        shard = write_shard(tmp_path / "tt.root", samples[1]["b0"], 600, **record)
        fileset = write_fileset(tmp_path / "fileset.json", tt=([shard], {"xsec_fb": 7}))
        status, printed = main("select", "--executor", "iterative", "--fileset", fileset)
        assert status == 0
        assert not re.search("coverage|too low", printed, re.IGNORECASE)
        return printed, re.search(r"^ +tt +(.*)", printed, re.MULTILINE)[1].split()

    return run


def test_a_complete_shard_fills_every_step(select, samples):
    printed, row = select()
    counts, weights = event_loop.cutflow(samples[1]["b0"], Cuts())
    expected = [7, *(7 * weight / 600 for weight in weights[1:]), counts[-1]]
    assert list(map(float, row)) == pytest.approx(expected, rel=1e-3)
    assert "later ones count just the decays that were simulated" in printed
    assert not re.search("skim|pilot", printed)


def test_the_cutflow_shows_an_mc_error_only_where_it_is_large(capsys):
    rows = [
        {"xsec_fb": value, "xsec_error_fb": error, "events": 9, "filtered": False}
        for value, error in ((9000, 10), (852, 160), (8.506, 8.3))
    ]
    summary = {"rows": ["all", "a", "b"], "kinds": {"tt": "background"}, "skipped": {}}
    terminal.show_selection({"tt": rows}, summary)
    assert re.search(r"tt +9000 +852±160 +8.5±8.3 +9", capsys.readouterr().out)


def test_steps_that_a_skim_hides_are_not_printed(select):
    printed, row = select(coverage=vars(SKIM) | {"photon_pt": 10})
    assert row[:7] == ["7", *"–" * 6]
    assert float(row[7]) > 0
    assert "those samples are skimmed" in printed


def test_pilot_events_are_noted_at_every_stage(select, tmp_path, samples, quick_config):
    assert "pilot events" in select(pilot=True)[0]
    shard = write_shard(tmp_path / "hh.root", samples[1]["s0"], 600, pilot=True)
    signal = [shard], {"xsec_fb": 0.05, "signal": True}
    fileset = write_fileset(tmp_path / "both.json", hh=signal, tt=(["tt.root"], {"xsec_fb": 7}))
    Analysis(quick_config(), fileset=fileset, executor=Executor("iterative")).limit()
    assert "pilot events" in json.loads(Path("results/results.json").read_text())["notes"][0]


@pytest.mark.slow
def test_the_limit_from_toys_is_quoted_where_the_formulae_fail(main, tmp_path):
    document = write_workspace(tmp_path / "w.json", signal=1, observed=0)
    document["channels"][0]["samples"][1]["data"] = [0.01]
    (tmp_path / "w.json").write_text(json.dumps(document))
    status, printed = main("limit", "--workspace", "w.json", "--executor", "iterative")
    assert status == 0
    quoted = re.search(r"Observed limit at 95% CL: μ < (\S+) ± (\S+), from \d+ toys", printed)
    # Without background or data, the exact limit is −ln 0.05 events.
    assert float(quoted[1]) == pytest.approx(3.0, abs=0.1 + 3 * float(quoted[2]))
    assert "From the asymptotic formulae, observed: 1.9" in printed
