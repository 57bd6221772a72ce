import sys
from concurrent.futures import ThreadPoolExecutor

from hh_analysis.simulation.generators import Generators
from hh_analysis.simulation.madgraph import run_script

# Like the real one when it compiles CutTools, it fails if another is at work in its installation.
MADGRAPH = """
import pathlib, time
busy = pathlib.Path(__file__).with_name("busy")
busy.mkdir()
time.sleep(0.2)
busy.rmdir()
print("finished")
"""


def test_workers_take_turns_in_madgraphs_installation(tmp_path):
    generators = Generators(tmp_path)
    programs = tmp_path / "madgraph/bin"
    sysroot = generators.tools / "any-conda-linux-gnu/sysroot"
    works = [tmp_path / name for name in ("boosted", "rest", "other")]
    for folder in (programs, generators.madgraph / "bin", sysroot, *works):
        folder.mkdir(parents=True)
    (programs / "python").symlink_to(sys.executable)
    (generators.madgraph / "bin/mg5_aMC").write_text(MADGRAPH)

    with ThreadPoolExecutor(len(works)) as pool:
        list(pool.map(lambda work: run_script(generators, "output", work, work / "log"), works))
    assert [(work / "log").read_text() for work in works] == ["finished\n"] * 3
