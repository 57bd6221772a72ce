from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.random_events import graphs_of, random_graphs
from benchmarks.textbook import TextbookNetwork, event_graphs
from hh_analysis import AnalysisError
from hh_analysis.models.errors import ModelError
from hh_analysis.models.mpnn.dense_batch import DenseBatch, DeviceInputs
from hh_analysis.models.mpnn.dgl_batch import DglBatch
from hh_analysis.models.mpnn.dgl_library import dgl
from hh_analysis.models.mpnn.inputs import prepare
from hh_analysis.models.mpnn.network import Network
from hh_analysis.models.settings import EXTENDED, NetworkSettings
from hh_analysis.processors.result import NODE_COLUMNS

PAPER = NetworkSettings()
GRAPHS = random_graphs(12, seed=0)
EVERYTHING = replace(EXTENDED, layers=2, background_outputs=True)
INGREDIENTS = [name for name, value in vars(EVERYTHING).items() if value is True]
both_presets = pytest.mark.parametrize("settings", [PAPER, EVERYTHING], ids=["paper", "extended"])


def make_network(settings):
    torch.manual_seed(0)
    network = Network(settings, 3 if settings.background_outputs else 1).eval()
    with torch.no_grad():
        # Fresh weights give every event nearly the same score, which would hide mistakes.
        for parameter in network.parameters():
            parameter *= 1.7
    if settings.standardise:
        network.standardise(prepare(GRAPHS, settings))
    return network


def scores(network, graphs):
    return network(DglBatch(prepare(graphs, network.settings)))[:, 0].exp().detach().numpy()


def paper_equations(weights, x, d):
    def layer(name, vector):
        return weights[f"{name}.weight"] @ vector + weights[f"{name}.bias"]

    def relu(vector):
        return np.maximum(vector, 0)

    nodes = range(len(x))
    m = [relu(layer("embed_nodes", x[i])) for i in nodes]  # Eq. 5
    d_hat = np.exp(-((d[:, :, None] - np.linspace(0, 5, 21)) ** 2) / (2 * 0.25**2))  # Eq. 8
    for n in range(3):
        message, update = f"layers.{n}.message", f"layers.{n}.update"
        s = [sum(relu(layer(message, np.append(m[j], d_hat[i, j]))) for j in nodes) for i in nodes]
        m = [relu(layer(update, np.append(m[i], s[i]))) for i in nodes]  # Eqs. 6 and 7
    return np.mean([1 / (1 + np.exp(-layer("output", m[i]))) for i in nodes])  # Eqs. 9 and 10


def test_the_paper_network_has_10441_parameters():
    assert sum(parameter.numel() for parameter in Network(PAPER).parameters()) == 10441


def test_scores_equal_the_papers_equations():
    network = make_network(PAPER)
    weights = {name: tensor.double().numpy() for name, tensor in network.state_dict().items()}
    events = (GRAPHS.take(np.array([index])) for index in range(len(GRAPHS)))
    expected = [
        paper_equations(weights, event.nodes[:, :7], event.delta_r.reshape(len(event.nodes), -1))
        for event in events
    ]
    assert np.std(expected) > 0.01
    np.testing.assert_allclose(scores(network, GRAPHS), expected, atol=2e-6)


def assert_same_gradients(first, second):
    for (name, a), b in zip(first.named_parameters(), second.parameters(), strict=True):
        scale = a.grad.abs().max().item()
        assert scale > 0, name
        torch.testing.assert_close(a.grad, b.grad.cpu(), rtol=0, atol=1e-4 * scale)


def test_scores_and_gradients_equal_the_textbook_dgl_network():
    network = make_network(PAPER)
    textbook = TextbookNetwork(network)
    ours = network(DglBatch(prepare(GRAPHS, PAPER)))[:, 0].exp()
    theirs = textbook(dgl.batch(event_graphs(GRAPHS)))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)
    (ours.sum() + theirs.sum()).backward()
    assert_same_gradients(network, textbook)


