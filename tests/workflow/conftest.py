import sys

import pytest

from hh_analysis.workflow.cli import main as cli
from hh_analysis.workflow.inputs.config import load_config
from tests.event_files import random_events, write_delphes, write_fileset

QUICK_NETWORK = {"max_epochs": 2, "min_epoch_batches": 5, "layers": 1}


@pytest.fixture(scope="module", autouse=True)
def short_bootstrap():
    """No test here looks at the size of an MC error."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hh_analysis.stats.model.bootstrap._REPLICAS", 10)
        yield


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A folder with two files each of signal and background, and their events by file name."""
    folder = tmp_path_factory.mktemp("samples")
    events = {
        name: random_events(500, seed, met=met)
        for seed, (name, met) in enumerate({"s0": 150, "s1": 150, "b0": 50, "b1": 50}.items())
    }
    for name, own in events.items():
        write_delphes(folder / f"{name}.root", own)
    return folder, events


@pytest.fixture(scope="session")
def fileset(samples):
    return write_fileset(
        samples[0] / "fileset.json",
        hh=(["s0.root", "s1.root"], {"xsec_fb": 0.05, "signal": True}),
        tt=(["b*.root"], {"xsec_fb": 2.0}),
    )


@pytest.fixture(scope="session")
def quick_config():
    return lambda **changes: load_config(network=QUICK_NETWORK, **changes)


@pytest.fixture
def main(monkeypatch, tmp_path, capsys):
    """Runs the command line in this process, and returns its exit status and all it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hh-analysis", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
