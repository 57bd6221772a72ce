"""The paper's network written the textbook way in DGL: the baseline for speed."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from hh_analysis.models.mpnn.dgl_library import dgl
from hh_analysis.models.mpnn.network import Network
from hh_analysis.processors.result import Graphs


def event_graphs(graphs: Graphs) -> list[dgl.DGLGraph]:
    """Return one DGL graph for each event, to be joined by `dgl.batch`."""
    sizes = graphs.sizes.tolist()
    nodes = torch.tensor(graphs.nodes[:, :7]).split(sizes)
    distances = torch.tensor(graphs.delta_r).split([size**2 for size in sizes])
    result = []
    for size, x, d in zip(sizes, nodes, distances, strict=True):
        ids = torch.arange(size)
        graph = dgl.graph((ids.repeat(size), ids.repeat_interleave(size)), num_nodes=size)
        graph.ndata["x"], graph.edata["d"] = x, d
        result.append(graph)
    return result


class TextbookLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.message = nn.Linear(51, 30)
        self.update = nn.Linear(60, 30)

    def edge_function(self, edges: dgl.udf.EdgeBatch) -> dict[str, Tensor]:
        return {"message": self.message(torch.cat([edges.src["m"], edges.data["basis"]], 1)).relu()}

    def forward(self, graph: dgl.DGLGraph, states: Tensor) -> Tensor:
        graph.ndata["m"] = states
        graph.update_all(self.edge_function, dgl.function.sum("message", "s"))
        return self.update(torch.cat([states, graph.ndata["s"]], 1)).relu()


class TextbookNetwork(nn.Module):
    """Starts from a copy of the given network's weights."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.embed_nodes = nn.Linear(7, 30)
        self.layers = nn.ModuleList(TextbookLayer() for _ in range(3))
        self.output = nn.Linear(30, 1)
        self.load_state_dict(dict(network.named_parameters()))

    def forward(self, graph: dgl.DGLGraph) -> Tensor:
        offsets = graph.edata["d"][:, None] - torch.linspace(0, 5, 21)
        graph.edata["basis"] = torch.exp(-(offsets**2) / (2 * 0.25**2))
        states = self.embed_nodes(graph.ndata["x"]).relu()
        for layer in self.layers:
            states = layer(graph, states)
        graph.ndata["p"] = self.output(states).sigmoid()
        return dgl.mean_nodes(graph, "p")[:, 0]
