"""Where the network runs: DGL graphs on a CPU, dense tensors on a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from models.dgl_library import dgl
from models.errors import ModelError


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise ModelError(f"the device must be auto, cpu or cuda, not {name!r}")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise ModelError(f"torch {torch.__version__} finds no CUDA device; use cpu or auto")
    return torch.device("cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep rounding independent of the number of cores. The tensors are too small to share out."""
    torch_threads, dgl_threads = torch.get_num_threads(), dgl.utils.get_num_threads()
    torch.set_num_threads(1)
    dgl.utils.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        dgl.utils.set_num_threads(dgl_threads)
