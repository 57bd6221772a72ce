"""What the layers need of a batch of graphs, whichever way it is laid out in memory."""

from __future__ import annotations

from typing import Protocol

from torch import Tensor, nn

from ...common.lanes import WIDTH


class Batch(Protocol):
    """Channels, where a tensor has them, are its last axis. The others belong to the layout."""

    nodes: Tensor
    #: The inputs other than ΔR, with a row for each pair of nodes. A node may pair with itself.
    pairs: Tensor
    features: Tensor

    def with_delta_r(self, pairs: Tensor) -> Tensor:
        """Return what the next two methods take as `pairs`. A layer reads the Gaussians first."""

    def on_edges(self, layer: nn.Linear, of_ends: Tensor, pairs: Tensor) -> Tensor:
        """Return one number for each edge, by adding the layer's for its pair, the first of
        `of_ends` for its sender, and the second for its receiver.
        """

    def sum_messages(
        self, layer: nn.Linear, states: Tensor, pairs: Tensor, gates: Tensor | None
    ) -> Tensor:
        """Return Eq. 6, with each message multiplied by its edge's gate if there are gates."""

    def broadcast(self, of_events: Tensor) -> Tensor:
        """Return the value of each node's event."""

    def mean(self, of_nodes: Tensor) -> Tensor:
        """Return the mean over each event's nodes."""


def widened(tensor: Tensor) -> Tensor:
    """Add zero channels to fill whole lanes. Products too run faster at 32 than at 30."""
    return nn.functional.pad(tensor, (0, -tensor.shape[-1] % WIDTH)).contiguous()
