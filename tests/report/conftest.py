from dataclasses import replace

import numpy as np
import pytest

from hh_analysis.models.result import Scores
from hh_analysis.report.saved import read_results
from hh_analysis.stats.settings import StatsSettings
from tests.report.saved_run import HOSTILE_NAMES, save_run
from tests.stats.synthetic import dataset, events, paper_like, simulated


def saved(tmp_path_factory, datasets, settings, **options):
    folder = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hh_analysis.stats.model.bootstrap._REPLICAS", 4)
        save_run(folder, Scores(tuple(datasets)), settings, **options)
    return folder


def recorded(name, size):
    logit = np.random.default_rng(2).normal(-1.1, 1.05, size)
    return dataset(name, events(1 / (1 + np.exp(-logit)), 1), kind="data")


@pytest.fixture(scope="session")
def blind_folder(tmp_path_factory):
    """Two backgrounds, blinded data and a second signal, at settings that are not the paper's."""
    signal, *backgrounds = paper_like(1500, varied=False).datasets
    other = dataset("hh_5", events([0.5], 9), kind="signal", process="hh", kappa_lambda=5)
    datasets = [signal, other, *backgrounds, recorded("run", 4151)]
    return saved(tmp_path_factory, datasets, StatsSettings(luminosity_fb=2000, beta=0.15, cl=0.9))


@pytest.fixture(scope="session")
def blind(blind_folder):
    return read_results(blind_folder)


@pytest.fixture(scope="session")
def hostile_folder(tmp_path_factory):
    """Unblinded, in two categories, with 20 backgrounds: one empty, one negative, most odd."""
    rng = np.random.default_rng(3)
    signal = simulated("$h|h", 0.0105, 300, rng, signal=True, varied=False)
    signal = replace(
        signal, variations={"nominal": replace(signal.variations["nominal"], kappa_terms=None)}
    )
    names = [*HOSTILE_NAMES, *(f"small_{i}" for i in range(18 - len(HOSTILE_NAMES)))]
    backgrounds = [simulated(n, 0.5 / 1.5**i, 900, rng, varied=False) for i, n in enumerate(names)]
    odd = [dataset("empty", events([], 1)), dataset("negative", events([0.1, 0.99], -0.002))]
    return saved(
        tmp_path_factory,
        [signal, *backgrounds, *odd, recorded("<i>run", 4500)],
        StatsSettings(categories=True, unblind=True),
        skipped={"<b>.root": "cut short & <lost>"},
    )


@pytest.fixture(scope="session")
def hostile(hostile_folder):
    return read_results(hostile_folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Pseudo-data in a single bin, from two background events."""
    signal = dataset("hh", events([0.6, 0.7, 0.8, 0.9], 0.001), kind="signal")
    datasets = [signal, dataset("tt", events([0.3, 0.8], 0.0004))]
    return read_results(saved(tmp_path_factory, datasets, StatsSettings(inject=2.5)))
