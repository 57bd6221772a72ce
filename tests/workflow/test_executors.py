"""Every executor gives the same answer. All schedulers here are started by the tests."""

import json
import math
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
import distributed
import pytest
import trustme

from hh_analysis import Hypothesis, load_definition
from hh_analysis.common.errors import DefinitionError
from hh_analysis.workflow.errors import WorkflowError
from hh_analysis.workflow.execution.cluster import OLDEST_ON_WORKERS, version_faults
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.pipeline import Analysis
from hh_analysis.workflow.stages.patchsets import scan_patchset
from tests import event_loop
from tests.event_files import write_delphes, write_fileset
from tests.workflow.test_blank_preset import EXAMPLE, with_one_muon
from tests.workflow.test_reweighting import by_met
from tests.workflow.workspaces import adding, write_patchset

# distributed leaves sockets for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def answers(config, fileset, output, executor):
    Analysis(config, fileset=fileset, output=output, executor=executor).run("limit")
    return [json.loads((output / name).read_text()) for name in ("cutflow.json", "limit.json")]


@pytest.fixture(scope="module")
def config(quick_config):
    return quick_config(input={"chunk_size": 100})


@pytest.fixture(scope="module")
def reference(tmp_path_factory, config, fileset):
    return answers(config, fileset, tmp_path_factory.mktemp("reference"), Executor("iterative"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "workers"), [("futures", 2), ("dask", 1)])
def test_local_executors_agree(tmp_path, config, fileset, reference, name, workers):
    assert answers(config, fileset, tmp_path, Executor(name, workers)) == reference


@pytest.mark.slow
def test_file_order_and_chunking_do_not_move_the_limit(tmp_path, quick_config, fileset, reference):
    document = json.loads(fileset.read_text())
    document["hh"]["files"].reverse()
    reordered = fileset.with_name("reordered.json")
    reordered.write_text(json.dumps(dict(reversed(document.items()))))
    _, limit = answers(quick_config(), reordered, tmp_path, Executor("iterative"))
    assert limit["expected"] == pytest.approx(reference[1]["expected"], rel=1e-4)


class TlsCluster:
    def __init__(self, folder):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            folder / "me.pem"
        )
        self.credentials = {"distributed.comm.tls.ca-file": str(folder / "ca.pem")}
        self.credentials["distributed.comm.tls.client.cert"] = str(folder / "me.pem")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"tls://127.0.0.1:{free.getsockname()[1]}"
        self.folder, self.processes = folder, []
        self.start("scheduler", "--host", self.address)

    def start(self, *arguments):
        command = [sys.executable, Path(__file__).with_name("bare_dask.py"), *arguments]
        command += ["--tls-ca-file", "ca.pem", "--tls-cert", "me.pem", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        environment = {"PATH": os.defpath, "HOME": str(self.folder)}
        # Another BLAS kernel would round the last digit differently.
        environment |= {k: v for k, v in os.environ.items() if k.startswith("OPENBLAS_")}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment))
        return self.processes[-1]

    def add_worker(self):
        options = ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--local-directory=."]
        return self.start("worker", self.address, *options)


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = TlsCluster(tmp_path_factory.mktemp("far away"))
    with dask.config.set(cluster.credentials):
        yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_tls_cluster_that_loses_its_worker_and_gains_another(
    tmp_path, cluster, config, fileset, reference
):
    # The workers can see the signal files, but not those of the background.
    document = json.loads(fileset.read_text())
    document["hh"]["files"] = [str(fileset.parent / "s*.root")]
    shutil.copytree(fileset.parent, tmp_path / "private")
    (tmp_path / "private/fileset.json").write_text(json.dumps(document))
    output, first_worker, over = tmp_path / "results", cluster.add_worker(), threading.Event()

    def replace_worker():
        while not (over.is_set() or any(output.glob("cache/chunks/*.npz"))):
            time.sleep(0.005)
        first_worker.kill()
        cluster.add_worker()

    saboteur = threading.Thread(target=replace_worker)
    saboteur.start()
    try:
        executor = Executor("casa", workers=1, scheduler=cluster.address)
        assert answers(config, tmp_path / "private/fileset.json", output, executor) == reference
    finally:
        over.set()
        saboteur.join()
    with distributed.Client(cluster.address, set_as_default=False) as client:
        (origin,) = client.run(lambda: sys.modules["hh_analysis"].__file__).values()
    assert Path(origin).is_relative_to(cluster.folder)


