"""Import DGL from here, never directly: its last release needs help on current torch."""

import os
import sys
import warnings
from types import ModuleType

# Without a named backend, DGL prints a notice and writes ~/.dgl/config.json.
os.environ["DGLBACKEND"] = "pytorch"
# GraphBolt, a sampler for giant graphs that we do not use, loads a library built for torch 2.2
# or older and fails on anything newer (dgl issues 7247 and 7822).
sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))

with warnings.catch_warnings():
    # Python 3.12 objects to DGL's docstrings, unless the installer has compiled them.
    warnings.filterwarnings("ignore", ".*invalid escape sequence")
    import dgl

__all__ = ["dgl"]
