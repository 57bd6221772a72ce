"""Workers get all of the code, and none of the bundled events."""

from pathlib import Path

import cloudpickle
import pytest

import hh_analysis
from hh_analysis.workflow.execution.cluster import SHIPPED, _carrier, connect, run_on_cluster
from hh_analysis.workflow.execution.scoring_jobs import Score


def test_only_events_weights_and_compiled_files_stay_behind():
    folders = [link.resolve() for link in Path(hh_analysis.__file__).parent.iterdir()]
    files = [path for folder in folders for path in folder.rglob("[!.]*") if path.is_file()]
    left = {path.suffix for path in files if "__pycache__" not in path.parts} - SHIPPED
    assert left == {".root", ".safetensors"}


def test_the_code_in_a_task_takes_a_few_megabytes():
    assert 1e6 < len(cloudpickle.dumps(_carrier("hh_analysis"))) < 5e6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_many_jobs_that_hold_a_model_go_without_a_warning(tmp_path):
    job = Score(bytes(1_000_000), tmp_path / "absent.npz", without_development=False)
    jobs = {tmp_path / str(number): job for number in range(20)}
    with connect(None, 1, encrypted=False) as client:
        assert dict(run_on_cluster(client, jobs)) == dict.fromkeys(jobs)