@pytest.mark.slow
def test_the_points_of_a_patchset_are_fitted_on_the_cluster(tmp_path, cluster):
    files = write_patchset(tmp_path, {1: adding(30, 0), 2: adding(0, 0)})
    here = scan_patchset(*files, cache=tmp_path / "a", executor=Executor("iterative"))
    cluster.add_worker()
    with Executor("casa", scheduler=cluster.address) as executor:
        assert scan_patchset(*files, cache=tmp_path / "b", executor=executor) == here
        assert "_pool" not in vars(executor)


@pytest.mark.slow
def test_another_final_state_and_its_hypotheses_run_on_the_cluster(
    tmp_path, cluster, samples, quick_config
):
    hh, tt = (
        write_delphes(tmp_path / f"{n}.root", with_one_muon(samples[1][n])) for n in ("s0", "b0")
    )
    stated = {"hh": ([hh], {"xsec_fb": 0.05, "signal": True}), "tt": ([tt], {"xsec_fb": 2.0})}
    given = {
        "definition": [*load_definition(EXAMPLE), Hypothesis("hard", weight=by_met(1))],
        "fileset": write_fileset(tmp_path / "mine.json", **stated),
    }
    cluster.add_worker()
    here, there = (
        Analysis(quick_config(preset="blank"), **given, output=tmp_path / name, executor=executor)
        for name, executor in {
            "here": Executor("iterative"),
            "there": Executor("casa", scheduler=cluster.address),
        }.items()
    )
    points = there.hypotheses().points
    assert points == here.hypotheses().points
    assert [point.error for point in points] == [None, None]


def test_missing_credentials_are_named(tmp_path, config, fileset):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        executor = Executor("casa", scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
        with pytest.raises(WorkflowError, match="TLS credentials"):
            answers(config, fileset, tmp_path, executor)


@pytest.mark.slow
def test_a_scheduler_with_an_old_dask_is_named_as_that(tmp_path, cluster, config, fileset):
    def forget_the_argument(dask_scheduler):
        def identity():
            """Before 2025.4, it took no n_workers."""

        dask_scheduler.handlers["identity"] = identity

    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.run_on_scheduler(forget_the_argument)
    executor = Executor("casa", scheduler=cluster.address)
    with pytest.raises(WorkflowError, match="has a dask too old") as raised:
        answers(config, fileset, tmp_path, executor)
    assert "credentials" not in str(raised.value)


def test_casa_away_from_the_hub_says_so(monkeypatch):
    monkeypatch.delenv("LABEXTENTION_FACTORY_MODULE", raising=False)
    with pytest.raises(WorkflowError, match="not a coffea-casa hub"):
        Executor("casa")


def test_only_mismatches_that_matter_are_named():
    fine = OLDEST_ON_WORKERS | {"python": "{}.{}.0.final.0".format(*sys.version_info)}
    assert not list(version_faults("W", fine, is_worker=True))
    broken = fine | {"python": "3.1.0", "numba": None, "coffea": "0.7.22"}
    assert [fault.partition(",")[0] for fault in version_faults("W", broken, is_worker=True)] == [
        "W runs Python 3.1.0",
        "W has coffea 0.7.22",
        "W lacks numba",
    ]


@pytest.mark.slow
def test_a_users_file_reaches_workers_that_lack_it(tmp_path, cluster, config, fileset, samples):
    (tmp_path / "my_variables.py").write_text("def pt_bb(e):\n    return (e.b1 + e.b2).pt\n")
    (tmp_path / "mine.py").write_text(
        "from hh_analysis import Cut, branch\nfrom my_variables import pt_bb\n"
        "definition = [Cut('pt_bb', pt_bb, above=200), Cut('rho', lambda e: branch(e, 'Rho') > 0)]"
    )
    good, faulty = load_definition(tmp_path / "mine.py")
    cluster.add_worker()

    def selected(name, executor, *definition):
        where = {"fileset": fileset, "output": tmp_path / name, "executor": executor}
        return Analysis(config, definition=definition, **where).select().cutflow

    remote = Executor("casa", scheduler=cluster.address)
    cutflow = selected("tls", remote, good)
    assert cutflow == selected("futures", Executor("futures", 1), good)
    pairs = [
        [event_loop.four_momentum(jet) for jet in event_loop.b_pair(event, config.selection)]
        for event in event_loop.selected(samples[1]["s0"] + samples[1]["s1"], config.selection)
    ]
    passing = sum(math.hypot(a[1] + b[1], a[2] + b[2]) > 200 for a, b in pairs)
    assert 0 < cutflow["hh"][-1].events == passing < len(pairs)
    with pytest.raises(DefinitionError, match=r"mine.py, line 3: Cut 'rho': .* no branch Rho"):
        selected("tls", remote, faulty)