@pytest.mark.parametrize(
    "settings",
    [PAPER, EVERYTHING, *(replace(PAPER, **{name: True}) for name in INGREDIENTS)],
    ids=["paper", "extended", *INGREDIENTS],
)
def test_dense_tensors_equal_dgl(settings, device):
    inputs, events = prepare(GRAPHS, settings), np.array([*range(len(GRAPHS))[::-1], 3])
    places = inputs.sizes.max() + 2
    dense = DenseBatch(DeviceInputs(inputs, device), torch.tensor(events, device=device), places)
    on_dgl, on_dense = make_network(settings), make_network(settings).to(device)
    a, b = on_dgl(DglBatch(inputs.take(events))), on_dense(dense).cpu()
    torch.testing.assert_close(a.exp(), b.exp(), rtol=0, atol=1e-5)
    (a[:, 0].sum() + b[:, 0].sum()).backward()
    assert_same_gradients(on_dgl, on_dense)


@both_presets
@given(seed=st.integers(0, 2**32), turn=st.floats(-np.pi, np.pi))
def test_node_order_and_azimuth_do_not_matter(settings, seed, turn):
    rng = np.random.default_rng(seed)
    nodes = np.concatenate([rng.permutation(e) for e in np.split(GRAPHS.nodes, GRAPHS.offsets[1:])])
    phi = NODE_COLUMNS.index("phi")
    nodes[:, phi] = (nodes[:, phi] + turn + np.pi) % (2 * np.pi) - np.pi
    network, changed = make_network(settings), graphs_of(GRAPHS.sizes, nodes, GRAPHS.features)
    np.testing.assert_allclose(scores(network, changed), scores(network, GRAPHS), atol=1e-5)


@both_presets
@given(events=st.lists(st.integers(0, len(GRAPHS) - 1), min_size=1, max_size=8).map(np.array))
def test_batch_mates_do_not_matter(settings, events):
    network = make_network(settings)
    with torch.no_grad():
        alone = network(DglBatch(prepare(GRAPHS, settings).take(events)))[:, 0].exp()
    np.testing.assert_allclose(alone, scores(network, GRAPHS)[events], atol=1e-5)


@both_presets
@pytest.mark.parametrize("sizes", [[0, 1, 0, 3], [0]])
def test_events_without_nodes_or_pairs(settings, sizes):
    graphs = graphs_of(np.array(sizes), GRAPHS.nodes[: sum(sizes)], GRAPHS.features[: len(sizes)])
    network, inputs = make_network(settings), prepare(graphs, settings)
    dense = DenseBatch(DeviceInputs(inputs, torch.device("cpu")), torch.arange(len(sizes)), 3)
    found, expected = scores(network, graphs), network(dense)[:, 0].exp().detach()
    np.testing.assert_allclose(found, expected, atol=1e-6, equal_nan=False)


def test_edge_inputs_of_a_known_pair():
    nodes = np.zeros((2, len(NODE_COLUMNS)))
    nodes[:, NODE_COLUMNS.index("pt")] = 0.09, 0.03
    nodes[:, NODE_COLUMNS.index("phi")] = 0, np.pi / 2
    nodes[:, NODE_COLUMNS.index("mass")] = 0, -0.018  # E = 24 GeV
    graphs = graphs_of(np.array([2]), nodes, GRAPHS.features[:1])
    mass2 = (90 + 24) ** 2 - 90**2 - 30**2
    expected = [[np.log1p(mass2) / 2, np.arcsinh(30 * np.pi / 2), 0.25]]
    np.testing.assert_allclose(prepare(graphs, EXTENDED).pairs, expected, rtol=1e-5)


def test_standardised_inputs_get_noise_in_training_only():
    network, features = make_network(EXTENDED), torch.tensor(prepare(GRAPHS, EXTENDED).features)
    quiet = network.scale_features(features)
    assert quiet.std(dim=0, correction=0) == pytest.approx(1, abs=1e-4)
    noise = network.train().scale_features(features) - quiet
    assert noise.std() == pytest.approx(EXTENDED.input_noise, rel=0.15)
    unscaled = make_network(replace(EXTENDED, standardise=False)).train()
    assert torch.equal(unscaled.scale_features(features), features)


def test_unusable_graphs_are_refused():
    with pytest.raises(AnalysisError, match="selection lacks it"):
        prepare(GRAPHS.with_features([]), EXTENDED)
    with pytest.raises(ModelError, match="NaN"):
        prepare(replace(GRAPHS, delta_r=GRAPHS.delta_r * np.nan), PAPER)
