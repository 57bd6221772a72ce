"""Compiled loops run where their machine code cannot be kept."""

import os
import shutil
import subprocess
import sys

import pytest

USE_LOOPS = """
import numpy as np
from hh_analysis.models.mpnn.edge_kernels import link_all
from hh_analysis.processors.selecting.kernels import delta_r

print(delta_r(3.0, 0.0, 0.0, 0.0), link_all(np.array([2]), 2, 1)[1])
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_loops_run_without_their_cache(tmp_path, pytestconfig, fault):
    without = shutil.ignore_patterns("__pycache__", "weights", "samples")
    package = tmp_path / "hh_analysis"
    shutil.copytree(pytestconfig.rootpath / "hh_analysis", package, ignore=without)
    if fault == "read-only":
        # Permissions do not stop root, but a file in the place of a folder does.
        for folder in ("processors/selecting/__pycache__", "models/mpnn/__pycache__", "../home"):
            (package / folder).touch()
    run = subprocess.run(
        [sys.executable, "-c", FULL_DISK * (fault == "full") + USE_LOOPS],
        cwd=tmp_path,
        env={"PATH": os.defpath, "HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert run.stdout == "3.0 [0 2 4]\n", run.stderr
    assert not list(tmp_path.rglob("*.nbc"))
