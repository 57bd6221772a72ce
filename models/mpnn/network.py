"""The message passing network. With default settings it is the paper's, Eqs. 5–10."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...processors.result import NODE_COLUMNS
from ..settings import NetworkSettings
from .batch import Batch
from .gaussians import BASES
from .inputs import LEAF_INPUTS, Inputs, input_widths, usual_features

_LEAST_PROBABILITY = 1e-30
#: The number of values in a leaf's state, and in its message.
LEAF_WIDTH = 16
#: A host has about a dozen tracks. This brings their sum to the size of the other inputs.
LEAF_SUM_FACTOR = 0.25


class Standardiser(nn.Module):
    """Leaves its input as it is until `fit` is called, but for the noise of training."""

    mean: Tensor
    spread: Tensor

    def __init__(self, columns: int, noise: float) -> None:
        super().__init__()
        self.noise = noise
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))

    def fit(self, rows: NDArray[np.float32], least_spread: float) -> None:
        spread = np.maximum(rows.std(axis=0, dtype=np.float64), least_spread)
        self.mean.copy_(torch.from_numpy(rows.mean(axis=0, dtype=np.float64)))
        self.spread.copy_(torch.from_numpy(spread))

    def forward(self, rows: Tensor) -> Tensor:
        scaled = (rows - self.mean).div_(self.spread)
        if self.training and self.noise:
            scaled.add_(torch.randn_like(scaled), alpha=self.noise)
        return scaled


class Gate(nn.Module):
    """A factor between 0 and 1 on each message, from its sender, receiver and edge."""

    def __init__(self, width: int, pair_width: int) -> None:
        super().__init__()
        self.ends = nn.Linear(width, 2)
        self.pair = nn.Linear(pair_width, 1, bias=False)

    def forward(self, batch: Batch, states: Tensor, pairs: Tensor) -> Tensor:
        return batch.on_edges(self.pair, self.ends(states), pairs).sigmoid()


class MessagePassing(nn.Module):
    """Eqs. 6 and 7."""

    def __init__(self, settings: NetworkSettings, pair_width: int) -> None:
        super().__init__()
        width = settings.width
        self.message = nn.Linear(width + pair_width, width)
        self.gate = Gate(width, pair_width) if settings.gated else None
        self.update = nn.Linear(2 * width, width)
        self.residual = settings.residual

    def forward(self, batch: Batch, states: Tensor, pairs: Tensor) -> Tensor:
        gates = None if self.gate is None else self.gate(batch, states, pairs)
        sums = batch.sum_messages(self.message, states, pairs, gates)
        updated = batch.updated(self.update, states, sums)
        return states + updated if self.residual else updated


class LeafMessages(nn.Module):
    """Each leaf sends one message to its host, before the other nodes exchange theirs.

    The sums enter the hosts' states and the head through weights that start at zero. So a network
    that gains leaves at first gives the scores that it gave without them.
    """

    def __init__(self, hosts: int, width: int, head_width: int | None) -> None:
        super().__init__()
        self.embed = nn.Linear(len(LEAF_INPUTS), LEAF_WIDTH)
        self.message = nn.Linear(LEAF_WIDTH, LEAF_WIDTH)
        self.to_hosts = nn.Linear(LEAF_WIDTH, width, bias=False)
        nn.init.zeros_(self.to_hosts.weight)
        if head_width:
            self.to_head = nn.Linear(hosts * LEAF_WIDTH, head_width, bias=False)
            nn.init.zeros_(self.to_head.weight)

    def forward(self, batch: Batch, leaves: Tensor) -> Tensor:
        messages = self.message(self.embed(leaves).relu_()).relu_()
        return batch.sum_on_hosts(messages) * LEAF_SUM_FACTOR


class Network(nn.Module):
    """Gives each event's log-probabilities: of signal first, then of each background class."""

    def __init__(
        self,
        settings: NetworkSettings,
        background_classes: int = 1,
        features: int | None = None,
        node_columns: int = len(NODE_COLUMNS),
        hosts: int = 0,
    ) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        node_width, pair_width = input_widths(settings, node_columns)
        feature_width = len(usual_features(settings)) if features is None else features
        noise = settings.input_noise if settings.standardise else 0.0
        self.scale_nodes = Standardiser(node_width, noise)
        self.scale_pairs = Standardiser(pair_width, noise)
        self.scale_features = Standardiser(feature_width, noise)

        self.embed_nodes = nn.Linear(node_width, width)
        self.embed_features = nn.Linear(feature_width, width, bias=False) if feature_width else None
        self.layers = nn.ModuleList(
            MessagePassing(settings, BASES + pair_width) for _ in range(settings.layers)
        )
        head_width = 2 * width if settings.pool_first else width
        self.head = (
            nn.Sequential(
                nn.Linear(width + feature_width, head_width),
                nn.SiLU(),
                nn.Linear(head_width, head_width),
                nn.SiLU(),
            )
            if settings.pool_first
            else None
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(head_width, background_classes)
        self.leaves = None
        if hosts:
            self.scale_leaves = Standardiser(len(LEAF_INPUTS), noise)
            self.leaves = LeafMessages(hosts, width, head_width if settings.pool_first else None)

    def standardise(self, training: Inputs) -> None:
        # The floors keep a rare flag, such as that of photons, from becoming an outlier.
        self.scale_nodes.fit(training.nodes, least_spread=0.1)
        self.scale_pairs.fit(training.pairs, least_spread=0.1)
        self.scale_features.fit(training.features, least_spread=0.02)

    @torch.no_grad()
    def start_from(
        self, weights: Mapping[str, NDArray[np.float32]], columns: Sequence[int]
    ) -> None:
        """Take over a trained network, whose features are these `columns` of our own.

        All that it lacked gets no weight at first, so this network gives its scores.
        """
        state, width = self.state_dict(), self.settings.width
        places = {
            "scale_features.mean": list(columns),
            "scale_features.spread": list(columns),
            "embed_features.weight": list(columns),
            "head.0.weight": [*range(width), *(width + column for column in columns)],
        }
        for name in state.keys() & {"embed_features.weight", "head.0.weight"}:
            state[name].zero_()
        for name, array in weights.items():
            state[name][..., places.get(name, slice(None))] = torch.tensor(array)

    def forward(self, batch: Batch) -> Tensor:
        features = self.scale_features(batch.features)
        nodes, pairs = batch.nodes, batch.pairs
        if self.settings.standardise:
            nodes, pairs = self.scale_nodes(nodes), self.scale_pairs(pairs)
        states = self.embed_nodes(nodes)
        if self.embed_features is not None:
            states = states + batch.broadcast(self.embed_features(features))
        if self.leaves is not None:
            of_hosts = self.leaves(batch, self.scale_leaves(batch.leaves))
            states = states + batch.from_hosts(self.leaves.to_hosts(of_hosts))
        states = states.relu_()

        pairs = batch.with_delta_r(pairs)
        for layer in self.layers:
            states = layer(batch, states, pairs)

        if self.head is not None:
            first, *later = self.head
            hidden = first(torch.cat([batch.mean(states), features], dim=-1))
            if self.leaves is not None:
                hidden = hidden + self.leaves.to_head(of_hosts.flatten(1))
            for step in later:
                hidden = step(hidden)
            return self._logits(hidden).log_softmax(dim=-1)
        # torch is slow at a softmax along a short last axis.
        by_class = self._logits(states).movedim(-1, 0)
        probabilities = batch.mean(by_class.softmax(dim=0).movedim(0, -1))
        return probabilities.clamp(min=_LEAST_PROBABILITY).log()

    def _logits(self, states: Tensor) -> Tensor:
        # The last class has a logit of zero, so that with two the softmax is Eq. 9's sigmoid.
        return nn.functional.pad(self.output(self.dropout(states)), (0, 1))


def restore(
    settings: NetworkSettings,
    background_classes: int,
    features: int,
    node_columns: int,
    hosts: int,
    weights: Mapping[str, NDArray[np.float32]],
) -> Network:
    """Return a network in evaluation mode with these weights."""
    with torch.random.fork_rng(devices=[]):
        network = Network(settings, background_classes, features, node_columns, hosts).float()
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()
