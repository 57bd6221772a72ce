"""Installs the generators from conda-forge: `python -m hh_analysis.simulation.install`."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys

from .generators import Generators

_TOOLS = ("pythia8=8.312", "delphes=3.5.1")
_MADGRAPH = "mg5amcnlo=3.5.7"
_MADGRAPH_NEEDS = ("python=3.11", "six", "numpy", "make", "gfortran=14", "gxx=14")

_MADGRAPH_SETTINGS = """
auto_update = 0
run_mode = 0
nb_core = 1
ninja = None
collier = None
lhapdf_py3 = None
pythia8_path = None
mg5amc_py8_interface_path = None
"""


def _micromamba(*arguments: object) -> str:
    command = ["micromamba", *map(str, arguments), "--channel=conda-forge", "--override-channels"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(generators: Generators) -> None:
    if generators.installed:
        return
    environment = generators.madgraph.parent
    _micromamba("create", "--yes", "--prefix", generators.tools, *_TOOLS)
    _micromamba("create", "--yes", "--prefix", environment, *_MADGRAPH_NEEDS)
    # By its address, MadGraph comes without its many optional tools, which do not always solve.
    builds = json.loads(_micromamba("search", "--json", _MADGRAPH))["result"]["pkgs"]
    usable = [build for build in builds if build["build"].startswith("py311")]
    newest = max(usable, key=lambda build: build["build_number"])
    # MadGraph edits its own files. As hard links, they would also change in the package cache.
    _micromamba("install", "--yes", "--always-copy", "--prefix", environment, newest["url"])

    with (generators.madgraph / "input/mg5_configuration.txt").open("a") as settings:
        settings.write(_MADGRAPH_SETTINGS)
    # Loops then use CutTools alone, which MadGraph rebuilds with the compiler installed here.
    shutil.rmtree(generators.madgraph / "vendor/IREGI/src")
    shutil.rmtree(generators.madgraph / "vendor/CutTools/includects")
    (generators.root / "installed").touch()


if __name__ == "__main__":
    if shutil.which("micromamba") is None:
        sys.exit("micromamba is needed to install the generators: https://mamba.readthedocs.io")
    try:
        install(Generators())
    except subprocess.CalledProcessError as error:
        sys.exit(f"micromamba failed:\n{error.stdout}")
    print(", ".join(f"{name} {version}" for name, version in Generators().versions().items()))
