"""Runs the select stage on a fileset that a test describes."""

from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.config import load_config
from hh_analysis.workflow.pipeline import Analysis
from tests import event_loop
from tests.event_files import write_fileset

SKIP = {"input": {"skip_bad_files": True}}


def selected_xsec(events, xsec, sum_weights=None):
    """After the paper's cuts, by a plain loop."""
    _, weights = event_loop.cutflow(events, Cuts())
    return xsec * weights[-1] / (sum_weights or weights[0])


def analysis(folder, datasets, definition=(), **changes):
    return Analysis(
        load_config(**changes),
        fileset=write_fileset(folder / "fileset.json", **datasets),
        definition=definition,
        output=folder / "results",
        executor=Executor("iterative"),
    )
