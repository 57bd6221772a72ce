"""What the layers need of a batch of graphs, whichever way it is laid out in memory."""

from __future__ import annotations

from typing import Protocol

from torch import Tensor, nn


class Batch(Protocol):
    """Channels, where a tensor has them, are its last axis. The others belong to the layout."""

    nodes: Tensor
    #: These two have a row for each pair of nodes, in which a node may pair with itself.
    delta_r: Tensor
    pairs: Tensor
    features: Tensor

    def on_edges(self, of_senders: Tensor, of_receivers: Tensor, of_pairs: Tensor) -> Tensor:
        """Return for each edge the sum of three numbers: its sender's, receiver's and pair's."""

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        """Return Eq. 6, with each message multiplied by its edge's gate if there are gates."""

    def broadcast(self, of_events: Tensor) -> Tensor:
        """Return the value of each node's event."""

    def mean(self, of_nodes: Tensor) -> Tensor:
        """Return the mean over each event's nodes."""


def widened(tensor: Tensor) -> Tensor:
    """Add zero channels up to a multiple of 8: products run 1.6 times as fast at 32 as at 30."""
    return nn.functional.pad(tensor, (0, -tensor.shape[-1] % 8)).contiguous()
