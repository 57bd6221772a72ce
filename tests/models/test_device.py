import warnings

import pytest
import torch

from hh_analysis.models.errors import ModelError
from hh_analysis.models.mpnn.device import choose_device


def test_a_gpu_that_cannot_run_our_kernels_is_not_chosen(monkeypatch):
    """What torch does on a card that it was built without."""

    def is_available():
        warnings.warn("Tesla V100 is not compatible with this installation", stacklevel=1)
        return True

    def ones(*_, device):
        assert device == "cuda"
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more options")

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch, "ones", ones)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(ModelError, match=r"cannot run on this GPU \(CUDA error: no kernel.*le\)"):
        choose_device("cuda")


def test_a_gpu_that_works_is_chosen(monkeypatch):
    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))
    assert choose_device("auto").type == "cuda"
    assert choose_device("cpu").type == "cpu"
