"""Installed, the package works beside a user's own folders of the same names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = """
import sys
sys.meta_path = [finder for finder in sys.meta_path if "__editable__" not in repr(finder)]
import json, models, processors, stats, hh_analysis as hh
from hh_analysis.workflow.inputs.fileset import BUNDLE

def dataset(pattern, **metadata):
    return {"files": [str(BUNDLE.parent / pattern)], "metadata": metadata}

files = {"hh": dataset("hh/boosted_500.root", xsec_fb=0.1, signal=True)}
files["tw"] = dataset("tw/b_rest_500.root", xsec_fb=1e3)
with open("fileset.json", "w") as file:
    json.dump(files, file)
cut = hh.Cut("mine", lambda events: events.met.pt, above=stats.MINE)
options = {"fileset": "fileset.json", "model": "bundled", "executor": hh.Executor(workers=1)}
analysis = hh.Analysis(definition=[cut], **options)
print(hh.__file__, models.MINE + processors.MINE, analysis.limit().limit.expected[2])
"""


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, **options
    ).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_it_runs_beside_folders_of_the_same_names(tmp_path, source):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git checkout")
    pip = sys.executable, "-m", "pip"
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", ROOT, tmp_path / "clone")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "clone")
        (wanted,) = tmp_path.glob("*.whl")
    site, work = tmp_path / "site", tmp_path / "work"
    run(*pip, "install", "--no-deps", "--target", site, wanted)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"hh_analysis", "bin"}
    for folder in ("cards", "importances", "native", "plans", "processes"):
        installed = (site / "hh_analysis/simulation" / folder).iterdir()
        kept = (ROOT / "simulation" / folder).iterdir()
        assert {path.name for path in installed} == {path.name for path in kept}

    for name in ("models/__init__.py", "processors/__init__.py", "stats.py"):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("MINE = 21")
    environment = os.environ | {"PYTHONPATH": str(site)}
    origin, mine, limit = run(sys.executable, "-c", SCRIPT, cwd=work, env=environment).split()
    assert (Path(origin).is_relative_to(site), mine) == (True, "42")
    assert 0 < float(limit) < float("inf")
