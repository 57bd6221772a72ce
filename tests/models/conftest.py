from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.random_events import random_events, write_dataset
from hh_analysis.models.settings import EXTENDED
from hh_analysis.models.training import train
from hh_analysis.processors.result import Selection


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def select(tmp_path_factory):
    """Make a selection from name=(kind, chunks[, κλ])."""

    def select(**datasets):
        folder = tmp_path_factory.mktemp("selection")
        written = (write_dataset(folder, name, *rest) for name, rest in datasets.items())
        return Selection(tuple(written), {}, {}, {})

    return select


@pytest.fixture(scope="session")
def signal():
    """It differs from the background in having harder particles."""
    return replace(random_events(300, seed=1, mean_pt=0.2), entry=np.arange(300))


@pytest.fixture(scope="session")
def background():
    """Each hard event has two copies of the same weight."""
    events = random_events(300, seed=2)
    identity, weight = np.repeat(events.identity[:150], 2), np.repeat(events.weight[:150], 2)
    return replace(events, identity=identity, weight=weight, entry=np.arange(300))


@pytest.fixture(scope="session")
def selection(select, signal, background):
    return select(hh=("signal", [signal]), tt=("background", [background]))


@pytest.fixture(scope="session")
def brief():
    return replace(
        EXTENDED,
        width=8,
        ensemble=2,
        background_outputs=True,
        max_epochs=2,
        min_epoch_batches=1,
        batch_size=256,
    )


@pytest.fixture(scope="session")
def model(selection, brief):
    return train(selection, brief, device="cpu")
