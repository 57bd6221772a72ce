from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.random_events import random_graphs
from hh_analysis.models.mpnn.batching import DenseBatcher, DglBatcher
from hh_analysis.models.mpnn.inputs import prepare
from hh_analysis.models.mpnn.learner import Learner, cross_entropy
from hh_analysis.models.mpnn.network import Network
from hh_analysis.models.settings import EXTENDED, NetworkSettings

GRAPHS = random_graphs(40, seed=0)
LABEL = np.arange(40) % 2


def make_network(settings):
    torch.manual_seed(0)
    return Network(settings)


def test_the_loss_is_bounded_for_negative_weights_only():
    answers, label = torch.tensor([[0.0, -50.0]]), torch.tensor([1])
    assert cross_entropy(answers, label, torch.tensor([2.0])) == 100
    assert cross_entropy(answers, label, torch.tensor([-2.0])) == -10


@pytest.mark.parametrize(
    "settings", [NetworkSettings(), replace(EXTENDED, input_noise=0)], ids=["paper", "extended"]
)
def test_dense_tensors_take_the_same_steps_as_dgl(settings, device):
    inputs, rng = prepare(GRAPHS, settings), np.random.default_rng(0)
    on_dgl = make_network(settings)
    on_dense = deepcopy(on_dgl).to(device)
    start = parameters_to_vector(on_dgl.parameters())
    learners = (
        Learner(on_dgl, DglBatcher(inputs), LABEL),
        Learner(on_dense, DenseBatcher(inputs, device), LABEL),
    )
    for _ in range(3):
        events, weights = rng.integers(40, size=(8, 6)), rng.normal(0.2, 0.15, (8, 6))
        rates = rng.uniform(0, 1e-3, 8)
        theirs, ours = (learner.epoch(events, weights, rates) for learner in learners)
        assert ours == pytest.approx(theirs, rel=1e-4)
    theirs, ours = (parameters_to_vector(n.parameters()).cpu() - start for n in (on_dgl, on_dense))
    assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_every_step_draws_new_noise(device):
    batcher = DenseBatcher(prepare(GRAPHS, EXTENDED), device)
    learner = Learner(make_network(EXTENDED).to(device), batcher, LABEL)
    same = np.arange(40)[None], np.ones((1, 40)), np.zeros(1)
    assert len({learner.epoch(*same) for _ in range(3)}) == 3


def test_the_steps_are_those_of_torchs_adamw():
    settings, events = NetworkSettings(weight_decay=0.5), np.arange(40).reshape(4, 10)
    ours, batcher = make_network(settings), DglBatcher(prepare(GRAPHS, settings))
    theirs, rates = deepcopy(ours), np.array([1e-3, 3e-3, 2e-3, 1e-3])
    Learner(ours, batcher, LABEL).epoch(events, np.ones(events.shape), rates)
    optimiser = torch.optim.AdamW(theirs.parameters(), weight_decay=0.5)
    for own, rate in zip(events, rates, strict=True):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        answers = theirs(batcher.batch(own))
        cross_entropy(answers, torch.tensor(LABEL[own]), torch.ones(10)).backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=2e-5)


def test_no_tensor_of_the_dense_path_stays_behind_on_the_cpu():
    """Like a GPU, torch's device without data refuses to mix its tensors with the CPU's."""
    meta = torch.device("meta")
    batch = DenseBatcher(prepare(GRAPHS, EXTENDED), meta).batch(np.arange(6))
    network = make_network(EXTENDED).to(meta)
    network(batch).sum().backward()
    gradients = [parameter.grad for parameter in network.parameters()]
    assert {tensor.device for tensor in (*vars(batch).values(), *gradients)} == {meta}
