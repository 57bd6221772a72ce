"""Workers get all of the code, and none of the bundled events."""

from pathlib import Path

import cloudpickle

import hh_analysis
from hh_analysis.workflow.execution.cluster import SHIPPED, _carrier


def test_only_events_weights_and_compiled_files_stay_behind():
    folders = [link.resolve() for link in Path(hh_analysis.__file__).parent.iterdir()]
    files = [path for folder in folders for path in folder.rglob("[!.]*") if path.is_file()]
    left = {path.suffix for path in files if "__pycache__" not in path.parts} - SHIPPED
    assert left == {".root", ".safetensors"}


def test_a_task_is_far_smaller_than_what_dask_warns_of():
    assert 1e6 < len(cloudpickle.dumps(_carrier("hh_analysis"))) < 5e6
