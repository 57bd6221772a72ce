"""Where the network runs: DGL graphs on a CPU, dense tensors on a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import ModelError
from .dgl_library import dgl


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise ModelError(f"the device must be auto, cpu or cuda, not {name!r}")
    if name == "cpu":
        return torch.device("cpu")
    fault = _cuda_fault()
    if fault and name == "cuda":
        raise ModelError(f"torch {torch.__version__} {fault}; use cpu or auto")
    return torch.device("cpu" if fault else "cuda")


def _cuda_fault() -> str | None:
    # torch calls a GPU available even where it was built without kernels for it, and only warns.
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "finds no CUDA device"
        try:
            matrix = torch.ones(2, 2, device="cuda")
            (matrix @ matrix).relu().sum().item()
        except (RuntimeError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            return f"cannot run on this GPU ({cause})"
    return None


@contextmanager
def fixed_rounding() -> Iterator[None]:
    """Compute on one thread and in float32, whatever the machine and other libraries have set.

    The tensors are too small to share out. pyhf's backend for torch changes the default precision.
    """
    precision = torch.get_default_dtype()
    torch_threads, dgl_threads = torch.get_num_threads(), dgl.utils.get_num_threads()
    torch.set_default_dtype(torch.float32)
    torch.set_num_threads(1)
    dgl.utils.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_default_dtype(precision)
        torch.set_num_threads(torch_threads)
        dgl.utils.set_num_threads(dgl_threads)
